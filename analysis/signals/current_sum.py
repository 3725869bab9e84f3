"""On three wires the currents add up to nothing. What is left over shows a sensor that is off."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.signals.frames import PHASE_AXES, space_vector
from analysis.signals.recording import CHANNELS, SensorTolerances

# Past this, the sensors are too far off for a linear allowance.
_MOST_SHARE = 0.25
# A gain error in one sensor points along that phase's axis, to within this.
_ALONG_AXIS_RAD = math.radians(12)
_STANDARD_ERRORS = 4.0
_NEGLIGIBLE_SHARE, _NOTABLE_SHARE = 1e-3, 0.03


@dataclass(frozen=True)
class CurrentSum:
    """ia + ib + ic = Re(conj(mismatch) i), for the space vector i.

    A gain error g in one sensor makes a mismatch g along that phase's axis, and moves i by g / 3. The same
    sum comes from -g in the other two, which moves i by -2 g / 3. So the data cannot be corrected. But a
    tolerance of g is a standard uncertainty of g / 3, whose 95 % interval holds both.
    """

    mismatch: complex = 0j

    @classmethod
    def of(cls, currents: Floats) -> "CurrentSum":
        """From the three currents over some cycles."""
        currents = currents - currents.mean(axis=0)
        vector, total = space_vector(currents)[:, None].view(np.float64), currents.sum(axis=1)
        weights = np.linalg.lstsq(vector, total)[0]
        standard_error = (total - vector @ weights).std() / np.sqrt((vector**2).sum() / 2)
        is_real = np.hypot(*weights) > max(_STANDARD_ERRORS * standard_error, _NEGLIGIBLE_SHARE)
        return cls(complex(*weights) if is_real else 0j)

    @property
    def share(self) -> float:
        return abs(self.mismatch)

    def _exceeds(self, tolerances: SensorTolerances) -> bool:
        """Two sensors at one end of their tolerance and the third at the other make twice that tolerance."""
        bound = tolerances.current_gain_percent / 100 + math.radians(tolerances.current_phase_deg)
        return self.share > 2 * bound

    def widened(self, tolerances: SensorTolerances) -> SensorTolerances:
        """The tolerances that the data bear out."""
        if not self._exceeds(tolerances):
            return tolerances
        shown = {"current_gain_percent": 100 * self.share, "current_phase_deg": math.degrees(self.share)}
        return tolerances.model_copy(update={key: max(shown[key], getattr(tolerances, key)) for key in shown})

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
        cause = "a current sensor is off in gain or phase"
        if abs(along[phase]) > self.share * math.cos(_ALONG_AXIS_RAD):
            # The mismatch is relative to the measured vector, which holds a part of the error.
            gain = along[phase] / (1 - 2 * along[phase] / 3)
            way = "higher" if gain > 0 else "lower"
            cause = f"{CHANNELS[3 + phase]} reads {abs(gain):.0%} {way} than the others"
        return (
            f"the three currents do not add up to zero, by {self.share:.1%}: {cause}, "
            "or a fourth wire carries current"
        )
