"""One recording as the phasors of its tones, with their noise and anything that casts doubt on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation import search
from analysis.estimation.baseband import NO_TONES, Wander, highest_tone_hz, read_baseband
from analysis.estimation.distortion import admittance_sizes, measure_noise, with_distortion
from analysis.estimation.modes import TransientModes, find_modes
from analysis.estimation.noise import Noise, current_power, variances
from analysis.estimation.ripple import Aliased, aliased_ripple
from analysis.estimation.tones import Steady, as_continued, as_found, as_played
from analysis.rating import Rating
from analysis.signals.phase_sum import PhaseSums
from analysis.signals.recording import Recording
from analysis.signals.remembered import remembered
from analysis.signals.screening import clipping_doubt, rotation_hz, sample_of, screen
from analysis.stimuli.scan_labels import ScanLabels

DISTORTION_LIMIT = 0.1
_DRIFT_LIMIT_PU = 0.03
# P may move with the grid's frequency as far as this droop would take it, up to a limit.
_STEEPEST_DROOP, _MOST_DROOP_PU = 0.004, 0.2
_HIGHEST_SEARCHED_HZ = 5000.0
_WANDER_LIMIT_RAD = 0.1
# A longer recording is read in pieces, each an experiment of its own, so that memory stays flat.
_PIECE_S = 32.0
_FIRST_LOOK_S = 4.0
# The least bandwidth for a file, in bins of one cycle in the recording.
_FILE_BINS = 500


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
    # The grid's frequency, and V, P and Q, in each quarter of the steady part.
    grid_hz: Floats
    dispatch_pu: Floats
    aliased: Aliased
    phase_sums: PhaseSums
    doubts: tuple[str, ...] = ()

    @property
    def counted(self) -> slice:
        """The quarters that make the operating point. The first may hold a transient, or part of a wander."""
        return slice(0 if np.ptp(self.grid_hz) else 1, None)

    @property
    def tones_power_pu(self) -> complex:
        """The mean of dv conj(di). It moves the dispatch, since the device regulates the whole power."""
        (dd, dq), (qd, qq) = 2 * (self.phasors[:, :2].T @ self.phasors[:, 2:].conj()).real
        return complex(dd + qq, qd - dq)

    @property
    def relative_error(self) -> Floats:
        """Roughly the rms error of the admittance at each tone, were the other experiment as good."""
        variance = variances(self.noise.covariance).reshape(-1, 2, 2).sum(axis=2)
        power = (abs(self.phasors) ** 2).reshape(-1, 2, 2).sum(axis=2)
        error: Floats = np.sqrt((variance / power).sum(axis=1))
        return error


def drift_limits_pu(grid_hz: Floats) -> Floats:
    """How far V, P and Q may move while the grid has these frequencies.

    dP = df / (f0 droop). Behind a resistive impedance, Q moves about as far.
    """
    droop_pu = min(np.ptp(grid_hz) / grid_hz.mean() / _STEEPEST_DROOP, _MOST_DROOP_PU)
    return np.array([_DRIFT_LIMIT_PU, _DRIFT_LIMIT_PU + droop_pu, _DRIFT_LIMIT_PU + droop_pu])


def _doubts(
    experiment: Experiment, modes: TransientModes, wander: Wander, quarters: Complexes
) -> Iterator[str]:
    # The first quarter may hold the transient, which the fit has taken care of.
    drift_pu = np.ptp(experiment.dispatch_pu[1:], axis=0)
    if (too_far := drift_pu > drift_limits_pu(experiment.grid_hz)).any():
        yield f"the operating point drifts by {drift_pu[too_far].max():.2f} pu"
    if (wander_rad := abs(np.angle(quarters[:, 0])).max()) > _WANDER_LIMIT_RAD:
        yield (
            f"the grid's frequency drifts, by {math.degrees(wander_rad):.0f} degrees of phase, and the "
            "lowest tone has too few cycles to be separated from that drift: record for longer"
        )
    if np.count_nonzero((experiment.transient_cost > 10) & (experiment.relative_error > 0.01)) > 4:
        yield "the transient has not settled, and the recording is too short to separate it from the tones"
    tenths = np.array(
        [(part**2).sum(axis=1).mean() for part in np.array_split(modes.fit.residual[:, 2:], 10)]
    )
    tones_power = 2 * current_power(experiment.phasors).sum()
    sustained_pu = modes.sustained_current_pu(admittance_sizes(experiment.phasors).max(), wander)
    stray = math.hypot(experiment.noise.distortion, sustained_pu / math.sqrt(tones_power))
    if tenths.max() > 10 * np.median(tenths) + (DISTORTION_LIMIT / 2) ** 2 * tones_power:
        yield (
            "the transient has not settled" if tenths.argmax() == 0 else "a disturbance interrupts the tones"
        )
    elif stray > DISTORTION_LIMIT:
        yield (
            f"the response is not linear and steady: {stray:.0%} of the current is distortion "
            "or an oscillation"
        )


def _measure(name: str, steady: Steady, aliased: Aliased, phase_sums: PhaseSums) -> Experiment:
    baseband, tones_hz, count = steady.without_surplus(), steady.fitted_hz, len(steady.tones_hz)
    period_s = steady.fitted_period_s
    lines, distortion_hz = with_distortion(baseband, np.append(tones_hz, steady.others_hz), period_s)
    modes = find_modes(lines, baseband.rate_hz, admittance_sizes(lines.weights[:count]))
    fit = modes.fit
    noise = measure_noise(baseband, fit, tones_hz, distortion_hz, period_s, steady.baseband.vectors)
    from_poles = modes.covariance(count)
    cost = fit.variance_factors[:count] / lines.variance_factors[:count]
    cost *= 1 + variances(from_poles)[:, 2:].sum(axis=1) / variances(noise.covariance)[:, 2:].sum(axis=1)
    means = np.array([quarter.mean(axis=0) for quarter in np.array_split(fit.baseline(), 4)])
    quarters = means.view(np.complex128)
    power_pu = quarters[:, 0] * quarters[:, 1].conj()
    experiment = Experiment(
        name=name,
        tones_hz=steady.tones_hz,
        tolerance_hz=steady.tolerance_hz,
        period_s=steady.period_s,
        phasors=fit.weights[:count].copy(),
        noise=replace(noise, covariance=noise.covariance + from_poles),
        transient_cost=cost,
        grid_hz=steady.grid_hz,
        dispatch_pu=np.column_stack([abs(quarters[:, 0]), power_pu.real, power_pu.imag]),
        aliased=aliased,
        phase_sums=phase_sums,
    )
    return replace(
        experiment,
        doubts=tuple(f"{name}: {each}" for each in _doubts(experiment, modes, baseband.wander, quarters)),
    )


def _pieces(recording: Recording, tones_hz: Floats) -> list[range]:
    """Last first: the end of a recording is the likeliest to be steady."""
    rate_hz, total = recording.sample_rate_hz, len(recording.samples)
    rows = min(total, round((ScanLabels.of(recording).steady_s or recording.duration_s) * rate_hz))
    piece_s = max(_PIECE_S, 6 / np.diff(tones_hz, prepend=0).min(initial=np.inf))
    edges = np.linspace(total - rows, total, math.ceil(rows / rate_hz / piece_s) + 1).astype(int).tolist()
    return list(map(range, edges[:-1], edges[1:]))[::-1]


def experiments_in(recording: Recording, rating: Rating, given_hz: Floats = NO_TONES) -> list[Experiment]:
    """`given_hz` may be empty, and may list tones that are in other recordings only."""
    if ScanLabels.of(recording).tones_hz:
        return list(_played_experiments(recording, rating))
    return _read_experiments(recording, rating, given_hz)


@remembered
def _played_experiments(recording: Recording, rating: Rating) -> list[Experiment]:
    return _read_experiments(recording, rating, NO_TONES)


def _read_experiments(recording: Recording, rating: Rating, given_hz: Floats) -> list[Experiment]:
    name, doubts = recording.name, screen(recording, rating)
    sample, sample_rate_hz = sample_of(recording, rating)
    frame_hz = rotation_hz(sample[:, :3], sample_rate_hz)
    phase_sums = PhaseSums.of(sample)
    played = ScanLabels.of(recording).tones_hz
    tones_hz = np.array(played) if played else given_hz
    tones_hz = tones_hz[tones_hz <= highest_tone_hz(recording.sample_rate_hz, frame_hz)]

    experiments: list[Experiment] = []
    steady = None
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
        try:
            if played:
                steady = as_played(baseband, tones_hz)
            else:
                steady = (steady and as_continued(baseband, steady)) or as_found(
                    baseband, tones_hz, recorded_s
                )
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if steady is None:
            continue
        if recording.full_scale:
            doubts = clipping_doubt(recording, peaks >= 0.999 * np.array(recording.full_scale)) or doubts
        aliased = aliased_ripple(recording, rating, frame_hz, steady.tones_hz, steady.amplitudes_pu)
        if not tones_hz.size:
            steady = steady.without_ripple(aliased)
        experiment = _measure(name, steady, aliased, phase_sums)
        experiments.append(replace(experiment, doubts=doubts + experiment.doubts))
        if not tones_hz.size:
            tones_hz = experiment.tones_hz
    if not experiments:
        raise InputError(
            f"{name}: no excitation: no steady tone stands out of the noise in its voltage, "
            "apart from any on multiples of f0"
        )
    return experiments
