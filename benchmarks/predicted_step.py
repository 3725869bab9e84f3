"""On random designs: how often the predicted step, the envelope and the measured step give the verdict of
a noise-free simulated step, and how often the derived quantities' intervals hold the design's own values."""

import sys
from collections import Counter, defaultdict

import numpy as np

from analysis.derived import derive
from analysis.errors import InputError
from analysis.verdict import judge_response
from harness.code_file import load_code
from tests.support import random_designs as designs

DESIGNS = 300
LEAST_AGREEMENT = 0.97
REQUIREMENTS = {
    f"{name} {requirement.element}": requirement
    for name in ("aemo", "ercot")
    for requirement in load_code(name).requirements
}


def intervals_hold(model, response):
    p = model.parameters
    truth = {"reactance_pu": p.xc_pu + p.xv_pu, "droop_pu": p.mp, "inertia_s": p.tf_s / (2 * p.mp)}
    try:
        found = derive(response)
    except InputError:
        return {}
    return {name: found[name].low <= truth[name] <= found[name].high for name in truth.keys() & found.keys()}


def main(count):
    pairs, errors, held = defaultdict(Counter), defaultdict(list), defaultdict(list)
    for seed, model in enumerate(designs.random_designs(count, seed=1)):
        responses = {}
        for label, requirement in REQUIREMENTS.items():
            simulated = designs.simulated_step(model, requirement)
            if designs.meets_its_current_limit(model, requirement, simulated):
                continue
            if requirement.p_pu not in responses:
                responses[requirement.p_pu] = designs.scanned(model, requirement, seed)
            response, truth = responses[requirement.p_pu], simulated.verdict(requirement)
            predicted = designs.predicted_step(response, requirement)
            pairs[label, "predicted step"][truth, predicted.would] += 1
            pairs[label, "envelope"][truth, judge_response(response, "", requirement).verdict] += 1
            measured = designs.measured_step(model, requirement, seed)
            pairs[label, "measured step"][truth, measured.check("", requirement).verdict] += 1
            errors[label].append(predicted.outcome.figures["peak_pu"].value / simulated.peak_pu - 1)
        for response in responses.values():
            for name, holds in intervals_hold(model, response).items():
                held[name].append(holds)

    missed = False
    for (label, method), counts in pairs.items():
        total = counts.total()
        agreement = (counts["pass", "pass"] + counts["fail", "fail"]) / total
        target = f" (target: at least {LEAST_AGREEMENT:.0%})" if method == "predicted step" else ""
        missed |= bool(target) and agreement < LEAST_AGREEMENT
        print(
            f"{label}, {method}: agrees for {agreement:.1%} of {total}{target}; "
            f"{counts['fail', 'pass']} wrong passes, {counts['pass', 'fail']} wrong fails, "
            f"{counts['pass', 'inconclusive'] + counts['fail', 'inconclusive']} inconclusive"
        )
    for label, shares in errors.items():
        passes = sum(n for (truth, _), n in pairs[label, "envelope"].items() if truth == "pass")
        median, worst = np.quantile(np.abs(shares), [0.5, 1])
        print(f"{label}: {passes} pass; predicted peak off by {median:.2%} (median), {worst:.1%} (worst)")
    for name, holds in held.items():
        print(f"{name}: the interval holds the design's value in {np.mean(holds):.1%} of {len(holds)} scans")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else DESIGNS))
