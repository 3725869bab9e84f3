"""On devices of every family: how often the predicted step, the envelope and the measured step give the
verdict of a noise-free simulated step, and how often the derived quantities' intervals hold a droop's own.

Few devices are close to a code's limits. So each measured step is also held against limits that its true
peak, rise and hold each miss by 2 %. Any wrong pass of a measured step fails the benchmark.
`python -m benchmarks.predicted_step 18 2` runs 18 devices from seed 2.
"""

import math
import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from analysis.errors import InputError
from analysis.frequency.derived import derive
from analysis.judging.verdict import judge_response
from harness.configuration.code_file import load_code
from tests.support import jump_trials as trials
from tests.support.population import ALL_FAMILIES, population

DEVICES = 270
LEAST_AGREEMENT = 0.97
MISSED_BY = 0.02
REQUIREMENTS = {
    f"{name} {requirement.element}": requirement
    for name in ("aemo", "ercot")
    for requirement in load_code(name).requirements[::2]  # the falling jumps
}
PREDICTED, MEASURED, JUST_FAILING = "predicted step", "measured step", "measured step, 2 % past a limit"


def intervals_hold(model, response):
    p = model.parameters
    truth = {"reactance_pu": p.xc_pu + p.xv_pu, "droop_pu": p.mp, "inertia_s": p.tf_s / (2 * p.mp)}
    try:
        found = derive(response)
    except InputError:
        return {}
    return {name: found[name].low <= truth[name] <= found[name].high for name in truth.keys() & found.keys()}


def just_failing(requirement, simulated):
    """Requirements with one limit that the true step misses, and the others out of the way."""
    if simulated.peak_pu < requirement.peak_pu / 2:
        return
    easy = {"peak_pu": simulated.peak_pu / 4, "rise_s": 1.0, "hold_s": None}
    limits = {
        "peak_pu": simulated.peak_pu * (1 + MISSED_BY),
        "rise_s": simulated.rise_s * (1 - MISSED_BY),
        "hold_s": simulated.hold_s * (1 + MISSED_BY),
    }
    for name, limit in limits.items():
        if math.isfinite(limit):
            yield name, requirement.model_copy(update=easy | {name: limit})


def verdicts(model, requirement, response, simulated, seed):
    """Each method, with the true verdict and its own."""
    truth = simulated.verdict(requirement)
    yield PREDICTED, truth, trials.predicted_jump(response, requirement).would
    yield "envelope", truth, judge_response(response, "", requirement).verdict
    measured = trials.measured_jump(model, requirement, seed)
    yield MEASURED, truth, measured.check("", requirement).verdict
    for name, moved in just_failing(requirement, simulated):
        check = replace(measured, method=moved).check("", moved)
        if check.verdict == "pass":
            print(
                f"  wrong pass of device {seed}, {model.name}, {requirement.element}, {name}: {check.reason}"
            )
        yield JUST_FAILING, "fail", check.verdict


def agreement(counts):
    return (counts["pass", "pass"] + counts["fail", "fail"]) / counts.total()


def row(label, counts):
    undecided = counts["pass", "inconclusive"] + counts["fail", "inconclusive"]
    return (
        f"  {label:19} agrees for {agreement(counts):6.1%} of {counts.total():3}; "
        f"{counts['fail', 'pass']} wrong passes, {counts['pass', 'fail']} wrong fails, {undecided} undecided"
    )


def main(count=DEVICES, seed=1):
    tallies, held = defaultdict(lambda: defaultdict(Counter)), defaultdict(list)
    for index, model in enumerate(population(count, seed, ALL_FAMILIES)):
        responses = {}
        for label, requirement in REQUIREMENTS.items():
            simulated = trials.simulated_jump(model, requirement)
            if trials.meets_its_current_limit(model, requirement, simulated):
                continue
            if requirement.p_pu not in responses:
                responses[requirement.p_pu] = trials.scanned(model, requirement, index)
            for method, *pair in verdicts(model, requirement, responses[requirement.p_pu], simulated, index):
                for group in (label, model.name):
                    tallies[method][group][tuple(pair)] += 1
        for response in responses.values() if model.name == "droop" else ():
            for name, holds in intervals_hold(model, response).items():
                held[name].append(holds)

    targets = {PREDICTED: f"{LEAST_AGREEMENT:.0%} for each requirement", MEASURED: "no wrong pass"}
    for method, groups in tallies.items():
        print(method + (f" (target: {targets[method]})" if method in targets else ""))
        print(
            *(row(group, groups[group]) for group in (*REQUIREMENTS, *ALL_FAMILIES) if group in groups),
            sep="\n",
        )
    for name, holds in held.items():
        print(f"{name}: the interval holds a droop's value in {np.mean(holds):.1%} of {len(holds)} scans")
    disagrees = any(agreement(tallies[PREDICTED][label]) < LEAST_AGREEMENT for label in REQUIREMENTS)
    measured = (*tallies[MEASURED].values(), *tallies[JUST_FAILING].values())
    return int(disagrees or any(counts["fail", "pass"] for counts in measured))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
