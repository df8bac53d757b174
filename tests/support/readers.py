"""A reader's steps on a page, which Chromium and Firefox both take.

Playwright drives Chromium. It cannot drive a stock Firefox, so that is sent the few commands that
are needed in WebDriver BiDi, the W3C's protocol, which it speaks by itself.
"""

import base64
import itertools
import json
import os
import subprocess
from contextlib import contextmanager

from support import wait_until

PATIENCE = 60  # seconds
# With no name to look up and no proxy, Firefox reaches nothing. The rest stops it from trying.
OFFLINE_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.server": "",
}
KEYS = {"ArrowLeft": "\ue012", "ArrowRight": "\ue014", "Home": "\ue011", "End": "\ue010"}


class Reader:
    """Subclasses supply `js`, `resize`, `pdf`, `_go`, `_back`, `_reload`, `_press`, `_click`."""

    def open(self, path, after=""):
        """Loads the file afresh, at an address that ends in `after`."""
        self._go("about:blank")
        self._go(path.as_uri() + after)
        return self.settled()

    def leave(self):
        self._go("about:blank")

    def back(self):
        before = self.js("() => location.href")
        self._back()
        wait_until(lambda: self.js("() => location.href") != before)
        return self.settled()

    def reload(self):
        self._reload()
        return self.settled()

    def settled(self):
        """Waits until the page has followed its address and drawn its charts."""
        drawn = """async () => {
            await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
            return document.readyState == "complete" && !document.querySelector("[aria-busy=true]");
        }"""
        wait_until(lambda: self.js(drawn))
        return self

    def choose(self, **choices):
        """Picks from each named menu the option that reads so, or moves the slider named `risk`."""
        pick = """choices => choices.forEach(([name, text]) => {
            const control = document.querySelector(`select[name=${name}], input#${name}`);
            if (!control.options) control.value = text;
            else control.selectedIndex = [...control.options].findIndex(o => o.textContent == text);
            for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
        })"""
        self.js(pick, [*choices.items()])
        return self.settled()

    def press(self, selector, key):
        self.js("selector => document.querySelector(selector).focus()", selector)
        self._press(key)
        return self.settled()

    def click(self, selector, across=0.5):
        """With the mouse, at that share of the element's width."""
        self.js("s => document.querySelector(s).scrollIntoView({block: 'center'})", selector)
        box = self.settled().box(selector)
        self._click(round(box["x"] + across * box["width"]), round(box["y"] + box["height"] / 2))
        return self.settled()

    def box(self, selector):
        return self.js("s => document.querySelector(s).getBoundingClientRect().toJSON()", selector)

    def texts(self, selector):
        """Of the elements that are shown."""
        shown = """s => [...document.querySelectorAll(s)].filter(each => each.checkVisibility())
            .map(each => each.textContent.replace(/\\s+/g, " ").trim())"""
        return self.js(shown, selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def table(self, selector):
        """Its rows, each as a dict by heading."""
        cells = """s => [...document.querySelectorAll(s + " tr")]
            .map(row => [...row.cells].map(cell => cell.textContent))"""
        header, *rows = self.js(cells, selector)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def menus(self):
        """What each menu reads, by its name."""
        return self.js(
            """() => Object.fromEntries([...document.querySelectorAll("select")]
                .map(each => [each.name, each.selectedOptions[0].textContent]))"""
        )

    @property
    def fragment(self):
        return self.js("() => location.hash")


class Chromium(Reader):
    """A Playwright page."""

    def __init__(self, page):
        self._page = page
        self.js, self._go, self._back = page.evaluate, page.goto, page.go_back
        self._reload, self._press, self._click = page.reload, page.keyboard.press, page.mouse.click

    def resize(self, width):
        self._page.set_viewport_size({"width": width, "height": 800})

    def pdf(self):
        return self._page.pdf(format="A4")


class Firefox(Reader):
    """A new tab. `faults` gains each error, dialog and request for anything but a file."""

    def __init__(self, socket, faults):
        self._socket, self._faults, self._ids = socket, faults, itertools.count()
        self._tab = self.send("browsingContext.create", type="tab")["context"]
        self.resize(1280)

    def send(self, method, **params):
        asked = next(self._ids)
        self._socket.send(json.dumps({"id": asked, "method": method, "params": params}))
        while (said := json.loads(self._socket.recv(PATIENCE))).get("id") != asked:
            event = said.get("params", {})
            url = event.get("request", {}).get("url", "file:")
            is_error = event.get("level") == "error" or "Prompt" in said.get("method", "")
            if is_error or not url.startswith(("file:", "data:", "about:")):
                self._faults.append(event)
        assert said["type"] == "success", said
        return said["result"]

    def js(self, function, argument=None):
        call = f"Promise.resolve(({function})({json.dumps(argument)}))"
        found = self.send(
            "script.evaluate",
            expression=f"{call}.then(value => JSON.stringify(value ?? null))",
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def resize(self, width):
        self._in_tab("browsingContext.setViewport", viewport={"width": width, "height": 800})

    def pdf(self):
        printed = self._in_tab("browsingContext.print", page={"width": 21, "height": 29.7})
        return base64.b64decode(printed["data"])

    def close(self):
        self._in_tab("browsingContext.close")

    def _in_tab(self, method, **params):
        return self.send(method, context=self._tab, **params)

    def _go(self, url):
        self._in_tab("browsingContext.navigate", url=url, wait="complete")

    def _back(self):
        self._in_tab("browsingContext.traverseHistory", delta=-1)

    def _reload(self):
        self._in_tab("browsingContext.reload", wait="complete")

    def _press(self, key):
        self._act("key", *({"type": each, "value": KEYS[key]} for each in ("keyDown", "keyUp")))

    def _click(self, x, y):
        presses = ({"type": each, "button": 0} for each in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove", "x": x, "y": y}, *presses)

    def _act(self, device, *actions):
        source = {"type": device, "id": device, "actions": actions}
        self._in_tab("input.performActions", actions=[source])


@contextmanager
def running_firefox(program, profile):
    """Starts Firefox with a new profile in that folder, and gives a socket that commands it."""
    from websockets.sync.client import connect

    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in OFFLINE_FIREFOX.items())
    (profile / "user.js").write_text("".join(lines))
    options = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    environment = os.environ | {"HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *options, "about:blank"], env=environment, **quiet) as process:
        try:
            found = profile / "WebDriverBiDiServer.json"
            server = json.loads(wait_until(lambda: found.exists() and found.read_text()))
            address = f"ws://{server['ws_host']}:{server['ws_port']}/session"
            with connect(address, proxy=None, max_size=None, ping_interval=None) as socket:
                events = ["log", "network.beforeRequestSent", "browsingContext.userPromptOpened"]
                for method, params in (
                    ("session.new", {"capabilities": {}}),
                    ("session.subscribe", {"events": events}),
                ):
                    socket.send(json.dumps({"id": 0, "method": method, "params": params}))
                    assert json.loads(socket.recv(PATIENCE))["type"] != "error"
                yield socket
        finally:
            process.terminate()
