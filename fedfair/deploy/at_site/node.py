"""A site's node: the process that asks the coordinator for requests, and answers them.

It answers with the ClientApp that is installed here, and listens on no port.
"""

import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict

from fedfair.base.files import atomic
from fedfair.base.flower_link import ClockError, LinkLostError, fleet
from fedfair.base.registry import CLIENT_APP, load_object
from fedfair.deploy.credentials import site_key
from fedfair.deploy.folders import SITE_VARIABLE, SiteFolder
from fedfair.protocol.messages import SITE_REFUSED

# How lines of node.log begin, which `join` looks for.
JOINED, CLOCK_AHEAD, LINK_LOST = "Joined as node", "Seconds ahead:", "The link is lost."
QUICKEST, SLOWEST = 0.05, 1.0  # seconds between asking for work, which grow while there is none


def serve(folder: SiteFolder, address: str) -> None:
    """Connect to the coordinator at `address`, and answer its requests until stopped.

    If the link fails the process exits, and `join` starts a new one.
    """
    app, online = load_object(CLIENT_APP), folder.path / "online"
    authority, left = (
        (folder.path / "ca.crt").read_bytes(),
        int(online.read_text()) if online.exists() else None,
    )

    def answer(message: Message) -> Message:
        metadata = message.metadata
        if metadata.message_type not in ("query", "train", "evaluate"):
            return Message(Error(SITE_REFUSED, "This site answers only fedfair."), reply_to=message)
        return app(message, Context(metadata.run_id, metadata.dst_node_id, {}, RecordDict(), {}))

    with fleet(address, authority, site_key(folder.private_key), left) as link:
        with atomic(online) as partial:
            partial.write_text(str(link.node))
        print(JOINED, link.node, flush=True)
        busy_at = time.monotonic()
        try:
            while True:
                if link.serve(answer):
                    busy_at = time.monotonic()
                time.sleep(min(QUICKEST + (time.monotonic() - busy_at) / 5, SLOWEST))
        except Exception as error:
            _abandon(error)


def _abandon(error: BaseException | None) -> None:
    """At once, so that `join` starts a new node. Flower's threads can outlast a lost SuperLink."""
    traceback.print_exception(error)
    if isinstance(error, ClockError):
        print(CLOCK_AHEAD, error.ahead, file=sys.stderr)
    elif isinstance(error, LinkLostError):
        print(LINK_LOST, file=sys.stderr)
    sys.stderr.flush()
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.excepthook = lambda failed: _abandon(failed.exc_value)  # the heartbeat's, say
    try:
        serve(SiteFolder(Path(os.environ[SITE_VARIABLE])), sys.argv[1])
    except (ClockError, LinkLostError) as error:
        _abandon(error)
    except KeyboardInterrupt:
        pass
