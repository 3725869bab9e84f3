"""The least magnitude that a code's limits for a jump imply at each frequency.

The method is that of "Frequency-Domain Compliance Assessment of Grid-Forming Devices": a second-order
low-pass that just meets the rise time, and a second-order high-pass that just meets the hold time.
"""

import math
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.judging.jump_limits import Element, JumpRequirement


@dataclass(frozen=True)
class Envelope:
    element: Element
    gain: float
    damping_ratio: float
    lowpass_hz: float
    highpass_hz: float | None
    band_hz: tuple[float, float]

    @property
    def crossover_hz(self) -> float | None:
        """Where the high-pass hands over to the low-pass."""
        return None if self.highpass_hz is None else math.sqrt(self.highpass_hz * self.lowpass_hz)

    def magnitude(self, frequency_hz: Floats) -> Floats:
        """It binds within `band_hz` only."""
        ratio = frequency_hz / self.lowpass_hz
        if self.highpass_hz is not None:
            # A high-pass is a low-pass in 1/f, and the two ratios are equal at the crossover.
            ratio = np.maximum(ratio, self.highpass_hz / frequency_hz)
        return self.gain / np.hypot(1 - ratio**2, 2 * self.damping_ratio * ratio)


def envelope_of(requirement: JumpRequirement) -> Envelope | None:
    """None when the code sets no peak of its own, or leaves the verdict to the step test."""
    if not requirement.envelope or requirement.peak_pu is None or requirement.rise_s is None:
        return None
    zeta = requirement.damping_ratio
    lowpass_hz = (1.76 * zeta**3 - 0.417 * zeta**2 + 1.039 * zeta + 1) / (2 * math.pi * requirement.rise_s)
    half_power_ratio = math.sqrt(1 - 2 * zeta**2 + math.hypot(1 - 2 * zeta**2, 1))
    start_hz, highpass_hz = requirement.band_start_hz, None
    if requirement.hold_s is not None:
        # The step response's first zero crossing, acos(z) / sqrt(1 - z^2), which tends to 1.
        crossing = 1 / float(np.sinc(math.acos(zeta) / math.pi))
        highpass_hz = crossing / (2 * math.pi * requirement.hold_s)
        start_hz = start_hz or highpass_hz / half_power_ratio
    if start_hz is None:
        raise InputError(
            f"the {requirement.element} requirement needs hold_s or band_start_hz for its envelope"
        )
    stop_hz = lowpass_hz * half_power_ratio
    if start_hz >= stop_hz:
        raise InputError(
            f"the {requirement.element} envelope has no band: it would start at {start_hz:.3g} Hz, "
            f"and rise_s ends it at {stop_hz:.3g} Hz"
        )
    gain = requirement.peak_pu / abs(requirement.jump_pu)
    return Envelope(requirement.element, gain, zeta, lowpass_hz, highpass_hz, (start_hz, stop_hz))
