"""The dispatch trim on random stable devices of every family, judged by the plant's true current.

Each device is powered up, taken through three steps, and unloaded. Usage: dispatch [COUNT [SEED]].
"""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from analysis.stability.system import NoOperatingPoint
from controllers.linear.on_grid import OnGrid
from instruments.errors import BenchFault
from sequences.live.current_check import FIRST_CURRENT_PU
from sequences.live.dispatch import Dispatcher, DispatchNotReached
from tests.support.dispatch_rig import SCR_3_PU, DispatchRig
from tests.support.population import FAMILIES, draw

COUNT, SEED = 200, 2029
MOST_EXCESS_PU = 0.2
LEAST_REACHED_PERCENT = 98
TOLERANCE_PU = 0.01
# The last dispatch has to stay, so that a creep cannot pass for it.
HOLD_S = 40.0
HELD_WITHIN_PU = 0.02


class Outcome(NamedTuple):
    excess_pu: float
    problem: str
    longest_s: float


def device(index, seed):
    """Three in four have outer loops. Half have ramp limits, dead bands, a delay or rounded references."""
    rng = np.random.default_rng([seed, index])
    has_loops, (ramps, dead_bands, is_late, rounds) = rng.random() < 0.75, rng.random(4) < 0.5
    model = draw(FAMILIES[index % len(FAMILIES)], rng, loops=has_loops, ramps=ramps, dead_bands=dead_bands)
    # A voltage in steps of 0.1 V in 400 V, and a power in steps of 1 %.
    quanta_pu = (0.01, 2.5e-4 if model.reactive_reference == "v_ref_pu" else 0.01) if rounds else (1e-6, 1e-6)
    rig = DispatchRig(model, delay_s=is_late * rng.uniform(0.1, 2.5), quanta_pu=quanta_pu, seed=index)
    steps = [(1.0, 0.0, 0j), (0.5, 0.0, SCR_3_PU)]
    while len(steps) < 3:
        step = rng.uniform(-0.5, 1), rng.uniform(-0.3, 0.3), SCR_3_PU * rng.integers(2)
        if can_hold(model, rig, *step):
            steps.append(step)
    return rig, [steps[at] for at in rng.permutation(3)]


def can_hold(model, rig, p_pu, q_pu, impedance_pu):
    """Whether the device is stable at this dispatch, with a reference that is in its range."""
    grid_pu, v_pu = impedance_pu + 0.0033 + 0.0197j, 1.0
    for _ in range(30):
        v_pu *= 0.99 / abs(v_pu - grid_pu * complex(p_pu, -q_pu) / v_pu)
    try:
        system = OnGrid(model, 1 / abs(grid_pu), 6).dispatched(v_pu, p_pu, q_pu)
        decay_per_s = -np.linalg.eigvals(system.linearise().matrix).real.max()
    except NoOperatingPoint:
        return False
    lowest, highest = rig.reactive_range_pu
    return decay_per_s > 0.03 and lowest < system.values[model.reactive_reference] < highest


def trial(rig, steps):
    """The excess is over the step's current, or over the one before where the step comes down from that."""
    dispatcher, excess_pu, problem, longest_s = Dispatcher(rig, rig.measure()), 0.0, "", 0.0
    try:
        dispatcher.check_current_sensors()
        excess_pu = rig.peak_pu - max(FIRST_CURRENT_PU, rig.current_pu)
        for p_pu, q_pu, impedance_pu in steps:
            before_pu, started_s, rig.peak_pu, wanted = (
                rig.current_pu,
                rig.bench_time_s,
                0.0,
                complex(p_pu, q_pu),
            )
            try:
                dispatcher.prepare(p_pu, q_pu, impedance_pu)
                step_pu = rig.current_pu
                if miss_pu(rig, wanted) > TOLERANCE_PU:
                    problem = f"at {rig.power_pu:.3f} for {wanted:.3f}"
            except DispatchNotReached as error:
                step_pu, problem = abs(wanted), str(error)
            finally:
                longest_s = max(longest_s, rig.bench_time_s - started_s)
            excess_pu = max(excess_pu, rig.peak_pu - max(step_pu, before_pu))
        rig.wait(HOLD_S)
        if miss_pu(rig, wanted) > HELD_WITHIN_PU:
            problem = problem or f"it crept to {rig.power_pu:.3f} from {wanted:.3f}"
        before_pu, rig.peak_pu = rig.current_pu, 0.0
        dispatcher.unload()
        excess_pu = max(excess_pu, rig.peak_pu - before_pu)
    except BenchFault as fault:
        excess_pu, problem = max(excess_pu, rig.peak_pu - 1.0), f"FAULT: {fault}"
    return Outcome(excess_pu, problem, longest_s)


def miss_pu(rig, wanted):
    return max(abs((rig.power_pu - wanted).real), abs((rig.power_pu - wanted).imag))


def main(count=COUNT, seed=SEED):
    outcomes = defaultdict(list)
    for index in range(count):
        family, outcome = FAMILIES[index % len(FAMILIES)], trial(*device(index, seed))
        outcomes[family].append(outcome)
        if outcome.problem or outcome.excess_pu > MOST_EXCESS_PU:
            print(
                f"device {index} ({family}): excess {outcome.excess_pu:.2f} pu. {outcome.problem}", flush=True
            )
    outcomes["all"] = [outcome for found in outcomes.values() for outcome in found]
    print(f"{'family':20}devices  reached  worst excess, pu  longest trim: median and worst, s")
    for family, found in outcomes.items():
        excess_pu, problems, times_s = zip(*found, strict=True)
        reached = problems.count("")
        print(
            f"{family:20}{len(found):7}{reached:9}{max(excess_pu):18.3f}{np.median(times_s):12.0f}{max(times_s):6.0f}"
        )
    print(f"targets: an excess of at most {MOST_EXCESS_PU:g} pu, and {LEAST_REACHED_PERCENT} % reached")
    return int(max(excess_pu) > MOST_EXCESS_PU or 100 * reached < LEAST_REACHED_PERCENT * count)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
