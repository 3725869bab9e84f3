"""The nonlinear distortion, which repeats with the tones and so does not show as noise."""

import numpy as np

from analysis.allowances import USUAL_DISTORTION_LINE, USUAL_EVEN_DISTORTION
from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, Fit, fit_lines
from analysis.estimation.noise import (
    CLOSE_FREEDOM,
    MEDIAN_OVER_MEAN,
    Noise,
    Residual,
    current_power,
    nearest,
    variances,
)
from analysis.signals.exponentials import project

_NEAREST_LINES = 4
_MOST_LINES = 64
_LINE_OVER_NOISE = 6.0
# Lines closer than this many cycles in the record cannot be told apart.
_RESOLVED_BINS = 0.7
# An empty line further than this many harmonics from a tone says little about the distortion under it.
_NEAR_HARMONICS = 2.5


def _whole_periods(baseband: Baseband, period_s: float | None) -> int:
    return int(baseband.duration_s / period_s + 0.05) if period_s else 0


def _resolved(baseband: Baseband, lines_hz: Floats, taken_hz: Floats) -> Floats:
    """Those lines that the record can tell from the ones already taken, the mains' and the wander."""
    mains_hz = np.arange(0, baseband.stopband_hz, baseband.frame_hz)
    taken_hz = np.sort(np.concatenate([taken_hz, mains_hz, baseband.emptied_hz]))
    gap_hz = abs(taken_hz[nearest(lines_hz, taken_hz, 1)[:, 0]] - lines_hz)
    in_band = (lines_hz > 2 * baseband.wander.followed_hz) & (lines_hz < baseband.bandwidth_hz)
    resolved_hz: Floats = lines_hz[(gap_hz * baseband.duration_s > _RESOLVED_BINS) & in_band]
    return resolved_hz


def _empty_harmonics_hz(baseband: Baseband, taken_hz: Floats, period_s: float | None) -> Floats:
    if period_s is None or not _whole_periods(baseband, period_s):
        return NO_TONES
    return _resolved(baseband, np.arange(1, baseband.bandwidth_hz * period_s) / period_s, taken_hz)


def with_distortion(baseband: Baseband, taken_hz: Floats, period_s: float | None) -> tuple[Fit, Floats]:
    """A fit of these lines, and of the empty ones with a current, which would pass for a transient."""
    fit = periodic = fit_lines(baseband, taken_hz)
    whole = baseband
    if period_s and (periods := _whole_periods(baseband, period_s)):
        lines_hz = _empty_harmonics_hz(baseband, taken_hz, period_s)
        whole = baseband[-round(periods * period_s * baseband.rate_hz) :]
        periodic = fit_lines(whole, taken_hz) if len(whole) < len(baseband) else fit
    else:
        products_hz = abs(np.add.outer(taken_hz, np.append(taken_hz, -taken_hz)))
        lines_hz = _resolved(baseband, np.unique(products_hz.round(9)), taken_hz)
    floor = np.median(current_power(np.fft.rfft(periodic.residual, axis=0))) / MEDIAN_OVER_MEAN
    floor += periodic.negligible * len(whole) / _LINE_OVER_NOISE
    phasors = project(whole.rates(lines_hz), periodic.residual)
    power = current_power(phasors)
    tones = periodic.weights[: len(taken_hz)]
    # The grid's wander drives a current too.
    gain = admittance_sizes(tones).max() * baseband.wander.resonance(lines_hz)
    wander = baseband.wander.variance(lines_hz) * len(whole) * gain**2
    candidates = np.flatnonzero(power > _LINE_OVER_NOISE * (floor + wander))
    chosen_hz: list[float] = []
    for line_hz in lines_hz[candidates[np.argsort(-power[candidates])]].tolist():
        if all(abs(line_hz - other_hz) * baseband.duration_s > _RESOLVED_BINS for other_hz in chosen_hz):
            chosen_hz.append(line_hz)
        if len(chosen_hz) == _MOST_LINES:
            break
    if not chosen_hz:
        return fit, NO_TONES
    chosen = np.isin(lines_hz, chosen_hz)
    # Left quite free, these lines and a slow transient could cancel each other at any size.
    expected = USUAL_DISTORTION_LINE**2 * current_power(tones).mean() + NOISE_FLOOR_PU**2
    if _whole_periods(baseband, period_s) > 1:
        # What repeats can be told from a transient, so a line may be as large as it looks.
        expected = np.maximum(expected, power[chosen] / len(whole) ** 2)
    ridge = (floor / len(whole) + NOISE_FLOOR_PU**2) / expected
    return fit.extended(baseband.rates(lines_hz[chosen]), ridge), lines_hz[chosen]


def admittance_sizes(phasors: Complexes) -> Floats:
    """|I| / |V| at each tone."""
    voltage, current = (np.linalg.norm(part, axis=1) for part in np.hsplit(phasors, 2))
    sizes: Floats = current / (voltage + NOISE_FLOOR_PU)
    return sizes


def _product_variance(fit: Fit, tones: int, vectors: Complexes) -> Floats:
    """The variance of i_d and i_q that second-order terms may put under each tone.

    Power is v conj(i), so the tones make a false power dv conj(di). Within its bandwidth, a control answers
    with as much current, and with more by the height of a resonance. Odd harmonics alone put none of it on
    a tone.
    """
    voltage, current = (vectors - vectors.mean(axis=0)).T
    power = (voltage * current.conj())[:, None].view(np.float64)
    on_tones = (abs(fit.of(power).weights[:tones]) ** 2).sum(axis=1)
    with_neighbours = np.convolve(np.pad(on_tones, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    sizes = admittance_sizes(fit.weights[:tones])
    variance: Floats = with_neighbours * np.maximum(sizes / np.median(sizes), 1) ** 2
    return variance


def measure_noise(
    baseband: Baseband,
    fit: Fit,
    tones_hz: Floats,
    distortion_hz: Floats,
    period_s: float | None,
    vectors: Complexes,
) -> Noise:
    """The noise under each tone, and the distortion: as much as on the empty lines of its kind around it.

    `vectors` are the baseband's, with any emptied lines still in them.
    """
    residual, tones = Residual(baseband, fit), fit.weights[: len(tones_hz)]
    covariance, freedom = residual.covariance_of_tones(tones_hz)

    lines = np.flatnonzero((fit.ridge > 0) & (fit.rates.imag > 0))
    line_noise = variances(residual.covariance_near(distortion_hz, CLOSE_FREEDOM)[0])[:, 2:].sum(axis=1)
    line_power = current_power(fit.weights[lines])
    is_real = line_power > _LINE_OVER_NOISE * line_noise * fit.variance_factors[lines]
    signal = current_power(tones).sum() + NOISE_FLOOR_PU**2
    spread = residual.current_beyond_white(admittance_sizes(tones).max() if baseband.trend_order else 0)
    total = float(np.sqrt((line_power[is_real].sum() + spread) / signal))
    odd = max(0.0, total - USUAL_EVEN_DISTORTION)

    peers_hz = _empty_harmonics_hz(baseband, tones_hz, period_s)
    if period_s and peers_hz.size and (np.round(tones_hz * period_s) % 2 == 1).all():
        # With odd tones only, even-order products fall on even lines and leave the tones alone.
        peers_hz = peers_hz[np.round(peers_hz * period_s) % 2 == 1]
        odd = float(np.sqrt(line_power[is_real & np.isin(distortion_hz, peers_hz)].sum() / signal))
    is_seen = np.zeros(len(tones_hz), bool)
    if period_s and peers_hz.size:
        on_peers = np.zeros((len(peers_hz), 4), complex)
        counted = is_real & np.isin(distortion_hz, peers_hz)
        on_peers[np.searchsorted(peers_hz, distortion_hz[counted])] = fit.weights[lines][counted]
        around = nearest(tones_hz, peers_hz, _NEAREST_LINES)
        covariance += on_peers[around].mT @ on_peers[around].conj() / around.shape[1]
        is_seen = abs(peers_hz[around[:, 0]] - tones_hz) * period_s < _NEAR_HARMONICS
    unseen = np.where(is_seen, 0, _product_variance(fit, len(tones_hz), vectors))
    return Noise(covariance, freedom, total, odd, unseen)
