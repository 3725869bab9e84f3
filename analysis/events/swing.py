"""The swing equation, as the power that it gives for the frequency w at the device's terminals.

    P = -N w / (1 + s (N X / w0 + lag))        N = 2 H s + D + G / (1 + s T)

The device's own frequency trails w, since its angle has to open across X before more power flows. That delay
takes D^2 X / (2 w0) off the H of a plain regression. `lag` is damping against the measured frequency, or a
grid follower's filter. G and T are a governor or, with G negative, a loop that brings the power back. A dead
band acts on D and G: at the device's own frequency or, in a grid follower, at the filtered one. Losses bend
the result, and so does the angle across R + jX, which is worked out from the measured voltage and current.
A filter F on the measured power multiplies N and `lag` by 1 + s F. That adds D F / 2 to the inertia which
the grid gets, and H includes it.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from analysis.arrays import Floats
from analysis.events.frequency import POINTS_PER_CYCLE, FrequencyTrace
from analysis.events.scatter import noise_of

_SMOOTHING_POINTS = 6 * POINTS_PER_CYCLE + 1
# A point that is more standard deviations from the smooth curve is no noise.
_NOISE_REACH = 3.5
_RUNAWAY_PU = 1e12


@cache
def _tustin(order: int) -> Floats:
    """Row k is (1 - 1/z)^k (1 + 1/z)^(order - k): Tustin's rule for s^k."""
    factors = ([1.0] * k + [-1.0] * (order - k) for k in range(order + 1))
    return np.array([polyfromroots(roots)[::-1] for roots in factors])


@lru_cache(maxsize=1)
def _without_noise(trace: FrequencyTrace) -> list[Floats]:
    """The frequency, and its shift per pu. A fit would add a dead band that saw noise, just to hide it."""
    from scipy.signal import savgol_filter

    signals = []
    for each in trace.frequency_hz, trace.shift_hz_per_pu:
        smooth = savgol_filter(each, _SMOOTHING_POINTS, polyorder=2, mode="mirror")
        signals.append(np.where(abs(each - smooth) < _NOISE_REACH * noise_of(each), smooth, each))
    return signals


def _times_s(polynomial: Floats) -> Floats:
    return np.concatenate([[0.0], polynomial[:-1]])


class Swing(NamedTuple):
    power_pu: float  # before the event
    inertia_s: float
    damping_pu: float
    reactance_pu: float
    lag_s: float = 0.0
    governor_pu: float = 0.0
    governor_s: float = 0.0
    own_band_hz: float = 0.0
    filtered_band_hz: float = 0.0
    loss_pu: float = 0.0
    # How much of a voltage source's bend the power-angle curve has.
    bend: float = 1.0
    filter_s: float = 0.0
    r_over_x: float = 0.1
    # Whether the current through X has an inductor's dynamics, or follows at once as in a phasor model.
    is_inductor: bool = False

    @property
    def stiffness_pu(self) -> float:
        """The lasting power for each per unit of frequency: one over the droop."""
        return self.damping_pu + self.governor_pu

    @property
    def dead_band_hz(self) -> float:
        return self.own_band_hz + self.filtered_band_hz

    def delay_inertia_s(self, f0_hz: float) -> float:
        """What the droop's delay hides of H."""
        return (
            abs(self.damping_pu)
            * (self.damping_pu * self.reactance_pu / (2 * math.pi * f0_hz) + self.lag_s)
            / 2
        )

    def lumped_damping_pu(self, f0_hz: float) -> float:
        """The D of a plain swing equation that is as well damped."""
        return self.damping_pu + self.lag_s * 2 * math.pi * f0_hz / self.reactance_pu

    @property
    def _direct(self) -> Floats:
        """(1 + s F) (1 + s T), in rising powers of s."""
        return np.array([1, self.filter_s + self.governor_s, self.filter_s * self.governor_s, 0, 0])

    @lru_cache(maxsize=1)  # noqa: B019 (a fit asks for the power and then for the gain)
    def _polynomials(self, f0_hz: float) -> Floats:
        """N, its part with no H, and the denominator, each times 1 + s T. Powers of s rise."""
        filter_s, governor_s = self.filter_s, self.governor_s
        governed = np.array([1, filter_s, 0, 0, 0])
        direct = self._direct
        inertial, rotor_s = 2 * _times_s(direct), self.inertia_s - self.damping_pu * filter_s / 2
        droop = self.damping_pu * direct + self.governor_pu * governed
        # Noise can take a grid follower's figures below zero, which must not make the model unstable.
        damping_pu = max(self.damping_pu, 0)
        opening = max(rotor_s, 0) * inertial + damping_pu * direct
        opening += max(self.governor_pu, -damping_pu) * governed
        delays = self.lag_s * direct + self.reactance_pu / (2 * math.pi * f0_hz) * opening
        denominator = _times_s(delays)
        denominator[:2] += 1, governor_s
        return np.array([rotor_s * inertial + droop, droop, denominator])

    def power_per_angle(self, frequency_hz: Floats, f0_hz: float) -> Floats:
        """|P/theta| for a small signal, in pu/rad, with no dead band."""
        # The squared size of a + b s + c s^2 + d s^3 + e s^4, from its real and its imaginary part.
        squared = (2 * math.pi * frequency_hz) ** 2
        whole, denominator = (
            (a - squared * (c - squared * e)) ** 2 + squared * (b - squared * d) ** 2
            for a, b, c, d, e in self._polynomials(f0_hz)[::2].tolist()
        )
        gain: Floats = np.sqrt(whole / denominator) * frequency_hz / f0_hz
        return gain

    def power(self, trace: FrequencyTrace, before_hz: float) -> Floats:
        """From rest at `before_hz`."""
        from scipy.signal import lfilter

        f0_hz, rate = trace.f0_hz, 2 / trace.step_s
        whole, droop, denominator = self._polynomials(f0_hz)
        # Unused orders would leave poles on the unit circle.
        order = int(np.flatnonzero(abs(whole) + abs(denominator)).max())
        rule = _tustin(order) * rate ** np.arange(order + 1)[:, None]
        poles = denominator[: order + 1] @ rule

        def through(numerator: Floats, signal_hz: Floats) -> Floats:
            filtered: Floats = lfilter(numerator[: order + 1] @ rule, poles, signal_hz)
            # A fit may try a filter that makes the swing unstable.
            return np.fmax(np.fmin(filtered / f0_hz, _RUNAWAY_PU), -_RUNAWAY_PU)

        moved_hz, slip_hz = trace.frequency_hz - before_hz, before_hz - f0_hz
        resistance_pu = self.r_over_x * self.reactance_pu if self.is_inductor else None
        bent_hz = self.bend * trace.bend_hz(self.reactance_pu, resistance_pu)
        # Damping against the measured frequency acts on the whole angle across X, with its bend.
        damping = self.lag_s * 2 * math.pi * f0_hz / self.reactance_pu * self._direct
        change = -through(whole, moved_hz + bent_hz) - through(damping, bent_hz)
        if band_hz := self.dead_band_hz:
            frequency_hz, shift_hz_per_pu = _without_noise(trace)
            seen_hz = frequency_hz - before_hz
            if self.own_band_hz:
                seen_hz += self.reactance_pu * shift_hz_per_pu
            else:
                seen_hz = lfilter([1, 1], [1 + rate * self.lag_s, 1 - rate * self.lag_s], seen_hz)
                droop = droop + self.lag_s * np.roll(droop, 1)
            change += through(
                droop, (slip_hz + seen_hz).clip(-band_hz, band_hz) - min(max(slip_hz, -band_hz), band_hz)
            )
        return self.power_pu + change - self.loss_pu * change**2
