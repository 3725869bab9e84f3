"""A kind of test of your own: the reactive power that a device adds during a shallow sag."""

import math

import numpy as np

from harness import (
    Curve,
    Figure,
    Findings,
    Kind,
    Limit,
    Panel,
    Plan,
    Plot,
    Procedure,
    Program,
    Reading,
    Requirement,
    Segment,
)

BEFORE_S = 0.3
CYCLES = 10  # averaged before the sag, and again at its end


class SupportLimits(Requirement):
    """What a code may ask for. The dispatch and the test impedance come with `Requirement`."""

    limit_keys = frozenset({"least_support_pu"})

    voltage_pu: float
    least_support_pu: float


class Sag(Procedure):
    """What the bench does. Its fields are the step's keys in a sequence file."""

    hold_s: float = 1.0

    def program(self, limits):
        voltage_pu = limits.voltage_pu if limits else 0.97
        return Program([Segment(self.hold_s, voltage_pu), Segment(0.5, fade_s=0.2)])

    def plan(self, facts, limits):
        return Plan(self.hold_s + 2, self.hold_s + BEFORE_S, (self.program(limits),))

    def run(self, rig, limits):
        rig.record("sag", self.hold_s, stimulus=self.program(limits), before_s=BEFORE_S)


def reactive_power_by_cycle(recording, rating):
    """Q = ((vb - vc) ia + (vc - va) ib + (va - vb) ic) / sqrt(3), in per unit."""
    va, vb, vc, ia, ib, ic = recording.samples[:].T
    q_pu = ((vb - vc) * ia + (vc - va) * ib + (va - vb) * ic) / math.sqrt(3) / rating.s_base_va
    cycles = int(recording.duration_s * rating.f0_hz)
    return np.array([cycle.mean() for cycle in np.array_split(q_pu, cycles)])


def assess(evidence):
    """It gets only what was stored, so the run can be judged again from its folder."""
    q_pu = reactive_power_by_cycle(evidence.recordings[0], evidence.rating)
    time_s = (np.arange(len(q_pu)) + 0.5) / evidence.rating.f0_hz - BEFORE_S
    before, end = q_pu[:CYCLES], q_pu[-CYCLES:]
    support_pu = end.mean() - before.mean()
    scatter_pu = 2 * math.sqrt((before.var(ddof=1) + end.var(ddof=1)) / CYCLES)
    gain_share = (evidence.tolerances.voltage_gain_percent + evidence.tolerances.current_gain_percent) / 100
    support = Figure("support", Reading.around(support_pu, scatter_pu + gain_share * abs(support_pu)), "pu")

    checks, drawn = [], [Curve("Measured", time_s, q_pu - before.mean())]
    if limits := evidence.requirement:
        checks.append(evidence.judge(support, at_least=limits.least_support_pu))
        drawn.append(Limit("Least support", y=limits.least_support_pu))
    plot = Plot("One point for each cycle.", [Panel("Time from the sag, s", "Rise of Q, pu", drawn)])
    return Findings(checks, {"support_pu": support}, [plot], traces={"time_s": time_s, "q_pu": q_pu})


SUPPORT = Kind("support", Sag, assess, SupportLimits)
