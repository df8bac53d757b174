"""A hospital's proxy, on loopback. It prints each request, and tunnels to one address alone."""

import select
import socket
import socketserver
import sys
from contextlib import suppress

PORT, ALLOWED = int(sys.argv[1]), sys.argv[2]


class Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self.request.recv(1)):
            head += byte
        print(*(asked := head.decode().split()[:2]), flush=True)
        if asked != ["CONNECT", ALLOWED]:
            self.request.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with suppress(OSError), socket.create_connection(tuple(ALLOWED.split(":"))) as far:
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


server = socketserver.ThreadingTCPServer(("127.0.0.1", PORT), Tunnel)
print("Listening", flush=True)
server.serve_forever()
