"""Requests and replies over pyserial, with retries."""

import threading
import time
from collections.abc import Sequence

import serial

from controllers.pll import protocol
from controllers.pll.protocol import Answer, Command
from instruments.errors import BenchFault

ATTEMPTS = 4
_BITS_PER_OCTET = 10  # 8N1
_REFUSALS: dict[int, str] = {
    Answer.MALFORMED: "it does not know that request",
    Answer.OUT_OF_RANGE: "a value is past its limits",
    Answer.NOT_VERIFIED: "it holds no set that has passed the test vectors; deploy the weights again",
    Answer.RUNNING: "the converter is running; stop it first",
    Answer.STOPPED: "the converter is stopped",
}


class DspLink:
    """Opens the port when first needed. Every command may be repeated, so a lost frame is just sent again."""

    def __init__(self, port: str, baud: int, timeout_s: float) -> None:
        self._port, self._baud, self._timeout_s = port, baud, timeout_s
        self._line: serial.Serial | None = None
        self._lock = threading.Lock()
        self._serial = 0

    def fault(self, text: str) -> BenchFault:
        return BenchFault(f"the DSP at {self._port} {text}")

    def wire_time_s(self, octets: int) -> float:
        return octets * _BITS_PER_OCTET / self._baud

    def call(self, command: Command, arguments: Sequence[int] = ()) -> tuple[int, ...]:
        with self._lock:
            head, answer, *results = self._exchange(command, arguments)
        if head & 0xFF != protocol.VERSION:
            remedy = (
                "rebuild its firmware from `gridbench pll build`"
                if head & 0xFF < protocol.VERSION
                else "update gridbench"
            )
            raise self.fault(
                f"speaks version {head & 0xFF} of the protocol, and gridbench {protocol.VERSION}: {remedy}"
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
        """The time-out is for silence. What the octets take on the wire comes on top of it."""
        longest_s = self.wire_time_s(protocol.LONGEST_FRAME_OCTETS)
        if self._line is None:
            self._line = serial.serial_for_url(
                self._port,
                self._baud,
                timeout=self._timeout_s / 10,
                write_timeout=self._timeout_s + longest_s,
            )
        self._line.reset_input_buffer()
        # On Windows a write returns once it has been sent, and elsewhere at once.
        sent_s = time.monotonic() + self.wire_time_s(len(request))
        self._line.write(request)
        heard_s = sent_s = max(sent_s, time.monotonic())
        reader = protocol.FrameReader()
        while True:
            if octets := self._line.read(self._line.in_waiting or 1):
                # A line that babbles gets no longer than the longest reply.
                heard_s = min(max(sent_s, time.monotonic()), sent_s + longest_s)
            for words in reader.feed(octets):
                if words[0] >> 8 == expected and len(words) >= 2:
                    return words
            if time.monotonic() > heard_s + self._timeout_s:
                return ()

    def _drop(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()

    def close(self) -> None:
        with self._lock:
            self._drop()
