"""How often --baseline is wrong, over pairs of runs with different noise on the same sensors.

python -m benchmarks.regressions [PAIRS]
"""

import sys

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


def with_less_margin(model):
    """With so much more reactance that its true margin is LOSS_DB less."""

    def margin_db(factor):
        truth = truth_of(scaled(model, "xc_pu", factor), np.geomspace(1, 110, 200), REQUIREMENT)
        return judge_response(truth, CODE.name, REQUIREMENT).margin_db

    wanted_db = margin_db(1) - LOSS_DB
    return scaled(model, "xc_pu", brentq(lambda factor: margin_db(factor) - wanted_db, 1, 2, xtol=1e-3))


def worsened(before, after):
    return {each.before.name for each in compared(before, after).where("worse")}


def main(pairs=100):
    firmwares = []
    for name, inertia in DEVICES.items():
        model = load_model(name)
        firmwares.append((name, model, with_less_margin(model), scaled(model, inertia, INERTIA_LEFT)))
    false, margins, inertias = [], [], []
    for pair in range(pairs):
        name, model, weaker, lighter = firmwares[pair % len(firmwares)]
        bench = {"seed": pair, "tolerances": SENSORS[pair % 2], "noise_pu": NOISES_PU[pair % len(NOISES_PU)]}
        first, again, with_loss, with_less_inertia = (
            [value for kind in kinds for value in measured(kind, each, noise_seed=(pair, run), **bench)]
            for run, (each, kinds) in enumerate(
                [
                    (model, ("scan", "step")),
                    (model, ("scan", "step")),
                    (weaker, ("scan",)),
                    (lighter, ("scan",)),
                ]
            )
        )
        against = compared(first, again)
        false.append((name, against.verdict != "pass"))
        for finding in against.findings:
            print(f"Pair {pair}, {name}: {finding}")
        margins.append((name, "margin_db" in worsened(first, with_loss)))
        inertias.append((name, "inertia_s" in worsened(first, with_less_inertia)))
    tally = Tally()
    tally.share("One firmware: a regression, or not fully compared", false, most=1)
    tally.share(f"A loss of {LOSS_DB} dB: the margin is named", margins, least=95)
    tally.share(f"A loss of {1 - INERTIA_LEFT:.0%} of inertia: the inertia is named", inertias, least=95)
    return tally.missed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
