"""Machines for a deployment: folders and processes, in network namespaces if those can be made."""

import contextlib
import os
import shutil
import subprocess

import psutil
from support import command, wait_until

from fedfair.engines.runtime import free_port

COORDINATOR = "10.77.0.1"


class Machine:
    def __init__(self, folder, namespace=None, logs=None):
        self.folder, self.namespace, self._started = folder, namespace, []
        self._logs, self.environment = logs or folder, {}
        for each in (self.folder, self._logs):
            each.mkdir(parents=True, exist_ok=True)

    def start(self, *words, environment=None):
        """Its output goes to the file `process.log`."""
        inside = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        log = self._logs / f"output-{len(self._started)}.txt"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*inside, *map(str, words)],
                cwd=self.folder,
                env=os.environ | self.environment | (environment or {}),
                stdout=output,
                stderr=output,
            )
        process.log = log
        self._started.append(process)
        return process

    def deploy(self, *words):
        return self.start(*command("deploy", *words))

    def stop(self):
        for process in self._started:
            process.terminate()
        for process in self._started:
            process.wait(60)


def finish(process, status=0, seconds=600):
    assert process.wait(seconds) == status, process.log.read_text()
    return process.log.read_text()


def says(process, text):
    wait_until(lambda: text in process.log.read_text() or process.poll() is not None)
    assert text in process.log.read_text()


def descendant(process, module):
    """The process below this one that runs the module, if there is one."""
    for each in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if each.cmdline()[3:4] == [module]:
                return each
    return None


@contextlib.contextmanager
def network(root, sites):
    """The coordinator's machine, the sites' machines, and the address at which they meet."""
    names = {name: f"fedfair-{os.getpid()}-{at}" for at, name in enumerate(["coordinator", *sites])}
    hub = names["coordinator"]
    with contextlib.ExitStack() as stack:
        apart = shutil.which("ip") and not _ip(f"netns add {hub}", check=False).returncode
        if apart:
            stack.callback(_ip, f"netns delete {hub}")
            _ip(f"-n {hub} link set lo up")
            _ip(f"-n {hub} address add {COORDINATOR}/32 dev lo")
        for at, site in enumerate(sites if apart else (), 1):
            own = names[site]
            _ip(f"netns add {own}")
            stack.callback(_ip, f"netns delete {own}")
            _ip(f"-n {hub} link add site{at} type veth peer name wire netns {own}")
            for namespace, device, host in ((hub, f"site{at}", 1), (own, "wire", 2)):
                _ip(f"-n {namespace} address add 10.77.{at}.{host}/24 dev {device}")
                _ip(f"-n {namespace} link set {device} up")
            _ip(f"-n {own} link set lo up")
            _ip(f"-n {own} route add {COORDINATOR} via 10.77.{at}.1")
        machines = {name: Machine(root / name, names[name] if apart else None) for name in names}
        for machine in machines.values():
            stack.callback(machine.stop)
        address = COORDINATOR if apart else f"localhost:{free_port()}"
        yield machines.pop("coordinator"), machines, address


def _ip(words, check=True):
    return subprocess.run(["ip", *words.split()], check=check, capture_output=True)
