"""Tracks how the delay of a waveform output drifts against the inputs' clock, from the sensors alone.

The sensors see V = g E exp(-j w delay) + Z I, where E is the command. A change of current turns V as a change
of the delay would. A Kalman filter tells them apart: a clock drifts smoothly, and Z acts at once.
"""

import cmath
import math

import numpy as np

from analysis.arrays import Floats

# The state: the delay as an angle of the carrier, its drift, the source's gain, and the grid's R and X.
_LAG, _DRIFT, _GAIN, _R, _X = range(5)
# Standard deviations. What is not known at first:
_UNKNOWN_DRIFT = 500e-6
_UNKNOWN_SOURCE = 0.02
_UNKNOWN_IMPEDANCE_PU = 0.5
# How far each wanders in a second, as a crystal, an amplifier or a coil warms up:
_DRIFT_WANDER = 0.01e-6
_GAIN_WANDER = 1e-4
_IMPEDANCE_WANDER_PU = 1e-5
# The error of a phasor: at least this, and for L dI/dt this much of the current's change since the last.
_LEAST_ERROR_PU = 1e-4
_TRANSIENT_PU = 0.05
# Past this many standard deviations, the circuit has changed.
_SURPRISE = 5.0
# With less current, the test impedance can be switched unseen.
_NO_CURRENT_PU = 0.05


class DriftFilter:
    def __init__(self, f0_hz: float, delay_s: float, gain: complex) -> None:
        """`gain` is the voltage over the command, with this delay taken out."""
        self._omega = 2 * math.pi * f0_hz
        self._source_turn = cmath.rect(1, cmath.phase(gain))
        self._state = np.array([self._omega * delay_s, 0.0, abs(gain), 0.0, 0.0])
        self._covariance = np.zeros((5, 5))
        self._covariance[_DRIFT, _DRIFT] = (self._omega * _UNKNOWN_DRIFT) ** 2
        self._last_current = 0j
        self.doubt_source()

    @property
    def delay_s(self) -> float:
        return float(self._state[_LAG]) / self._omega

    @property
    def drift(self) -> float:
        """The seconds by which the delay would grow in a second, if the output were not paced."""
        return float(self._state[_DRIFT]) / self._omega

    def doubt_source(self) -> None:
        self._covariance[[_LAG, _GAIN], [_LAG, _GAIN]] += _UNKNOWN_SOURCE**2

    def advance(self, elapsed_s: float, gained_s: float) -> None:
        """`gained_s` is what the output's pace has made up in that time."""
        transition = np.eye(5)
        transition[_LAG, _DRIFT] = elapsed_s
        self._state = transition @ self._state
        self._state[_LAG] -= self._omega * gained_s
        wander = [0, self._omega * _DRIFT_WANDER, _GAIN_WANDER, _IMPEDANCE_WANDER_PU, _IMPEDANCE_WANDER_PU]
        self._covariance = transition @ self._covariance @ transition.T + np.diag(wander) ** 2 * elapsed_s

    def observe(self, command: complex, voltage: complex, current: complex, noise_pu: float) -> None:
        """The phasors of one window, against a carrier with no delay."""
        lag, _, gain, r_pu, x_pu = self._state
        source = command * self._source_turn * cmath.exp(-1j * lag)
        miss = voltage - gain * source - complex(r_pu, x_pu) * current
        slopes = np.array([-1j * gain * source, 0, source, current, 1j * current])
        error_pu = math.hypot(_LEAST_ERROR_PU, noise_pu, _TRANSIENT_PU * abs(current - self._last_current))
        self._last_current = current
        misses, sensitivity = np.array([miss.real, miss.imag]), np.array([slopes.real, slopes.imag])

        def spread() -> Floats:
            return np.asarray(sensitivity @ self._covariance @ sensitivity.T + error_pu**2 * np.eye(2))

        def is_surprising() -> bool:
            return bool(misses @ np.linalg.solve(spread(), misses) > _SURPRISE**2)

        if abs(current) < _NO_CURRENT_PU or is_surprising():
            self._forget_impedance()
        if is_surprising():
            # No impedance explains it. It must not be taken for drift.
            self.doubt_source()
        weights = np.linalg.solve(spread(), sensitivity @ self._covariance).T
        self._state += weights @ misses
        # Joseph's form, which rounding cannot spoil.
        kept = np.eye(5) - weights @ sensitivity
        self._covariance = kept @ self._covariance @ kept.T + error_pu**2 * weights @ weights.T

    def _forget_impedance(self) -> None:
        self._covariance[_R:], self._covariance[:, _R:] = 0, 0
        self._covariance[[_R, _X], [_R, _X]] = _UNKNOWN_IMPEDANCE_PU**2
