"""The offline layer: the best gains at each operating point, and a network fitted to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import least_squares, minimize_scalar

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.stability.system import NoOperatingPoint
from controllers.grid_following.model import GridFollowing, dc_voltage_v
from controllers.pll.design import (
    BIAS,
    HIDDEN,
    INPUTS,
    MAX_WEIGHT,
    OUTPUTS,
    SAG_SCALE,
    Design,
    Row,
    Tuning,
    silent_network,
)

LEAST_DAMPING = 0.15
PLL_BAND_HZ = 200.0
HIGHEST_POWER = 0.94  # of power_scale_w
REACTANCE_PU = (0.108, 1.73)  # 0.5 to 8 mH for the paper's converter
SOURCE_PU = (0.95, 1.05)
# The tuner's estimate of the source errs. A network that trusted it would leap between gains at low power.
ESTIMATE_SPREAD_PU = 0.01
WEIGHT_DECAY = 0.03
LEAST_ROWS = 30
HELD_OUT_SHARE = 0.2


def best_gains(model: GridFollowing, tuning: Tuning) -> tuple[float, float]:
    """The highest ki at which some kp damps every mode of the PLL's band by LEAST_DAMPING, and that kp."""

    def damping(kp: float, ki: float) -> float:
        poles = model.with_parameters(kp_pll=kp, ki_pll=ki).poles()
        poles = poles[np.abs(poles.imag) < 2 * np.pi * PLL_BAND_HZ]
        return float(np.min(-poles.real / np.abs(poles)))

    def best_at(share: float) -> tuple[float, float, float]:
        ki = tuning.ki_min + share * (tuning.ki_max - tuning.ki_min)
        # The tuner never leaves kp a smaller share of its range than ki.
        bounds = tuning.kp_min + share * (tuning.kp_max - tuning.kp_min), tuning.kp_max
        found = minimize_scalar(lambda kp: -damping(kp, ki), bounds=bounds, options={"xatol": 0.005})
        return float(found.x), ki, -found.fun

    if damping(tuning.kp_max, tuning.ki_max) >= LEAST_DAMPING:
        return tuning.kp_max, tuning.ki_max
    low, high = 0.0, 1.0
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (middle, high) if best_at(middle)[2] >= LEAST_DAMPING else (low, middle)
    return best_at(low)[:2]


def _search(
    model: GridFollowing, tuning: Tuning, power_w: float, lg_h: float, source_pu: float, estimate_pu: float
) -> Row | None:
    vdc_ref_v = dc_voltage_v(model.parameters, power_w)
    model = model.with_parameters(vdc_ref_v=vdc_ref_v, id_a=0, lg_h=lg_h, source_pu=source_pu)
    try:
        point = model.linearise().operating_point
    except NoOperatingPoint:
        return None
    deviation_pu = (point["v_pu"] - estimate_pu) * model.rating.peak_voltage_v / tuning.peak_voltage_v
    return Row(point["p_pu"] * model.rating.s_base_va, deviation_pu, *best_gains(model, tuning))


def _check_idling(model: GridFollowing, tuning: Tuning, lg_h: float, grid: str, remedy: str) -> None:
    """The tuner retreats to the lowest gains, so no network could help a converter that is unstable there."""
    idling = {"vdc_ref_v": model.parameters.dc_source_v, "id_a": 0, "lg_h": lg_h, "source_pu": 1}
    try:
        poles = model.with_parameters(**idling, kp_pll=tuning.kp_min, ki_pll=tuning.ki_min).poles()
    except NoOperatingPoint as error:
        raise InputError(
            f"{model.name} cannot run at no load on {grid}: check dc_source_v against v_base_v"
        ) from error
    if (worst := poles[poles.real.argmax()]).real >= 0:
        raise InputError(
            f"{model.name} is unstable at {abs(worst.imag) / (2 * np.pi):.0f} Hz with no load, "
            f"{grid} and the lowest gains: {remedy}"
        )


def search(
    model: GridFollowing,
    tuning: Tuning,
    points: int,
    seed: int,
    jobs: int,
    progress: Callable[[float, float], None],
) -> list[Row]:
    """Rows at random powers, grids and sources. Points that the grid cannot carry are left out."""
    random, rating = np.random.default_rng(seed), model.rating
    power_w = random.uniform(0, HIGHEST_POWER * tuning.power_scale_w, points)
    reactance_pu, source_pu = random.uniform(*REACTANCE_PU, points), random.uniform(*SOURCE_PU, points)
    # No grid in the range explains a deep sag at low power. One point in six is the weakest grid with such
    # an estimate, so that the network does not have to guess there.
    misled = np.arange(points) % 6 == 0
    reactance_pu[misled] = REACTANCE_PU[1]
    power_w[misled] /= 2
    estimate_pu = source_pu + misled * random.uniform(0, 0.12, points)
    estimate_pu += random.uniform(-ESTIMATE_SPREAD_PU, ESTIMATE_SPREAD_PU, points)
    base_h = rating.impedance_ohm / (2 * np.pi * rating.f0_hz)
    if points:
        strong_h, weakest_h = (reactance * base_h for reactance in REACTANCE_PU)
        _check_idling(
            model, tuning, strong_h, "a strong grid", "check its filter, its current loop and sample_hz"
        )
        _check_idling(
            model,
            tuning,
            weakest_h,
            f"the weakest grid ({REACTANCE_PU[1]} pu)",
            "lower ki_min or change kp_min with --tuning, or check its current loop",
        )
    draws = zip(power_w, reactance_pu * base_h, source_pu, estimate_pu, strict=True)
    tasks = (delayed(_search)(model, tuning, *point) for point in draws)
    rows = []
    for done, row in enumerate(Parallel(jobs, return_as="generator")(tasks), 1):
        progress(done, points)
        rows += [row] if row else []
    return rows


def _inputs(rows: Floats, tuning: Tuning) -> Floats:
    columns = np.abs(rows[:, 0]) / tuning.power_scale_w, -SAG_SCALE * rows[:, 1], np.full(len(rows), BIAS)
    return np.clip(np.column_stack(columns), -1, 1)


def _output_sums(weights: Floats, inputs: Floats) -> Floats:
    neurons = weights.reshape(HIDDEN, INPUTS + OUTPUTS)
    return _cubic(inputs @ neurons[:, :INPUTS].T) @ neurons[:, INPUTS:]


def _cubic(sums: Floats) -> Floats:
    z = np.clip(sums, -1, 1)
    return 1.5 * z - 0.5 * z**3


def base_gains(design: Design, rows: Floats) -> Floats:
    """kp and ki for rows that start with power and voltage deviation."""
    t = design.tuning
    left = 1 - np.maximum(_cubic(_output_sums(np.array(design.offline), _inputs(rows, t))), 0)
    left[:, 1] = left.min(axis=1)
    gains: Floats = [t.kp_min, t.ki_min] + left * [t.kp_max - t.kp_min, t.ki_max - t.ki_min]
    return gains


@dataclass(frozen=True)
class TrainedNetwork:
    """The errors are those of kp and ki on rows that the fit never saw."""

    design: Design
    fitted_rows: int
    held_out_rows: int
    rms_error: Floats
    worst_error: Floats


def fit(rows: Sequence[Row], tuning: Tuning, seed: int) -> TrainedNetwork:
    if len(rows) < LEAST_ROWS:
        raise InputError(
            f"{len(rows)} operating points are too few to fit: the network needs {LEAST_ROWS}. "
            "Raise --points or add rows. "
            "About one point in six is left out, because its grid cannot carry its power"
        )
    random = np.random.default_rng(seed)
    held_out, fitted = np.split(random.permutation(np.array(rows)), [round(HELD_OUT_SHARE * len(rows))])
    inputs = _inputs(fitted, tuning)
    spans = np.maximum([tuning.kp_max - tuning.kp_min, tuning.ki_max - tuning.ki_min], 1e-9)
    shares = np.clip(([tuning.kp_max, tuning.ki_max] - fitted[:, 2:]) / spans, 0, 1)

    def misses(weights: Floats) -> Floats:
        miss = _cubic(_output_sums(weights, inputs)) - shares
        # Below zero the firmware clips, so overshooting a share of zero costs nothing.
        miss = np.where(shares == 0, np.maximum(miss, 0), miss)
        return np.concatenate([miss.ravel(), WEIGHT_DECAY * weights])

    starts = random.uniform(-0.5, 0.5, (6, HIDDEN * (INPUTS + OUTPUTS)))
    fits = (least_squares(misses, start, bounds=(-MAX_WEIGHT, MAX_WEIGHT), max_nfev=100) for start in starts)
    weights = min(fits, key=lambda found: found.cost).x.round(6).reshape(HIDDEN, -1)
    design = Design(tuning=tuning, offline=weights.tolist(), online=silent_network(seed))
    errors = base_gains(design, held_out) - held_out[:, 2:]
    return TrainedNetwork(
        design, len(fitted), len(held_out), np.sqrt(np.mean(errors**2, axis=0)), np.abs(errors).max(axis=0)
    )
