"""What makes a sequence a campaign: its order, its stops, what goes untested, and how sure its limits are."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from analysis.judging.checks import Check
from analysis.judging.codes import Code, Requirement
from analysis.rating import Rating
from harness import BenchCannot, InputError, Program, Segment
from harness.assessment import Assessment, Result
from harness.assessment.report import render_report
from harness.benches.file import load_bench
from harness.configuration import builtin, toml_file
from harness.configuration.code_file import load_code
from harness.runs.plan import plan_steps
from harness.runs.runner import execute
from harness.runs.sequence_file import sequence_from
from harness.runs.severity import severity_of
from instruments.limits import EventLimits
from sequences.kind import find_kind
from sequences.procedure import Plan
from tests.support.events import GRANT
from tests.support.served_bench import virtual_bench_file, write_toml


def passes(rig):
    rig.check("one", 1, at_least=0)


def step(name, **keys):
    return {"kind": "python", "function": passes, "name": name, **keys}


def campaign(*steps, **keys):
    return sequence_from({"campaign": True, "steps": list(steps)} | keys, Path("test.toml"))


def bench(folder, limits=None, **virtual):
    return load_bench(virtual_bench_file(folder, limits, **virtual))


def as_hardware(definition):
    tables = definition.served(definition.simulation.planned_tables())
    return load_bench(write_toml(definition.path.with_name("hardware.toml"), tables))


DEEP = step("deep", event={"least_voltage_pu": 0.0})
SHALLOW = step("shallow", event={"least_voltage_pu": 0.4})
SWITCHING = step("switching", event={"switch_under_load": True})


def test_severity_is_the_largest_change_of_a_phasor():
    def size(*segments):
        return severity_of(Plan(1, 1, (Program(segments),), EventLimits()), 60.0)[1:]

    assert size(Segment(0.1, voltage_pu=(1, 0.3, 1))) == (0.7, 0)
    assert size(Segment(1, angle_rad=math.pi / 3), Segment(1)) == (1, 0)
    assert size(Segment(2, rocof_hz_per_s=-1.5)) == (0, 3)


def test_only_a_campaign_runs_from_mild_to_severe(tmp_path):
    steps, granted = (SWITCHING, DEEP, step("calm"), SHALLOW), bench(tmp_path, {"events": GRANT})
    ordered = plan_steps(campaign(*steps), granted)
    assert [plan.step.entry.name for plan in ordered] == ["calm", "shallow", "deep", "switching"]
    as_written = plan_steps(campaign(*steps, campaign=False), granted)
    assert [plan.step.entry.name for plan in as_written] == ["switching", "deep", "calm", "shallow"]


@pytest.mark.parametrize(
    ("keys", "is_hardware", "expected"),
    [
        ({}, True, ["stop", "stop"]),
        ({}, False, ["restart", "restart"]),
        ({"campaign": False}, True, ["continue", "stop"]),
        ({"campaign": False}, False, ["continue", "continue"]),
        ({"on_failure": "restart"}, True, ["restart", "restart"]),
    ],
)
def test_hardware_stops_at_a_failure_and_a_simulation_goes_on(tmp_path, keys, is_hardware, expected):
    virtual = bench(tmp_path, {"events": GRANT})
    plans = plan_steps(campaign(step("calm"), DEEP, **keys), as_hardware(virtual) if is_hardware else virtual)
    assert [plan.step.on_failure for plan in plans] == expected


@pytest.mark.parametrize(
    ("needy", "limits", "reason"),
    [
        (DEEP, {}, "grant it under"),
        (step("full", p_pu=1.0), {"power_pu": 0.8}, "power_pu"),
        ({"kind": "step", "code": "miso"}, {"phase_jump_deg": 5}, "phase_jump_deg"),
    ],
)
def test_what_the_bench_cannot_do_is_left_out_of_a_campaign_and_refused_elsewhere(
    tmp_path, needy, limits, reason
):
    tight = bench(tmp_path, limits)
    first, *others = plan_steps(campaign(needy, step("calm")), tight)
    assert (first.step.entry.name, first.not_tested) == ("calm", "")
    assert all(reason in plan.not_tested and plan.bench_time_s == 0 for plan in others)
    with pytest.raises(InputError, match=reason):
        plan_steps(campaign(needy, step("calm"), campaign=False), tight)
    with pytest.raises(BenchCannot, match="no step"):
        plan_steps(campaign(needy), tight)


def test_a_campaign_does_not_make_do_without_the_codes_impedance(tmp_path):
    sequence = campaign({"kind": "step", "code": "miso"}, step("calm"))
    plans = plan_steps(sequence, bench(tmp_path, test_impedances_pu=[[0.01, 0.1]]))
    assert "no step near" in plans[-1].not_tested


def test_a_step_that_is_not_tested_keeps_the_run_from_passing(tmp_path):
    sequence, ungranted = campaign(DEEP, step("calm")), bench(tmp_path)
    run = execute(sequence, ungranted, tmp_path / "run", print)
    stored = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))
    assert [(each["name"], each["status"]) for each in stored["steps"]] == [
        ("calm", "done"),
        ("deep", "not tested"),
    ]
    assert stored["headline"] == "inconclusive (1 of 2 steps not tested)"
    assert "least_voltage_pu = 0" in run.report.read_text(encoding="utf-8")
    assert (run.folder.steps_to_resume(), run.folder.changes()) == ([], [])
    assert execute(sequence, ungranted, tmp_path / "run", print, resume=True).result.verdict == "inconclusive"


def judged(confirmed, verdict):
    requirement = Requirement(
        kind="python", p_pu=0.5, source="a <draft>", confirmed=confirmed, ours=("p_pu",)
    )
    check = Check("own", "python", "time", verdict, None, None, "", requirement=requirement.title())
    return Result(
        "title",
        Rating(f0_hz=60, s_base_va=1e4, v_base_v=400),
        (Assessment("step", find_kind("python").kind, (check,), None),),
        (Code(name="own", source="the text", requirements=(requirement,)),),
        None,
    )


@pytest.mark.parametrize(
    ("confirmed", "verdict", "headline"),
    [
        ("no", "pass", "pass (on unconfirmed limits)"),
        ("second-hand", "pass", "pass (on limits known at second hand)"),
        ("first-hand", "pass", "pass"),
        (None, "pass", "pass"),
        ("no", "fail", "fail"),
    ],
)
def test_the_headline_says_how_sure_the_limits_of_a_pass_are(confirmed, verdict, headline):
    result = judged(confirmed, verdict)
    page, (listed,) = render_report(result), result.to_dict()["requirements"]
    assert f"<strong>{headline}</strong>" in page
    assert "a &lt;draft&gt;" in page
    assert "p_pu = 0.5" in page
    assert any("Not confirmed" in remark for remark in result.remarks) == (confirmed == "no")
    assert (listed["source"], listed["confirmed"], listed["ours"]) == ("a <draft>", confirmed, {"p_pu": 0.5})
    assert replace(result, steps=()).headline == "not judged"


def test_the_headline_of_a_pass_says_that_a_requirement_had_no_test():
    result = judged("no", "pass")
    (code,) = result.codes
    more = (*code.requirements, code.requirements[0].model_copy(update={"id": "another"}))
    result = replace(result, codes=(code.model_copy(update={"requirements": more}),))
    assert result.headline == f"pass (on part of {code.name}, on unconfirmed limits)"


def test_a_copy_that_calls_a_limit_confirmed_is_not_the_built_in(tmp_path):
    table = toml_file.read_table(builtin.find("codes", "aemo"))
    table["requirements"][0]["confirmed"] = "first-hand"
    assert load_code(write_toml(tmp_path / "copy.toml", table)).name == "aemo (edited)"
    table["requirements"][0]["ours"] = ["peak"]
    with pytest.raises(InputError, match="'peak' is not a key"):
        load_code(write_toml(tmp_path / "copy.toml", table))
