"""The results and the report of runs on the virtual bench."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import run_sequence
from harness.assessment import assess_run, writing
from harness.assessment.report import render_report
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import virtual_bench_file, write_toml

SCAN = {"kind": "scan", "mode": "fixed", "tones": 16, "code": "ercot"}
STEP = {"kind": "step", "code": "ercot"}


def run(folder, steps, **virtual):
    sequence = write_toml(folder / "trial.toml", {"steps": steps})
    return run_sequence(sequence, bench=virtual_bench_file(folder, **virtual), out=folder / "run")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    steps = [SCAN | {"element": "Q/V"}, STEP | {"element": "Q/V"}]
    return run(tmp_path_factory.mktemp("reference"), steps, device="gfm-reference")


@pytest.fixture
def folder(finished, tmp_path):
    return RunFolder(shutil.copytree(finished.folder.path, tmp_path / "copy"))


def text_of(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def test_the_reference_design_s_domains_disagree_and_the_report_says_so_first(finished):
    assert [(check.domain, check.verdict) for check in finished.result.checks] == [
        ("frequency", "pass"),
        ("time", "fail"),
        ("time", "fail"),
    ]
    page = finished.report.read_text(encoding="utf-8")
    top = text_of(page[: page.index("<table")])
    assert re.search("Virtual bench.* fail .*The domains disagree on ercot Q/V.*only part of ercot", top)
    assert "no scan or step test of P/theta" in top
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_everything_is_recomputed_from_the_captures_and_nothing_is_written(cli, folder):
    stored = json.loads((folder.path / "result.json").read_bytes())
    (folder.path / "result.json").unlink()
    outcome = cli("analyze", folder.path, "--json")
    assert (outcome.status, outcome.json) == (1, stored)
    assert stored["scan"] == stored["steps"][0]["name"]
    assert stored["jacobian"] == stored["steps"][0]["jacobian"]
    assert stored["steps"][1]["peak_pu"] == pytest.approx(stored["predicted_steps"][0]["peak_pu"], rel=0.15)
    assert not (folder.path / "result.json").exists()


def test_a_capture_of_a_virtual_run_is_still_marked_on_its_own(cli, finished):
    capture = finished.folder.steps()[1].captures[0]
    result = cli("step", capture, "--f0", 60, "--s-base", 30e3, "--v-base", 400, "--json").json
    assert (result["virtual"], result["kind"]) == (True, "magnitude")


def test_a_run_is_judged_by_another_code(cli, folder):
    checks = cli("analyze", folder.path, "--code", "entsoe", "--json").json["checks"]
    assert [(check["code"], check["verdict"]) for check in checks] == [("entsoe", "inconclusive")] * 2
    assert "the dispatch was P = 1.00" in checks[0]["reason"]
    assert cli("analyze", folder.path, "--code", "aemo").status == 2
    assert "--f0 does not apply" in cli("analyze", folder.path, "--f0", 50).err


def test_an_earlier_report_is_kept_only_if_it_differs(cli, folder):
    written = (folder.path / "report.html").read_bytes()
    (folder.path / "report.html").write_text("signed", encoding="utf-8")
    assert cli("report", folder.path).status == 0
    assert (folder.path / "report.1.html").read_text(encoding="utf-8") == "signed"
    assert (folder.path / "report.html").read_bytes() == written
    assert not (folder.path / "result.1.json").exists()


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:9000])])
def test_a_step_whose_captures_are_lost_is_inconclusive(folder, damage):
    damage(folder.steps()[0].captures[0])
    check = assess_run(folder).checks[0]
    assert (check.element, check.domain, check.verdict, check.margin_db) == (
        "Q/V",
        "frequency",
        "inconclusive",
        None,
    )
    assert ".h5" in check.reason


def test_a_fault_stands_at_the_top_and_its_step_is_inconclusive(folder):
    folder.log("step fault", step=0, error="a sample was <lost>")
    folder.log("step started", step=1)
    folder.log("shutdown", problems=["the relay is <closed>"])
    result = assess_run(folder)
    assert [check.verdict for check in result.checks[:2]] == ["inconclusive"] * 2
    page = render_report(result)
    assert "the relay is &lt;closed&gt;" in page[: page.index("<table")]
    assert "did not finish: a sample was &lt;lost&gt;" in page


def test_with_no_test_impedance_the_step_is_inconclusive_beside_its_prediction(tmp_path):
    done = run(tmp_path, [SCAN | {"code": "aemo"}, STEP | {"code": "aemo"}], test_impedances_pu=[])
    assert [check.verdict for check in done.result.checks] == ["pass", "inconclusive"]
    assert "no jump was made" in done.result.checks[1].reason
    assert not done.folder.steps()[1].captures
    assert re.search(
        "Would pass.*Predicted step: not a measurement", text_of(done.report.read_text(encoding="utf-8"))
    )


def test_steps_on_the_controller_bench_with_and_without_a_code(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    done = run(tmp_path, [STEP, {"kind": "step", "phase_deg": 4, "p_pu": 0.5}], kind="controller")
    assert [check.verdict for check in done.result.checks] == ["pass"] * 4
    free = done.result.to_dict()["steps"][4]
    assert (free["jump_kind"], free["jump"], free["checks"]) == ("phase", 4, [])
    assert free["peak_pu"] == pytest.approx(0.21, abs=0.03)
