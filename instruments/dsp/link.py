"""Requests and replies over pyserial, with retries."""

import threading
import time
from collections.abc import Sequence

import serial

from controllers.pll import protocol
from controllers.pll.protocol import Answer, Command
from instruments.errors import BenchFault

ATTEMPTS = 4
_REFUSALS: dict[int, str] = {
    Answer.MALFORMED: "it does not know that request",
    Answer.OUT_OF_RANGE: "a value is past its limits",
    Answer.NOT_VERIFIED: "it holds no set that has passed the test vectors",
    Answer.RUNNING: "the converter is running; stop it first",
    Answer.STOPPED: "the converter is stopped",
}


class Link:
    """Opens the port when first needed. Every command may be repeated, so a lost frame is just sent again."""

    def __init__(self, port: str, baud: int, timeout_s: float) -> None:
        self._port, self._baud, self._timeout_s = port, baud, timeout_s
        self._line: serial.Serial | None = None
        self._lock = threading.Lock()
        self._serial = 0

    def fault(self, text: str) -> BenchFault:
        return BenchFault(f"the DSP at {self._port} {text}")

    def call(self, command: Command, arguments: Sequence[int] = ()) -> tuple[int, ...]:
        with self._lock:
            head, answer, *results = self._exchange(command, arguments)
        if head & 0xFF != protocol.VERSION:
            raise self.fault(
                f"speaks version {head & 0xFF} of the protocol, and gridbench {protocol.VERSION}"
            )
        if answer != Answer.DONE:
            raise self.fault(f"refused {command.name}: {_REFUSALS.get(answer, f'code {answer}')}")
        return tuple(results)

    def _exchange(self, command: Command, arguments: Sequence[int]) -> tuple[int, ...]:
        self._serial += 1
        head = protocol.header(command, self._serial)
        request = protocol.frame([head, *arguments])
        cause = "no sound reply"
        for _ in range(ATTEMPTS):
            try:
                if reply := self._attempt(request, (head | protocol.REPLY) >> 8):
                    return reply
            except (OSError, ValueError) as error:
                cause = str(error)
                self._drop()
        raise self.fault(f"did not answer {command.name} in {ATTEMPTS} attempts: {cause}")

    def _attempt(self, request: bytes, expected: int) -> tuple[int, ...]:
        if self._line is None:
            self._line = serial.serial_for_url(
                self._port, self._baud, timeout=self._timeout_s / 10, write_timeout=self._timeout_s
            )
        self._line.reset_input_buffer()
        self._line.write(request)
        # The time-out is on top of what the longest request and reply take on the wire.
        deadline_s = time.monotonic() + self._timeout_s + 2 * 80 * protocol.FRAME_WORDS / self._baud
        reader = protocol.FrameReader()
        while time.monotonic() < deadline_s:
            for words in reader.feed(self._line.read(self._line.in_waiting or 1)):
                if words[0] >> 8 == expected and len(words) >= 2:
                    return words
        return ()

    def _drop(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()

    def close(self) -> None:
        with self._lock:
            self._drop()
