"""The adaptive PLL's figures: the model's limits, held-out cases, fixed point, the sweep and the budget."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

import harness
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll import comparison as c
from controllers.pll import timing
from controllers.pll.cortex_m4 import run_cycles
from controllers.pll.design import default_design
from controllers.pll.floating import FloatPll
from controllers.pll.trial import TrialCase, run_trial
from controllers.pll.words import set_words
from harness.benches.file import load_bench
from harness.benches.serving import serving
from instruments.dsp.budget import DspBudget

CASES = 200
HIDDEN_CASES, OTHER_CASES = 12, 20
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


def targets(title, tally, cases):
    lost, ratio, steady = tally.lost_where_slow_kept, tally.worst_ramp_ratio, tally.steady_grids_oscillating
    yield f"{title}: lost where (0.5, 30) kept lock: {lost} of {cases} (target 0)", lost == 0
    yield (
        f"{title}: worst ramp error on {tally.strong_grids} strong grids: {ratio:.2f} (target 1/3)",
        ratio <= 1 / 3,
    )
    yield f"{title}: steady, clean grids that oscillate: {steady} of {cases} (target 0)", steady == 0


def held_out_cases():
    cases = [c.held_out_case(number) for number in range(CASES)]
    scores = [c.score_case(default_design(), case) for case in cases]
    for name in c.CONTENDERS:
        yield f"{name}: {c.tally(scores, name)}", True
    yield from targets("default", c.tally(scores, c.DEFAULT), CASES)

    updates, apart_rad = 0, []
    for case in cases:
        updates += run_trial(replace(c.steady_and_clean(case), noise_v=case.noise_v), pll(c.DEFAULT)).updates
        fixed, floating = (run_trial(case, each) for each in (pll(c.DEFAULT), FloatPll(default_design())))
        apart_rad.append(np.abs(fixed.power_angle_rad - floating.power_angle_rad).max())
    yield (
        f"limits stored on {CASES} steady grids with each case's own noise: {updates} (target 0)",
        updates == 0,
    )
    text = f"median {np.median(apart_rad):.1e}, worst {max(apart_rad):.1e} rad (target 1e-4)"
    yield f"fixed point against floating point: {text}", max(apart_rad) < 1e-4


def what_has_no_target():
    pair = c.DEFAULT, c.SLOW
    blind = (replace(c.held_out_case(number), powers_up=False) for number in range(CASES))
    scores = [c.score_case(default_design(), case, names=pair) for case in blind]
    yield f"default, started under load: {c.tally(scores, c.DEFAULT)}", True
    for vdc_ref_v, power_kw in ((1060, 30), (1100, 22), (1157, 10)):
        case = TrialCase(vdc_ref_v=vdc_ref_v, source_pu=0.95, grid=((0, 3e-3),), powers_up=False)
        own, slow = (c.ramp_error_rad(case, partial(pll, name)) for name in pair)
        yield f"ramp error with no evidence at all, 3 mH, 5 % low, {power_kw} kW: {own / slow:.2f}", True

    hidden = [
        replace(c.SCENARIOS[c.HIDDEN_WEAK_GRID], duration_s=30, vdc_ref_v=vdc_ref_v, seed=seed)
        for seed, vdc_ref_v in enumerate(np.linspace(1020, 1100, HIDDEN_CASES))
    ]
    for name in (c.DEFAULT, c.NETWORK, c.NO_NETWORK, c.UNLEARNING):
        scores = [c.score(run_trial(case, pll(name))) for case in hidden]
        retreats, ki = [each.retreats for each in scores], np.median([each.final_ki for each in scores])
        yield (
            f"{name}, hidden weak grids: gain reductions "
            f"median {np.median(retreats):g}, most {max(retreats)}; ki {ki:.0f}",
            True,
        )

    for sample_hz, f0_hz in ((5000, 50), (20_000, 60), (40_000, 50)):
        model = GRID_FOLLOWING.with_parameters(sample_hz=sample_hz, f0_hz=f0_hz, v_base_v=690, s_base_va=2e6)
        design = default_design().for_converter(model.rating, sample_hz)
        scores = [c.score_case(design, c.held_out_case(number), model, pair) for number in range(OTHER_CASES)]
        yield f"default at {sample_hz} Hz, {f0_hz} Hz, 690 V: {c.tally(scores, c.DEFAULT, model)}", True


def gridbench(*words):
    done = subprocess.run(
        [sys.executable, "-m", "harness", *map(str, words), "--json"], capture_output=True, check=True
    )
    return json.loads(done.stdout)


def sweep(bench, folder, expected_h):
    found = (
        harness.run_sequence("impedance-sweep", bench=bench, out=folder / "run")
        .result.steps[0]
        .findings.grid.inductance_h
    )
    text = f"{1e3 * found.value:.5g} +/- {1e3 * found.uncertainty:.2g} mH"
    return f"the sweep: {text} (target {1e3 * expected_h:g} within 2 %)", abs(
        found.value / expected_h - 1
    ) < 0.02


def on_the_bench():
    with tempfile.TemporaryDirectory() as folder:
        yield sweep("virtual-gfl", Path(folder), 5e-3)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights, bench = folder / "weights.toml", folder / "bench.toml"
        gridbench("pll", "train", "--device", "gfl-690v", "--jobs", 1, "--out", weights)
        gridbench("pll", "build", "--weights", weights, "--out", folder / "firmware")
        # A served bench keeps the set that was deployed.
        with serving(load_bench("virtual-gfl-690v"), bench):
            deployed = gridbench("pll", "deploy", "--weights", weights, "--bench", bench)
            is_new = deployed["checksum"] != deployed["previous_checksum"]
            yield f"690 V, trained, built and deployed: {deployed['target']}", is_new
            yield sweep(bench, folder, 0.6e-3)


def cycles():
    budget = harness.assert_budget("virtual-gfl")
    for name, target in (("step", 120), ("update", 1500), ("sample", 300)):
        yield (
            f"instructions, {name}: {getattr(budget, name)} (target {target})",
            getattr(budget, name) <= target,
        )
    yield f"the whole interrupt: {budget.cycles} (target 350)", budget.cycles_high <= 350
    yield f"flash {budget.flash_bytes} bytes, RAM {budget.ram_bytes} bytes", True

    paths, entry = timing.interrupt_paths(), DspBudget().interrupt_cycles
    sets = [set_words(default_design().with_tuning(memory=memory)) for memory in ("limit", "network")]
    runs = [run for words in sets for run in timing.trace_vectors(words).runs]
    reached = paths.blocks.keys() & {each.address for run in runs for each in run}
    yield f"basic blocks reached: {len(reached)} of {len(paths.blocks)}", len(reached) == len(paths.blocks)
    # The first table of branches chooses the part of the update.
    table = min(address for address, each in paths.instructions.items() if each.kind == "table")
    for part, start in enumerate(paths.targets[table]):
        own = [run_cycles(run) for run in runs if (table, start) in pairwise(each.address for each in run)]
        low, high = np.max(own, axis=0) + entry
        yield f"part {part} of an update: {low} to {high} cycles", True
    for wait_states in (1, 2, 5):
        yield f"with {wait_states} wait states: {timing.worst_sample(sets[0], wait_states, entry)}", True


def main():
    """The arguments name the parts to run. With none, all are."""
    missed, parts = (
        False,
        (model_limits, papers_cases, held_out_cases, what_has_no_target, on_the_bench, cycles),
    )
    for part in (each for each in parts if each.__name__ in sys.argv[1:] or len(sys.argv) == 1):
        for text, met in part():
            print(text if met else f"MISSED: {text}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
