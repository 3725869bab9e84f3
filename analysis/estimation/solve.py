"""Combines all experiments into one response, with its uncertainty and its doubts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from analysis.allowances import DISPATCH_SENSITIVITY
from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.estimation.baseband import NO_TONES, highest_tone_hz
from analysis.estimation.experiment import Experiment, drift_limits_pu, experiments_in
from analysis.estimation.naming import GIVEN_TOLERANCE, STRONG
from analysis.estimation.ripple import Aliased
from analysis.estimation.tone_solution import (
    GOOD_CONDITION,
    POOR_CONDITION,
    Members,
    condition_of,
    solve_tone,
    with_unseen_distortion,
)
from analysis.frequency.response import OperatingPoint, Quality, Response, as_matrix
from analysis.frequency.sensors import sensor_variants
from analysis.rating import Rating
from analysis.signals.phase_sum import PhaseSums
from analysis.signals.recording import Recording, SensorTolerances
from analysis.stimuli.scan_labels import ScanLabels

MAX_RECORDINGS = 2048
MAX_TONES = 1024
LOWEST_TONE_HZ = 0.01
_EXACT_SENSORS = SensorTolerances()
# The standard uncertainty from aliased ripple past which a result is in doubt.
_MOST_ALIASING = 0.1
_NEGLIGIBLE_SHIFT = 1e-4


def _to_use(recordings: Sequence[Recording]) -> list[Recording]:
    """A scan's own trial captures are left out, and so are those from before it last started afresh."""
    measuring = [(each, labels.series) for each in recordings if not (labels := ScanLabels.of(each)).trial]
    last = max((series or 0 for _, series in measuring), default=0)
    return [each for each, series in measuring if series in (None, last)]


def _checked_tones(
    tones_hz: Sequence[float] | Floats | None, recordings: list[Recording], f0_hz: float
) -> Floats:
    if tones_hz is None:
        return NO_TONES
    given_hz = np.unique(np.array(tones_hz, float))
    if len(given_hz) > MAX_TONES:
        raise InputError(f"{len(given_hz)} tones are given, and the most is {MAX_TONES}")
    highest_hz = highest_tone_hz(max(recording.sample_rate_hz for recording in recordings), f0_hz)
    for tone_hz in given_hz:
        if not LOWEST_TONE_HZ <= tone_hz <= highest_hz:
            raise InputError(
                f"the tone at {tone_hz:g} Hz is outside {LOWEST_TONE_HZ:g} to {highest_hz:.0f} Hz, "
                "which is what the sample rate can carry"
            )
    return given_hz


def _grouped(experiments: list[Experiment]) -> dict[float, Members]:
    """Each tone, in rising order, and where it is found."""
    found = sorted(
        ((experiment, index) for experiment in experiments for index in range(len(experiment.tones_hz))),
        key=lambda member: member[0].tones_hz[member[1]],
    )
    frequency_hz = np.array([experiment.tones_hz[index] for experiment, index in found])
    tolerance_hz = np.array([experiment.tolerance_hz[index] for experiment, index in found])
    breaks = 1 + np.flatnonzero(np.diff(frequency_hz) > 2 * (tolerance_hz[1:] + tolerance_hz[:-1]))
    return {
        float(frequency_hz[group[tolerance_hz[group].argmin()]]): [found[index] for index in group]
        for group in np.split(np.arange(len(found)), breaks)
    }


def _named(groups: dict[float, Members], given_hz: Floats) -> dict[float, Members]:
    """Each given tone, and where it is found, if anywhere."""
    found_hz = np.array(list(groups))
    named: dict[float, Members] = {}
    for tone_hz in given_hz.tolist():
        nearest_hz = found_hz[abs(found_hz - tone_hz).argmin()]
        experiment, index = groups[nearest_hz][0]
        is_there = abs(nearest_hz - tone_hz) <= GIVEN_TOLERANCE * tone_hz + experiment.tolerance_hz[index]
        named[tone_hz] = groups[nearest_hz] if is_there else []
    return named


def _strong(groups: dict[float, Members], solved_hz: set[float]) -> set[float]:
    """The tones that were surely set by someone, and are no by-product or line of the grid's.

    They are held against the tones that were solved, since one line of ripple can outweigh them all.
    """
    sizes = {
        tone_hz: max(np.linalg.norm(experiment.phasors[index, :2]) for experiment, index in members)
        for tone_hz, members in groups.items()
    }
    largest = max(sizes[tone_hz] for tone_hz in solved_hz or sizes)
    return {tone_hz for tone_hz, size in sizes.items() if size >= STRONG * largest}


def _variants(
    exact: Response,
    tolerances: SensorTolerances,
    quality: Quality,
    aliased: Aliased,
    dispatch_spread_pu: Floats,
) -> Iterator[Response]:
    yield from sensor_variants(exact, tolerances)
    admittance_pu = exact.admittance_pu
    # An odd nonlinearity changes the gain by about as much as it distorts.
    if quality.odd_distortion:
        yield replace(exact, admittance_pu=admittance_pu * (1 + quality.odd_distortion))
    if any(aliased):
        for turn in (as_matrix(1), as_matrix(1j)):
            error = aliased.voltage * admittance_pu @ turn + aliased.current * turn
            yield replace(exact, admittance_pu=admittance_pu + error)
    # Experiments at different dispatches see the device's own voltage at different sizes and angles.
    shift, turn = DISPATCH_SENSITIVITY * np.linalg.norm(dispatch_spread_pu), as_matrix(1j)
    if shift > _NEGLIGIBLE_SHIFT:
        for change in (admittance_pu, admittance_pu @ turn):
            yield replace(exact, admittance_pu=admittance_pu + shift * change)
    point = exact.operating_point
    drifted_pu = np.array([point.v_pu, point.p_pu, point.q_pu]) + dispatch_spread_pu
    yield replace(exact, operating_point=OperatingPoint(*drifted_pu.tolist()))


def _names(experiments: Sequence[Experiment]) -> str:
    names = list(dict.fromkeys(experiment.name for experiment in experiments))
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _why_lost(members: Members, where: str) -> str:
    if not members:
        return f"no excitation{where} in any recording"
    names = _names([experiment for experiment, _ in members])
    if condition_of(members) < GOOD_CONDITION:
        return f"{names}: too noisy or too short{where}: the excitation is lost in the noise"
    return (
        f"{names}: a single experiment{where}: the voltage moves in one direction only, and the Jacobian "
        "needs a phase and a magnitude experiment at the same tones"
    )


def _lost_notes(groups: dict[float, Members], wanted_hz: set[float], solved_hz: set[float]) -> Iterator[str]:
    """A few tones may be lost, and the verdict allows for the gaps. If most are, the scan is refused."""
    lost_hz = sorted(wanted_hz - solved_hz)
    if not lost_hz:
        return
    why = _why_lost(
        groups[lost_hz[0]], f" at {lost_hz[0]:g} Hz" if solved_hz or not groups[lost_hz[0]] else ""
    )
    if 2 * len(lost_hz) >= len(wanted_hz) + (len(wanted_hz) > 2):
        raise InputError(why)
    listed = ", ".join(f"{tone_hz:.4g}" for tone_hz in lost_hz[:8]) + ", ..." * (len(lost_hz) > 8)
    yield f"the result leaves out {listed} Hz ({why})"


def _drift_doubts(experiments: list[Experiment], dispatches_pu: Floats) -> Iterator[str]:
    limits_pu = drift_limits_pu(np.array([experiment.grid_hz.mean() for experiment in experiments]))
    # Aliased ripple shifts the voltage that each recording shows.
    limits_pu += max(experiment.aliased.voltage for experiment in experiments)
    if (excess_pu := np.ptp(dispatches_pu, axis=0) - limits_pu).max() > 0:
        values_pu = dispatches_pu[:, excess_pu.argmax()]
        yield (
            f"{_names([experiments[values_pu.argmin()], experiments[values_pu.argmax()]])}: "
            f"the operating point drifts: {'VPQ'[excess_pu.argmax()]} is "
            f"{values_pu.min():z.2f} and {values_pu.max():z.2f} pu"
        )


def estimate_response(
    recordings: Sequence[Recording],
    rating: Rating,
    tones_hz: Sequence[float] | Floats | None = None,
    tolerances: SensorTolerances = _EXACT_SENSORS,
) -> Response:
    """The response at every tone that two independent experiments share, in whatever order they come.

    Tones that are not given are taken from a scan's own labels, or else found in the data.
    """
    if len(recordings) > MAX_RECORDINGS:
        raise InputError(f"{len(recordings)} recordings are given, and the most is {MAX_RECORDINGS}")
    if not (recordings := _to_use(recordings)):
        raise InputError("there is no recording of a scan to analyse")
    given_hz = _checked_tones(tones_hz, recordings, rating.f0_hz)
    experiments = [each for recording in recordings for each in experiments_in(recording, rating, given_hz)]
    return combine(experiments, rating, tolerances, given_hz)


def combine(
    experiments: list[Experiment], rating: Rating, tolerances: SensorTolerances, given_hz: Floats = NO_TONES
) -> Response:
    groups = _named(_grouped(experiments), given_hz) if given_hz.size else _grouped(experiments)
    if len(groups) > MAX_TONES:
        raise InputError(f"the recordings hold {len(groups)} tones, and the most is {MAX_TONES}")
    attempts = {tone_hz: solve_tone(members) for tone_hz, members in groups.items()}
    solved = {tone_hz: solution for tone_hz, solution in attempts.items() if solution}
    if solved and np.median([each.condition for each in solved.values()]) < GOOD_CONDITION:
        # A few tones in one direction are lost tones. They cast no doubt on the experiments.
        solved = {tone_hz: each for tone_hz, each in solved.items() if each.condition <= POOR_CONDITION}
    wanted_hz = set(groups) if given_hz.size else _strong(groups, set(solved))
    notes = [*_lost_notes(groups, wanted_hz, set(solved))]
    tones_hz = np.array(list(solved))
    solutions = with_unseen_distortion(tones_hz, list(solved.values()))

    dispatches_pu = np.array(
        [experiment.dispatch_pu[experiment.counted].mean(axis=0) for experiment in experiments]
    )
    phase_sums = PhaseSums.worst([experiment.phase_sums for experiment in experiments])
    notes += phase_sums.notes(tolerances)
    doubts = [doubt for experiment in experiments for doubt in experiment.doubts]
    doubts += [*_drift_doubts(experiments, dispatches_pu), *phase_sums.doubts]
    condition, poorest_hz = max((solution.condition, tone_hz) for tone_hz, solution in solved.items())
    if condition > POOR_CONDITION:
        doubts.append(
            f"the experiments are too alike: condition number {condition:.0f} at {poorest_hz:g} Hz. "
            "Excite the phase in one experiment and the magnitude in the other"
        )
    aliased = Aliased(*np.max([experiment.aliased for experiment in experiments], axis=0).tolist())
    if aliased.matters:
        (doubts if aliased.voltage > _MOST_ALIASING else notes).append(
            f"switching ripple is aliased onto the tones, which adds {aliased.voltage:.1%} to the "
            "uncertainty: filter before sampling, or sample at a rate that is in no simple ratio to the "
            "switching frequency"
        )

    periods_s = [experiment.period_s or math.inf for experiment in experiments]
    quality = Quality(
        grid_frequency_hz=float(np.mean([experiment.grid_hz for experiment in experiments])),
        period_s=max(periods_s) if max(periods_s) < math.inf else None,
        distortion=max(experiment.noise.distortion for experiment in experiments),
        odd_distortion=max(experiment.noise.odd_distortion for experiment in experiments),
        condition=condition,
        notes=tuple(notes),
    )
    admittance_pu = np.array([solution.admittance_pu for solution in solutions])
    point = OperatingPoint(*dispatches_pu.mean(axis=0).tolist())
    by_tones_pu = np.mean([experiment.tones_power_pu for experiment in experiments])
    spread_pu = np.hypot(dispatches_pu.std(axis=0), np.array([0, by_tones_pu.real, by_tones_pu.imag]))
    exact = Response(rating.f0_hz, tones_hz, admittance_pu, point)
    return replace(
        exact,
        doubts=tuple(dict.fromkeys(doubts)),
        covariance=np.array([solution.covariance for solution in solutions]),
        degrees_of_freedom=float(np.median([each.noise.degrees_of_freedom for each in experiments])),
        variants=tuple(_variants(exact, phase_sums.widened(tolerances), quality, aliased, spread_pu)),
        quality=quality,
    )
