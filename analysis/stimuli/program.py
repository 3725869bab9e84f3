"""A timed program of the grid's voltage, as a user writes it."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from analysis.errors import InputError
from analysis.stimuli.stimulus import Tones

# One value for all three phases, or one each for a, b and c.
PerPhase = float | Sequence[float]


def _per_phase(name: str, given: PerPhase) -> PerPhase:
    try:
        values = np.array(given).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        values = np.array(math.nan)
    if values.shape not in ((), (3,)) or not np.isfinite(values).all():
        raise InputError(f"a segment's {name} is one number, or three for phases a, b and c, not {given!r}")
    return tuple(values.tolist()) if values.ndim else float(values)


def _number(name: str, given: float) -> float:
    try:
        if math.isfinite(given):
            return float(given)
    except TypeError:
        pass
    raise InputError(f"a segment's {name} has to be a number, not {given!r}")


@dataclass(frozen=True, eq=False)
class Segment:
    """A state of the source that lasts `duration_s`, fade included. What it leaves out is nominal."""

    duration_s: float
    voltage_pu: PerPhase = 1.0
    # From where each phase of a balanced voltage would be.
    angle_rad: PerPhase = 0.0
    _: KW_ONLY
    frequency_hz: float | None = None
    # From the frequency at which the segment before it ended. Zero holds that frequency.
    rocof_hz_per_s: float | None = None
    tones: Tones | None = None
    # Zero is a jump. A fade follows a raised cosine, unless it is `linear`.
    fade_s: float = 0.0
    linear: bool = False

    def __post_init__(self) -> None:
        for name in ("voltage_pu", "angle_rad"):
            object.__setattr__(self, name, _per_phase(name, getattr(self, name)))
        given = [name for name in ("frequency_hz", "rocof_hz_per_s") if getattr(self, name) is not None]
        for name in ("duration_s", "fade_s", *given):
            object.__setattr__(self, name, _number(name, getattr(self, name)))
        if len(given) > 1:
            raise InputError("a segment has a frequency_hz or a rocof_hz_per_s, not both")
        if self.duration_s <= 0:
            raise InputError(f"a segment cannot last {self.duration_s:g} s")
        if not 0 <= self.fade_s <= self.duration_s:
            raise InputError(f"a fade of {self.fade_s:g} s does not fit a segment of {self.duration_s:g} s")
        if self.linear and not self.fade_s:
            raise InputError("a linear segment needs fade_s, the time that its ramp takes")
        if np.min(self.voltage_pu) < 0:
            raise InputError(f"a segment's voltage_pu cannot be negative, as in {self.voltage_pu}")
        if self.tones is not None:
            if not isinstance(self.tones, Tones):
                raise InputError(f"a segment's tones have to be Tones, not {self.tones!r:.60}")
            object.__setattr__(self, "tones", self.tones.snapshot())


@dataclass(frozen=True, eq=False)
class Program:
    """Segments, one straight after another. It ends with a jump to nominal voltage and frequency."""

    segments: Sequence[Segment]

    def __post_init__(self) -> None:
        try:
            segments = tuple(self.segments)
        except TypeError:
            segments = ()
        if not segments or not all(isinstance(segment, Segment) for segment in segments):
            raise InputError("a Program takes a list of one or more Segments")
        object.__setattr__(self, "segments", segments)

    @property
    def duration_s(self) -> float:
        return math.fsum(segment.duration_s for segment in self.segments)

    def snapshot(self) -> "Program":
        """A copy that shares no array with its maker, so that what was checked is what is played."""
        return Program([replace(segment) for segment in self.segments])
