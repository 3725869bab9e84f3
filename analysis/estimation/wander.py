"""A real grid's frequency wanders. The frame follows that, below the lowest tone.

The frame's angle is a polynomial in time. A linear device answers a polynomial with another of the same
order, so with that order fitted in every channel, the tones keep their exact relation.
"""

from dataclasses import replace

import numpy as np

from analysis.allowances import WANDER_READS_LOW
from analysis.arrays import Floats
from analysis.estimation.baseband import HIGHEST_TREND_ORDER, NO_TONES, Baseband, Wander
from analysis.estimation.lines import aligned, fit_lines, polynomials, slow_angle
from analysis.estimation.search import (
    CLEAR_OF_TREND,
    HANN_POWER,
    SMALLEST_TONE_PU,
    amplitudes_of,
    spectrum_of,
)

# Of the lowest tone's frequency. A trend up to a share s raises that tone's variance by 1 / sqrt(1 - s^2).
_FOLLOWED_SHARE = 0.5
# Wander with less than this share of a tone's amplitude is left to the transient and the noise.
_HARMLESS_SHARE = 0.25
# While the tones are unknown: a bend of the angle is wander if it is too large for a perturbation, or if it
# is many times the strongest quick line. If it is far more again, it is a lone slow tone.
_LARGEST_TONE_RAD = 0.06
_BEND_OVER_LINE = (2.0, 100.0)
_BEND_ORDER = 4
_QUICK_CYCLES = 3.5
# With fewer cycles than this in the record, a peak may be the tail of the bend, which has about one.
_CLEAR_CYCLES = 6.0
_ABOVE_WANDER_HZ = 10.0
_POWER_OVER_WANDER = 20.0
# In multiples of the frequency that is followed.
_LEVEL_BANDS = (1.6, 8.0)


def _without_mains(baseband: Baseband, bend_rad: Floats) -> Baseband:
    """Takes out offsets, unbalance and harmonics. They turn with the grid, and so are no steady lines."""
    turn = np.exp(
        1j * (2 * np.pi * baseband.frame_hz / baseband.rate_hz * np.arange(len(baseband)) + bend_rad)
    )
    window = np.hanning(len(baseband))
    vectors = baseband.vectors.copy()
    weighted = (vectors - vectors.mean(axis=0)) * (window / window.sum())[:, None]
    harmonic = np.ones_like(turn)
    for _ in range(int(min(baseband.stopband_hz, baseband.rate_hz - baseband.frame_hz) / baseband.frame_hz)):
        harmonic *= turn
        for line in (harmonic, harmonic.conj()):
            vectors -= np.outer(line, line.conj() @ weighted)
    return replace(baseband, vectors=vectors)


def _wandering(baseband: Baseband, lowest_hz: float) -> Baseband:
    followed_hz = min(_FOLLOWED_SHARE * lowest_hz, HIGHEST_TREND_ORDER / (np.pi * baseband.duration_s))
    return replace(baseband, wander=Wander(float(followed_hz)))


def _following(wandering: Baseband, lines_hz: Floats) -> tuple[Baseband, Floats]:
    """In the frame that follows the grid, and that frame's angle beyond a constant frequency."""
    offset_hz, bend_rad = slow_angle(wandering, lines_hz)
    baseband = _without_mains(wandering.turned(offset_hz, bend_rad), bend_rad)
    # The level shows between the lowest tones, unless they are dense; and just above the trend, in few bins.
    frequency_hz, power = spectrum_of(fit_lines(baseband, lines_hz).residual[:, 1:2], baseband.rate_hz, 4)
    followed_hz = baseband.wander.followed_hz
    flattened = power * frequency_hz**4 * len(baseband) / HANN_POWER
    just_above, further = (
        flattened[(frequency_hz > followed_hz) & (frequency_hz < each * followed_hz)] for each in _LEVEL_BANDS
    )
    # A share q of an exponential distribution lies under -log(1 - q) of its mean.
    level = min(WANDER_READS_LOW * just_above.mean(), np.quantile(further, 1 / 4) / -np.log(3 / 4))
    return replace(baseband, wander=Wander(followed_hz, float(level))), bend_rad


def _harmless_rad(tones_pu: Floats) -> float:
    return _HARMLESS_SHARE * float(np.sqrt(np.mean(tones_pu**2)))


def _may_bend(steady: Baseband, tones_hz: Floats, order: int) -> bool:
    """A quick look at the slow part of v_q. Fitted with no trend, the tones take a little of it."""
    fit = fit_lines(steady, tones_hz)
    bend_rad = np.linalg.norm(fit.residual[:, 1] @ polynomials(len(steady), order)) / np.sqrt(len(steady))
    return bool(bend_rad > _harmless_rad(amplitudes_of(fit, len(tones_hz))) / 2)


def followed(baseband: Baseband, tones_hz: Floats, others_hz: Floats = NO_TONES) -> tuple[Baseband, Floats]:
    """In the frame of the grid's voltage, and the grid's frequency in each quarter of the record."""
    wandering = _wandering(baseband, tones_hz.min())
    lines_hz = np.append(tones_hz, others_hz)
    clear_hz = np.append(tones_hz, clear_of_trend(wandering, others_hz))
    steady = aligned(baseband, lines_hz)
    if wandering.trend_order > 1 and _may_bend(steady, tones_hz, wandering.trend_order):
        offset_hz, bend_rad = slow_angle(wandering, clear_hz)
        fit = fit_lines(wandering.turned(offset_hz, bend_rad), clear_hz)
        if bend_rad.std() > _harmless_rad(amplitudes_of(fit, len(tones_hz))):
            baseband, bend_rad = _following(wandering, clear_hz)
            slopes = [np.mean(part) for part in np.array_split(np.diff(bend_rad), 4)]
            return baseband, baseband.frame_hz + np.array(slopes) * baseband.rate_hz / (2 * np.pi)
    return steady, np.full(4, steady.frame_hz)


def clear_of_trend(baseband: Baseband, lines_hz: Floats) -> Floats:
    """Those lines that are not part of the wander that is followed."""
    clear_hz: Floats = lines_hz[lines_hz > CLEAR_OF_TREND * baseband.wander.followed_hz]
    return clear_hz


def _bend_and_rest(baseband: Baseband, channels: slice = slice(2)) -> tuple[float, Floats, Floats]:
    """The amplitude of the angle's slow bend, and the spectrum of the voltage without it."""
    voltage = baseband.vectors[:, 0]
    polar = np.column_stack([abs(voltage), np.unwrap(np.angle(voltage))])
    basis = polynomials(len(baseband), _BEND_ORDER)
    weights = basis.T @ polar
    frequency_hz, power = spectrum_of(
        (polar - polar.mean(axis=0) - basis @ weights)[:, channels], baseband.rate_hz, 2
    )
    to_mains_hz = abs(
        frequency_hz - baseband.frame_hz * np.maximum(np.round(frequency_hz / baseband.frame_hz), 1)
    )
    kept = (frequency_hz < baseband.bandwidth_hz) & (to_mains_hz > 1 + 3 / baseband.duration_s)
    bend_rad = np.linalg.norm(weights[1:, 1]) * np.sqrt(2 / len(baseband))
    return float(bend_rad), frequency_hz[kept], power[kept]


def _wanders(baseband: Baseband) -> bool:
    bend_rad, frequency_hz, power = _bend_and_rest(baseband)
    line_pu, clear_pu = (
        np.sqrt(power[frequency_hz * baseband.duration_s > cycles].max(initial=0))
        for cycles in (_QUICK_CYCLES, _CLEAR_CYCLES)
    )
    least, most = _BEND_OVER_LINE
    return bool(bend_rad > _LARGEST_TONE_RAD or max(least * clear_pu, line_pu) < bend_rad < most * line_pu)


def _lowest_line_hz(baseband: Baseband, channels: slice) -> float:
    """The first peak that stands out of the noise, and out of a spectrum that falls as 1 / f^4."""
    bend_rad, frequency_hz, power = _bend_and_rest(baseband, channels)
    cycles, flattened = frequency_hz * baseband.duration_s, power * frequency_hz**4
    strongest = power[cycles > _QUICK_CYCLES].max(initial=0)
    least = max(_POWER_OVER_WANDER * np.quantile(power, 0.25), SMALLEST_TONE_PU**2, 1e-4 * strongest)
    is_top = (power[1:-1] > np.maximum(power[:-2], least)) & (power[1:-1] >= power[2:])
    if channels.stop > 1:  # the angle is among them
        is_top &= ((cycles > _CLEAR_CYCLES) | (power * cycles**4 > _POWER_OVER_WANDER * bend_rad**2))[1:-1]
    level = np.inf
    for top in 1 + np.flatnonzero(is_top & (cycles[1:-1] > _QUICK_CYCLES)):
        # The window spreads a line over two bins on each side.
        octave_below = (cycles > cycles[top] / 2 - 1) & (cycles < cycles[top] - 1.9)
        level = min(level, flattened[octave_below].mean())
        if flattened[top] > _POWER_OVER_WANDER * level:
            return float(frequency_hz[top])
    return np.inf


def _quietest_channels(baseband: Baseband) -> slice:
    """The magnitude alone if the tones are on it, since it has no wander. Otherwise the angle too."""
    (_, frequency_hz, on_magnitude), (*_, on_angle) = (
        _bend_and_rest(baseband, slice(k, k + 1)) for k in (0, 1)
    )
    # Weighted so that the wander, which falls as 1 / f^4, hardly counts.
    weights = np.minimum(frequency_hz / _ABOVE_WANDER_HZ, 1) ** 6
    return slice(1 if 4 * (on_magnitude @ weights) > on_angle @ weights else 2)


def for_search(baseband: Baseband, expected_hz: Floats) -> Baseband:
    """Following the grid if it clearly wanders, before the tones have been found."""
    # Only a simulation starts up, and it does not wander. Tones may stop early, so the whole is asked too.
    bend_rad = _bend_and_rest(baseband[len(baseband) * 2 // 5 :])[0]
    if not _wanders(baseband) or bend_rad < _bend_and_rest(baseband)[0] / 30:
        return baseband
    lowest_hz = min(_lowest_line_hz(baseband, _quietest_channels(baseband)), expected_hz.min(initial=np.inf))
    wandering = _wandering(baseband, lowest_hz)
    return (
        _following(wandering, NO_TONES)[0]
        if np.isfinite(lowest_hz) and wandering.trend_order > 1
        else baseband
    )
