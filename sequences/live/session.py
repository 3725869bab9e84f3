"""A live bench, as procedures see it: stimuli out, samples in, every setpoint checked."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.signals.frames import PHASE_AXES
from analysis.signals.recording import Recording, SensorTolerances
from analysis.stimuli.played import played_labels
from analysis.stimuli.stages import Playable, Timed
from analysis.stimuli.stimulus import Stimulus
from instruments.errors import Tripped
from instruments.optional import repertoire_of
from instruments.roles import Stream
from sequences.live.bench import Bench
from sequences.live.limit_watch import LimitWatch, window_samples
from sequences.live.pump import Pump
from sequences.live.setpoints import SHORTEST_FADE_S, check_held, check_stimulus, gentle_return
from sequences.live.supervisor import Supervisor
from sequences.live.timing import Timing
from sequences.procedure import LONGEST_CAPTURE_S, LONGEST_LEAD_IN_S, BenchFacts, Capture

NOMINAL = Stimulus()
# With less current, the drop across the grid is lost in the sensors' errors.
LEAST_CURRENT_PU = 0.1


class Recorder(Protocol):
    def capture(
        self, name: str, stream: Stream, count: int, start_s: float, labels: Mapping[str, Any]
    ) -> AbstractContextManager[Callable[[Floats], None]]:
        """Yields the function that stores the next raw rows."""

    def last_recording(self) -> Recording: ...


@dataclass(frozen=True, eq=False)
class Phasors:
    """Each channel's fundamental, per unit, against the carrier."""

    voltages: Complexes
    currents: Complexes

    @property
    def voltage(self) -> complex:
        return complex(np.mean(self.voltages * PHASE_AXES))

    @property
    def current(self) -> complex:
        return complex(np.mean(self.currents * PHASE_AXES))

    @property
    def power(self) -> complex:
        return self.voltage * self.current.conjugate()


class Session:
    """Starts the stream at zero volts. The supervisor must be armed: it is what ends the stream."""

    def __init__(
        self,
        bench: Bench,
        supervisor: Supervisor,
        tolerances: SensorTolerances,
        recorder: Recorder,
        pump_type: type[Pump] = Pump,
    ) -> None:
        self.bench, self.supervisor = bench, supervisor
        # The state that the source is in, or that it comes to after the program in `_timed`.
        self.stimulus = Stimulus(voltage_pu=0.0)
        self._timed: Timed | None = None
        # Of what was last played, in samples: where it may start, how long it was queued, where it stops
        # changing, and where the step's last wait or capture ended.
        self.starts = range(1)
        self._queued = self._steady_at = self._asked_until = 0
        self.open_circuit_pu = 0j
        self._recorder = recorder
        self._stream = bench.acquisition.start_stream(with_waveform=True)
        self.facts = BenchFacts(
            bench.rating, bench.limits, tolerances, self._stream.sample_rate_hz, repertoire_of(bench.waveform)
        )
        self.watch = LimitWatch(bench.rating, bench.limits, self._stream, supervisor.emit)
        self.timing = Timing(bench.waveform, bench.rating, self._stream)
        self.pump = pump_type(bench.acquisition, self.timing.play, self._inspect, supervisor.trip)
        supervisor.pump = self.pump
        self.pump.start()

    @property
    def bench_time_s(self) -> float:
        return self.pump.position / self.facts.sample_rate_hz

    def play(self, stimulus: Playable) -> None:
        self.play_unchecked(self._admit(stimulus))

    def return_to_nominal(self) -> None:
        """After a step, which may have left anything playing. A program returns by itself."""
        if self.stimulus is not NOMINAL:
            self._asked_until = 0
            self.play(gentle_return(self.facts.limits, self.stimulus))
            self.stimulus = NOMINAL

    def _admit(self, stimulus: Playable, lead_in: int = 0) -> Playable:
        if not isinstance(stimulus, Playable):
            raise InputError(f"a rig plays a Stimulus, a Program or a Playback, not {stimulus!r:.60}")
        stimulus = stimulus.snapshot()
        check_stimulus(self.facts, stimulus, self.stimulus)
        if self._asked_until > self.starts[-1]:
            next_start = max(self.pump.position, self._steady_at) + lead_in + self._queued
            asked, held = self._asked_until - self.starts[-1], next_start - self.starts[-1]
            check_held(self.stimulus, asked / self.facts.sample_rate_hz, held / self.facts.sample_rate_hz)
        # What is allowed is a change from a steady state, not one change on top of another.
        self.finish_fade()
        return stimulus

    def finish_fade(self) -> None:
        """Waits until the source is steady, which for a program is after its end."""
        self._wait_until(self._steady_at)

    def play_unchecked(self, stimulus: Playable) -> None:
        """For the power-up, which has to pass through low voltage. It cuts a program short."""
        with self.supervisor.working():
            self.starts = self.pump.play(stimulus)
        self._queued, self._asked_until = self.starts[-1] - self.pump.position, 0
        if isinstance(stimulus, Stimulus):
            self.stimulus, self._timed, changing_s = stimulus, None, stimulus.fade_s
        else:
            self.stimulus, self._timed, changing_s = NOMINAL, stimulus, stimulus.duration_s
        self._steady_at = self.starts[-1] + self._count(max(changing_s, SHORTEST_FADE_S))

    def play_and_measure_delay(self, jump: Stimulus) -> None:
        """From zero volts. An output that does not know its starting sample allows no such measurement."""
        with self.supervisor.working(), self.pump.keeping() as kept_from:
            self.play_unchecked(jump)
            if len(self.starts) == 1:
                self.timing.measure_delay(self.pump.take, kept_from, self.starts[0], jump.voltage_pu)

    def wait(self, duration_s: float) -> None:
        self._asked_until = max(self.pump.position, self.starts[-1]) + self._count(duration_s)
        self._wait_until(self._asked_until)

    def _wait_until(self, end: int) -> None:
        with self.supervisor.working():
            self.pump.wait_until(end)

    def record(
        self,
        name: str,
        duration_s: float,
        *,
        stimulus: Playable | None = None,
        before_s: float = 0.0,
        labels: Mapping[str, Any] | None = None,
    ) -> Recording:
        return self.record_in_turn([Capture(name, duration_s, labels or {})], stimulus, before_s)[0]

    def record_in_turn(
        self,
        captures: Sequence[Capture],
        stimulus: Playable | None = None,
        before_s: float = 0.0,
        on_start: Callable[[int], None] = lambda sample: None,
    ) -> list[Recording]:
        """`on_start` is told the sample from which the captures' durations count."""
        before = self._count(before_s)
        if before_s > LONGEST_LEAD_IN_S:
            raise InputError(f"a capture starts at most {LONGEST_LEAD_IN_S:g} s before its stimulus")
        for capture in captures:
            if not self._count(capture.duration_s):
                raise InputError(f"a capture of {capture.duration_s:g} s would hold no sample")
        recordings, elapsed_s = [], 0.0
        with self.supervisor.working():
            if stimulus is not None:
                stimulus = self._admit(stimulus, before)
            with self.pump.keeping() as kept_from:
                if stimulus is None:
                    first = origin = max(kept_from, self.starts[-1])
                else:
                    self.pump.wait_until(kept_from + before)
                    self.play_unchecked(stimulus)
                    first, origin = max(self.starts[0] - before, kept_from), self.starts[-1]
                on_start(origin)
                for capture in captures:
                    elapsed_s += capture.duration_s
                    self._asked_until = origin + self._count(elapsed_s)
                    recordings.append(self._store(capture, first, self._asked_until))
                    first = self._asked_until
            self.verify()
        return recordings

    def _store(self, capture: Capture, first: int, end: int) -> Recording:
        labels, start_s = dict(capture.labels), first / self.facts.sample_rate_hz
        if self._timed and first < self._steady_at:
            labels |= played_labels(self._timed, range(self.starts.start - first, self.starts.stop - first))
        with self._recorder.capture(capture.name, self._stream, end - first, start_s, labels) as store:
            for rows in self.pump.take(first, end):
                store(rows)
        return self._recorder.last_recording()

    def verify(self) -> None:
        """Raises if anything has gone wrong up to now, so that nothing is made of damaged samples."""
        with self.supervisor.working():
            self.supervisor.check_source()
            # An event watches the device and the contactor itself.
            must_be_on = self.watch.device_connected and not self.watch.in_event
            if must_be_on and not self.bench.device.is_running():
                raise Tripped("the device has stopped")
            if must_be_on and not self.bench.contactor.is_closed():
                raise Tripped("the contactor is open")
        if self.supervisor.fault:
            raise self.supervisor.fault

    def measure(self, windows: int = 1) -> Phasors:
        """Over the next whole cycles, about a tenth of a second for each window."""
        rating, rate_hz = self.facts.rating, self.facts.sample_rate_hz
        with self.supervisor.working(), self.pump.keeping() as kept_from:
            first = max(kept_from, self.starts[-1])
            end = first + windows * window_samples(rating, rate_hz)
            raw = np.concatenate(list(self.pump.take(first, end)))
        phasors = self.timing.phasors(raw, first)
        return Phasors(phasors[:3], phasors[3:])

    def grid_impedance_pu(self) -> complex | None:
        self.finish_fade()
        measured = self.measure(windows=2)
        if abs(measured.current) < LEAST_CURRENT_PU:
            return None
        source_pu = self.open_circuit_pu * self.stimulus.voltage_pu * np.exp(1j * self.stimulus.angle_rad)
        return complex((measured.voltage - source_pu) / measured.current)

    def _inspect(self, raw: Floats) -> None:
        self.watch.check(raw)
        self.timing.see(raw)

    def _count(self, duration_s: float) -> int:
        if not 0 <= duration_s <= LONGEST_CAPTURE_S:
            raise InputError(f"a duration is from 0 to {LONGEST_CAPTURE_S:g} s, not {duration_s:g}")
        return math.ceil(duration_s * self.facts.sample_rate_hz - 1e-6)
