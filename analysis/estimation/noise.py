"""The noise under each tone, from the spectrum of what a fit leaves."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import Baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, Fit
from analysis.frequency.response import CONFIDENCE

# The degrees of freedom that a tone's noise is taken from, and those that show if it is worse close by.
WIDE_FREEDOM, CLOSE_FREEDOM = 40, 4
_NEAREST_BINS = 160
# In standard deviations of the estimate that is tested.
_WORSE_CLOSE_BY, _BEYOND_CHANCE = 6.0, 5.0
# Wander falls steeply with frequency, so under it a tone's noise is taken from within this share of it.
_WANDER_REACH = 0.35
# The median of the summed power of two white channels, over its mean.
MEDIAN_OVER_MEAN = 0.839


@dataclass(frozen=True, eq=False)
class Noise:
    # Of each tone's phasors (v_d, v_q, i_d, i_q).
    covariance: Complexes
    degrees_of_freedom: float
    # The rms current that is neither tone nor noise, over that of the tones. Only odd orders bias a tone.
    distortion: float
    odd_distortion: float
    # For each tone with no empty line near it: the most variance that distortion adds to i_d and i_q.
    unseen_variance: Floats


def current_power(phasors: Complexes) -> Floats:
    power: Floats = (abs(phasors[..., 2:]) ** 2).sum(axis=-1)
    return power


def variances(covariance: Complexes) -> Floats:
    return covariance.diagonal(axis1=1, axis2=2).real


def nearest(frequency_hz: Floats, among_hz: Floats, count: int) -> np.ndarray:
    """Indices into `among_hz`, which rises, nearest first."""
    width = min(2 * count, len(among_hz))
    first = np.clip(np.searchsorted(among_hz, frequency_hz) - count, 0, len(among_hz) - width)
    around = first[:, None] + np.arange(width)
    order = np.argsort(abs(among_hz[around] - frequency_hz[:, None]), axis=1)
    return np.take_along_axis(around, order[:, :count], axis=1)


class Residual:
    """The spectrum of what a fit leaves, scaled so that white noise shows with the variance of one sample."""

    def __init__(self, baseband: Baseband, fit: Fit) -> None:
        count = int(baseband.bandwidth_hz * baseband.duration_s)
        self._baseband, self._fit = baseband, fit
        self.frequency_hz = np.arange(1, count + 1) / baseband.duration_s
        self.values = np.fft.rfft(fit.residual, axis=0)[1 : count + 1] / np.sqrt(len(baseband))
        # The share of the noise that the fit has left in each bin, which is that bin's degrees of freedom.
        self.kept = np.maximum(fit.unexplained(baseband.rates(self.frequency_hz)), 1e-9)
        emptied = np.round(baseband.emptied_hz * baseband.duration_s).astype(int) - 1
        emptied = emptied[emptied < count]
        self.values[emptied], self.kept[emptied] = 0, 1e-9

    def covariance_near(self, frequency_hz: Floats, freedom: float | Floats) -> tuple[Complexes, Floats]:
        """C = sum of r r^H / sum of kept, over as many of the nearest bins as have these degrees of freedom.

        Also returns how many they did have.
        """
        bins = nearest(frequency_hz, self.frequency_hz, _NEAREST_BINS)
        kept = self.kept[bins]
        used = np.cumsum(kept, axis=1) - kept < np.reshape(freedom, (-1, 1))
        values, had = self.values[bins] * used[..., None], (kept * used).sum(axis=1)
        return values.mT @ values.conj() / had[:, None, None] + NOISE_FLOOR_PU**2 * np.eye(4), had

    def _freedom_wanted(self, tones_hz: Floats) -> Floats:
        """Less for the tones under which the grid's wander outweighs the white noise."""
        white = np.median(abs(self.values[:, 1]) ** 2)
        bins = 2 * _WANDER_REACH * tones_hz * self._baseband.duration_s
        under_wander = self._baseband.wander.variance(tones_hz / 2) > white
        return np.where(under_wander, np.clip(bins, CLOSE_FREEDOM, WIDE_FREEDOM), WIDE_FREEDOM)

    def covariance_of_tones(self, tones_hz: Floats) -> tuple[Complexes, float]:
        """Of the fit's first phasors, and the degrees of freedom that hold for all of them.

        An estimate with fewer, n in place of m, is raised by F(2, 2n) / F(2, 2m) to keep its region.
        """
        from scipy.special import fdtri

        wide, wide_freedom = self.covariance_near(tones_hz, self._freedom_wanted(tones_hz))
        close, close_freedom = self.covariance_near(tones_hz, CLOSE_FREEDOM)
        excess = (variances(close) / variances(wide)).max(axis=1) - 1
        is_worse = excess > _WORSE_CLOSE_BY / np.sqrt(close_freedom)
        freedom, common = np.where(is_worse, close_freedom, wide_freedom), float(np.median(wide_freedom))
        raised = fdtri(2, 2 * np.clip(freedom, min(1, common), common), CONFIDENCE) / fdtri(
            2, 2 * common, CONFIDENCE
        )
        scale = raised * self._fit.variance_factors[: len(tones_hz)]
        return np.where(is_worse[:, None, None], close, wide) * scale[:, None, None], common

    def _white_current(self) -> float:
        """The current's power in a bin of noise alone: a median, over the bins that the fit has spared."""
        clear = self.kept > self.kept.max() / 2
        return float(np.median(current_power(self.values)[clear] / self.kept[clear])) / MEDIAN_OVER_MEAN

    def _driven_current(self, admittance_pu: float) -> Floats:
        """|Y|^2 |V|^2 in each bin, for the part of the voltage that stands out of its own noise."""
        voltage = (abs(self.values[:, :2]) ** 2).sum(axis=1)
        gain = admittance_pu * self._baseband.wander.resonance(self.frequency_hz)
        driven: Floats = gain**2 * np.maximum(voltage - _BEYOND_CHANCE * np.median(voltage), 0)
        return driven

    def current_beyond_white(self, admittance_pu: float) -> float:
        """The mean square of the current that is neither white noise nor driven through this admittance.

        excess = sum over bins of (|I|^2 - driven - white), where `driven` takes no bin below its noise.
        It counts as zero while chance can explain it.
        """
        power, white = current_power(self.values), self._white_current()
        undriven = np.maximum(
            power - self._driven_current(admittance_pu), np.minimum(power, white * self.kept)
        )
        excess = float(undriven.sum() - white * self.kept.sum())
        return (
            excess / len(self._baseband)
            if excess > _BEYOND_CHANCE * white * np.sqrt(self.kept.sum())
            else 0.0
        )
