"""What `fedfair deploy join` tells a site's operator, as the site's logs grow."""

import re
from collections.abc import Callable

from fedfair.deploy import consent
from fedfair.deploy.at_site.ledger import NOT_APPROVED
from fedfair.deploy.at_site.node import CLOCK_AHEAD, JOINED, LINK_LOST
from fedfair.deploy.folders import SiteFolder
from fedfair.runs.folder import CHANGES


class News:
    """Follows a site's logs, and tells its operator of each new line and each change of state."""

    def __init__(self, folder: SiteFolder, say: Callable[[str], None]) -> None:
        self._folder, self._say, self._state, self._joined = folder, say, "", False
        self._read_to: dict[str, int] = {}
        self._node_said = ""
        folder.state.unlink(missing_ok=True)
        for name in ("node.log", "sent.log", "errors.log"):
            self._gained(name)

    def state(self, text: str) -> None:
        """Announce the node's state if it has changed, and store it for `deploy status`."""
        if text != self._state:
            self._say(text)
            self._folder.state.write_text(text, "utf-8")
        self._state = text

    def follow(self) -> None:
        """Say what the logs have gained."""
        self._node_said += (gained := self._gained("node.log"))
        if JOINED in gained:
            self._joined = True
            self.state("Joined. Stop with Ctrl-C.")
        for line in self._gained("sent.log").splitlines():
            self._say(f"Sent {line}")
            if line.endswith(NOT_APPROVED) and (study := consent.waiting(self._folder)):
                self._say(
                    f"A study is waiting. {consent.standing(self._folder, study)} To read it, "
                    "run `fedfair deploy approve` here."
                )
            if " closing: " in line:
                run = self._folder.run(line.split()[2])
                self._say(f"Report: {run / 'report.html'}")
                if (changes := run / CHANGES / "report.html").exists():
                    self._say(f"What changed here: {changes}")
        if errors := self._gained("errors.log"):
            self._say(f"Kept here: {errors.rstrip()}")

    def node_ended(self) -> bool:
        """Tell the operator why the node stopped, and return whether it had joined."""
        self.follow()
        joined, said, self._joined, self._node_said = self._joined, self._node_said, False, ""
        if clock := re.search(rf"^{CLOCK_AHEAD} (\S+)$", said, re.MULTILINE):
            self.state(wrong_clock(float(clock[1])))
        elif LINK_LOST in said:
            self.state("The link to the coordinator is lost. Connecting again.")
        elif joined:
            self.state("The node stopped. Starting it again.")
        else:
            self.state("Refused: this key is not admitted, or is in use elsewhere. Retrying.")
        return joined

    def _gained(self, name: str) -> str:
        with (self._folder.path / name).open("a+b") as log:
            log.seek(self._read_to.get(name, 0))
            gained, self._read_to[name] = log.read(), log.tell()
        return gained.decode(errors="replace")


def wrong_clock(ahead: float) -> str:
    """The message for a site whose clock is that many seconds ahead of the coordinator's."""
    return (
        f"Refused: this machine's clock is {abs(ahead):,.0f} s "
        f"{'ahead of' if ahead > 0 else 'behind'} the coordinator's. It may be up to 5 s ahead, or "
        "300 s behind. Set the clock that is wrong, as with NTP. Retrying."
    )
