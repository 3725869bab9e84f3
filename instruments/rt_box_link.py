"""Calls to an RT Box's XML-RPC server, with time-outs, and with its failures as bench faults."""

import http.client
import socket
import xmlrpc.client
from typing import Any
from xml.parsers.expat import ExpatError

from instruments.errors import BenchFault


class _Transport(xmlrpc.client.Transport):
    def __init__(self, timeout_s: float) -> None:
        super().__init__(use_builtin_types=True)
        self._timeout_s = timeout_s

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        connection = super().make_connection(host)
        connection.timeout = self._timeout_s
        return connection


class RtBoxLink:
    """Each call has a connection of its own, so any thread may call at any time."""

    def __init__(self, host: str, port: int, timeout_s: float) -> None:
        self._host, self._port, self._timeout_s = host, port, timeout_s
        self._address: str | None = None

    def fault(self, what: str) -> BenchFault:
        return BenchFault(f"the RT Box at {self._host} {what}")

    def call(self, method: str, *arguments: Any, timeout_s: float | None = None) -> Any:
        try:
            # Once, since looking up a .local name can take seconds.
            self._address = self._address or socket.gethostbyname(self._host)
            transport = _Transport(timeout_s or self._timeout_s)
            with xmlrpc.client.ServerProxy(f"http://{self._address}:{self._port}/RPC2", transport) as proxy:
                return getattr(proxy.rtbox, method)(*arguments)
        except xmlrpc.client.Fault as error:
            path = f" of {arguments[0]!r}" if arguments and isinstance(arguments[0], str) else ""
            cause = " ".join(error.faultString.removeprefix("method execution error:").split())
            raise self.fault(f"refused {method}{path}: {cause}") from error
        except (OSError, UnicodeError, http.client.HTTPException, xmlrpc.client.Error, ExpatError) as error:
            raise self.fault(f"does not answer {method}: {' '.join(str(error).split())}") from error
