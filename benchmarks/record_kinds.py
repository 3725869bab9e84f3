"""Each kind of recording that labs make, on devices of every family, with no list of tones.

It shows how often the 95 % regions hold the truth, and how often a device 3 dB from the envelope is decided.
`python -m benchmarks.record_kinds 9 square,prbs` runs 9 devices of two kinds. A third argument is the seed.
"""

import sys
from collections import Counter, defaultdict

import numpy as np

from analysis.errors import InputError
from analysis.estimation import estimate_response
from analysis.frequency.response import ELEMENTS
from analysis.judging.verdict import judge_response
from controllers.linear.small_signal import linear_response
from tests.support import lab_records as lab
from tests.support.population import ALL_FAMILIES, population
from tests.support.scan_trials import PHASE, should_pass, with_margin

DEVICES = 36
CLEAR_DB = 3.0
COVERAGE = (0.92, 0.98)
LEAST_DECIDED = 0.95


def multisine(model, rng, duration_s=(6, 10), **options):
    signal = lab.multisine(lab.ODD_TONES_HZ, 0.007, rng)
    return lab.experiments(model, signal, rng.uniform(*duration_s), rng=rng, **options)


def wandering(shape):
    return lambda model, rng: multisine(model, rng, wandering=(shape, 0.05), distortion_pu=0.01)


def every_harmonic(model, rng, rms_pu=0.01, **options):
    signal = lab.multisine(np.arange(1.0, rng.integers(30, 51)), rms_pu, rng)
    return lab.experiments(model, signal, rng.integers(4, 7), rng=rng, **options)


def one_sensor(model, rng):
    gains = np.ones(6)
    gains[rng.integers(3, 6)] += rng.uniform(-0.2, 0.2)
    return multisine(model, rng, gains=gains)


def prbs(model, rng):
    bits, clock_hz = [(7, 200), (8, 250), (9, 400), (10, 500)][rng.integers(4)]
    return lab.experiments(model, lab.prbs(bits, clock_hz), rng.uniform(6.5, 9), rng=rng)


def switching(*choices_hz):
    return lambda model, rng: multisine(
        model, rng, (4, 5), rate_hz=10_000.0, grid_pu=0.001 + 0.005j, switching_hz=rng.choice(choices_hz)
    )


KINDS = {
    "plain": multisine,
    "ramp": wandering("ramp"),
    "swing": wandering("swing"),
    "walk": wandering("walk"),
    "every-harmonic": every_harmonic,
    "unsettled": lambda model, rng: every_harmonic(model, rng, 0.004, lead_s=0.0, grid_pu=0j),
    "square": lambda model, rng: lab.experiments(model, lab.square_wave(rng.choice([0.5, 1])), 8, rng=rng),
    "prbs": prbs,
    "sequence": lambda model, rng: lab.sequence_sweep(
        model, np.geomspace(1.5, 45, 16).round(1), 2.5, rng=rng, rate_hz=1500.0
    ),
    "ripple": switching(3150, 4321, 7777),
    "aliased": switching(4000, 5000, 7500, 10_000),
    "one-sensor": one_sensor,
}
# Here an error that is common to all tones is only bounded, so the regions may hold the truth more often.
BOUNDED = {"aliased", "one-sensor"}
WANDERING = {"ramp", "swing", "walk"}


def trial(kind, model, rng, margin_db):
    """Which regions hold the truth, the worst error in sigmas, and what became of the verdict."""
    try:
        response = estimate_response(KINDS[kind](model, rng), lab.rating_of(model))
    except InputError as error:
        return np.empty((0, 2, 2), bool), 0.0, "refused", str(error)
    # A droop moves the dispatch with the grid's frequency, and the result is for the dispatch that it states.
    point = vars(response.operating_point) if kind in WANDERING else {"p_pu": 0.5}
    error = abs(response.jacobian - linear_response(model, response.frequency_hz, **point).jacobian)
    check = judge_response(response, "moved", with_margin(model, PHASE, margin_db))
    truth = "pass" if should_pass(model, PHASE, margin_db) else "fail"
    result = "decided" if check.verdict == truth else "open" if check.verdict == "inconclusive" else "wrong"
    if check.verdict == "pass" != truth:
        result = "wrong pass"
    return error <= response.expanded, float((error / response.sigma).max()), result, check.reason


def summary(trials):
    held = np.concatenate([each[0] for each in trials]).reshape(-1, 4).mean(axis=0)
    results = Counter(each[2] for each in trials)
    covered = " ".join(f"{100 * share:5.1f}" for share in held)
    counts = ", ".join(f"{count} {name}" for name, count in sorted(results.items()))
    return held, results, f"{covered}  worst {max(each[1] for each in trials):4.1f} sigma; {counts}"


def main(count, kinds, seed):
    missed, by_family = False, defaultdict(list)
    print(f"{'Coverage, %':19}", " ".join(ELEMENTS), f"(target: {COVERAGE[0]:.0%} to {COVERAGE[1]:.0%})")
    for kind in kinds:
        trials, number = [], list(KINDS).index(kind)
        for index, model in enumerate(population(count, 100 * seed + number, ALL_FAMILIES)):
            rng = np.random.default_rng([seed, number, index])
            trials.append(trial(kind, model, rng, CLEAR_DB * (-1 if index % 5 == 4 else 1)))
            by_family[model.name].append(trials[-1])
            if trials[-1][2] != "decided" or trials[-1][1] > 5:
                _, worst, result, reason = trials[-1]
                print(f"  {kind} {index}, {model.name}: {result}, {worst:.1f} sigma: {reason[:150]}")
        held, results, text = summary(trials)
        print(f"{kind:19} {text}", flush=True)
        missed |= held.min() < COVERAGE[0] or (held.max() > COVERAGE[1] and kind not in BOUNDED)
        missed |= results["wrong pass"] > 0 or (
            kind in WANDERING and results["decided"] < LEAST_DECIDED * count
        )
    for family, trials in by_family.items():
        print(f"{family:19} {summary(trials)[2]}")
    return int(missed)


if __name__ == "__main__":
    count, kinds, seed = (*sys.argv[1:], *(str(DEVICES), ",".join(KINDS), "1")[len(sys.argv) - 1 :])
    sys.exit(main(int(count), kinds.split(","), int(seed)))
