"""The adaptive PLL's figures: the model's limits, held-out cases, fixed point, the sweep and the budget."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

import harness
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll import comparison as c
from controllers.pll.design import default_design
from controllers.pll.floating import FloatPll
from controllers.pll.trial import Case, run_trial

CASES = 200
HIDDEN_CASES = 30
LIMITS = (("kp_pll", 0.3, 1, 0.516), ("kp_pll", 1.5, 2.5, 1.941), ("ki_pll", 200, 400, 264))


def pll(name):
    return c.CONTENDERS[name](default_design(), 0)


def model_limits():
    def growth(name, value):
        return GRID_FOLLOWING.with_parameters(**{name: value}).poles().real.max()

    for name, low, high, target in LIMITS:
        found = brentq(partial(growth, name), low, high)
        yield f"limit of {name}: {found:.4g} (target {target} within 3 %)", abs(found / target - 1) < 0.03


def papers_cases():
    for title, case in list(c.SCENARIOS.items())[:4]:
        fast, default = (run_trial(case, pll(name)).lost_lock_s for name in (c.FAST, c.DEFAULT))
        held = "holds" if default is None else "loses lock"
        yield f"{title}: (1, 200) loses lock at {fast:.2f} s, the default {held}", default is None


def held_out_cases():
    cases = [c.score_random_case(default_design(), seed) for seed in range(CASES)]
    for name in c.CONTENDERS:
        yield f"{name}: {c.tally(cases, name)}", True
    default = c.tally(cases, c.DEFAULT)
    lost, ratio = default.lost_where_slow_kept, default.worst_ramp_ratio
    yield f"lost where (0.5, 30) kept lock: {lost} of {CASES} (target 0)", lost == 0
    yield f"worst ramp error on {default.strong_grids} strong grids: {ratio:.2f} (target 1/3)", ratio <= 1 / 3

    updates, apart_rad = 0, []
    for case in map(c.held_out_case, range(CASES)):
        clean = replace(case, grid=case.grid[:1], injection_a=0, harmonics=(), source_pu=1.0)
        updates += run_trial(clean, pll(c.DEFAULT)).updates
        fixed, floating = (run_trial(case, each) for each in (pll(c.DEFAULT), FloatPll(default_design())))
        apart_rad.append(np.abs(fixed.power_angle_rad - floating.power_angle_rad).max())
    yield f"weight updates on {CASES} clean grids: {updates} (target 0)", updates == 0
    text = f"median {np.median(apart_rad):.1e}, worst {max(apart_rad):.1e} rad (target 1e-4)"
    yield f"fixed point against floating point: {text}", max(apart_rad) < 1e-4


def what_has_no_target():
    cases = map(c.held_out_case, range(CASES))
    steady = (replace(case, grid=case.grid[:1], injection_a=0, source_pu=1.03) for case in cases)
    learnt = sum(run_trial(case, pll(c.DEFAULT)).updates > 0 for case in steady)
    yield f"steady grids on which it learns, with the source 3 % high: {learnt} of {CASES}", True
    hidden = [replace(c.held_out_case(seed), duration_s=30, source_pu=1.07) for seed in range(HIDDEN_CASES)]
    hidden = [
        replace(case, grid=(case.grid[0], (case.grid[1][0], 7.5e-3)), vdc_ref_v=max(case.vdc_ref_v, 1060))
        for case in hidden
    ]
    for name in (c.DEFAULT, c.UNLEARNING):
        retreats = [run_trial(case, pll(name)).retreats for case in hidden]
        yield (
            f"{name}, retreats on hidden weak grids: median {np.median(retreats):g}, most {max(retreats)}",
            True,
        )
    for vdc_ref_v, power_kw in ((1060, 30), (1157, 10)):
        case = Case(vdc_ref_v=vdc_ref_v, source_pu=0.97, grid=((0, 2e-3),))
        own, slow = (c.ramp_error_rad(case, partial(pll, name)) for name in (c.DEFAULT, c.SLOW))
        yield f"ramp error on 2 mH with the source 3 % low, at {power_kw} kW: {own / slow:.2f}", True


def on_the_bench():
    with tempfile.TemporaryDirectory() as folder:
        run = harness.run_sequence("impedance-sweep", bench="virtual-gfl", out=Path(folder) / "run")
        found = run.result.steps[0].findings.grid.inductance_h
    text = f"the sweep: {1e3 * found.value:.4f} +/- {1e3 * found.uncertainty:.4f} mH (target 5 within 2 %)"
    yield text, abs(found.value / 5e-3 - 1) < 0.02
    budget = harness.assert_budget("virtual-gfl")
    for name, target in (("step", 120), ("update", 1500), ("sample", 300)):
        yield (
            f"instructions, {name}: {getattr(budget, name)} (target {target})",
            getattr(budget, name) <= target,
        )
    yield f"flash {budget.flash_bytes} bytes, RAM {budget.ram_bytes} bytes", True


def main():
    missed = False
    for part in (model_limits, papers_cases, held_out_cases, what_has_no_target, on_the_bench):
        for text, met in part():
            print(text if met else f"MISSED: {text}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
