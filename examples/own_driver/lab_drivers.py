"""Two drivers of a lab's own, as bench.toml names them. docs/reference/drivers.md explains each member."""

import socket
import threading
import time

import numpy as np

from harness import BenchFault, Block, Carrier, InputError, Repertoire, Settings, Stream


class RelaySettings(Settings):
    host: str
    port: int = 5025
    timeout_s: float = 0.5


class Relay:
    """A contactor that takes lines of text over TCP. The virtual bench's contactor takes the same lines."""

    settings_type = RelaySettings
    needs_operator = False
    roles = frozenset({"contactor"})

    def __init__(self, settings, rating, limits):
        self.resources = (f"relay:{settings.host.lower()}:{settings.port}",)
        self._settings = settings
        self._lock = threading.Lock()

    def connect(self):
        return self._ask("*IDN?")

    def close(self):
        """Each request has its own connection, so there is nothing to close, and nothing to open again."""

    def set_closed(self, closed):
        if self._ask(f"CONT {closed:d};CONT?") != f"{closed:+d}":
            raise BenchFault(f"the relay did not {'close' if closed else 'open'}")

    def is_closed(self):
        reply = self._ask("CONT?")
        if reply not in ("+0", "+1"):
            raise BenchFault(f"the relay answered {reply!r}, which is neither open nor closed")
        return reply == "+1"

    def _ask(self, query):
        address = self._settings.host, self._settings.port
        try:
            with self._lock, socket.create_connection(address, self._settings.timeout_s) as link:
                link.sendall(query.encode() + b"\n")
                with link.makefile(encoding="latin-1") as replies:
                    reply = replies.readline().strip()
        except OSError as error:
            raise BenchFault(f"the relay at {address[0]} failed on {query}: {error}") from error
        if not reply:
            raise BenchFault(f"the relay at {address[0]} did not answer {query}")
        return reply


class CardSettings(Settings):
    sample_rate_hz: float = 10_000.0
    amplifier_gain_v_per_v: float = 50.0
    voltage_scale_v_per_v: float = 50.0
    current_scale_a_per_v: float = 20.0


class Card:
    """Three outputs and six inputs on one clock. Put your maker's library in the place of PretendLibrary."""

    settings_type = CardSettings
    needs_operator = False
    roles = frozenset({"waveform", "acquisition"})
    resources = ("card:0",)
    repertoire = Repertoire(programs=True, unbalance=True, frequency=True, playback=True)

    RANGE_V = 10.0
    BLOCK_S = 0.1
    LEAD_BLOCKS = 4

    def __init__(self, settings, rating, limits):
        self.nominal_sample_rate_hz = settings.sample_rate_hz
        self._settings, self._f0_hz = settings, rating.f0_hz
        self._volts_per_pu = rating.peak_voltage_v / settings.amplifier_gain_v_per_v
        if limits.voltage_pu * self._volts_per_pu > self.RANGE_V:
            raise InputError("limits.voltage_pu needs more than the outputs give: check the amplifier's gain")
        self._block = round(self.BLOCK_S * settings.sample_rate_hz)
        self._library = PretendLibrary(settings.sample_rate_hz)
        self._lock = threading.RLock()
        self._carrier = None
        self._position = 0

    def connect(self):
        return self._library.identity

    def close(self):
        self.stop_stream()

    def start_stream(self, *, with_waveform):
        settings = self._settings
        with self._lock:
            self.stop_stream()
            self._position = 0
            if with_waveform:
                self._carrier = Carrier(self._f0_hz, settings.sample_rate_hz)
                self._feed(self.LEAD_BLOCKS * self._block)
            self._library.start()
        return Stream(
            sample_rate_hz=settings.sample_rate_hz,
            channels=("va", "vb", "vc", "ia", "ib", "ic"),
            inputs=tuple(f"in{number}" for number in range(6)),
            scale=3 * (settings.voltage_scale_v_per_v,) + 3 * (settings.current_scale_a_per_v,),
            full_scale=6 * (self.RANGE_V,),
            skew_s=6 * (0.0,),
        )

    def block_is_due(self):
        return self._library.available() >= self._block

    def read_block(self):
        raw = self._library.read(self._block)  # Outside the lock, so that zero_output need not wait.
        with self._lock:
            if self._carrier:
                self._feed(self._block)
            first, self._position = self._position, self._position + len(raw)
        return Block(first, raw)

    def stop_stream(self):
        self.zero_output()

    def play(self, stimulus):
        with self._lock:
            if self._carrier is None:
                raise BenchFault("the card's waveform output is not running")
            first = self._carrier.play(stimulus)
        return range(first, first + 1)

    def zero_output(self):
        with self._lock:
            self._carrier = None
            self._library.hold_zero()

    def _feed(self, count):
        self._library.write(self._volts_per_pu * self._carrier.next_phases(count))


class PretendLibrary:
    """A card whose outputs are wired straight to its first three inputs."""

    # This word marks a run as simulated.
    identity = "VIRTUAL card"

    def __init__(self, sample_rate_hz):
        self._sample_rate_hz = sample_rate_hz
        self.hold_zero()
        self.start()

    def start(self):
        self._started_s, self._count = time.monotonic(), 0

    def hold_zero(self):
        self._queue_v = np.empty((0, 3))

    def write(self, rows_v):
        self._queue_v = np.vstack([self._queue_v, rows_v])

    def available(self):
        return (time.monotonic() - self._started_s) * self._sample_rate_hz - self._count

    def read(self, count):
        time.sleep(max(0, count - self.available()) / self._sample_rate_hz)
        played_v, self._queue_v = self._queue_v[:count], self._queue_v[count:]
        self._count += count
        return np.pad(played_v, ((0, count - len(played_v)), (0, 3)))
