"""How often --baseline is wrong, over pairs of runs with different noise on the same sensors.

python -m benchmarks.regressions [PAIRS]
"""

import sys
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.optimize import brentq

from analysis.judging.verdict import judge_response
from analysis.signals.recording import ORDINARY_SENSORS
from benchmarks.tally import Tally
from harness.configuration.device_file import load_model
from tests.support.firmware_trials import CODE, REQUIREMENT, compared, measured
from tests.support.scan_trials import TOLERANCES, truth_of

LOSS_DB, INERTIA_LEFT = 0.5, 0.8
# The parameter to which each device's inertia is proportional.
DEVICES = {"gfm-strong": "tf_s", "vsm-reference": "inertia_s", "vsm-heavy": "inertia_s"}
# Class 0.5, and 2 % with 1 degree.
SENSORS = TOLERANCES, ORDINARY_SENSORS
NOISES_PU = 0.0005, 0.001, 0.002, 0.003, 0.004


def scaled(model, name, factor):
    return model.with_parameters(**{name: factor * getattr(model.parameters, name)})


def scan_margin_db(model):
    truth = truth_of(model, np.geomspace(1, 110, 200), REQUIREMENT)
    return judge_response(truth, CODE.name, REQUIREMENT).margin_db


def step_margin_db(model):
    return measured("step", model, noise_pu=1e-6)[0].value


def with_less_margin(model, margin_db):
    """With so much more reactance that its true margin is LOSS_DB less."""
    wanted_db = margin_db(model) - LOSS_DB
    factor = brentq(lambda factor: margin_db(scaled(model, "xc_pu", factor)) - wanted_db, 1, 2, xtol=2e-3)
    return scaled(model, "xc_pu", factor)


def losses_of(name):
    """For each: the kind of test, the firmware that has the loss, and the value that has to be named."""
    model = load_model(name)
    return {
        f"{LOSS_DB} dB in a scan": ("scan", with_less_margin(model, scan_margin_db), "margin_db"),
        f"{LOSS_DB} dB in a step test": ("step", with_less_margin(model, step_margin_db), "margin_db"),
        f"{1 - INERTIA_LEFT:.0%} of inertia": (
            "scan",
            scaled(model, DEVICES[name], INERTIA_LEFT),
            "inertia_s",
        ),
    }


def main(pairs=100):
    devices = [(name, load_model(name), losses_of(name)) for name in DEVICES]
    false, caught = [], defaultdict(list)
    for pair in range(pairs):
        (name, model, losses), noise_pu = devices[pair % len(devices)], NOISES_PU[pair % len(NOISES_PU)]
        run = partial(measured, seed=pair, tolerances=SENSORS[pair % len(SENSORS)], noise_pu=noise_pu)
        first, again = (
            [value for kind in ("scan", "step") for value in run(kind, model, noise_seed=(pair, number))]
            for number in range(2)
        )
        against = compared(first, again)
        false.append((name, against.verdict != "pass"))
        for finding in against.findings:
            print(f"Pair {pair}, {name}: {finding}")
        for number, (loss, (kind, firmware, value)) in enumerate(losses.items(), 2):
            worse = compared(first, run(kind, firmware, noise_seed=(pair, number))).where("worse")
            caught[loss].append((f"noise {noise_pu}:", (kind, value) in [each.before.key for each in worse]))
    tally = Tally()
    tally.share("One firmware: a regression, or not fully compared", false, most=1)
    for loss, trials in caught.items():
        tally.share(f"A loss of {loss} is named", trials, least=95)
    return tally.missed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
