"""A loopback TCP proxy, for changing what a client sends or for making its network misbehave."""

import selectors
import socket
import socketserver
import threading
from contextlib import suppress


class Link(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        self.stalled = self.dropped = False
        proxy.links.add(self)
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", proxy.target_port)) as target,
            selectors.DefaultSelector() as readable,
        ):
            for source, sink, edit in (
                (self.request, target, lambda data: proxy.edit(data)),
                (target, self.request, bytes),
            ):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                readable.register(source, selectors.EVENT_READ, (sink, edit))
            while not (self.dropped or proxy.refusing) and all(self.forward(key) for key, _ in readable.select(0.05)):
                pass
        proxy.links.discard(self)

    def forward(self, key):
        sink, edit = key.data
        data = key.fileobj.recv(1 << 16)
        if not (self.stalled or self.server.refusing):
            sink.sendall(edit(data))
        return bool(data) or (self.stalled and sink is self.request and self.hold())

    def hold(self):
        """A stalled client doesn't even learn that the other end has gone."""
        while not self.dropped and self.request.recv(1 << 16):
            pass
        return False


class TcpProxy(socketserver.ThreadingTCPServer):
    """`edit` gets each piece that a client sends, and may be replaced at any time.

    While `refusing` is set, every connection is closed.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, target_port, edit=bytes):
        super().__init__(("127.0.0.1", 0), Link)
        self.port = self.server_address[1]
        self.target_port, self.edit = target_port, edit
        self.links = set()
        self.refusing = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.drop()
        self.shutdown()
        self.server_close()

    def stall(self):
        """The open connections stay open and carry nothing more, as when a firewall forgets them. New ones work."""
        for link in list(self.links):
            link.stalled = True

    def drop(self):
        for link in list(self.links):
            link.dropped = True
            with suppress(OSError):
                link.request.shutdown(socket.SHUT_RDWR)
