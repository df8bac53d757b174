"""A link to one port on loopback, which can drop all that is sent over it."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    """A connection that has been silenced stays open, and never carries another byte."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Carrier)
        self.far, self.era, self.is_down = ("127.0.0.1", port), 0, False
        self.port, self.carried = self.server_address[1], set()  # the eras in which it did

    def silence(self, new_ones_too=False):
        self.is_down, self.era = new_ones_too, self.era + 1

    def restore(self):
        self.is_down = False


class _Carrier(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        era = None if relay.is_down else relay.era
        with suppress(OSError), socket.create_connection(relay.far) as far:
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                if era == relay.era:
                    other[ready].sendall(data)
                    relay.carried.add(era)


@contextmanager
def relay_to(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
