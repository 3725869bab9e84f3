"""One recording as the phasors of its tones, with their noise and anything that casts doubt on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation import search
from analysis.estimation.baseband import NO_TONES, Baseband, highest_tone_hz, read_baseband
from analysis.estimation.lines import Fit, aligned, fit_lines, with_transient
from analysis.estimation.noise import Noise, measure_noise, with_distortion
from analysis.rating import Rating
from analysis.recording import Recording
from analysis.screening import clipping_doubt, rotation_hz, sample_of, screen
from analysis.stimulus import common_period_s

DRIFT_LIMIT_PU = 0.03
DISTORTION_LIMIT = 0.1
HIGHEST_SEARCHED_HZ = 5000.0
_WANDER_LIMIT_RAD = 0.1
# A longer recording is read in pieces, each an experiment of its own, so that memory stays flat.
_PIECE_S = 32.0
_MARGIN = 1.05


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    tones_hz: Floats
    tolerance_hz: Floats
    period_s: float | None
    # Of (v_d, v_q, i_d, i_q), at each tone.
    phasors: Complexes
    noise: Noise
    # How many times estimating the transient has raised the variance, at the tone that it cost most.
    transient_cost: float
    grid_hz: float
    # V, P and Q in each quarter of the steady part.
    dispatch_pu: Floats
    doubts: tuple[str, ...]


def _doubts(fit: Fit, tones: int, quarters: Complexes, dispatch_pu: Floats, noise: Noise) -> Iterator[str]:
    # The first quarter may hold the transient, which the fit has taken care of.
    if (drift_pu := np.ptp(dispatch_pu[1:], axis=0).max()) > DRIFT_LIMIT_PU:
        yield f"the operating point drifts by {drift_pu:.2f} pu"
    if (wander_rad := abs(np.angle(quarters[:, 0])).max()) > _WANDER_LIMIT_RAD:
        yield f"the grid's frequency drifts, by {math.degrees(wander_rad):.0f} degrees of phase"
    tenths = np.array([(part**2).sum(axis=1).mean() for part in np.array_split(fit.residual[:, 2:], 10)])
    tones_power = 2 * (abs(fit.weights[:tones, 2:]) ** 2).sum()
    if tenths.max() > 10 * np.median(tenths) + (DISTORTION_LIMIT / 2) ** 2 * tones_power:
        yield (
            "the transient has not settled" if tenths.argmax() == 0 else "a disturbance interrupts the tones"
        )
    elif noise.distortion > DISTORTION_LIMIT:
        yield (
            f"the response is not linear and steady: {noise.distortion:.0%} of the current is distortion "
            "or an oscillation"
        )


def _measure(
    name: str, baseband: Baseband, tones_hz: Floats, others_hz: Floats, period_s: float | None
) -> Experiment:
    lines_hz, count = np.append(tones_hz, others_hz), len(tones_hz)
    baseband = aligned(baseband, lines_hz)
    steady, distortion_hz = with_distortion(baseband, fit_lines(baseband, lines_hz), lines_hz, period_s)
    fit = with_transient(steady)
    noise = measure_noise(baseband, fit, tones_hz, distortion_hz, period_s)
    means = np.array([quarter.mean(axis=0) for quarter in np.array_split(fit.baseline(), 4)])
    quarters = means.view(np.complex128)
    power_pu = quarters[:, 0] * quarters[:, 1].conj()
    dispatch_pu = np.column_stack([abs(quarters[:, 0]), power_pu.real, power_pu.imag])
    return Experiment(
        name=name,
        tones_hz=tones_hz,
        tolerance_hz=np.full(count, 1e-9),
        period_s=period_s,
        phasors=fit.weights[:count].copy(),
        noise=noise,
        transient_cost=float((fit.variance_factors[:count] / steady.variance_factors[:count]).max()),
        grid_hz=baseband.frame_hz,
        dispatch_pu=dispatch_pu,
        doubts=tuple(f"{name}: {doubt}" for doubt in _doubts(fit, count, quarters, dispatch_pu, noise)),
    )


def _as_played(name: str, baseband: Baseband, tones_hz: Floats) -> Experiment:
    """The tones are known exactly. Other lines in the voltage are fitted too, or they would leak."""
    baseband = aligned(baseband, tones_hz)
    others_hz = search.other_lines_hz(baseband, tones_hz)
    return _measure(name, baseband, tones_hz, others_hz, common_period_s(tones_hz))


def _as_found(name: str, baseband: Baseband, expected_hz: Floats) -> Experiment | None:
    found = search.steady_lines(baseband, expected_hz)
    if found is None:
        return None
    window, lines = found
    if len(lines.frequency_hz) > search.MOST_LINES:
        raise InputError(f"{name}: it holds more than {search.MOST_LINES} tones, the most for one recording")
    steady = aligned(baseband[window], lines.frequency_hz)
    named = (abs(lines.frequency_hz[:, None] - expected_hz) <= lines.tolerance_hz[:, None]).any(axis=1)
    is_tone = named | search.deliberate(lines, steady.frame_hz)
    tolerance_hz = lines.tolerance_hz[is_tone]
    tones_hz, period_s = search.snapped(lines.frequency_hz[is_tone], tolerance_hz, 1.1 * baseband.duration_s)
    experiment = _measure(name, steady, tones_hz, lines.frequency_hz[~is_tone], period_s)
    return replace(experiment, tolerance_hz=tolerance_hz)


def _pieces(recording: Recording, tones_hz: Floats) -> list[range]:
    """Last first: the end of a recording is the likeliest to be steady."""
    rate_hz, total = recording.sample_rate_hz, len(recording.samples)
    rows = min(total, round(recording.labels.get("steady_s", recording.duration_s) * rate_hz))
    piece_s = max(_PIECE_S, 6 / np.diff(tones_hz, prepend=0).min(initial=np.inf))
    edges = np.linspace(total - rows, total, math.ceil(rows / rate_hz / piece_s) + 1).astype(int).tolist()
    return list(map(range, edges[:-1], edges[1:]))[::-1]


def experiments_in(recording: Recording, rating: Rating, given_hz: Floats = NO_TONES) -> list[Experiment]:
    """`given_hz` may be empty, and may list tones that are in other recordings only."""
    name, doubts = recording.name, screen(recording, rating)
    sample, sample_rate_hz = sample_of(recording, rating)
    frame_hz = rotation_hz(sample[:, :3], sample_rate_hz)
    played = "tones_hz" in recording.labels
    tones_hz = np.array(recording.labels["tones_hz"], float) if played else given_hz
    tones_hz = tones_hz[tones_hz <= highest_tone_hz(recording.sample_rate_hz, frame_hz)]

    experiments: list[Experiment] = []
    for rows in _pieces(recording, tones_hz):
        if tones_hz.size:
            highest_hz = tones_hz[-1]
        else:
            wide, _ = read_baseband(recording, rating, rows, frame_hz, HIGHEST_SEARCHED_HZ)
            highest_hz = search.highest_line_hz(wide)
        baseband, peaks = read_baseband(recording, rating, rows, frame_hz, _MARGIN * highest_hz + 5)
        experiment = (_as_played if played else _as_found)(name, baseband, tones_hz)
        if experiment is None:
            continue
        if recording.full_scale:
            doubts = clipping_doubt(recording, peaks >= 0.999 * np.array(recording.full_scale)) or doubts
        experiments.append(replace(experiment, doubts=doubts + experiment.doubts))
        if not tones_hz.size:
            tones_hz = experiment.tones_hz
    if not experiments:
        raise InputError(f"{name}: no excitation: no steady tone stands out of the noise in its voltage")
    return experiments
