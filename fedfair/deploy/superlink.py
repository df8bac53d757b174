"""Start Flower's SuperLink so that only the current user can use its control port.

Whoever can use that port can run code on the coordinator's machine.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from fedfair.base.flower_api import run_superlink
from fedfair.base.flower_link import prepare_superlink

Address = tuple[str, int]
ESTABLISHED = "01"


def is_this_user(peer: Address, own: Address) -> bool:
    """Whether the other end of a connection on loopback belongs to this user."""
    if sys.platform == "linux":  # whose table also has the sockets of other containers' processes
        wanted = [_as_listed(peer), _as_listed(own), ESTABLISHED]
        sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        return any(each[1:4] == wanted and each[7] == str(os.geteuid()) for each in sockets)
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp4") if process.username() == user else []
            if any((each.laddr, each.raddr) == (peer, own) for each in sockets):
                return True
    return False


def _as_listed(address: Address) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"


if __name__ == "__main__":
    prepare_superlink()
    run_superlink(is_this_user)
