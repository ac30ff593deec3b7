"""A TCP relay on loopback that records what passes, and cuts connections on request."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self.target = (host, int(port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.lock = threading.Lock()
        self.sockets, self.seen = set(), bytearray()
        self.cut_every_bytes, self.cuts, self.blocked = None, 0, False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                near, _ = self.listener.accept()
            except OSError:
                return
            try:
                if self.blocked:
                    raise ConnectionRefusedError
                far = socket.create_connection(self.target)
            except OSError:
                near.close()
                continue
            with self.lock:
                self.sockets |= {near, far}
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        passed = 0
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                with self.lock:
                    self.seen += data
                passed += len(data)
                if self.cut_every_bytes and passed > self.cut_every_bytes:
                    sink.sendall(data[: len(data) // 2])  # the rest is lost in mid-record
                    self.cuts += 1
                    break
                sink.sendall(data)
        self._shut(source, sink)

    @staticmethod
    def _shut(*sockets):
        for one in sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def block(self, blocked=True):
        self.blocked = blocked
        if blocked:
            with self.lock:
                self._shut(*self.sockets)

    def close(self):
        self._shut(self.listener)
        self.block()
        for one in (self.listener, *self.sockets):
            one.close()
