"""SCPI over TCP: parsing, the error queue, and the faults of a link."""

import math
import select
import socket
import time
from collections import deque
from collections.abc import Callable

from instruments.virtual.loopback import LoopbackServer
from instruments.virtual.plant import Plant

_QUEUE_LENGTH = 10
_LONGEST_LINE = 4096


class ScpiError(Exception):
    """Made with the code and the text that go into the error queue."""


def number(argument: str, lowest: float = -math.inf, highest: float = math.inf) -> float:
    try:
        value = float(argument)
    except ValueError:
        raise ScpiError(-104, "Data type error") from None
    if not (math.isfinite(value) and lowest <= value <= highest):
        raise ScpiError(-222, "Data out of range")
    return value


def flag(argument: str) -> bool:
    return bool(number({"ON": "1", "OFF": "0"}.get(argument.upper(), argument), 0, 1))


def _short_form(header: str) -> str:
    """SCPI's rule: four letters, or three if the fourth is a vowel."""
    nodes = header.upper().rstrip("?").lstrip(":").split(":")
    short = [node[: 3 if node[3] in "AEIOU" else 4] if len(node) > 4 else node for node in nodes]
    return ":".join(short) + "?" * header.endswith("?")


class ScpiStandIn:
    """Subclasses fill `commands` and `queries`, by short-form header."""

    identity = ""
    no_error = '0,"No error"'
    reply_end = "\n"

    def __init__(self, plant: Plant, *, one_connection: bool = False) -> None:
        self.plant = plant
        self.late_reply_s = 0.0  # for the next reply only
        self.received: deque[str] = deque(maxlen=1000)
        self.errors: list[str] = []
        self.commands: dict[str, Callable[[str], object]] = {"*CLS": lambda _: self.errors.clear()}
        self.queries: dict[str, Callable[[], object]] = {
            "*IDN?": lambda: self.identity,
            "*OPC?": lambda: 1,
            "SYST:ERR?": lambda: self.errors.pop(0) if self.errors else self.no_error,
        }
        self.server = LoopbackServer(self._serve, one_connection=one_connection)

    def _serve(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as lines:
            while (line := lines.readline(_LONGEST_LINE)).endswith(b"\n"):
                if hasattr(socket, "TCP_QUICKACK"):
                    # Or the client holds the query that follows a command back for 40 ms.
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                if replies := self._execute(line.decode("latin-1")):
                    self._be_late(connection)
                    connection.sendall((";".join(replies) + self.reply_end).encode("latin-1"))

    def _be_late(self, connection: socket.socket) -> None:
        with self.plant.lock:
            late_s, self.late_reply_s = self.late_reply_s, 0.0
        due_s = time.monotonic() + late_s
        # Cut short if the client leaves, which frees the port of an instrument that takes one connection.
        if late_s and select.select([connection], [], [], late_s)[0] and connection.recv(1, socket.MSG_PEEK):
            time.sleep(max(0, due_s - time.monotonic()))

    def _execute(self, line: str) -> list[str]:
        replies = []
        with self.plant.lock:
            for unit in filter(None, map(str.strip, line.split(";"))):
                self.received.append(unit)
                header, _, argument = unit.partition(" ")
                header = _short_form(header)
                try:
                    if header in self.queries:
                        reply = self.queries[header]()
                        replies.append(str(int(reply) if isinstance(reply, bool) else reply))
                    elif header in self.commands:
                        self.commands[header](argument.strip())
                    else:
                        raise ScpiError(-113, "Undefined header")
                except ScpiError as error:
                    self.errors.append('{},"{}"'.format(*error.args))
                    if len(self.errors) > _QUEUE_LENGTH:
                        self.errors[_QUEUE_LENGTH - 1 :] = ['-350,"Queue overflow"']
        return replies
