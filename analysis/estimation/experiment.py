"""One recording as the phasors of its tones, with their noise and anything that casts doubt on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation import search
from analysis.estimation.baseband import NO_TONES, Baseband, highest_tone_hz, read_baseband
from analysis.estimation.lines import NOISE_FLOOR_PU, Fit, aligned, fit_lines, with_transient
from analysis.estimation.naming import among, deliberate, snapped, wandering
from analysis.estimation.noise import Noise, measure_noise, with_distortion
from analysis.estimation.steady import steady_lines
from analysis.rating import Rating
from analysis.recording import Recording
from analysis.screening import clipping_doubt, rotation_hz, sample_of, screen
from analysis.stimulus import common_period_s

DRIFT_LIMIT_PU = 0.03
DISTORTION_LIMIT = 0.1
_HIGHEST_SEARCHED_HZ = 5000.0
_WANDER_LIMIT_RAD = 0.1
# A relative error past which a tone is taken to be lost in the transient.
_SWAMPED = 0.05
# A longer recording is read in pieces, each an experiment of its own, so that memory stays flat.
_PIECE_S = 32.0
_FIRST_LOOK_S = 4.0
# In bins, of one cycle in the recording: the least bandwidth for a file, and the closest unnamed tones.
_FILE_BINS = 500
_CLOSEST_FOUND_BINS = 1.2


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    tones_hz: Floats
    tolerance_hz: Floats
    period_s: float | None
    # Of (v_d, v_q, i_d, i_q), at each tone.
    phasors: Complexes
    noise: Noise
    # How many times estimating the transient has raised each tone's variance.
    transient_cost: Floats
    grid_hz: float
    # V, P and Q in each quarter of the steady part.
    dispatch_pu: Floats
    doubts: tuple[str, ...] = ()

    @property
    def relative_error(self) -> Floats:
        """Roughly the rms error of the admittance at each tone, were the other experiment as good."""
        variance = self.noise.covariance.diagonal(axis1=1, axis2=2).real.reshape(-1, 2, 2).sum(axis=2)
        power = (abs(self.phasors) ** 2).reshape(-1, 2, 2).sum(axis=2)
        error: Floats = np.sqrt((variance / power).sum(axis=1))
        return error


def _doubts(experiment: Experiment, fit: Fit, quarters: Complexes) -> Iterator[str]:
    dispatch_pu, noise = experiment.dispatch_pu, experiment.noise
    # The first quarter may hold the transient, which the fit has taken care of.
    if (drift_pu := np.ptp(dispatch_pu[1:], axis=0).max()) > DRIFT_LIMIT_PU:
        yield f"the operating point drifts by {drift_pu:.2f} pu"
    if (wander_rad := abs(np.angle(quarters[:, 0])).max()) > _WANDER_LIMIT_RAD:
        yield f"the grid's frequency drifts, by {math.degrees(wander_rad):.0f} degrees of phase"
    if np.count_nonzero((experiment.transient_cost > 10) & (experiment.relative_error > 0.01)) > 4:
        yield "the transient has not settled: the recording is too short to tell it from the tones"
    tenths = np.array([(part**2).sum(axis=1).mean() for part in np.array_split(fit.residual[:, 2:], 10)])
    tones_power = 2 * (abs(fit.weights[: len(experiment.tones_hz), 2:]) ** 2).sum()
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
    """`baseband` is in the frame of its own mean voltage."""
    lines_hz, count = np.append(tones_hz, others_hz), len(tones_hz)
    steady, distortion_hz = with_distortion(baseband, fit_lines(baseband, lines_hz), lines_hz, period_s)
    voltage_pu, current_pu = (np.linalg.norm(part) for part in np.hsplit(steady.weights[:count], 2))
    fit = with_transient(steady, float(current_pu / (voltage_pu + NOISE_FLOOR_PU)))
    noise = measure_noise(baseband, fit, tones_hz, distortion_hz, period_s)
    # The fit takes its poles as exact. Estimating them costs about as much again as estimating their sizes.
    raised = fit.variance_factors[:count] / steady.variance_factors[:count]
    cost = 2 * raised - 1
    noise = replace(noise, covariance=noise.covariance * (cost / raised)[:, None, None])
    means = np.array([quarter.mean(axis=0) for quarter in np.array_split(fit.baseline(), 4)])
    quarters = means.view(np.complex128)
    power_pu = quarters[:, 0] * quarters[:, 1].conj()
    dispatch_pu = np.column_stack([abs(quarters[:, 0]), power_pu.real, power_pu.imag])
    experiment = Experiment(
        name=name,
        tones_hz=tones_hz,
        tolerance_hz=np.full(count, 1e-9),
        period_s=period_s,
        phasors=fit.weights[:count].copy(),
        noise=noise,
        transient_cost=cost,
        grid_hz=baseband.frame_hz,
        dispatch_pu=dispatch_pu,
    )
    # Where the transient is all but one with a tone, the fit's own variance is far too small.
    swamped = (cost > 2) & (experiment.relative_error > _SWAMPED)
    return replace(
        experiment,
        noise=replace(noise, covariance=noise.covariance * np.where(swamped, 9, 1)[:, None, None]),
        doubts=tuple(f"{name}: {doubt}" for doubt in _doubts(experiment, fit, quarters)),
    )


def _as_played(name: str, baseband: Baseband, tones_hz: Floats) -> Experiment:
    """The tones are known exactly. Other lines in the voltage are fitted too, or they would leak."""
    baseband = aligned(baseband, tones_hz)
    others_hz = search.other_lines_hz(baseband, tones_hz)
    if others_hz.size:
        baseband = aligned(baseband, np.append(tones_hz, others_hz))
    return _measure(name, baseband, tones_hz, others_hz, common_period_s(tones_hz))


def _on_mains(steady: Baseband, lines_hz: Floats) -> np.ndarray:
    """Which lines fall together with an offset, unbalance, or the 5th, 7th, 11th and so on."""
    order = np.round(lines_hz / steady.frame_hz)
    unresolved = abs(lines_hz - order * steady.frame_hz) * steady.duration_s < 0.25
    on_mains: np.ndarray = unresolved & (order > 0) & ((order <= 2) | (order % 6 == 0))
    return on_mains


def _as_found(name: str, baseband: Baseband, expected_hz: Floats, recorded_s: float) -> Experiment | None:
    found = steady_lines(baseband, expected_hz, recorded_s)
    if found is None:
        return None
    window, lines = found
    if len(lines.frequency_hz) > search.MOST_LINES:
        raise InputError(f"{name}: it holds more than {search.MOST_LINES} tones, the most for one recording")
    steady = aligned(baseband[window], lines.frequency_hz)
    is_tone, on_mains = among(lines, expected_hz), _on_mains(steady, lines.frequency_hz)
    for tone_hz in lines.frequency_hz[is_tone & on_mains]:
        raise InputError(
            f"{name}: the tone at {tone_hz:.4g} Hz cannot be told from an offset, unbalance or a harmonic, "
            "which fall on the same line: leave it out of --tones"
        )
    if not (named := bool(is_tone.any())):
        is_tone = deliberate(lines, steady.frame_hz) & ~wandering(lines, steady.duration_s) & ~on_mains
    if not is_tone.any():
        return None
    found_hz, tolerance_hz = lines.frequency_hz[is_tone], lines.tolerance_hz[is_tone]
    tones_hz, period_s = snapped(found_hz, tolerance_hz, 1.1 * baseband.duration_s)
    closest_bins = np.diff(tones_hz).min(initial=np.inf) * steady.duration_s
    if not named and period_s is None and closest_bins < _CLOSEST_FOUND_BINS:
        raise InputError(
            f"{name}: no steady tones can be told apart in its {steady.duration_s:.3g} s: "
            "give --tones, or record for longer"
        )
    # A few lines can agree on a period by chance, and then the frequencies as found fit better.
    fitted_hz = tones_hz if period_s and len(tones_hz) > 3 else found_hz
    experiment = _measure(name, steady, fitted_hz, lines.frequency_hz[~is_tone], period_s)
    return replace(experiment, tones_hz=tones_hz, tolerance_hz=tolerance_hz)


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
            look = min(len(rows) * 3 // 4, round(_FIRST_LOOK_S * recording.sample_rate_hz))
            late = rows[(len(rows) - look) * 4 // 5 :][:look]
            wide, _ = read_baseband(recording, rating, late, frame_hz, _HIGHEST_SEARCHED_HZ)
            highest_hz = search.highest_line_hz(wide)
        recorded_s = len(rows) / recording.sample_rate_hz
        # A wider filter is shorter, which matters to a file that holds no more than its one period.
        bandwidth_hz = max(1.05 * highest_hz + 5, 0 if played else _FILE_BINS / recorded_s)
        baseband, peaks = read_baseband(recording, rating, rows, frame_hz, bandwidth_hz)
        experiment = (
            _as_played(name, baseband, tones_hz)
            if played
            else _as_found(name, baseband, tones_hz, recorded_s)
        )
        if experiment is None:
            continue
        if recording.full_scale:
            doubts = clipping_doubt(recording, peaks >= 0.999 * np.array(recording.full_scale)) or doubts
        experiments.append(replace(experiment, doubts=doubts + experiment.doubts))
        if not tones_hz.size:
            tones_hz = experiment.tones_hz
    if not experiments:
        raise InputError(
            f"{name}: no excitation: no steady tone stands out of the noise in its voltage, "
            "apart from any on multiples of f0"
        )
    return experiments
