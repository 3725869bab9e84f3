"""Six PLLs through the same scenarios, and through random cases that the default was not tuned on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analysis.injection import oscillation
from controllers.pll.design import STEP_S, Design
from controllers.pll.floating import FloatPll
from controllers.pll.port import Pll
from controllers.pll.trial import Case, Outcome, random_case, run_trial
from controllers.pll.twin import FixedPll

FAST, SLOW, DEFAULT, UNLEARNING = "fixed (1, 200)", "fixed (0.5, 30)", "default", "default, learning off"
# From a design and a seed. The last two are the firmware's twin.
CONTENDERS: dict[str, Callable[[Design, int], Pll]] = {
    FAST: lambda design, seed: FloatPll(Design().with_fixed_gains(1, 200)),
    SLOW: lambda design, seed: FloatPll(Design().with_fixed_gains(0.5, 30)),
    "simple rule": lambda design, seed: FloatPll(Design(), "simple"),
    "paper": lambda design, seed: FloatPll(Design(), "paper", seed),
    DEFAULT: lambda design, seed: FixedPll(design),
    UNLEARNING: lambda design, seed: FixedPll(design.with_tuning(learning_rate=0)),
}
_WEAKENING = ((0.0, 5e-3), (0.5, 7e-3))
SCENARIOS = {
    "115 Hz, 5 A at 1060 V": Case(injection_a=5),
    "115 Hz, 5 A at 1050 V": Case(injection_a=5, vdc_ref_v=1050),
    "5 to 7 mH at 1060 V": Case(grid=_WEAKENING),
    "5 to 7 mH at 1050 V": Case(grid=_WEAKENING, vdc_ref_v=1050),
    "2 mH, 6.5 mH for a second, then a 2 Hz/s ramp": Case(
        4.0, grid=((0.0, 2e-3), (0.5, 6.5e-3), (1.5, 2e-3)), ramp_hz_s=2
    ),
    "7.5 mH, hidden by a source 7 % high": Case(
        10.0, source_pu=1.07, grid=((0.0, 3e-3), (0.5, 7.5e-3)), noise_v=0.3
    ),
}
# The default's constants were chosen on seeds below this.
FIRST_HELD_OUT_SEED = 2_000_000
STRONG_GRID_H = 3e-3
CALM_V = 1.0
_LAST = slice(-round(0.4 / STEP_S), None)


@dataclass(frozen=True)
class Score:
    """All but the first are None or of no meaning once lock is lost."""

    lost_lock_s: float | None
    oscillation_v: float | None
    final_kp: float
    final_ki: float
    retreats: int
    updates: int
    ramp_error_rad: float | None


def score(outcome: Outcome) -> Score:
    case, last, kept = outcome.case, outcome.trace[_LAST], outcome.lost_lock_s is None
    remaining_v = (
        oscillation(last["uq_v"].astype(complex), 1 / STEP_S, case.tone_hz - 50, 50) if kept else None
    )
    return Score(
        outcome.lost_lock_s,
        remaining_v,
        float(last["kp"].mean()),
        float(last["ki"].mean()),
        outcome.retreats,
        outcome.updates,
        outcome.final_phase_error_rad if kept and case.ramp_hz_s else None,
    )


def held_out_case(number: int) -> Case:
    return random_case(FIRST_HELD_OUT_SEED + number)


def ramp_error_rad(case: Case, make: Callable[[], Pll]) -> float | None:
    """What a 2 Hz/s ramp adds to the phase error, 2 s after the case. Its noise and tone cancel out."""
    outcomes = [run_trial(replace(case, duration_s=case.duration_s + 2, ramp_hz_s=r), make()) for r in (2, 0)]
    if any(outcome.lost_lock_s is not None for outcome in outcomes):
        return None
    return outcomes[0].final_phase_error_rad - outcomes[1].final_phase_error_rad


def score_random_case(design: Design, number: int) -> dict[str, Score]:
    case, scores = held_out_case(number), {}
    for name, make in CONTENDERS.items():
        scores[name] = score(run_trial(case, make(design, number)))
        if case.grid[-1][1] <= STRONG_GRID_H:
            # At nominal voltage: the offline layer takes a low source for a weak grid.
            error_rad = ramp_error_rad(replace(case, source_pu=1.0), partial(make, design, number))
            scores[name] = replace(scores[name], ramp_error_rad=error_rad)
    return scores


@dataclass(frozen=True)
class Tally:
    """Of one PLL over the random cases. The ramp ratios are to fixed (0.5, 30), on strong grids."""

    kept_lock: int
    lost_where_slow_kept: int
    calm: int
    median_ki: float | None
    strong_grids: int
    median_ramp_ratio: float | None
    worst_ramp_ratio: float | None


def tally(cases: list[dict[str, Score]], name: str) -> Tally:
    kept = [case[name] for case in cases if case[name].lost_lock_s is None]
    errors = [(case[name].ramp_error_rad, case[SLOW].ramp_error_rad) for case in cases]
    ratios = [abs(own / slow) for own, slow in errors if own is not None and slow]
    return Tally(
        len(kept),
        sum(case[name].lost_lock_s is not None and case[SLOW].lost_lock_s is None for case in cases),
        sum(each.oscillation_v is not None and each.oscillation_v < CALM_V for each in kept),
        float(np.median([each.final_ki for each in kept])) if kept else None,
        len(ratios),
        float(np.median(ratios)) if ratios else None,
        max(ratios, default=None),
    )
