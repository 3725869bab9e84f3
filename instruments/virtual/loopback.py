"""A TCP server on 127.0.0.1 that leaves no thread or connection behind."""

import contextlib
import socket
import threading
from collections.abc import Callable

HOST = "127.0.0.1"


class LoopbackServer:
    """Calls `serve` with each connection, on a thread of its own."""

    def __init__(self, serve: Callable[[socket.socket], None], *, one_connection: bool = False) -> None:
        self.refusing = False
        self._serve, self._one_connection = serve, one_connection
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._closing = False
        self._served: dict[socket.socket, threading.Thread] = {}
        self._thread = threading.Thread(target=self._accept, name="virtual listener", daemon=True)
        self._thread.start()

    def drop_connections(self) -> None:
        for connection in list(self._served):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closing = True
        socket.create_connection((HOST, self.port)).close()  # Only this wakes `accept` on every system.
        self._thread.join()
        self._listener.close()
        threads = list(self._served.values())
        self.drop_connections()
        for thread in threads:
            thread.join()

    def _accept(self) -> None:
        while not self._closing:
            try:
                connection, _ = self._listener.accept()
            except ConnectionError:
                continue
            if self._one_connection:
                for thread in list(self._served.values()):
                    thread.join(0.2)  # Its client may have just left.
            if self._closing or self.refusing or (self._one_connection and self._served):
                connection.close()
                continue
            thread = threading.Thread(target=self._run, args=[connection], name="virtual link", daemon=True)
            self._served[connection] = thread
            thread.start()

    def _run(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(connection)
        finally:
            del self._served[connection]
