"""The transient under the tones, as damped modes that all four channels share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import Wander
from analysis.estimation.lines import RINGING_CYCLES, Fit
from analysis.signals.exponentials import energies, powers_of, project

_MOST_POLES = 10
# Of the voltage's noise, as it counts against the current: a remnant below this share is not worth a pole.
_HARMLESS_SHARE = 0.05
# The fall in chi-square, over four channels, that earns a pole its place. Noise does it once in 5,000 tries.
_POLE_WORTH = 22.0
# A pole that the rest of the fit can all but reproduce would add more variance than it removes error.
_LEAST_ROOM = 1e-5
# In time constants within the record.
_SLOWEST_DECAY, _SLOWEST_ON_LINE, _SLOWEST_ON_DISTORTION = 0.05, 0.5, 12.0
_LEAST_DAMPING_ON_LINE = 0.01
# Above this, what rings through the record on a harmonic of the period is distortion.
_HIGHEST_SWING_HZ = 5.0
_RINGING_DECAYS = np.array([0.7, 2.0, 5.0])
_DYING_DECAY = 0.4
_RINGING_PEAKS = 3
_MOST_STEPS = 6


@dataclass(frozen=True, eq=False)
class TransientModes:
    """A fit of the steady lines, and the poles beside them: per sample, one of each conjugate pair."""

    steady: Fit
    poles: Complexes
    # Of each channel's noise, in proportion to which its misfit counts.
    variance: Floats
    rate_hz: float

    @cached_property
    def fit(self) -> Fit:
        return self.steady.extended(self.poles, 0.0) if self.poles.size else self.steady

    @cached_property
    def chi_square(self) -> float:
        squares = (self.fit.residual**2).sum(axis=0) + self.fit.ridge @ abs(self.fit.weights) ** 2
        return float((squares / self.variance).sum())

    @property
    def _weights(self) -> Complexes:
        """The complex amplitude of each mode in each channel."""
        first = len(self.steady.rates)
        return self.fit.weights[first : first + len(self.poles)] * np.where(self.poles.imag, 2, 1)[:, None]

    @cached_property
    def _linearised(self) -> tuple[Fit, Floats, Floats]:
        """A change dp of a pole adds Re(dp w n exp(p n)) to the channel in which its amplitude is w.

        Returns the fit of the columns Re and Im of n exp(p n); for each channel, the matrix from (Re dp,
        Im dp) to those columns' weights; and the covariance of (Re dp, Im dp).
        """
        samples = np.arange(len(self.steady.signal))[:, None]
        slopes = samples * powers_of(self.poles, len(samples))
        columns = self.fit.of(np.hstack([slopes.real, slopes.imag]))
        mixing = np.array(
            [
                np.block([[np.diag(w.real), np.diag(-w.imag)], [np.diag(-w.imag), np.diag(-w.real)]])
                for w in self._weights.T
            ]
        )
        normal = columns.residual_products()
        information = (mixing.mT @ (normal + normal.T) @ mixing / (2 * self.variance[:, None, None])).sum(
            axis=0
        )
        # A pole is known to about its own decay rate, or it would not have been found.
        scale = np.tile(np.maximum(-self.poles.real, _SLOWEST_ON_LINE / len(samples)), 2)
        values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
        return columns, mixing, (vectors / (1 + np.maximum(values, 0))) @ vectors.T * np.outer(scale, scale)

    def refined(self) -> "TransientModes":
        """After Gauss-Newton steps on all the poles, for as long as they gain more than chance would."""
        modes, count = self, len(self.steady.signal)
        for _ in range(_MOST_STEPS):
            columns, mixing, covariance = modes._linearised
            pull = np.einsum("ckp,kc->p", mixing, columns.signal.T @ modes.fit.residual / modes.variance)
            step = covariance @ pull
            if step @ pull < 2:
                break
            change = np.array([1, 1j]) @ step.reshape(2, -1)
            change /= max(1, (abs(change) / np.maximum(-modes.poles.real / 2, 1 / count)).max())
            for share in (1, 0.3):
                moved = modes.poles + share * change
                decay = np.clip(-moved.real, _least_decay(self.steady, moved, self.rate_hz), 2)
                turn = np.where(modes.poles.imag, np.clip(moved.imag, decay / 4, 3), 0)
                better = replace(modes, poles=-decay + 1j * turn)
                if better.chi_square < modes.chi_square:
                    modes = better
                    break
            else:
                break
        return modes

    def covariance(self, tones: int) -> Complexes:
        """What the uncertainty of the poles adds to that of the first lines' phasors: (tones, 4, 4)."""
        if not self.poles.size:
            return np.zeros((tones, 4, 4), complex)
        columns, mixing, covariance = self._linearised
        shifts = np.einsum("tk,ckp->tcp", columns.weights[:tones], mixing)
        added: Complexes = shifts @ covariance @ shifts.conj().mT
        return added

    def sustained_current_pu(self, admittance_pu: float, wander: Wander) -> float:
        """The rms current of the modes that ring through the whole record, and that no voltage drives."""
        count = len(self.steady.signal)
        is_sustained = (-self.poles.real * count < _DYING_DECAY) & (
            self.poles.imag * count > 2 * np.pi * RINGING_CYCLES
        )
        gain = admittance_pu * wander.resonance(self.poles.imag * self.rate_hz / (2 * np.pi))
        undriven = _undriven_power(self._weights, gain)[is_sustained]
        return float(np.sqrt(undriven.sum() / 2))


def _undriven_power(phasors: Complexes, admittance_pu: float | Floats) -> Floats:
    """(|I| - Y |V|)^2: the current beyond what the voltage drives through an admittance of this size."""
    voltage, current = (np.linalg.norm(part, axis=1) for part in np.hsplit(phasors, 2))
    power: Floats = np.maximum(current - admittance_pu * voltage, 0) ** 2
    return power


def _least_decay(steady: Fit, poles: Complexes, rate_hz: float) -> Floats:
    """A pole on a line has to decay, or it would only stand for that line, or for a drift of it."""
    count, upper = len(steady.signal), steady.rates.imag > 0
    on_line = abs(poles.imag[:, None] - steady.rates.imag[upper]) < np.pi / count
    decay = np.maximum(_SLOWEST_ON_LINE / count, _LEAST_DAMPING_ON_LINE * poles.imag)
    on_distortion = on_line[:, steady.ridge[upper] > 0].any(axis=1) & (
        poles.imag * rate_hz > 2 * np.pi * _HIGHEST_SWING_HZ
    )
    decay[on_distortion] = np.maximum(decay[on_distortion], _SLOWEST_ON_DISTORTION / count)
    return np.where(on_line.any(axis=1), decay, _SLOWEST_DECAY / count)


def _damped_poles(count: int) -> Complexes:
    """Decays from slower than the record to a few samples, with damping ratios down to 5 %."""
    decays = 0.25 / count * 2.0 ** np.arange(np.log2(count) + 1)
    poles = np.outer(decays, -1 + 1j * np.arange(20))
    kept: Complexes = poles[(poles.imag < 2) & ((poles.imag == 0) | (poles.real < -1.5 / count))]
    return kept


def _ringing_poles(fit: Fit) -> Complexes:
    """Lightly damped poles around the highest peaks of the current that the fit has left."""
    count = len(fit.signal)
    power = (abs(np.fft.rfft(fit.residual[:, 2:], axis=0)[: count // 4]) ** 2).sum(axis=1)
    bins = np.unique(np.add.outer(np.argsort(-power)[:_RINGING_PEAKS], np.arange(-1, 1.1, 0.5)))
    poles: Complexes = np.add.outer(2j * np.pi * bins[bins > 1], -_RINGING_DECAYS).ravel() / count
    return poles


def _worth(fit: Fit, poles: Complexes, variance: Floats, admittance_pu: float) -> Floats:
    """By how much each pole would lower chi-square. On a grid that wanders, what that drives is no mode."""
    phasors = project(poles, fit.residual)
    if fit.trend_order:
        explained = _undriven_power(phasors, admittance_pu) / variance[2:].mean()
    else:
        explained = (abs(phasors) ** 2 / variance).sum(axis=1)
    room = fit.unexplained(poles)
    worth = np.where(room > _LEAST_ROOM, explained / np.maximum(room, _LEAST_ROOM), 0)
    return worth / energies(poles, len(fit.signal))


def find_modes(steady: Fit, rate_hz: float, admittance_pu: Floats) -> TransientModes:
    """Adds poles, one at a time, for as long as each explains more than noise would.

    `admittance_pu` is the size of the current over that of the voltage, at each tone.
    """
    count = len(steady.signal)

    def with_present_noise(modes: TransientModes) -> TransientModes:
        variance = modes.fit.variance + steady.negligible / _POLE_WORTH
        variance[2:] += _HARMLESS_SHARE * np.mean(admittance_pu**2) * variance[:2].mean()
        updated = replace(modes, variance=variance)
        vars(updated)["fit"] = modes.fit
        return updated

    modes, damped = (
        with_present_noise(TransientModes(steady, np.empty(0, complex), np.ones(4), rate_hz)),
        _damped_poles(count),
    )
    for _ in range(min(_MOST_POLES, (count - len(steady.rates)) // 16)):
        poles = np.append(damped, _ringing_poles(modes.fit))
        poles = poles[-poles.real >= _least_decay(steady, poles, rate_hz)]
        worth = _worth(modes.fit, poles, modes.variance, admittance_pu.max())
        if worth.max() < _POLE_WORTH:
            break
        modes = replace(modes, poles=np.append(modes.poles, poles[worth.argmax()]))
        modes = with_present_noise(with_present_noise(modes).refined())
    return modes
