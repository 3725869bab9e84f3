"""Devices that are scanned and given a jump, beside a noise-free simulation of that jump."""

import math
from typing import NamedTuple

import numpy as np

from analysis.estimation import estimate_response
from analysis.frequency.response import Response
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.prediction import PredictedJump, predict_jump
from analysis.jump.transient import Jump, averaged
from sequences.kinds.jump.procedure import JumpTest
from sequences.kinds.scan.procedure import Scan
from tests.support.direct_rig import DirectRig

BENCH_PU = 0.002 + 0.02j
_SETTLE_S = 2.0


def mains_distortion(time_s):
    """0.5 % of unbalance, 1 % of fifth harmonic and 0.5 % of seventh."""
    return np.exp(2j * np.pi * 60 * np.outer(time_s, [-1, -5, 7])) @ [0.005, 0.01, 0.005]


def jumped(model, requirement, grid_pu, most_jumps=4, **rig_options):
    rig = DirectRig(model, p_pu=requirement.p_pu, grid_pu=grid_pu, **rig_options)
    rig.wait(_SETTLE_S)
    JumpTest(most_jumps=most_jumps).run(rig, requirement)
    return rig


def measured_jump(model, requirement, seed=0):
    """With a bench's noise, distortion and source impedance."""
    grid_pu = requirement.impedance_pu + BENCH_PU
    rig = jumped(model, requirement, grid_pu, seed=seed, disturbance=mains_distortion)
    transient = averaged([find_transient(recording, rig.facts.rating) for recording in rig.recordings])
    return MeasuredJump(transient, requirement, grid_pu, requirement.jump, rig.facts.tolerances)


def scanned(model, requirement, seed=0) -> Response:
    rig = DirectRig(model, p_pu=requirement.p_pu, seed=seed)
    rig.wait(_SETTLE_S)
    Scan(mode="fixed", settle_s=1.0).run(rig, requirement)
    return estimate_response(rig.recordings, rig.facts.rating)


def predicted_jump(response, requirement) -> PredictedJump:
    jump = Jump(requirement.element, requirement.jump)
    return predict_jump(response, jump, requirement.impedance_pu, requirement)


class Simulated(NamedTuple):
    time_s: np.ndarray
    change_pu: np.ndarray
    peak_pu: float
    rise_s: float
    hold_s: float

    def verdict(self, requirement):
        met = self.peak_pu >= requirement.peak_pu and self.rise_s <= requirement.rise_s
        return "pass" if met and self.hold_s >= (requirement.hold_s or 0) else "fail"


def simulated_jump(model, requirement) -> Simulated:
    """Read from the phase values with none of the product's analysis, through the same 0.5 ms mean."""
    rig = jumped(model, requirement, requirement.impedance_pu, 1, noise_pu=0.0)
    voltage, current = np.hsplit(rig.recordings[0].samples, 2)
    if requirement.element == "Q/V":
        voltage = (np.roll(voltage, -1, axis=1) - np.roll(voltage, 1, axis=1)) / math.sqrt(3)
    power = np.convolve((voltage * current).sum(axis=1) / rig.facts.rating.s_base_va, np.ones(5) / 5)
    change = power[2000:8000] - power[1990]
    time_s = np.arange(len(change)) * 1e-4
    peak = change[time_s <= 2 / 60].max()
    risen = max(1, np.argmax(change >= 0.9 * peak))
    rise_s = np.interp(0.9 * peak, change[risen - 1 : risen + 1], time_s[risen - 1 : risen + 1])
    return Simulated(time_s, change, peak, rise_s, time_s[risen:][change[risen:] < 0].min(initial=math.inf))


def meets_its_current_limit(model, requirement, simulated):
    if "current_limit_pu" not in model.parameters._fields:
        return False
    unlimited = simulated_jump(model.with_parameters(current_limit_pu=100), requirement)
    return not np.allclose(unlimited.change_pu, simulated.change_pu, atol=1e-4)
