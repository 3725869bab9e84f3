import math

import pytest

from analysis.errors import InputError
from analysis.jump.finding import find_transient
from analysis.jump.measured import MeasuredJump
from analysis.jump.transient import averaged
from harness.configuration.code_file import load_code
from harness.configuration.device_file import load_model
from sequences.kinds.jump.procedure import JumpLabels, JumpTest
from tests.support.direct_rig import DirectRig

PHASE, MAGNITUDE = load_code("ercot").requirements[::2]


@pytest.mark.parametrize(
    ("requirement", "grid_pu", "jumps"),
    [
        (PHASE, 1.09 * PHASE.impedance_pu, True),
        (PHASE, 1.11 * PHASE.impedance_pu, False),
        (PHASE, 0.02j, False),
        (MAGNITUDE, 0.029j, True),
        (MAGNITUDE, 0.031j, False),
    ],
)
def test_it_jumps_only_behind_the_code_s_impedance(requirement, grid_pu, jumps):
    rig = DirectRig(load_model("gfm-strong"), grid_pu=grid_pu)
    details = JumpTest().run(rig, requirement)
    assert (bool(rig.stimuli), bool(rig.recordings), isinstance(details, JumpLabels)) == (jumps,) * 3


def test_a_step_that_is_too_close_to_call_is_repeated_and_averaged():
    rig = DirectRig(load_model("gfm-strong"), p_pu=1, noise_pu=0.003, grid_pu=0j)
    procedure = JumpTest(most_jumps=16)
    procedure.run(rig, MAGNITUDE)
    transients = [find_transient(recording, rig.facts.rating) for recording in rig.recordings]
    alone, together = (
        MeasuredJump(averaged(some), MAGNITUDE, 0j, -3, rig.facts.tolerances).outcome()
        for some in (transients[:1], transients)
    )
    assert (alone.verdict, together.verdict) == ("inconclusive", "pass")
    assert 1 < len(transients) < 16
    assert averaged(transients[:1] * 3).ripple_pu == pytest.approx(transients[0].ripple_pu)
    assert averaged(transients).ripple_pu <= max(each.ripple_pu for each in transients)
    assert rig.bench_time_s <= procedure.plan(rig.facts, MAGNITUDE).bench_time_s


def test_it_plays_what_it_planned_and_fades_back():
    rig = DirectRig(load_model("gfm-strong"), grid_pu=PHASE.impedance_pu)
    plan = JumpTest(most_jumps=1).plan(rig.facts, PHASE)
    JumpTest().run(rig, PHASE)
    jump, back = rig.stimuli
    assert [vars(each) for each in rig.stimuli] == [vars(each) for each in plan.stimuli]
    assert (jump.angle_rad, jump.voltage_pu, jump.fade_s) == (pytest.approx(-math.pi / 18), 1, 0)
    assert (back.angle_rad, back.voltage_pu, back.fade_s > 0) == (0, 1, True)
    assert rig.bench_time_s <= plan.bench_time_s
    assert rig.recordings[0].duration_s == pytest.approx(plan.recorded_s)


@pytest.mark.parametrize(
    ("keys", "requirement"),
    [
        ({}, None),
        ({"phase_deg": 5, "magnitude_percent": 2}, None),
        ({"phase_deg": 0}, PHASE),
        ({"phase_deg": 5}, MAGNITUDE),
    ],
)
def test_a_jump_that_is_missing_or_of_the_wrong_kind_is_refused(keys, requirement):
    with pytest.raises(InputError):
        JumpTest(**keys).jump(requirement)
