"""The built-in campaigns: what they play, and a device that is wrong in one way for each kind of test."""

from pathlib import Path

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.stimuli.program import Program
from harness.assessment import writing
from harness.benches.file import load_bench
from harness.configuration.code_file import load_code
from harness.runs.plan import plan_steps
from harness.runs.runner import execute
from harness.runs.sequence_file import load_sequence, sequence_from
from instruments.optional import repertoire_of
from sequences.procedure import BenchFacts

CAMPAIGNS = "miso-campaign", "aemo-campaign", "ercot-campaign"
WRONG = Path(__file__).parents[2] / "examples" / "wrong_devices"


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_the_campaign_bench_can_test_every_requirement(name):
    plans = plan_steps(load_sequence(name), load_bench("virtual-campaign"))
    assert [plan.not_tested for plan in plans if plan.not_tested] == []
    tested = [plan.step.requirement for plan in plans if plan.step.entry.kind != "scan"]
    for code in {name, *(plan.step.entry.code["name"] for plan in plans if plan.step.entry.code)}:
        for requirement in load_code(code).requirements:
            assert requirement in tested
            assert requirement.clause
            assert requirement.confirmed


def test_only_misos_text_was_read():
    for name in (*CAMPAIGNS, "ieee2800"):
        first_hand = {each.confirmed == "first-hand" for each in load_code(name).requirements}
        assert first_hand == {name == "miso-campaign"}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_no_campaign_plays_a_tail_that_forces_a_trip(name):
    """ERCOT's profiles end with 1.6 pu, or with 0.1 pu for good; its last grid has an SCR of 1."""
    definition = load_bench("virtual-campaign")
    bench = definition.build()
    facts = BenchFacts(
        bench.rating, bench.limits, definition.file.sensors, 1e4, repertoire_of(bench.waveform)
    )
    plans = [step.procedure.plan(facts, step.requirement) for step in load_sequence(name).steps]
    programs = [each for plan in plans for each in plan.stimuli if isinstance(each, Program)]
    assert programs
    for segments in (program.segments for program in programs):
        assert max(np.max(each.voltage_pu) for each in segments) <= 1.2
        assert sum(each.duration_s for each in segments if np.min(each.voltage_pu) < 0.25) <= 0.32
        assert np.allclose(segments[-1].voltage_pu, 1)
    assert max(abs(each) for plan in plans for each in plan.impedances_pu) < 1 / 1.19


def test_a_campaign_refuses_a_mistake_and_leaves_out_only_what_the_bench_cannot_do(tmp_path):
    def planned(step):
        table = {"campaign": True, "steps": [{"kind": "scan"}, step]}
        return plan_steps(sequence_from(table, tmp_path / "own.toml"), load_bench("virtual"))

    assert "limits.power_pu" in planned({"kind": "scan", "p_pu": 1.9})[-1].not_tested
    assert "bandwidth_hz" in planned({"kind": "scan", "tones_hz": [5.0, 2500.0]})[-1].not_tested
    for mistake, cause in (
        ({"kind": "dip"}, "needs a code"),
        ({"kind": "scan", "tones_hz": [120.0]}, "move it"),
    ):
        with pytest.raises(InputError, match=cause):
            planned(mistake)


def test_a_bench_with_no_grant_lists_the_severe_tests_as_not_tested(cli):
    steps = cli("run", "miso-campaign", "--bench", "virtual", "--dry-run", "--json").json["steps"]
    left_out = {step["kind"]: step["problem"] for step in steps if step["status"] == "not tested"}
    assert left_out.keys() == {"rocof", "step", "scr-steps", "islanding"}
    assert "a grid_breaker, a load and a second_unit, and the bench has none" in left_out["islanding"]
    assert "Not tested: islanding" in cli("run", "miso-campaign", "--bench", "virtual", "--dry-run").out


@pytest.mark.parametrize(
    ("device", "kind", "code", "requirement", "failing"),
    [
        ("no-inertia", "rocof", "ercot-campaign", "inertia", "inertia by the energy"),
        ("trips-in-a-dip", "dip", "ieee2800", "dip to 0 pu", "trips"),
        ("slips-a-pole", "scr-steps", "miso-campaign", "SCR steps", "first at SCR 1.5:"),
        ("collapses-when-islanded", "islanding", "miso-campaign", "charging", "voltage in the island"),
        ("limits-one-jump", "step", "miso-campaign", "phase jump", "jump -10 P/theta"),
    ],
)
def test_a_wrong_device_fails_its_own_check(tmp_path, monkeypatch, device, kind, code, requirement, failing):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)
    table = {"campaign": True, "steps": [{"kind": kind, "code": code, "requirement": requirement}]}
    bench = load_bench("simulation", str(WRONG / f"{device}.toml"))
    result = execute(sequence_from(table, tmp_path / "one.toml"), bench, tmp_path / "run", print).result
    assert (result.verdict, result.faults) == ("fail", ())
    (failed,) = (
        each for each in result.checks if each.verdict == "fail" and each.element != "stays connected"
    )
    assert failing in f"{failed.label} {failed.reason}"


def test_a_four_cycle_fault_on_a_weak_grid_is_timed_right_and_is_no_slip(tmp_path, monkeypatch):
    """The fault does not last whole blocks, and the hold outlasts the slip watch's memory of it."""
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)
    fault = {"fault": "three-phase", "voltage_pu": 0.0, "duration_s": 0.066667}
    table = {"steps": [{"kind": "scr-steps", "p_pu": 1.0, "scr": 3.0, "scr_steps": [1.5, 1.2]} | fault]}
    sequence = sequence_from(table, tmp_path / "weak.toml")
    (step,) = execute(sequence, load_bench("virtual-campaign"), tmp_path / "run", print).result.steps
    assert (step.record.device_failure, list(step.findings.doubts)) == (None, [])
