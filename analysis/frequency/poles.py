"""The poles that a scan shows: as many as explain it, and none that only follow its errors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from analysis import allowances
from analysis.arrays import Complexes, Floats
from analysis.frequency.rational import fit_residues, fractions, relocated, stacked

# Beside its poles the model has a constant, and a term in s for a capacitor or an inductor.
POWERS = 2
_MOST_POLES, _MOST_EXACT_POLES = 60, 30
# Rounding puts a lossless resonance on either side of the axis, within this share of its frequency.
_ON_THE_AXIS = 1e-6
_RELOCATIONS = 3
# The search ends when this many pairs of poles in a row gain nothing. Among many resonances the score gains
# only once most of them are fitted, so it goes on while far more than this share is unexplained.
_PATIENCE, _UNEXPLAINED = 3, 0.05
_STARTING_DAMPING, _LEAST_DAMPING = 0.1, 1e-9
# The noise at a tone is judged from this many around it. A tone with this many times their squared misfit
# is an outlier, and is judged alone.
_NEIGHBOURS, _OUTLIER = 7, 3.0
# The odds, as twice their logarithm, that it takes to believe in an unstable pole.
_UNSTABLE_EVIDENCE = 40.0


def excess_variance(misfit: Floats) -> Floats:
    """How many times its stated variance each tone has, from its squared misfit over that variance."""
    windows = sliding_window_view(misfit, min(_NEIGHBOURS, len(misfit)))
    nearest = np.clip(np.arange(len(misfit)) - _NEIGHBOURS // 2, 0, len(windows) - 1)
    usual = np.sort(windows, axis=1)[nearest, windows.shape[1] // 2]
    excess: Floats = np.maximum(np.maximum(usual, misfit / _OUTLIER), 1)
    return excess


@dataclass(frozen=True, eq=False)
class _Fit:
    frequency_hz: Floats
    values: Complexes  # (tones, outputs)
    sigma: Floats
    weights: Floats
    poles: Complexes
    # Whether a pole that strays into the right half plane is mirrored back.
    stable: bool

    @cached_property
    def misfit(self) -> tuple[Floats, Floats]:
        """Each tone's mean of |residual / sigma|^2, and the same with what the fit absorbs put back."""
        weights = self.weights[:, None]
        span = np.linalg.qr(stacked(fractions(self.frequency_hz, self.poles, POWERS) * weights))[0]
        target = stacked(self.values * weights)
        squares = ((target - span @ (span.T @ target)) ** 2).mean(axis=1).reshape(2, -1).sum(axis=0)
        squares /= (self.weights * self.sigma) ** 2
        leverage = (span**2).sum(axis=1).reshape(2, -1).mean(axis=0)
        return squares, squares / np.maximum(1 - leverage, 1e-6)

    @cached_property
    def excess(self) -> Floats:
        return excess_variance(self.misfit[1])

    @cached_property
    def score(self) -> float:
        """Schwarz's criterion, -2 ln(likelihood) + parameters ln(data). Less is better."""
        outputs = self.values.shape[1]
        surprise = 2 * outputs * (np.log(self.excess) + self.misfit[0] / self.excess).sum()
        return float(surprise + len(self.poles) * (1 + outputs) * np.log(2 * self.values.size))

    @property
    def is_far_off(self) -> bool:
        """Whether the residual is large, beside both the values and their noise."""
        allowed = 1 + _UNEXPLAINED**2 * (abs(self.values) ** 2).mean(axis=1) / self.sigma**2
        return bool(np.mean(self.misfit[0] / allowed) > _OUTLIER)

    def __lt__(self, other: Self) -> bool:
        return self.score < other.score

    def settled(self) -> Self:
        poles = self.poles
        for _ in range(_RELOCATIONS if len(poles) else 0):
            zeros = relocated(self.frequency_hz, self.values, self.weights, poles, POWERS)
            side = np.where((zeros.real > 0) & (not self.stable), 1, -1)
            poles = side * np.maximum(abs(zeros.real), _LEAST_DAMPING * (1 + abs(zeros))) + 1j * zeros.imag
        return replace(self, poles=poles)

    def grown(self) -> Self:
        """With another pair of poles, started where the misfit is worst."""
        rad_s = 2 * np.pi * self.frequency_hz[self.misfit[0].argmax()]
        pair = rad_s * (np.array([1j, -1j]) - _STARTING_DAMPING)
        return replace(self, poles=np.append(self.poles, pair)).settled()

    def pruned(self) -> Self:
        """Without the poles that do not earn their place."""
        fewer = []
        for pole in self.poles[self.poles.imag >= 0]:
            fewer.append(self.poles[(self.poles != pole) & (self.poles != pole.conjugate())])
            # A pair may stand where one real pole would do.
            if 0 < pole.imag < abs(pole.real):
                fewer.append(np.append(fewer[-1], -abs(pole)))
        if not fewer:
            return self
        least_missed = min(replace(self, poles=poles) for poles in fewer)
        smaller = min(least_missed, least_missed.settled())
        return smaller.pruned() if smaller < self else self

    def reweighted(self) -> Self:
        """With less weight on the tones that are noisier than they say."""
        fit = replace(self, weights=1 / (self.sigma * np.sqrt(self.excess)))
        return min(fit, fit.settled())

    def without_faint(self) -> Self:
        """Without the sharp resonances among the tones that move none of them much.

        A pair of poles can take up the error of one tone exactly, so errors that no noise shows look like
        this. Left in the misfit, they widen the bound on what the model lacks.
        """
        poles, rad_s = self.poles, 2 * np.pi * self.frequency_hz
        residues = fit_residues(self.frequency_hz, self.values, self.weights, poles, POWERS)
        distances = abs(1j * rad_s[:, None] - poles.real - 1j * abs(poles.imag))
        shares = np.linalg.norm(residues, axis=1) / distances / np.linalg.norm(self.values, axis=1)[:, None]
        sharp = (abs(poles.real) < allowances.FAINT_DAMPING * abs(poles)) & (abs(poles) > 0.9 * rad_s[0])
        faint = sharp & (shares.max(axis=0) < allowances.FAINT_SHARE)
        if not faint.any():
            return self
        return replace(self, poles=poles[~faint]).reweighted().reweighted().without_faint()


def _search(frequency_hz: Floats, values: Complexes, sigma: Floats, most: int, *, stable: bool) -> _Fit:
    best = fit = _Fit(frequency_hz, values, sigma, 1 / sigma, np.empty(0, complex), stable)
    most, gained = min(most, len(frequency_hz) - 1), fit
    while len(fit.poles) + 2 <= min(most, len(gained.poles) + 2 * _PATIENCE) and fit.misfit[0].max() > 1:
        fit = fit.grown()
        if fit < best or fit.is_far_off:
            best, gained = min(best, fit), fit
    return best


def find_poles(frequency_hz: Floats, values: Complexes, sigma: Floats) -> Complexes:
    """In 1/s, common to the columns of `values`. They are stable unless the data demand otherwise."""

    def fitted(*, stable: bool) -> _Fit:
        fit = _search(frequency_hz, values, sigma, _MOST_POLES, stable=stable)
        return fit.reweighted().without_faint().pruned()

    free = fitted(stable=False)
    if (free.poles.real < 0).all():
        return free.poles
    stable = fitted(stable=True)
    # Leakage in a scan is smooth but not causal, so a small misfit is no sign of instability, however sure.
    size = np.linalg.norm(values, axis=1) + 1e-100
    worst_share = (np.sqrt(values.shape[1] * stable.misfit[0]) * sigma / size).max()
    demanded = worst_share > allowances.FAINT_SHARE and free.score + _UNSTABLE_EVIDENCE < stable.score
    return (free if demanded else stable).poles


def exact_poles(frequency_hz: Floats, values: Complexes, sigma: Floats) -> Complexes | None:
    """Those of a model that meets every tone within a very small `sigma`. None unless there is one."""
    fit = _search(frequency_hz, values, sigma, min(_MOST_EXACT_POLES, len(frequency_hz) // 2), stable=False)
    if fit.misfit[0].max() > 1:
        return None
    # More than one unstable mode is rather a smooth error, which enough poles can follow as closely.
    poles = fit.pruned().poles
    unstable = (poles.real > _ON_THE_AXIS * abs(poles)) & (poles.imag >= 0)
    return poles if np.count_nonzero(unstable) <= 1 else None
