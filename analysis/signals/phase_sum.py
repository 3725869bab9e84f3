"""Three currents on three wires add up to nothing, and so do balanced voltages. A rest shows a bad sensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from analysis.arrays import Floats
from analysis.signals.frames import PHASE_AXES, space_vector
from analysis.signals.recording import SensorTolerances

# Past this, the sensors are too far off for a linear allowance.
_MOST_SHARE = 0.25
# A gain error in one sensor points along that phase's axis, to within this.
_ALONG_AXIS_RAD = math.radians(12)
_STANDARD_ERRORS = 4.0
_NEGLIGIBLE_SHARE, _NOTABLE_SHARE = 1e-3, 0.03
_OTHER_CAUSES = {"current": "a fourth wire carries current", "voltage": "the source is unbalanced"}


@dataclass(frozen=True)
class PhaseSum:
    """xa + xb + xc = Re(conj(mismatch) x), for the space vector x.

    A gain error g in one sensor makes a mismatch g along that phase's axis, and moves x by g / 3. The same
    sum comes from -g in the other two, which moves x by -2 g / 3. So the data cannot be corrected. But a
    tolerance of g is a standard uncertainty of g / 3, whose 95 % interval holds both.
    """

    quantity: Literal["voltage", "current"]
    mismatch: complex = 0j

    @classmethod
    def of_currents(cls, currents: Floats) -> Self:
        """From the three currents over some cycles."""
        return cls("current", _mismatch(currents))

    @classmethod
    def of_voltages(cls, voltages: Floats) -> Self:
        """A star point that is not at earth gives a sum too, and so does a real grid, a little.

        But bad sensors also add conj(mismatch x) / 3 to x: a negative sequence. Only a sum with that counts.
        """
        mismatch, vector = _mismatch(voltages), space_vector(voltages - voltages.mean(axis=0))
        # With a negative sequence n, |x| swings as 1 + Re(n exp(-2j angle)).
        turn = np.exp(-2j * np.angle(vector))[:, None].view(np.float64)
        weights = np.linalg.lstsq(np.column_stack([turn, np.ones(len(turn))]), abs(vector))[0]
        negative = complex(weights[0], -weights[1]) / weights[2]
        is_sensor = abs(3 * negative - mismatch.conjugate()) < abs(mismatch) / 2
        return cls("voltage", mismatch if is_sensor and abs(mismatch) > _NOTABLE_SHARE else 0j)

    @property
    def share(self) -> float:
        return abs(self.mismatch)

    def _exceeds(self, tolerances: SensorTolerances) -> bool:
        """Two sensors at one end of their tolerance and the third at the other make twice that tolerance."""
        percent, degrees = (getattr(tolerances, key) for key in self._shown)
        return bool(self.share > 2 * (percent / 100 + math.radians(degrees)))

    @property
    def _shown(self) -> dict[str, float]:
        return {
            f"{self.quantity}_gain_percent": 100 * self.share,
            f"{self.quantity}_phase_deg": math.degrees(self.share),
        }

    def widened(self, tolerances: SensorTolerances) -> SensorTolerances:
        """The tolerances that the data bear out."""
        if not self._exceeds(tolerances):
            return tolerances
        wider = {key: max(shown, getattr(tolerances, key)) for key, shown in self._shown.items()}
        return tolerances.model_copy(update=wider)

    def notes(self, tolerances: SensorTolerances) -> tuple[str, ...]:
        if self.doubts or self.share < _NOTABLE_SHARE or not self._exceeds(tolerances):
            return ()
        return (f"{self}. The uncertainty allows for that",)

    @property
    def doubts(self) -> tuple[str, ...]:
        return (str(self),) if self.share > _MOST_SHARE else ()

    def __str__(self) -> str:
        along = (self.mismatch * PHASE_AXES.conj()).real
        phase = int(abs(along).argmax())
        cause = f"a {self.quantity} sensor is off in gain or phase"
        if abs(along[phase]) > self.share * math.cos(_ALONG_AXIS_RAD):
            # The mismatch is relative to the measured vector, which holds a part of the error.
            gain = along[phase] / (1 - 2 * along[phase] / 3)
            channel = ("v" if self.quantity == "voltage" else "i") + "abc"[phase]
            cause = f"{channel} reads {abs(gain):.0%} {'higher' if gain > 0 else 'lower'} than the others"
        return (
            f"the three {self.quantity}s do not add up to zero, by {self.share:.1%}: {cause}, "
            f"or {_OTHER_CAUSES[self.quantity]}"
        )


def _mismatch(phases: Floats) -> complex:
    phases = phases - phases.mean(axis=0)
    vector, total = space_vector(phases)[:, None].view(np.float64), phases.sum(axis=1)
    weights = np.linalg.lstsq(vector, total)[0]
    standard_error = (total - vector @ weights).std() / np.sqrt((vector**2).sum() / 2)
    is_real = np.hypot(*weights) > max(_STANDARD_ERRORS * standard_error, _NEGLIGIBLE_SHARE)
    return complex(*weights) if is_real else 0j


@dataclass(frozen=True)
class PhaseSums:
    voltage: PhaseSum = PhaseSum("voltage")
    current: PhaseSum = PhaseSum("current")

    @classmethod
    def of(cls, samples: Floats) -> Self:
        """From all six channels over some cycles."""
        return cls(PhaseSum.of_voltages(samples[:, :3]), PhaseSum.of_currents(samples[:, 3:]))

    @classmethod
    def worst(cls, several: Sequence[Self]) -> Self:
        pairs = ((each.voltage, each.current) for each in several)
        return cls(*(max(sums, key=lambda each: each.share) for sums in zip(*pairs, strict=True)))

    def widened(self, tolerances: SensorTolerances) -> SensorTolerances:
        return self.voltage.widened(self.current.widened(tolerances))

    def notes(self, tolerances: SensorTolerances) -> tuple[str, ...]:
        return self.voltage.notes(tolerances) + self.current.notes(tolerances)

    @property
    def doubts(self) -> tuple[str, ...]:
        return self.voltage.doubts + self.current.doubts
