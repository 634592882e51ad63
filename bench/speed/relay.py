"""Counts the bytes that go to a loopback port and back."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cluster import LOOPBACK

CHUNK_NBYTES = 1 << 16


@dataclass
class Relay:
    port: int = 0
    sent: int = 0
    received: int = 0

    def carry(self, client: socket.socket, server: socket.socket) -> None:
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (chunk := source.recv(CHUNK_NBYTES)):
                    return
                if source is client:
                    self.sent += len(chunk)
                    server.sendall(chunk)
                else:
                    self.received += len(chunk)
                    client.sendall(chunk)


@contextmanager
def relay_to(port: int) -> Iterator[Relay]:
    """Connect to the relay's own port instead."""
    relay = Relay()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((LOOPBACK, port)) as server, suppress(ConnectionError):
                relay.carry(self.request, server)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as listener:
        listener.daemon_threads = True
        relay.port = listener.server_address[1]
        threading.Thread(target=listener.serve_forever).start()
        try:
            yield relay
        finally:
            listener.shutdown()
