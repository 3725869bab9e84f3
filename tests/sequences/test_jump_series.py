"""Jumps in both directions, and the recovery from large ones."""

import json
from pathlib import Path

import pytest

from analysis.judging.jump_limits import JumpRequirement
from controllers.models.droop import DROOP
from harness import load_code, load_model
from harness.configuration.code_file import code_from, marked_if_edited
from harness.runs.sequence_file import load_sequence
from sequences.kinds.jump import KIND
from sequences.kinds.jump.procedure import JumpTest
from tests.support.event_trials import findings_of, rig_for

RECOVERY = {"element": "P/theta", "p_pu": 0.5, "scr": 3, "return_s": 2.5}


def verdicts(model, requirement, **settings):
    findings = findings_of(KIND, rig_for(model, requirement), requirement, **settings)
    return {check.element: check.verdict for check in findings.checks}


@pytest.mark.parametrize("name", ["miso", "ercot"])
def test_a_current_limit_that_spoils_one_direction_fails_just_that(name):
    tight = load_model("gfm-storage").with_parameters(current_limit_pu=0.62)
    pair = [each for each in load_code(name).requirements if each.element == "P/theta"]
    assert {each.jump: verdicts(tight, each)["P/theta"] for each in pair} == {-10: "fail", 10: "pass"}


def test_a_charging_device_that_is_limited_for_a_rising_angle_fails_just_that():
    tight = load_model("gfm-storage").with_parameters(current_limit_pu=0.62)
    pair = [each.model_copy(update={"p_pu": -0.5}) for each in load_code("miso").requirements]
    assert {each.jump: verdicts(tight, each)["P/theta"] for each in pair} == {-10: "pass", 10: "fail"}


def test_the_steps_of_the_first_release_keep_their_names():
    names = [step.entry.name for step in load_sequence("ercot").steps]
    assert names[:3] == ["scan ercot P/theta", "step ercot P/theta", "step ercot P/theta, jump +10"]
    assert names[3:] == ["scan ercot Q/V", "step ercot Q/V", "step ercot Q/V, jump +3"]


def test_a_step_s_own_size_goes_both_ways():
    assert [JumpTest(phase_deg=-6).jump(each).size for each in load_code("miso").requirements] == [-6, 6]


def test_a_code_with_one_direction_is_the_built_in_only_in_a_run_of_format_1():
    path = Path(__file__).parents[1] / "data/run-v1/run.json"
    code = code_from(json.loads(path.read_bytes())["steps"][0]["code"], path, lambda _: KIND)
    assert marked_if_edited(code, of_format_1=True).name == "ercot"
    assert marked_if_edited(code).name == "ercot (edited)"


@pytest.mark.parametrize("jump", [-25, 60])
def test_the_storage_inverter_recovers_from_a_large_jump(jump):
    found = verdicts(load_model("gfm-storage"), JumpRequirement(jump=jump, least_damping=0.3, **RECOVERY))
    assert list(found.values()) == ["pass"] * 4


def test_peak_and_recovery_are_judged_from_one_capture():
    requirement = JumpRequirement(jump=10, peak_pu=0.2, rise_s=0.015, band_start_hz=5, **RECOVERY)
    assert list(verdicts(load_model("gfm-storage"), requirement).values()) == ["pass"] * 4


def test_a_pole_slip_fails():
    loaded = JumpRequirement(jump=-60, **RECOVERY | {"p_pu": 0.9})
    found = verdicts(DROOP.with_parameters(current_limit_pu=1.1), loaded)
    assert found["pole slips"] == "fail"


def test_a_swing_that_lasts_fails():
    heavy = load_model("vsm-heavy").with_parameters(inertia_s=12, damping_pu=10)
    found = verdicts(heavy, JumpRequirement(jump=-25, **RECOVERY))
    assert found == {"pole slips": "pass", "recovery of P": "fail", "oscillation and distortion left": "fail"}


def test_a_smaller_jump_does_not_pass_for_the_code_s():
    found = verdicts(load_model("gfm-storage"), JumpRequirement(jump=-25, **RECOVERY), phase_deg=-10)
    assert set(found.values()) == {"inconclusive"}


def test_only_a_large_jump_or_a_jump_back_is_an_event():
    facts = rig_for(DROOP, JumpRequirement(jump=-25, **RECOVERY)).facts
    assert JumpTest(phase_deg=-10).plan(facts, None).event is None
    assert JumpTest(phase_deg=-60).plan(facts, None).event.phase_jump_deg == 60
    assert JumpTest(phase_deg=-10, return_s=2).plan(facts, None).event.duration_s == 4
