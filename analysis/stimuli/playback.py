"""A recorded voltage, made ready to be played again."""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.signals.frames import PHASE_AXES
from analysis.signals.recording import Recording, deskewed

# It is held in memory, three phases wide.
MOST_SAMPLES = 5_000_000
_FEWEST_CYCLES = 3
_FEWEST_SAMPLES_PER_CYCLE = 8
_FILTER_ORDER = 4
# The cubic through four samples, as weights of the powers of the fraction past the second.
_NODES = np.arange(-1, 3)
_LAGRANGE = np.linalg.inv(np.vander(_NODES))


@dataclass(frozen=True, eq=False)
class Playback:
    """It starts where the source's wave meets its own, and the source goes on from its last phase."""

    name: str
    # (samples, 3), per unit of the recorded grid's rated peak
    phases_pu: Floats
    sample_rate_hz: float
    f0_hz: float
    highest_hz: float

    @classmethod
    def of(cls, recording: Recording, *, v_base_v: float, f0_hz: float, highest_hz: float = 1000.0) -> Self:
        """`v_base_v` and `f0_hz` are the recorded grid's. What lies above `highest_hz` is filtered out."""
        from scipy.signal import butter, sosfiltfilt

        rate_hz, count = recording.sample_rate_hz, len(recording.samples)
        if not (0 < v_base_v < math.inf and 0 < 2 * f0_hz <= highest_hz):
            raise InputError("a playback needs v_base_v and f0_hz above zero, and highest_hz of twice f0_hz")
        if rate_hz < _FEWEST_SAMPLES_PER_CYCLE * f0_hz:
            raise InputError(f"{recording.name}: {rate_hz:g} samples a second are too few to play it")
        if not _FEWEST_CYCLES * rate_hz / f0_hz <= count <= MOST_SAMPLES:
            raise InputError(
                f"{recording.name}: a playback holds from {_FEWEST_CYCLES} cycles to {MOST_SAMPLES:,} "
                f"samples, and this has {count:,} samples"
            )
        phases_pu = deskewed(recording)[:, :3] / (v_base_v * math.sqrt(2 / 3))
        if highest_hz < rate_hz / 2:
            low_pass = butter(_FILTER_ORDER, highest_hz, fs=rate_hz, output="sos")
            phases_pu = sosfiltfilt(low_pass, phases_pu, axis=0, padlen=round(rate_hz / f0_hz))
        return cls(recording.name, phases_pu, rate_hz, f0_hz, min(highest_hz, rate_hz / 2))

    @property
    def duration_s(self) -> float:
        return (len(self.phases_pu) - 1) / self.sample_rate_hz

    @property
    def cycle(self) -> int:
        """The whole number of samples nearest to one cycle."""
        return round(self.sample_rate_hz / self.f0_hz)

    def snapshot(self) -> Self:
        return replace(self, phases_pu=np.array(self.phases_pu, float))

    def phasors(self, firsts: Floats) -> Complexes:
        """Each phase's fundamental over the cycles from these samples, against a balanced voltage at f0."""
        rows = firsts.astype(int)[:, None] + np.arange(self.cycle)
        turn_rad = 2 * np.pi * self.f0_hz / self.sample_rate_hz
        within = turn_rad * np.arange(self.cycle)
        # Least squares, since a cycle is seldom a whole number of samples.
        cosine, sine = np.linalg.pinv(np.column_stack([np.cos(within), np.sin(within)]))
        fitted = np.einsum("n,wnp->wp", cosine - 1j * sine, self.phases_pu[rows])
        return np.asarray(fitted * np.exp(-1j * turn_rad * rows[:, :1]) * PHASE_AXES)

    def end_turns(self) -> tuple[float, float]:
        """The positive sequence's angle against that balanced voltage, at the first sample and the last."""

        def at_end(first: int, inwards: int) -> float:
            outer, inner = self.phasors(np.array([first, first + inwards * self.cycle])).mean(axis=1)
            # A phasor holds for the middle of its cycle, and off f0 it turns on in the other half.
            return (cmath.phase(outer) + cmath.phase(outer * inner.conjugate()) / 2) / (2 * math.pi)

        return at_end(0, 1), at_end(len(self.phases_pu) - self.cycle, -1)

    def at(self, time_s: Floats) -> Floats:
        """The three phases, between the recorded samples."""
        place = time_s * self.sample_rate_hz
        whole = np.clip(place.astype(int), 1, len(self.phases_pu) - 3)
        weights = np.vander(place - whole, len(_NODES)) @ _LAGRANGE
        return np.asarray(np.einsum("tn,tnp->tp", weights, self.phases_pu[whole[:, None] + _NODES]))
