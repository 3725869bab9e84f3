"""Eight PLLs through the same scenarios, and through random cases that the default was not tuned on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analysis.frequency.injection import OSCILLATION_BAND_HZ, oscillation
from controllers.grid_following.model import GRID_FOLLOWING, GridFollowing
from controllers.pll.design import Design, silent_network
from controllers.pll.floating import FloatPll, Rule
from controllers.pll.port import Pll
from controllers.pll.trial import TrialCase, TrialOutcome, random_case, run_trial
from controllers.pll.twin import FixedPll


def _floating(plain: Design, rule: Rule, design: Design, seed: int) -> Pll:
    """`plain` is for the paper's converter, and is scaled to the design's."""
    return FloatPll(plain.for_converter(design.tuning.rating, design.tuning.sample_hz), rule, seed)


def _without_networks(design: Design) -> Design:
    return design.with_tuning(memory="limit").model_copy(update={"offline": silent_network(0)})


FAST, SLOW, DEFAULT, UNLEARNING = "fixed (1, 200)", "fixed (0.5, 30)", "default", "default, learning off"
NETWORK, NO_NETWORK = "online network", "stored limit, no network"
# From a design and a seed. The last four are the firmware's twin.
CONTENDERS: dict[str, Callable[[Design, int], Pll]] = {
    FAST: partial(_floating, Design().with_fixed_gains(1, 200), "default"),
    SLOW: partial(_floating, Design().with_fixed_gains(0.5, 30), "default"),
    "simple rule": partial(_floating, Design(), "simple"),
    "paper": partial(_floating, Design(), "paper"),
    DEFAULT: lambda design, seed: FixedPll(design),
    UNLEARNING: lambda design, seed: FixedPll(design.with_tuning(learning_rate=0)),
    NETWORK: lambda design, seed: FixedPll(design.with_tuning(memory="network")),
    NO_NETWORK: lambda design, seed: FixedPll(_without_networks(design)),
}
_WEAKENING = ((0.0, 5e-3), (0.5, 7e-3))
HIDDEN_WEAK_GRID = "7.5 mH, hidden by a source 15 % high that the tuner never saw alone"
SCENARIOS = {
    "115 Hz, 5 A at 1060 V": TrialCase(injection_a=5),
    "115 Hz, 5 A at 1050 V": TrialCase(injection_a=5, vdc_ref_v=1050),
    "5 to 7 mH at 1060 V": TrialCase(grid=_WEAKENING),
    "5 to 7 mH at 1050 V": TrialCase(grid=_WEAKENING, vdc_ref_v=1050),
    "2 mH, 6.5 mH for a second, then a 2 Hz/s ramp": TrialCase(
        4.0, grid=((0.0, 2e-3), (0.5, 6.5e-3), (1.5, 2e-3)), ramp_hz_s=2
    ),
    HIDDEN_WEAK_GRID: TrialCase(
        10.0, source_pu=1.15, grid=((0.0, 3e-3), (0.5, 7.5e-3)), noise_v=0.3, powers_up=False
    ),
}
# The default's constants were chosen on seeds below this.
FIRST_HELD_OUT_SEED = 3_000_000
STRONG_GRID_H = 3e-3
CALM_PU = 1 / GRID_FOLLOWING.rating.peak_voltage_v  # 1 V on the paper's converter
_LAST_S, _WINDOW_S = 0.4, 0.2
_STIRRING_V = 0.3  # the noise on a clean grid, without which an unstable mode might never start


@dataclass(frozen=True)
class Score:
    """Once lock is lost, the figures of that trial are None or of no meaning."""

    lost_lock_s: float | None
    oscillation_v: float | None
    final_kp: float
    final_ki: float
    retreats: int
    updates: int
    ramp_error_rad: float | None
    oscillates_when_steady: bool | None = None


def score(outcome: TrialOutcome) -> Score:
    case, p, kept = outcome.case, outcome.model.parameters, outcome.lost_lock_s is None
    last = outcome.trace[-outcome.samples(_LAST_S) :]
    uq_v = last["uq_v"].astype(complex)
    return Score(
        outcome.lost_lock_s,
        oscillation(uq_v, p.sample_hz, case.tone_hz - p.f0_hz, p.f0_hz) if kept else None,
        float(last["kp"].mean()),
        float(last["ki"].mean()),
        outcome.retreats,
        outcome.updates,
        outcome.final_phase_error_rad if kept and case.ramp_hz_s else None,
    )


def held_out_case(number: int) -> TrialCase:
    return random_case(FIRST_HELD_OUT_SEED + number)


def ramp_error_rad(
    case: TrialCase, make: Callable[[], Pll], model: GridFollowing = GRID_FOLLOWING
) -> float | None:
    """What a 2 Hz/s ramp adds to the phase error, 2 s after the case. Its noise and tone cancel out."""
    ramped = [replace(case, duration_s=case.duration_s + 2, ramp_hz_s=ramp) for ramp in (2, 0)]
    outcomes = [run_trial(each, make(), model) for each in ramped]
    if any(outcome.lost_lock_s is not None for outcome in outcomes):
        return None
    return outcomes[0].final_phase_error_rad - outcomes[1].final_phase_error_rad


def steady_and_clean(case: TrialCase) -> TrialCase:
    """On its weaker grid all the time, with no tone or harmonics, and little noise."""
    weaker_h = max(lg_h for _, lg_h in case.grid)
    return replace(case, grid=((0.0, weaker_h),), injection_a=0, harmonics=(), noise_v=_STIRRING_V)


def oscillates(outcome: TrialOutcome) -> bool:
    """Of a steady, clean case: uq is not calm in some window, or the final gains have an unstable pole."""
    if outcome.lost_lock_s is not None:
        return True
    case, model, width = outcome.case, outcome.model, outcome.samples(_WINDOW_S)
    windows = outcome.trace["uq_v"][: len(outcome.trace) // width * width].reshape(-1, width)
    in_band = np.abs(np.fft.fftfreq(width, 1 / model.parameters.sample_hz)) <= OSCILLATION_BAND_HZ
    worst_v = np.linalg.norm(np.fft.fft(windows, norm="forward")[:, in_band], axis=1).max()
    last = outcome.trace[-1]
    point = {"vdc_ref_v": case.vdc_ref_v, "lg_h": case.grid[0][1], "source_pu": case.source_pu}
    poles = model.with_parameters(**point, kp_pll=last["kp"], ki_pll=last["ki"]).poles()
    return bool(worst_v >= CALM_PU * model.rating.peak_voltage_v or poles.real.max() >= 0)


def score_case(
    design: Design, case: TrialCase, model: GridFollowing = GRID_FOLLOWING, names: Iterable[str] = CONTENDERS
) -> dict[str, Score]:
    """The case is stated for the paper's converter."""
    scaled, steady, scores = case.scaled_to(model), steady_and_clean(case).scaled_to(model), {}
    for name in names:
        make = partial(CONTENDERS[name], design, case.seed)
        scores[name] = replace(
            score(run_trial(scaled, make(), model)),
            ramp_error_rad=ramp_error_rad(scaled, make, model) if case.grid[-1][1] <= STRONG_GRID_H else None,
            oscillates_when_steady=oscillates(run_trial(steady, make(), model)),
        )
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
    steady_grids_oscillating: int


def tally(cases: list[dict[str, Score]], name: str, model: GridFollowing = GRID_FOLLOWING) -> Tally:
    kept = [case[name] for case in cases if case[name].lost_lock_s is None]
    errors = [(case[name].ramp_error_rad, case[SLOW].ramp_error_rad) for case in cases]
    ratios = [abs(own / slow) for own, slow in errors if own is not None and slow]
    calm_v = CALM_PU * model.rating.peak_voltage_v
    return Tally(
        len(kept),
        sum(case[name].lost_lock_s is not None and case[SLOW].lost_lock_s is None for case in cases),
        sum(each.oscillation_v is not None and each.oscillation_v < calm_v for each in kept),
        float(np.median([each.final_ki for each in kept])) if kept else None,
        len(ratios),
        float(np.median(ratios)) if ratios else None,
        max(ratios, default=None),
        sum(bool(case[name].oscillates_when_steady) for case in cases),
    )
