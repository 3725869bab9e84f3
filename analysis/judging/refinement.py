"""What an adaptive scan should measure next, given what it has found so far."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Floats
from analysis.frequency.interpolation import FEWEST_TONES, SIGMAS
from analysis.frequency.response import Response
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.margin_curve import margin_curve
from analysis.judging.verdict import BENCH_NOTCH, decide, obstacles
from analysis.stimuli.stimulus import MAX_TONES

# A resonance gets a tone of its own while the model is unsure of its peak by this share of the admittance.
_UNRESOLVED = 0.1
# Between tones that are closer than this ratio, even the sharpest notch that counts is in plain sight.
_CLOSEST_RATIO = 1 + BENCH_NOTCH / 2
# Noise is itself an estimate, so a round aims past the target rather than risk another.
_OVERSHOOT = 1.5
# Four times the information halves the uncertainty.
_TO_DECIDE = 3.0
_MOST_GAPS = 6
_FINEST_DB = 0.01


@dataclass(frozen=True)
class Wish:
    """More information at one tone, in amplitude squared times seconds."""

    frequency_hz: float
    information: float
    reason: str


def _new_tone_hz(tones_hz: Floats, gap: int, aim_hz: float, grids: list[Floats]) -> float | None:
    """A free line near the aim, between tone `gap` and the next, from the coarsest grid that has one."""
    low_hz, high_hz = tones_hz[gap] * _CLOSEST_RATIO, tones_hz[gap + 1] / _CLOSEST_RATIO
    for lines_hz in grids:
        inside_hz = lines_hz[(lines_hz > low_hz) & (lines_hz < high_hz)]
        near_hz = inside_hz[abs(inside_hz - aim_hz) <= (tones_hz[gap + 1] - tones_hz[gap]) / 3]
        if near_hz.size:
            return float(near_hz[abs(near_hz - aim_hz).argmin()])
    return None


def _near_envelope(
    response: Response, requirement: JumpRequirement, held: Floats, grids: list[Floats]
) -> list[Wish]:
    """Tones and time wherever the margin, or a notch that is not ruled out, leaves the verdict open."""
    curve, tones_hz = margin_curve(response, requirement, BENCH_NOTCH), response.frequency_hz
    if curve is None or obstacles(response, requirement) or decide(curve)[0] != "inconclusive":
        return []
    lowest_db, noise = curve.margin_db(-1), curve.measured * curve.noise_share
    # No length of scan reduces the sensors' share.
    curable = (curve.hidden + noise > curve.measured / 3) & (curve.margin_db() - lowest_db > _FINEST_DB)
    gaps = np.clip(np.searchsorted(tones_hz, curve.frequency_hz) - 1, 0, len(tones_hz) - 2)
    weakest_first = [point for point in np.argsort(lowest_db) if lowest_db[point] < 0 and curable[point]]
    wishes = []
    for gap in list(dict.fromkeys(gaps[weakest_first].tolist()))[:_MOST_GAPS]:
        point = next(point for point in weakest_first if gaps[point] == gap)
        more = _TO_DECIDE * float(held[gap : gap + 2].min())
        if new_hz := _new_tone_hz(tones_hz, gap, curve.frequency_hz[point], grids):
            wishes.append(Wish(new_hz, more, "near the envelope"))
        if not new_hz or curve.hidden[point] < 3 * noise[point]:
            wishes += [Wish(float(tone_hz), more, "near the envelope") for tone_hz in tones_hz[gap : gap + 2]]
    return wishes


def _around_resonances(response: Response, enough: Floats, grids: list[Floats]) -> list[Wish]:
    tones_hz, model = response.frequency_hz, response.interpolant
    peaks_hz = model.poles.imag[abs(model.poles.real) < model.poles.imag] / (2 * np.pi)
    peaks_hz = peaks_hz[(peaks_hz > tones_hz[0]) & (peaks_hz < tones_hz[-1])]
    if len(tones_hz) < FEWEST_TONES:
        return []
    unsure = SIGMAS * np.sqrt(model.doubt(peaks_hz).covariance.trace(axis1=1, axis2=2).real)
    wishes = []
    for peak_hz in peaks_hz[unsure > _UNRESOLVED * np.linalg.norm(model.at(peaks_hz), axis=(1, 2))]:
        gap = int(np.searchsorted(tones_hz, peak_hz)) - 1
        if new_hz := _new_tone_hz(tones_hz, gap, peak_hz, grids):
            wishes.append(Wish(new_hz, float(enough[gap : gap + 2].max()), "a resonance"))
    return wishes


def next_wishes(
    response: Response,
    requirement: JumpRequirement | None,
    accuracy: float,
    information: Mapping[float, float],
    grids: list[Floats],
    closest_hz: float,
) -> list[Wish]:
    """The tones of the next round, in rising order and at least `closest_hz` apart. None means done.

    `information` is what each tone has had so far. `grids` are the free lines, from coarse to fine.
    """
    tones_hz = response.frequency_hz.tolist()
    held = np.array([information[tone_hz] for tone_hz in tones_hz])
    shortfall = (response.accuracy / accuracy) ** 2
    enough = held * shortfall * _OVERSHOOT
    wishes = _near_envelope(response, requirement, held, grids) if requirement else []
    wishes += _around_resonances(response, enough, grids)
    # A tone that is lost in the noise has no estimate at all.
    wishes += [
        Wish(lost, _TO_DECIDE * had, "accuracy") for lost, had in information.items() if lost not in tones_hz
    ]
    wishes += [
        Wish(tones_hz[tone], float(enough[tone] - held[tone]), "accuracy")
        for tone in np.argsort(-shortfall)[: np.count_nonzero(shortfall > 1)]
    ]
    chosen: list[Wish] = []
    for wish in wishes:
        if all(abs(wish.frequency_hz - other.frequency_hz) > closest_hz * 0.999 for other in chosen):
            chosen.append(wish)
    return sorted(chosen[:MAX_TONES], key=lambda wish: wish.frequency_hz)
