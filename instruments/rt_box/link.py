"""An RT Box's XML-RPC methods, with time-outs, and with its failures as bench faults."""

import http.client
import re
import socket
import xmlrpc.client
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import numpy as np
from pydantic import Field

from analysis.settings import Settings
from instruments.durations import Pause, Timeout
from instruments.errors import BenchFault

_TABLE_OPENING = re.compile(rb"<name>data</name>\s*<value>\s*<array>")
_NUMBER = re.compile(rb"<(?:double|int|i4)>([^<]*)")


class LinkSettings(Settings):
    address: str = Field(pattern=r"^[^\s:/]+$")
    port: int = Field(9998, ge=0, le=65535)
    # Text that the identity must contain, such as the host name.
    identity: str = ""
    timeout_s: Timeout = 0.5
    # How much longer a reply may take: the box serves one call at a time, and a capture keeps it busy.
    busy_s: Pause = 0.5
    # For loading, starting and stopping the model, and for its first capture.
    slow_timeout_s: Timeout = 30.0


class BoxRefusal(BenchFault):
    """The box has answered a call with an error."""


class _Transport(xmlrpc.client.Transport):
    def __init__(self, connect_s: float, reply_s: float) -> None:
        super().__init__()
        self._connect_s, self._reply_s = connect_s, reply_s

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        """A box that cannot be reached is given up early, even by a call that may take long."""
        connection = super().make_connection(host)
        connection.timeout = self._connect_s
        connection.connect()
        connection.sock.settimeout(self._reply_s)
        return connection

    def parse_response(self, response: Any) -> Any:
        """Cuts a capture's samples out first: an XML parser would need a quarter of a core for them."""
        body = response.read()
        opening = _TABLE_OPENING.search(body)
        if opening is None:
            return xmlrpc.client.loads(body)[0]
        start, end = opening.end(), body.rindex(b"</array>")
        capture: Any = xmlrpc.client.loads(body[:start] + body[end:])[0][0]
        numbers = np.array([float(text) for text in _NUMBER.findall(body, start, end)])
        rows = body.count(b"<array>", start, end)
        return (capture | {"data": numbers.reshape(rows, -1) if rows else numbers},)


class RtBoxLink:
    """Each call has a connection of its own, so any thread may call at any time."""

    def __init__(self, settings: LinkSettings) -> None:
        self.settings = settings
        self._address: str | None = None
        self._is_identified = not settings.identity

    def fault(self, what: str, kind: type[BenchFault] = BenchFault) -> BenchFault:
        return kind(f"the RT Box at {self.settings.address} {what}")

    def call(self, method: str, *arguments: Any, timeout_s: float | None = None) -> Any:
        settings = self.settings
        try:
            # Once, since looking up a .local name can take seconds.
            self._address = self._address or socket.gethostbyname(settings.address)
            transport = _Transport(settings.timeout_s, timeout_s or settings.timeout_s + settings.busy_s)
            with xmlrpc.client.ServerProxy(
                f"http://{self._address}:{settings.port}/RPC2", transport
            ) as proxy:
                return getattr(proxy.rtbox, method)(*arguments)
        except xmlrpc.client.Fault as error:
            path = f" of {arguments[0]!r}" if arguments and isinstance(arguments[0], str) else ""
            cause = " ".join(error.faultString.removeprefix("method execution error:").split())
            raise self.fault(f"refused {method}{path}: {cause}", BoxRefusal) from error
        except (OSError, http.client.HTTPException, xmlrpc.client.Error) as error:
            raise self.fault(f"does not answer {method}: {' '.join(str(error).split())}") from error
        except (ExpatError, ValueError) as error:
            raise self.fault(f"gave an unreadable reply to {method}: {error}") from error

    def command(self, method: str, *arguments: Any, timeout_s: float | None = None) -> None:
        """A call that changes something, and so must never go to the wrong box."""
        if not self._is_identified:
            self.identify()
        self.call(method, *arguments, timeout_s=timeout_s)

    def identify(self) -> str:
        serials = self.call("serials")
        details = (
            f"{key} {serials[key]}" for key in ("rtboxType", "firmwareVersion", "mac") if key in serials
        )
        identity = ", ".join([f"Plexim RT Box {self.call('hostname')}", *details])
        self._is_identified = self.settings.identity.casefold() in identity.casefold()
        if not self._is_identified:
            raise self.fault(f"identifies as {identity!r}, not {self.settings.identity!r}")
        return identity

    def load(self, executable: Path) -> None:
        """Stops the model that is running."""
        self.command("load", executable.read_bytes(), timeout_s=self.settings.slow_timeout_s)

    def start(self) -> None:
        """Returns before the model's blocks exist."""
        self.command("start", timeout_s=self.settings.slow_timeout_s)

    def stop(self) -> None:
        """The firmware waits 0.8 s or more for the model to end."""
        self.command("stop", timeout_s=self.settings.slow_timeout_s)

    def blocks(self) -> set[str]:
        """Empty until the model has started up."""
        return {*self.call("getProgrammableValueBlocks"), *self.call("getDataCaptureBlocks")}

    def model_state(self) -> str:
        """`running`, `stopped` or `error`."""
        return str(self.call("querySimulation")["status"])

    def set_value(self, path: str, *values: float) -> None:
        self.command("setProgrammableValue", path, [float(value) for value in values])

    def cpu_load_percent(self) -> tuple[float, ...]:
        """The recent peak of each core that is in use."""
        simulation, counter = self.call("querySimulation"), self.call("queryCounter")
        if "periodTicks" in simulation:
            busy = [counter[f"runningCycleTime{core}"] for core in (1, 2, 3)]
            periods = simulation["periodTicks"]
        else:  # RT Box 1 counts nanoseconds.
            busy, periods = [counter["runningCycleTime"]], [1e9 * (simulation["sampleTime"] or 0)]
        return tuple(100 * part / whole for part, whole in zip(busy, periods, strict=True) if part and whole)
