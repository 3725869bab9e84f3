"""A least-squares fit of a constant, steady lines and a decaying transient to dq signals.

Unlike a Fourier transform, it needs neither a whole number of periods nor of samples in a period.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import Baseband
from analysis.exponentials import energies, overlaps, project, synthesise

# No signal is taken to be cleaner than this, so that rounding is not mistaken for a finding.
NOISE_FLOOR_PU = 1e-7
_NEGLIGIBLE = 5e-5
_MOST_POLES = 10
_HARMLESS_SHARE = 0.05
# The fall in chi-square, over four channels, that earns a pole its place. Noise does it once in 5,000 tries.
_POLE_WORTH = 22.0
# A pole that the rest of the fit can all but reproduce would add more variance than it removes error.
_LEAST_ROOM = 1e-5
_NUDGES = np.add.outer([-0.4, -0.2, 0, 0.2, 0.4], [-0.5j, -0.25j, 0, 0.25j, 0.5j]).ravel()
_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Fit:
    """`rates` holds the tones first, and every rate's conjugate somewhere. They are per sample."""

    signal: Floats
    rates: Complexes
    # For a weight that is known to be small: the noise's variance over the weight's. Otherwise zero.
    ridge: Floats

    @cached_property
    def inverse_gram(self) -> Complexes:
        gram = overlaps(self.rates, self.rates, len(self.signal))
        return np.linalg.inv(gram + np.diag(self.ridge + 1e-10 * gram.diagonal())).astype(complex, copy=False)

    @cached_property
    def weights(self) -> Complexes:
        """A tone's is half its complex amplitude. The mean goes first, lest it swamp the rest in rounding."""
        mean = self.signal.mean(axis=0)
        # A real signal's projection on a rate's conjugate is the conjugate of that on the rate.
        upper, back = np.unique(self.rates.real + 1j * abs(self.rates.imag), return_inverse=True)
        projections = project(upper, self.signal - mean)[back]
        np.conjugate(projections, out=projections, where=self.rates.imag[:, None] < 0)
        weights = self.inverse_gram @ projections
        weights[self.rates == 0] += mean
        return weights

    @cached_property
    def residual(self) -> Floats:
        return self.signal - self.values(len(self.signal))

    def values(self, count: int, first: int = 0, chosen: np.ndarray | bool = True) -> Floats:
        """The fit from sample `first` on. Conjugate rates add the same real part, so one of each will do."""
        upper = (self.rates.imag >= 0) & chosen
        rates = self.rates[upper]
        factors = np.where(rates.imag > 0, 2, 1) * np.exp(rates * first)
        return synthesise(rates, self.weights[upper] * factors[:, None], count)

    @property
    def variance(self) -> Floats:
        """Of each channel's residual."""
        freedom = max(len(self.signal) - len(self.rates), 1)
        variance: Floats = np.einsum("nc,nc->c", self.residual, self.residual) / freedom + NOISE_FLOOR_PU**2
        return variance

    @property
    def variance_factors(self) -> Floats:
        """The variance of each weight, for white noise of unit variance."""
        return self.inverse_gram.diagonal().real

    @property
    def negligible(self) -> float:
        """An energy in the residual too small to move any line's weight by `_NEGLIGIBLE` of the largest."""
        largest = abs(self.weights[(self.rates.real == 0) & (self.rates != 0)]).max(initial=0)
        return float(len(self.signal) * (_NEGLIGIBLE * largest) ** 2)

    def unexplained(self, rates: Complexes) -> Floats:
        """The share of each of these columns that the fit cannot reproduce."""
        count = len(self.signal)
        explained = np.empty(len(rates))
        for first in range(0, len(rates), _CHUNK):
            shared = overlaps(self.rates, rates[first : first + _CHUNK], count)
            explained[first : first + _CHUNK] = (shared.conj() * (self.inverse_gram @ shared)).real.sum(
                axis=0
            )
        return 1 - explained / energies(rates, count)

    def extended(self, rates: Complexes, ridge: float) -> "Fit":
        """With these rates after the present ones, and then their conjugates."""
        rates = np.append(rates, rates[rates.imag != 0].conj())
        return Fit(
            self.signal, np.append(self.rates, rates), np.append(self.ridge, np.full(len(rates), ridge))
        )

    def baseline(self) -> Floats:
        """The constant and the transient, without the steady lines."""
        return self.values(len(self.signal), chosen=(self.rates.real < 0) | (self.rates == 0))


def mains_lines_hz(baseband: Baseband, tones_hz: Floats) -> Floats:
    """Where offsets, unbalance and harmonics fall, less those too close to another line."""
    lines_hz = np.arange(baseband.frame_hz, baseband.stopband_hz, baseband.frame_hz)
    lines_hz = np.minimum(lines_hz, baseband.rate_hz - lines_hz)
    taken_hz = np.concatenate([lines_hz, tones_hz, [0, baseband.rate_hz / 2]])
    clashes = abs(lines_hz[:, None] - taken_hz) < 0.25 / baseband.duration_s
    clear_hz: Floats = lines_hz[~np.triu(clashes, 1).any(axis=1)]
    return clear_hz


def fit_lines(baseband: Baseband, tones_hz: Floats) -> Fit:
    rates = baseband.rates(np.concatenate([tones_hz, mains_lines_hz(baseband, tones_hz)]))
    return Fit(baseband.signal, np.concatenate([rates, rates.conj(), [0]]), np.zeros(2 * len(rates) + 1))


def aligned(baseband: Baseband, tones_hz: Floats, window: slice = slice(None)) -> Baseband:
    """In the frame of constant frequency that, over the window, follows the voltage apart from its tones."""
    part = baseband[window]
    time_s = np.arange(len(baseband))[window] / baseband.rate_hz
    both = np.column_stack([np.unwrap(np.angle(part.vectors[:, 0])), time_s])
    fit = replace(fit_lines(part, tones_hz), signal=both)
    angle, ramp = fit.residual.T
    slope = float(angle @ ramp / (ramp @ ramp))
    mean_angle, mean_time_s = fit.weights[-1].real
    return baseband.turned(slope / (2 * np.pi), mean_angle - slope * mean_time_s)


def _candidate_poles(count: int, least_decay: float) -> Complexes:
    """Decays from slower than the record to a few samples, with damping ratios down to 5 %.

    Those that ring have at least `least_decay` time constants in the record.
    """
    decays = 0.25 / count * 2.0 ** np.arange(np.log2(count) + 1)
    poles = np.outer(decays, -1 + 1j * np.arange(20))
    kept: Complexes = poles[(poles.imag < 2) & ((poles.imag == 0) | (poles.real < -least_decay / count))]
    return kept


def _worth(fit: Fit, poles: Complexes, admittance_pu: float) -> Floats:
    """By how much each pole would lower chi-square."""
    variance = fit.variance + fit.negligible / _POLE_WORTH
    # Noise on the voltage counts against the current too, so a remnant far below it is not worth a pole.
    variance[2:] += _HARMLESS_SHARE * admittance_pu**2 * variance[:2].mean()
    explained = (abs(project(poles, fit.residual)) ** 2 / variance).sum(axis=1)
    room = fit.unexplained(poles)
    return np.where(room > _LEAST_ROOM, explained / np.maximum(room, _LEAST_ROOM), 0) / energies(
        poles, len(fit.signal)
    )


def with_transient(fit: Fit, admittance_pu: float) -> Fit:
    """Adds damped exponentials, one at a time, for as long as each explains more than noise would."""
    # What rings through much of the record is a line. Among lines of distortion, it is easily one of those.
    candidates = _candidate_poles(len(fit.signal), 12 if fit.ridge.any() else 1.5)
    for _ in range(min(_MOST_POLES, (len(fit.signal) - len(fit.rates)) // 16)):
        worth = _worth(fit, candidates, admittance_pu)
        if worth.max() < _POLE_WORTH:
            break
        pole = candidates[worth.argmax()]
        around = pole + pole.real * (_NUDGES if pole.imag else _NUDGES.real)
        pole = around[_worth(fit, around, admittance_pu).argmax()]
        fit = fit.extended(np.array([pole]), 0.0)
    return fit
