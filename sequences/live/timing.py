"""Relates the waveform's time to the samples of the inputs: the delay between them, and its drift."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.rating import Rating
from analysis.signals.frames import PHASE_AXES, space_vector
from analysis.signals.recording import CHANNELS
from analysis.stimuli.carrier import Placed, Timeline
from analysis.stimuli.stages import Playable, stages_of
from instruments.errors import BenchFault
from instruments.optional import MayRunFree, has
from instruments.roles import Stream, Waveform
from sequences.live.drift import DriftFilter
from sequences.live.limit_watch import per_unit, window_samples

LONGEST_DELAY_S = 2.0
# Ten times what a poor crystal is off by.
LARGEST_CLOCK_ERROR = 5e-3
# The voltage has come when the sensors show this share of the command.
_SEEN_SHARE = 0.25
_LEAST_VOLTAGE_PU = 0.05
# An amplifier's gain and phase may not be the same at levels this far apart.
_OTHER_LEVEL_PU = 0.3


class _Pace(NamedTuple):
    """From this position of the waveform on, it gains `rate` samples with each."""

    position: float
    gained: float
    rate: float

    def gained_at(self, position: float) -> float:
        return self.gained + self.rate * (position - self.position)


class Timing:
    """Stands between the read loop and the waveform. `play` and `see` come on the read loop's thread."""

    def __init__(self, waveform: Waveform, rating: Rating, stream: Stream) -> None:
        self.sees_source = True  # The sensors do not while the grid breaker is open.
        # From the command to the samples: the amplifier's lag, the inputs' filters, and any late start.
        self.delay_s = 0.0
        self._waveform, self._rating, self._stream = waveform, rating, stream
        self._rate_hz = stream.sample_rate_hz
        self._window = window_samples(rating, self._rate_hz)
        self._free_running = waveform.free_running if has(waveform, MayRunFree) else None
        self._filter: DriftFilter | None = None
        # What was played, as it reaches the inputs. The lock is for `phasors`.
        self._timeline, self._lock = Timeline(self._rate_hz), threading.Lock()
        self._paces = deque([_Pace(0.0, 0.0, 0.0)])
        self._seen = 0
        self._waiting = np.empty((0, len(stream.channels)))
        # The sample for which the filter's state holds, and what the pace had gained by then.
        self._filtered_at = self._gained = 0.0
        # The sample at which the delay was measured, and how long it then drifted before the filter began.
        self._measured_at = self._unfollowed_s = 0.0

    @property
    def has_own_clock(self) -> bool:
        return self._free_running is not None

    @property
    def clock_error_ppm(self) -> float | None:
        """How fast the output's clock is against the inputs'. None unless it is being followed."""
        return -1e6 * self._filter.drift if self._filter else None

    def describe(self) -> list[str]:
        lines = []
        if self.delay_s:
            samples = self.delay_s * self._rate_hz
            lines.append(
                f"The inputs lag the command by {1e3 * self.delay_s:.2f} ms ({samples:.1f} samples)."
            )
        if (error_ppm := self.clock_error_ppm) is not None:
            lines.append(
                f"The output has a clock of its own, {error_ppm:+.0f} ppm from the inputs'. A run corrects "
                "for this."
            )
        return lines

    def play(self, stimulus: Playable) -> range:
        """The samples of the inputs at one of which it shows."""
        starts, delay = self._waveform.play(stimulus), round(self.delay_s * self._rate_hz)
        with self._lock:
            if self._filter is None:
                self._timeline.forget_before(self._seen)
            self._timeline.place(starts[0] + delay, stages_of(stimulus, self._rating.f0_hz))
        return range(starts.start + delay, starts.stop + delay)

    def phasors(self, raw: Floats, first: int) -> Complexes:
        """Each channel's fundamental over these rows, per unit, against the carrier as it arrives."""
        with self._lock:
            turns = self._timeline.turns_at(first + (len(raw) - 1) / 2)
        return np.asarray(self._fundamentals(raw, first, self.delay_s) * np.exp(-2j * np.pi * turns))

    def measure_delay(
        self, take: Callable[[int, int], Iterator[Floats]], first: int, start: int, to_pu: float
    ) -> None:
        """From a jump out of zero volts, by its magnitude alone: no miswiring can pass for a delay."""
        half_window = self._window // 2

        def magnitudes_pu(begin: int, end: int) -> Floats:
            voltages_pu = per_unit(np.concatenate(list(take(begin, end))), self._stream, self._rating)[:, :3]
            return np.asarray(np.sqrt(2 * np.mean(voltages_pu**2, axis=1)))

        magnitude_pu = magnitudes_pu(first, start + half_window)
        has_come = False
        while not has_come:
            end = first + len(magnitude_pu)
            if end > start + LONGEST_DELAY_S * self._rate_hz:
                return  # The check of the gain says what is wrong.
            has_come = magnitude_pu[-half_window:].mean() > _SEEN_SHARE * to_pu
            magnitude_pu = np.append(magnitude_pu, magnitudes_pu(end, end + half_window))
        excess_pu = magnitude_pu - magnitude_pu[-half_window:].mean() / 2
        # The last sample below half height. The running sum is not misled by one noisy sample.
        below = int(np.cumsum(excess_pu).argmin())
        crossing = first + below + np.interp(0, excess_pu[below : below + 2], [0, 1])
        # With no delay, the jump falls between its first sample and the one before.
        self.delay_s += float(crossing - (start - 0.5)) / self._rate_hz
        self._measured_at = float(crossing)

    def follow(self, gain: complex) -> None:
        """Starts to follow an output's own clock. `gain` is the last window's voltage, over the command."""
        if self.has_own_clock:
            self._filtered_at = self._seen - self._window / 2
            self._unfollowed_s = (self._filtered_at - self._measured_at) / self._rate_hz
            self._filter = DriftFilter(self._rating.f0_hz, self.delay_s, gain)

    def see(self, raw: Floats) -> None:
        """Takes every block in turn."""
        self._seen += len(raw)
        if (drift := self._filter) is None:
            return
        self._waiting = np.concatenate([self._waiting, raw])
        while len(self._waiting) >= self._window:
            first = self._seen - len(self._waiting)
            with self._lock:
                unsteady = self._unsteady_samples(drift, first)
            if unsteady:
                self._waiting = self._waiting[unsteady:]
            else:
                window, self._waiting = np.split(self._waiting, [self._window])
                self._track(drift, window, first, self._timeline.placed[0])

    def _unsteady_samples(self, drift: DriftFilter, first: int) -> int:
        """How many to pass over before a window that can be trusted. The pace stays as it is meanwhile.

        V = E + Z I holds for a balanced voltage at f0. Anywhere else its error would be taken for drift.
        """
        placed = self._timeline.placed
        while len(placed) > 1 and placed[1].start <= first:
            if abs(placed.popleft().stage.voltage_pu - placed[0].stage.voltage_pu).max() > _OTHER_LEVEL_PU:
                drift.doubt_source()
        start, stage = placed[0]
        if len(placed) > 1 and placed[1].start < first + self._window:
            return math.ceil(placed[1].start) - first
        if not (stage.is_balanced and stage.is_at_f0 and self.sees_source):
            return self._window
        return min(max(math.ceil(start + stage.fade_s * self._rate_hz) - first, 0), self._window)

    def _track(self, drift: DriftFilter, raw: Floats, first: int, played: Placed) -> None:
        middle = first + (len(raw) - 1) / 2
        position = middle - self.delay_s * self._rate_hz
        while len(self._paces) > 1 and self._paces[1].position <= position:
            self._paces.popleft()
        gained = self._paces[0].gained_at(position)
        drift.advance((middle - self._filtered_at) / self._rate_hz, (gained - self._gained) / self._rate_hz)
        self._filtered_at, self._gained = middle, gained

        voltage, current = (self._fundamentals(raw, first, 0.0).reshape(2, 3) * PHASE_AXES).mean(axis=1)
        command = self._mean_command(played, first)
        if min(abs(voltage), abs(command)) > _LEAST_VOLTAGE_PU:
            magnitude_pu = np.abs(space_vector(per_unit(raw, self._stream, self._rating)[:, :3]))
            drift.observe(command, voltage, current, float(magnitude_pu.std()) / math.sqrt(len(raw)))
        self.delay_s = drift.delay_s + drift.drift * self._unfollowed_s
        self._pace(drift.drift)

    def _mean_command(self, played: Placed, first: int) -> complex:
        stage, change = played.stage, np.zeros((1, 2))
        if stage.tones:
            change = stage.tones.sampled(
                (first - played.start) / self._rate_hz, 1 / self._rate_hz, self._window
            )
        turned = np.exp(1j * (2 * np.pi * stage.turns + stage.angle_rad + change[:, 1]))
        return complex(np.mean((stage.voltage_pu + change[:, 0]) * turned))

    def _pace(self, drift: float) -> None:
        """Makes the output keep the inputs' time, so that carrier and tones have their frequencies."""
        if not abs(drift) < LARGEST_CLOCK_ERROR:
            raise BenchFault(
                f"the clocks of the waveform output and the inputs differ by over {LARGEST_CLOCK_ERROR:.1%}: "
                "check the sample rate that each reports"
            )
        assert self._free_running is not None
        position = self._free_running.set_pace(1 / (1 - drift))
        self._paces.append(_Pace(position, self._paces[-1].gained_at(position), drift))

    def _fundamentals(self, raw: Floats, first: int, delay_s: float) -> Complexes:
        f0_hz = self._rating.f0_hz
        turns = np.arange(first, first + len(raw)) * (f0_hz / self._rate_hz)
        late_turns = f0_hz * (np.array(self._stream.skew_s[: len(CHANNELS)]) - delay_s)
        sums = np.exp(-2j * np.pi * turns) @ per_unit(raw, self._stream, self._rating)
        return np.asarray(2 / len(raw) * sums * np.exp(-2j * np.pi * late_turns), complex)
