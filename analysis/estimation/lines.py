"""A least-squares fit of a constant, a slow trend, steady lines and decaying modes to dq signals.

Unlike a Fourier transform, it needs neither a whole number of periods nor of samples in a period.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import Baseband
from analysis.signals.exponentials import energies, overlaps, project, synthesise

# No signal is taken to be cleaner than this, so that rounding is not mistaken for a finding.
NOISE_FLOOR_PU = 1e-7
_NEGLIGIBLE = 5e-5
_CHUNK = 256
# With more cycles than this in the record, a mode is an oscillation and no drift.
RINGING_CYCLES = 2


@lru_cache(maxsize=2)
def polynomials(count: int, order: int) -> Floats:
    """Columns of orders 1 to `order`, orthonormal, and orthogonal to a constant.

    These are Gram's: b[k] p[k] = x p[k-1] - b[k-1] p[k-2], with b[k]^2 = k^2 (N^2 - k^2) / (4 (4 k^2 - 1)).
    """
    x, rows, b = np.arange(count) - (count - 1) / 2, np.zeros((order + 1, count)), 0.0
    rows[0] = count**-0.5
    for k in range(1, order + 1):
        before, b = b, k / 2 * math.sqrt((count**2 - k**2) / (4 * k**2 - 1))
        rows[k] = (x * rows[k - 1] - before * rows[k - 2]) / b
    return rows[1:].T


def _project_real(rates: Complexes, signal: Floats) -> Complexes:
    """A real signal's projection on a rate's conjugate is the conjugate of that on the rate."""
    upper, back = np.unique(rates.real + 1j * abs(rates.imag), return_inverse=True)
    projections = project(upper, signal)[back]
    return np.conjugate(projections, out=projections, where=rates.imag[:, None] < 0)


def _bordered_inverse(inverse: Complexes, border: Complexes) -> Complexes:
    """The inverse of [[A, B], [B^H, D]], from that of A and the columns [B; D].

    With U = [inverse(A) B; -I] and S = D - B^H inverse(A) B, it is inverse(A) padded, plus U inverse(S) U^H.
    """
    known = len(inverse)
    shared = inverse @ border[:known]
    columns = np.vstack([shared, -np.eye(len(border) - known)])
    whole: Complexes = columns @ np.linalg.solve(
        border[known:] - border[:known].conj().T @ shared, columns.conj().T
    )
    whole[:known, :known] += inverse
    return whole


@dataclass(frozen=True, eq=False)
class Fit:
    """signal[n] = sum of weight[k] exp(rate[k] n) + trend[n] + residual[n].

    `rates` holds the tones first, and every rate's conjugate somewhere. They are per sample. The trend is a
    polynomial, which is projected out of the signal and of every column.
    """

    signal: Floats
    rates: Complexes
    # For a weight that is known to be small: the noise's variance over the weight's. Otherwise zero.
    ridge: Floats
    trend_order: int = 0

    def _trend_of(self, signal: Floats) -> Floats | float:
        if not self.trend_order:
            return 0.0
        basis = polynomials(len(signal), self.trend_order)
        return basis @ (basis.T @ signal)

    def _on_trend(self, rates: Complexes) -> Complexes:
        """The overlap of each of these columns with each polynomial."""
        if not self.trend_order:
            return np.zeros((len(rates), 0), complex)
        return _project_real(rates, polynomials(len(self.signal), self.trend_order))

    @cached_property
    def _own_on_trend(self) -> Complexes:
        return self._on_trend(self.rates)

    def _gram(self, first: int) -> Complexes:
        """The overlaps of all columns with those from `first` on, once the trend is out of them."""
        gram = overlaps(self.rates, self.rates[first:], len(self.signal))
        gram[first:] += np.diag(self.ridge[first:] + 1e-10 * gram[first:].diagonal())
        if self.trend_order:
            gram -= self._own_on_trend @ self._own_on_trend[first:].conj().T
        return gram

    @cached_property
    def inverse_gram(self) -> Complexes:
        return np.linalg.inv(self._gram(0)).astype(complex, copy=False)

    @cached_property
    def _varying(self) -> tuple[Floats, Floats]:
        """The signal's mean, and the rest without its trend. Left in, the mean would swamp it in rounding."""
        mean = self.signal.mean(axis=0)
        return mean, self.signal - (mean + self._trend_of(self.signal))

    @cached_property
    def _projections(self) -> Complexes:
        return _project_real(self.rates, self._varying[1])

    @cached_property
    def weights(self) -> Complexes:
        """A tone's is half its complex amplitude."""
        weights = self.inverse_gram @ self._projections
        weights[self.rates == 0] += self._varying[0]
        return weights

    @cached_property
    def residual(self) -> Floats:
        rest = self.signal - self.values(len(self.signal))
        rest -= self._trend_of(rest)
        return rest

    def residual_products(self) -> Floats:
        """signal.T @ residual, from the projections, with no need to work the residual out."""
        varying, projections = self._varying[1], self._projections
        products: Floats = (
            varying.T @ varying - (projections.conj().T @ (self.inverse_gram @ projections)).real
        )
        return products

    def of(self, signal: Floats) -> "Fit":
        """The same columns fitted to another signal, with no second inversion."""
        other = replace(self, signal=signal)
        vars(other).update(inverse_gram=self.inverse_gram, _own_on_trend=self._own_on_trend)
        return other

    def values(self, count: int, first: int = 0, chosen: np.ndarray | bool = True) -> Floats:
        """The fit without its trend, from sample `first` on. Of two conjugate rates, one will do."""
        upper = (self.rates.imag >= 0) & chosen
        rates = self.rates[upper]
        factors = np.where(rates.imag > 0, 2, 1) * np.exp(rates * first)
        return synthesise(rates, self.weights[upper] * factors[:, None], count)

    @property
    def variance(self) -> Floats:
        """Of each channel's residual."""
        freedom = max(len(self.signal) - len(self.rates) - self.trend_order, 1)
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
            chunk = slice(first, first + _CHUNK)
            on_trend = self._on_trend(rates[chunk])
            shared = overlaps(self.rates, rates[chunk], count) - self._own_on_trend @ on_trend.conj().T
            explained[chunk] = (shared.conj() * (self.inverse_gram @ shared)).real.sum(axis=0)
            explained[chunk] += (abs(on_trend) ** 2).sum(axis=1)
        return 1 - explained / energies(rates, count)

    def extended(self, rates: Complexes, ridge: float | Floats) -> "Fit":
        """With these rates after the present ones, and then their conjugates. What is known is kept."""
        ridge, is_complex = np.broadcast_to(ridge, len(rates)), rates.imag != 0
        ridges = np.concatenate([self.ridge, ridge, ridge[is_complex]])
        rates = np.append(rates, rates[is_complex].conj())
        longer = replace(self, rates=np.append(self.rates, rates), ridge=ridges)
        vars(longer)["_own_on_trend"] = np.vstack([self._own_on_trend, self._on_trend(rates)])
        vars(longer).update(
            inverse_gram=_bordered_inverse(self.inverse_gram, longer._gram(len(self.rates))),
            _varying=self._varying,
            _projections=np.vstack([self._projections, _project_real(rates, self._varying[1])]),
        )
        return longer

    def baseline(self) -> Floats:
        """The constant, the trend and the slow transient, without the steady lines and what rings."""
        count = len(self.signal)
        is_line = (self.rates.real == 0) & (self.rates != 0)
        rings = self.rates.imag * count > 2 * np.pi * RINGING_CYCLES
        slow = self.signal - self.residual - self.values(count, chosen=is_line | rings)
        if self.trend_order and (rings & ~is_line).any():
            # A mode that the trend can imitate may have any size, for the trend to cancel.
            ringing = self.values(count, chosen=rings & ~is_line)
            slow += ringing.mean(axis=0) + self._trend_of(ringing)
        return slow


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
    rates = np.concatenate([rates, rates.conj(), [0]])
    return Fit(baseband.signal, rates, np.zeros(len(rates)), baseband.trend_order)


def aligned(baseband: Baseband, tones_hz: Floats, window: slice = slice(None)) -> Baseband:
    """In the frame that, over the window, follows the voltage apart from its tones.

    The frame has a constant frequency, unless the baseband wanders. Then it follows the whole record's trend.
    """
    if baseband.trend_order:
        return baseband.turned(*slow_angle(baseband, tones_hz))
    part = baseband[window]
    time_s = np.arange(len(baseband))[window] / baseband.rate_hz
    both = np.column_stack([np.unwrap(np.angle(part.vectors[:, 0])), time_s])
    fit = replace(fit_lines(part, tones_hz), signal=both)
    angle, ramp = fit.residual.T
    slope = float(angle @ ramp / (ramp @ ramp))
    mean_angle, mean_time_s = fit.weights[-1].real
    return baseband.turned(slope / (2 * np.pi), mean_angle - slope * mean_time_s)


def slow_angle(baseband: Baseband, tones_hz: Floats) -> tuple[float, Floats]:
    """The trend of the voltage's angle, as a mean frequency in Hz and the radians that are left."""
    angle_rad = np.unwrap(np.angle(baseband.vectors[:, :1]), axis=0)
    slow_rad = replace(fit_lines(baseband, tones_hz), signal=angle_rad).baseline()[:, 0]
    time_s = np.arange(len(baseband)) / baseband.rate_hz
    ramp = time_s - time_s.mean()
    slope = float(slow_rad @ ramp / (ramp @ ramp))
    return slope / (2 * np.pi), slow_rad - slope * time_s
