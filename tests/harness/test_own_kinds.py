"""Kinds of test from outside the package, and codes as lists of requirements."""

import csv
import math
import shutil
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import harness
from analysis.judging.checks import verdict_within
from analysis.reading import Reading
from harness import Figure, Findings, InputError, load_code
from harness.assessment import assess_step
from harness.assessment.report import render_report
from harness.assessment.stored_tests import StoredTests
from harness.reports.plot_parts import thinned
from harness.runs.sequence_file import load_sequence, sequence_from
from sequences import kind as kinds
from sequences.section import Curve, Panel, Plot
from tests.support.served_bench import write_toml

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_kind"
JUMP = {"element": "P/theta", "jump": -10, "peak_pu": 0.2, "rise_s": 0.015, "hold_s": 0.05, "p_pu": 0.5}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("own") / "run"
    return harness.run_sequence(EXAMPLE / "sequence.toml", bench="virtual-controller", out=out)


def code_file(folder, *requirements):
    return write_toml(folder / "ours.toml", {"name": "ours", "source": "us", "requirements": requirements})


def steps_of(folder, **keys):
    return sequence_from({"steps": [{"code": "ours.toml", **keys}]}, folder / "sequence.toml").steps


def test_the_example_is_short():
    assert len((EXAMPLE / "support.py").read_text(encoding="utf-8").splitlines()) < 100


def test_the_example_measures_what_the_device_s_equations_give(run):
    device = harness.load_model("gfm-strong")
    for check, p_pu in zip(run.result.checks, (0.5, -0.5), strict=True):
        slope = harness.linear_response(device, np.array([0.02]), 0.985, p_pu, 0.0).jacobian[0, 1, 0].real
        assert check.value == pytest.approx(-0.03 * slope, rel=0.1)
        assert check.low < check.value < check.high
        assert (check.verdict, check.at_least, check.unit, check.clause) == ("pass", 0.05, "pu", "7.3")
        assert check.label == f"utility voltage support, P {p_pu} support"
    assert run.result.gaps == []


def test_its_plot_figures_and_traces_reach_the_report_and_the_export(run, tmp_path):
    page = run.report.read_text(encoding="utf-8")
    assert (page.count("<img"), page.count("least_support_pu = 0.05")) == (2, 2)
    checks, figures, trace, _ = harness.export(run.result, tmp_path, "csv").files
    assert trace.read_text(encoding="utf-8").startswith("time_s,q_pu")
    for path in (checks, figures):
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        assert [float(row["value"]) for row in rows] == [check.value for check in run.result.checks]


def test_captures_that_never_clip_are_exported_and_read_back(run, tmp_path):
    first = next(path for path in harness.export(run.result, tmp_path).files if path.suffix == ".cfg")
    exported, (stored,) = harness.read_recording(first), run.folder.steps()[0].recordings()
    assert (set(stored.full_scale), exported.full_scale) == ({math.inf}, None)
    assert exported.samples[:] == pytest.approx(stored.samples[:])


def test_a_run_folder_s_code_runs_only_when_it_is_trusted(run, cli, monkeypatch):
    monkeypatch.setattr(kinds, "_loaded", {})
    assert cli("verify", run.folder.path).status == 0
    refused = cli("analyze", run.folder.path)
    assert (refused.status, "--trust-code" in refused.err) == (2, True)
    assert cli("analyze", run.folder.path, "--trust-code", "--json").json == run.result.to_dict()


def test_an_edited_kind_is_never_run(run, tmp_path):
    copy = shutil.copytree(run.folder.path, tmp_path / "copy")
    (copy / "inputs" / "kind-support.py").write_text("raise SystemExit", encoding="utf-8")
    with pytest.raises(InputError, match="not as it was recorded"):
        harness.analyze(copy, trust_code=True)


def test_a_run_is_judged_again_by_other_limits_but_not_by_another_stimulus(run, tmp_path):
    keys = {"kind": f"{EXAMPLE / 'support.py'}:SUPPORT", "p_pu": 0.5, "least_support_pu": 2.0}
    result = harness.analyze(run.folder.path, code=code_file(tmp_path, keys | {"voltage_pu": 0.97}))
    assert [check.verdict for check in result.checks] == ["fail"]
    with pytest.raises(InputError, match="no test for any requirement"):
        harness.analyze(run.folder.path, code=code_file(tmp_path, keys | {"voltage_pu": 0.9}))


def test_an_installed_package_offers_a_kind(monkeypatch):
    offered = [EntryPoint(name, "sequences.kinds.scan:KIND", "") for name in ("scan", "other")]
    monkeypatch.setattr(kinds, "_built_in_folders", dict)
    monkeypatch.setattr(kinds, "entry_points", lambda group, name: [e for e in offered if e.name == name])
    assert kinds.find_kind("Scan").kind.noun == "scan"
    with pytest.raises(InputError, match="is not a Kind with the name 'other'"):
        kinds.find_kind("other")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"kind": "scna"}, r"steps\[1\].kind: there is no kind of test 'scna'.*scan, "),
        ({"kind": f"{EXAMPLE / 'support.py'}:Sag"}, "has no Kind called 'Sag'. It has: SUPPORT"),
        ({"kind": f"{EXAMPLE / 'support.py'}:SUPPORT", "code": "ercot"}, "no requirement for a support test"),
        ({"kind": "pll-trial", "code": "ercot"}, "ercot has no requirement for a PLL trial"),
        ({"kind": "scan", "code": str(EXAMPLE / "utility.toml")}, "utility has no requirement for a scan"),
        ({"kind": "step", "code": "ercot", "requirement": "q/v"}, "Did you mean Q/V"),
    ],
)
def test_what_cannot_be_tested_is_refused(tmp_path, step, cause):
    with pytest.raises(InputError, match=cause):
        load_sequence(write_toml(tmp_path / "sequence.toml", {"steps": [step]}))


def test_lists_expand_and_one_scan_serves_both_directions(tmp_path):
    code = load_code(code_file(tmp_path, JUMP | {"jump": [-10, 10], "p_pu": [0.5, -0.5]}))
    assert {(each.jump, each.p_pu) for each in code.requirements} == {
        (jump, p_pu) for jump in (-10, 10) for p_pu in (0.5, -0.5)
    }
    assert len({step.entry.name for step in steps_of(tmp_path, kind="step")}) == 4
    assert [step.entry.p_pu for step in steps_of(tmp_path, kind="scan")] == [0.5, -0.5]
    (only,) = steps_of(tmp_path, kind="step", requirement="P/theta, jump +10, P -0.5")
    assert (only.requirement.jump, only.entry.p_pu) == (10, -0.5)


@pytest.mark.parametrize(
    ("requirements", "cause"),
    [
        ([JUMP | {"p_pu": []}], "from 1 to 1000"),
        ([JUMP | {"p_pu": [0.5, 0.5]}], "two requirements are called P/theta, P 0.5"),
        ([JUMP | {"rise_s": [0.01, 0.02]}], r"requirements\[1\].rise_s"),
        ([JUMP | {"varied": ["nothing"]}], "varied"),
        ([JUMP | {"kind": "python"}], "cannot set limits"),
        ([JUMP, JUMP | {"kind": "dipp"}], r"requirements\[2\].kind: there is no kind"),
    ],
)
def test_a_faulty_list_of_requirements_is_refused(tmp_path, requirements, cause):
    with pytest.raises(InputError, match=cause):
        load_code(code_file(tmp_path, *requirements))


@pytest.mark.parametrize(
    ("reading", "verdict"),
    [
        (Reading(1.5, 1.0, 2.0), "pass"),
        (Reading(1.1, 0.9, 1.3), "inconclusive"),
        (Reading(0.8, 0.7, 0.9), "fail"),
        (Reading(math.inf, 3.0, math.inf), "fail"),
        (Reading(math.inf, 1.5, math.inf), "inconclusive"),
        (Reading.around(math.nan, 0.1), "inconclusive"),
        (Reading.around(1.5, math.nan), "inconclusive"),
        (Reading(5.0, 1.2, 1.3), "inconclusive"),
        (Reading.around(2.5, -1.0), "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(reading, verdict):
    assert verdict_within(reading, 1.0, 2.0) == verdict


def test_a_long_curve_keeps_its_peaks():
    y = np.zeros(100_001)
    y[[777, 100_000]] = 5, -3
    _, kept = thinned(np.arange(len(y)), y)
    assert (kept.min(), kept.max()) == (-3, 5)
    assert len(kept) <= 2000


HALF = Figure("half", Reading.around(0.5, 0.01), "pu")


def assessed_by(run, assess):
    """The run's result, had its first step been assessed by this function."""
    step = run.folder.steps()[0]
    test = StoredTests(run.folder).of(step)
    test = test._replace(kind=replace(test.kind, assess=assess))
    return replace(run.result, steps=(assess_step(run.folder, step, test),))


@pytest.mark.parametrize(
    ("assess", "cause"),
    [
        (lambda e: None, "returned None"),
        (lambda e: sys.exit(0), "SystemExit"),
        (lambda e: Findings([True]), "True is no Check"),
        (lambda e: Findings(e.judge(HALF, 0)), "give a list"),
        (lambda e: Findings([e.judge(HALF, 0)], {"half": 0.5}), "0.5 is no Figure"),
        (lambda e: Findings([e.judge(HALF, 0)], doubts="clipped"), "give a list"),
        (lambda e: Findings([e.judge(HALF, 0)], traces={"z": [1j]}), "real numbers"),
        (lambda e: Findings([e.judge(Figure("half", 0.5, "pu"), 0)]), "0.5 is no Reading"),
        (lambda e: Findings([e.judge(Figure("gain", Reading.around(math.inf, 0), ""), 0)]), "inf"),
    ],
)
def test_a_mistake_in_an_assessment_makes_its_step_inconclusive(run, assess, cause):
    result = assessed_by(run, assess)
    assert result.to_dict()["verdict"] == "inconclusive"
    assert cause in result.checks[0].reason


def test_no_check_passes_beside_a_doubt(run):
    result = assessed_by(run, lambda e: Findings([e.judge(HALF, 0), e.judge(HALF, 1)], doubts=["clipped"]))
    assert [check.verdict for check in result.checks[:2]] == ["inconclusive", "fail"]


def test_a_bad_plot_leaves_the_doubts_in_the_report(run):
    plot = Plot("uneven", [Panel("", "", [Curve("", np.zeros(2), np.zeros(3))])])
    page = render_report(assessed_by(run, lambda e: Findings(plots=[plot], doubts=["a hot probe"])))
    assert "cannot be drawn" in page
    assert "hot probe" in page


def test_every_trace_is_exported_whatever_its_name(run, tmp_path):
    names = {"=1+1": "x_1_1", "_q": "x_q", "step": "step_2", "Δ P": "x__P", "θ P": "x__P_2"}
    traces = {name: [float(number)] for number, name in enumerate(names)}
    harness.export(assessed_by(run, lambda e: Findings(traces=traces)), tmp_path, ["csv", "mat"])
    variables = scipy.io.loadmat(next(tmp_path.glob("001*.mat")))
    assert [variables[name].item() for name in names.values()] == [0, 1, 2, 3, 4]
    assert next(tmp_path.glob("001*.csv")).read_text(encoding="utf-8").startswith("'=1+1,_q,")
