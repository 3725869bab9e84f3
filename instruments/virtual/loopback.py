"""A TCP server on 127.0.0.1 that leaves no thread or connection behind."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Any, Literal

HOST = "127.0.0.1"

# "refused" ends every connection at once. "silent" loses whatever is sent, as a pulled cable does.
Outage = Literal["refused", "silent"]


class _Connection(socket.socket):
    """Once it has lost anything to a silent outage, it carries nothing more."""

    def __init__(self, accepted: socket.socket, is_silent: Callable[[], bool]) -> None:
        super().__init__(fileno=accepted.detach())
        self._is_silent, self._is_lost = is_silent, False
        self._is_dropped = False

    def drop(self) -> None:
        """On some systems, data would still arrive after the shutdown."""
        self._is_dropped = True
        with contextlib.suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def recv(self, *arguments: Any) -> bytes:
        data = super().recv(*arguments)
        return b"" if self._loses_input() else data

    def recv_into(self, *arguments: Any) -> int:
        count = super().recv_into(*arguments)
        return 0 if self._loses_input() else count

    def sendall(self, *arguments: Any) -> None:
        self._is_lost |= self._is_silent()
        if not self._is_lost:
            super().sendall(*arguments)

    def _loses_input(self) -> bool:
        """If so, returns only when the client has left."""
        self._is_lost |= self._is_silent()
        while self._is_lost and super().recv(4096):
            continue
        return self._is_lost or self._is_dropped


class LoopbackServer:
    """Calls `serve` with each connection, on a thread of its own."""

    def __init__(self, serve: Callable[[socket.socket], None], *, one_connection: bool = False) -> None:
        self.refusing = self._is_silent = False
        self._serve, self._one_connection = serve, one_connection
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._closing = False
        self._served: dict[_Connection, threading.Thread] = {}
        self._thread = threading.Thread(target=self._accept, name="virtual listener", daemon=True)
        self._thread.start()

    def start_outage(self, kind: Outage) -> None:
        self.refusing, self._is_silent = kind == "refused", kind == "silent"
        if self.refusing:
            self.drop_connections()

    def end_outage(self) -> None:
        self.refusing = self._is_silent = False

    def drop_connections(self) -> None:
        for connection in list(self._served):
            connection.drop()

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
                connection = _Connection(self._listener.accept()[0], lambda: self._is_silent)
            except OSError:  # The client has reset it already. Which error that gives depends on the system.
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

    def _run(self, connection: _Connection) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(connection)
        finally:
            del self._served[connection]
