"""The plugin as a lab uses it: from another pytest, in a folder that `gridbench init` wrote."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.runs.baseline import baseline_of_test
from tests.support.routine import HOSTILE
from tests.support.served_bench import QUICK_SCAN, served_bench, virtual_bench_file, write_toml

QUICK = f"""
import pytest
from harness.assessment import writing
writing.write_report = lambda result, path: None  # plots are slow
SCAN = {{key: value for key, value in {QUICK_SCAN}.items() if key != "kind"}}
"""


@pytest.fixture
def lab(cli):
    assert cli("init", ".").status == 0

    def run_pytest(*options, tests=None):
        if tests:
            Path("test_compliance.py").write_text(QUICK + tests, encoding="utf-8")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--junitxml=junit.xml",
            "-p",
            "no:hypothesispytest",
            *options,
        ]
        said = subprocess.run(command, capture_output=True, text=True, timeout=200).stdout
        return said, {case.get("name"): case for case in ElementTree.parse("junit.xml").iter("testcase")}

    return run_pytest


def outcome(case):
    return next((f"{part.tag}: {part.text}" for part in case if part.tag != "properties"), "passed")


def test_without_the_option_tests_skip_and_nothing_heavy_loads(lab):
    Path("test_other.py").write_text(
        "import sys\ndef test_light():\n    assert not {'numpy', 'pydantic', 'click'} & set(sys.modules)\n",
        encoding="utf-8",
    )
    _, cases = lab()
    assert outcome(cases.pop("test_light")) == "passed"
    assert len(cases) == 2
    assert all("skipped" in outcome(case) and "add --bench" in outcome(case) for case in cases.values())


def test_verdicts_properties_and_missing_roles(lab, tmp_path):
    tests = """
def test_passes(bench): bench.scan(**SCAN)
def test_inconclusive(bench): bench.step(code="ercot", element="P/theta")
def test_own_step(bench): bench.run("own.toml")
def test_fails(bench): bench.scan(**SCAN | {"code": "harsh.toml"})
def test_judges_nothing(bench): bench.scan(mode="fixed", tones_hz=[10, 20])
@pytest.mark.bench_roles("test_impedance")
def test_marked(bench): assert False
def test_needs_a_dsp(bench): bench.run("sweep.toml")
def ride(rig):
    with rig.event():
        rig.check("one", 1, at_least=0)
def test_event(bench): bench.call(ride, event={})
def test_needs_a_grant(bench): bench.call(ride, event={"least_voltage_pu": 0})
"""
    harsh = {"element": "Q/V", "jump": -3, "peak_pu": 0.3, "rise_s": 0.0167, "hold_s": 0.1, "p_pu": 1}
    write_toml(Path("harsh.toml"), {"name": "harsh", "source": "a test", "requirements": [harsh]})
    soak = {"kind": "python", "function": "my_steps.py:soak"}
    write_toml(Path("own.toml"), {"steps": [soak | {"arguments": {"seconds": 0.1, "highest_current_a": 40}}]})
    Path("sweep.toml").write_text('[[steps]]\nkind = "impedance-sweep"', encoding="utf-8")
    said, cases = lab("--bench", virtual_bench_file(tmp_path, test_impedances_pu=[]), tests=tests)
    assert outcome(cases["test_passes"]) == "passed", said
    properties = {item.get("name"): item.get("value") for item in cases["test_passes"].iter("property")}
    assert (properties["gridbench.verdict"], properties["gridbench.virtual"]) == ("pass", "True")
    assert (Path(properties["gridbench.folder"]) / "result.json").is_file()
    assert outcome(cases["test_inconclusive"]).startswith("failure: ercot P/theta (time): INCONCLUSIVE")
    assert outcome(cases["test_own_step"]) == "passed"
    assert all(
        word in outcome(cases["test_fails"])
        for word in ("failure", "Q/V", "margin -10.", " Hz", "report.html")
    )
    assert outcome(cases["test_judges_nothing"]).startswith("failure: nothing was judged")
    assert "needs a test_impedance" in outcome(cases["test_marked"])
    assert "skipped" in outcome(cases["test_needs_a_dsp"])
    assert outcome(cases["test_event"]) == "passed"
    assert "skipped" in outcome(cases["test_needs_a_grant"])
    assert "the bench was VIRTUAL" in said


def test_workers_take_turns_and_stop_after_a_failed_shutdown(lab, tmp_path):
    tests = "@pytest.mark.parametrize('number', range(4))\ndef test_scan(bench, number): bench.scan(**SCAN)\n"
    with served_bench(tmp_path, timeout_s=0.5) as served:
        source = served.bench.scpi["source"]

        def look():
            if source.received.count("OUTP 1") == 3:
                served.bench.inject("scpi_down")
            else:
                served.bench.plant.call_at(served.bench.plant.time_s + 0.1, look)

        served.bench.call_at(0.1, look)
        said, cases = lab("--bench", served.file, "-n", "2", tests=tests)
    outcomes = sorted(outcome(case) for case in cases.values())
    assert outcomes[2:] == ["passed"] * 2, said
    assert sum("had a fault in the run" in text for text in outcomes) == 1
    assert len(list(Path("runs").iterdir())) == 3
    assert "Captured stderr" not in said, "a captured alarm is lost if pytest is killed"


def test_a_user_s_analysis_py_is_named(lab, cli):
    Path("analysis.py").write_text("", encoding="utf-8")
    _, cases = lab("--bench", "bench.toml")
    assert all("analysis.py is in the way" in outcome(case) for case in cases.values())
    command = Path(sys.executable).with_name("gridbench")
    assert (
        subprocess.run([command, "run", "sequence.toml", "--bench", "bench.toml", "--dry-run"]).returncode
        == 0
    )


def test_init_overwrites_nothing(lab, cli):
    assert "nothing is overwritten" in cli("init", ".").err


def test_a_session_is_the_baseline_of_the_next(lab, cli):
    tests = f"""
def measure(rig, name):
    rig.check(name, float(open("value").read()) if name != "steady" else 3, at_least=1)
def test_two_calls(bench):
    bench.call(measure, arguments={{"name": "steady"}})
    bench.call(measure, arguments={{"name": {HOSTILE!r}}}, check=False)
"""
    options = "--bench", "simulation", "--bench-record", f"firmware={HOSTILE}"
    Path("value").write_text("10", encoding="utf-8")
    said, cases = lab(*options, tests=tests)
    assert outcome(cases["test_two_calls"]) == "passed", said

    Path("value").write_text("8", encoding="utf-8")
    said, cases = lab(*options, "--baseline", "runs", tests=tests + "def test_new(bench): bench.scan(**SCAN)")
    assert outcome(cases["test_two_calls"]).startswith("failure: Regression: "), said
    assert "has no run of test_compliance.py::test_new" in outcome(cases["test_new"])
    properties = {item.get("name"): item.get("value") for item in cases["test_two_calls"].iter("property")}
    assert properties["gridbench.record.firmware"] == HOSTILE
    numbers = {name: float(text) for name, text in properties.items() if name.startswith("gridbench.value.")}
    assert numbers == {"gridbench.value.measure.steady": 3, f"gridbench.value.measure #2.{HOSTILE}": 8}

    listed = cli("index", "--json").json["runs"]
    assert [run["outcome"] for run in listed] == ["pass", "pass", "pass", "regression"]
    # The run that regressed is not the next one's baseline.
    assert baseline_of_test(Path("runs"), listed[3]["test"]).name == listed[1]["folder"]
