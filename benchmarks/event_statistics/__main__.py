"""python -m benchmarks.event_statistics KIND [--count 300] [--seed 1]

Each device is simulated in process twice: with noise and sensor errors, and with neither. A kind's module
has `trial(model, seed, noisy)`, which returns the Findings. The seed decides the set-up, alike for both.
It may also have `truth(model, seed)`: figures by name that are known without any analysis.
"""

import argparse
import importlib
import math
import sys
import time
from collections import defaultdict

from analysis.errors import InputError
from benchmarks.tally import Tally
from tests.support.population import ALL_FAMILIES, population

LEAST_COVERAGE_PERCENT = 92


def holds(reading, value):
    return reading.low - 1e-9 <= value <= reading.high + 1e-9


def is_outside(check, value):
    lowest = -math.inf if check.at_least is None else check.at_least
    highest = math.inf if check.at_most is None else check.at_most
    return value is not None and not lowest <= value <= highest


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kind")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="list each miss")
    options = parser.parse_args()
    kind = importlib.import_module(f"{__package__}.{options.kind.replace('-', '_')}")
    say = print if options.verbose else lambda *_: None
    covered, wrong, decided, refused = defaultdict(list), [], defaultdict(list), []
    for index, model in enumerate(population(options.count, options.seed, ALL_FAMILIES, dead_bands=True)):
        seed, family = 10_000 * options.seed + index, model.name
        try:
            noisy, exact = kind.trial(model, seed, True), kind.trial(model, seed, False)
        except InputError as error:
            say(index, family, error)
            refused.append((family, True))
            continue
        refused.append((family, False))
        truth = kind.truth(model, seed) if hasattr(kind, "truth") else {}
        noise_free = {name: figure.reading.value for name, figure in exact.figures.items()}
        for label, values in ("the noise-free value", noise_free), ("the true value", truth):
            for name in filter(noisy.figures.__contains__, values):
                reading = noisy.figures[name].reading
                covered[name, label].append((family, holds(reading, values[name])))
                if not holds(reading, values[name]):
                    say(index, family, name, reading, label, values[name])
        true_by_title = {each.title: truth[name] for name, each in noisy.figures.items() if name in truth}
        exact_checks = {(check.requirement, check.element): check for check in exact.checks}
        for check in noisy.checks:
            other = exact_checks.get((check.requirement, check.element), check)
            is_bad = other.verdict == "fail" or is_outside(check, other.value)
            is_bad = is_bad or is_outside(check, true_by_title.get(check.quantity))
            wrong.append((family, check.verdict == "pass" and is_bad))
            decided[check.element].append((family, check.verdict != "inconclusive"))
            if wrong[-1][1]:
                say(index, family, "WRONG PASS:", check.element, check.reason, "/", other.reason)
    tally = Tally()
    for (name, label), trials in covered.items():
        tally.share(f"{name} holds {label}", trials, LEAST_COVERAGE_PERCENT)
    for element, trials in decided.items():
        tally.share(f"The check of {element} is decided", trials)
    tally.share("Not assessed", refused)
    tally.none("Wrong passes", wrong)
    print(f"CPU time: {time.process_time():.0f} s")
    return int(tally.missed)


if __name__ == "__main__":
    sys.exit(main())
