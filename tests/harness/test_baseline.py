"""A run against its baseline."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import EXACT_SENSORS, ORDINARY_SENSORS
from harness.assessment import Assessment
from harness.assessment.baseline import Baseline
from harness.assessment.regression import hold_against
from harness.assessment.tolerance import Tolerances
from harness.assessment.tracked import Tracked
from harness.configuration.device_file import load_model
from harness.runs.baseline import refuse_other_world
from harness.storage.evidence.lab_record import Equipment
from sequences.findings import Evidence, Figure, Findings
from sequences.kind import find_kind
from tests.support.firmware_trials import compared, measured
from tests.support.routine import bench_file, own_sequence, read, run_with

DATA = Path(__file__).parents[1] / "data"


def value(number, spread=0.0, **more):
    return Tracked("step", "x", "X", more.pop("unit", "A"), number, number - spread, number + spread, **more)


def change(before, after, *tolerances, **options):
    (moved,) = compared([before], [after], tolerances, **options).moves
    return moved.change


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({"worse": "lower"}, ("worse", "better")),
        ({"worse": "higher"}, ("better", "worse")),
        ({"worse": "either"}, ("worse", "worse")),
        ({"at_least": 5}, ("worse", "better")),
        ({"at_most": 10}, ("better", "worse")),
        ({"at_least": 0, "at_most": 10}, ("better", "worse")),
    ],
)
def test_a_value_has_to_move_by_both_uncertainties_and_the_tolerance(keys, changes):
    before = value(8, 0.1, **keys)
    moved = [change(before, value(8 + by, 0.2, **keys), "x=0.5") for by in (-0.81, -0.79, 0.79, 0.81)]
    assert moved == [changes[0], "same", "same", changes[1]]


def test_errors_cancel_only_on_the_same_sensors():
    before, after = (value(number, 1, repeatability=0.1) for number in (10, 9))
    assert [change(before, after, same_sensors=same) for same in (True, False)] == ["worse", "same"]


def test_an_event_that_no_longer_comes():
    before = value(0.1, 0.01, unit="s", worse="higher")
    assert change(before, replace(before, value=None, low=0.5, high=None)) == "worse"
    assert change(before, replace(before, value=None, low=0.0, high=None)) == "missing"
    assert [change(before, replace(before, value=each, high=None)) for each in (0.11, 0.2)] == [
        "same",
        "missing",
    ]
    assert change(before, replace(before, unit="ms")) == "missing"


@pytest.mark.parametrize(
    ("verdict", "expected"), [("pass", "same"), ("inconclusive", "missing"), ("fail", "worse")]
)
def test_a_check_with_no_number(verdict, expected):
    before = Tracked("step", "rides through", "rides through", verdict="pass")
    assert change(before, replace(before, verdict=verdict)) == expected


def test_a_new_doubt_is_no_pass():
    baseline = Baseline.model_construct(values=(value(1),), in_doubt=("old",))
    verdicts = [hold_against(baseline, [value(1)], [step], True).verdict for step in ("old", "new")]
    assert verdicts == ["pass", "inconclusive"]


def test_a_figure_of_any_kind_follows_the_limit_that_judges_it():
    def values(response_s):
        evidence = Evidence("dip", Rating(f0_hz=50, s_base_va=1e4, v_base_v=400), EXACT_SENSORS, [])
        figure = Figure("response", Reading.around(response_s, 0.001), "s")
        findings = Findings([evidence.judge(figure, at_most=0.05)], {"response_s": figure})
        return Assessment("dip", find_kind("python").kind, tuple(findings.checks), findings).tracked()

    assert compared(values(0.02), values(0.01)).verdict == "pass"
    (finding,) = compared(values(0.02), values(0.03)).findings
    assert "dip: response was 20 ms, and is 30 ms: +10 ms (+50.0 %)" in finding


@pytest.mark.parametrize(
    ("texts", "tracked", "allowed"),
    [
        ([], value(10), 0.2),
        ([], value(0.01, at_most=5), 0.1),
        ([], value(60, at_least=59.9, at_most=60.1), 0.02),
        ([], value(0.0, unit="pu"), 0.001),
        (["100 %"], value(3, unit="dB"), 6.0206),
        (["0.3dB"], value(3, unit="dB"), 0.3),
        (["X = 1.5 A", "5%"], value(10), 1.5),
        (["x=5ms"], value(0.1, unit="s"), 0.005),
    ],
)
def test_tolerances(texts, tracked, allowed):
    assert Tolerances(texts).of(tracked) == pytest.approx(allowed, rel=1e-4)


@given(st.text("x=.,-+e019 %dBAnaif", max_size=9))
def test_any_tolerance_is_read_or_refused(text):
    with suppress(InputError):
        assert 0 <= Tolerances([text]).of(value(10)) < 1e13


def test_lost_inertia_is_named_through_sensors_of_two_per_cent():
    model, bench = load_model("vsm-reference"), {"tolerances": ORDINARY_SENSORS}
    lighter = model.with_parameters(inertia_s=0.8 * model.parameters.inertia_s)
    first, again, lost = (
        measured("scan", each, noise_seed=seed, **bench) for seed, each in enumerate([model, model, lighter])
    )
    assert compared(first, again).verdict == "pass"
    moved = {each.before.name: each for each in compared(first, lost).where("worse")}["inertia_s"]
    assert moved.difference == pytest.approx(-0.2, abs=0.02)


def test_a_regression_exits_1_and_is_kept_with_the_run(cli):
    assert run_with(cli, "old", {"a": 10, "b": 10}).status == 0
    assert run_with(cli, "same", {"a": 9.9, "b": 20, "c": 2}, "--baseline", "old").status == 0
    assert (
        run_with(cli, "wide", {"a": 9, "b": 10}, "--baseline", "old", "--baseline-tolerance", "a=15%").status
        == 0
    )
    lacking = run_with(cli, "lacking", {"a": 10}, "--baseline", "old")
    assert (lacking.status, "and this run does not have it" in lacking.out) == (3, True)

    worse = run_with(cli, "worse", {"a": 9, "b": 10}, "--baseline", "old", "--json")
    assert (worse.status, worse.json["verdict"], worse.json["baseline"]["verdict"]) == (1, "pass", "fail")
    assert [each["difference"] for each in worse.json["baseline"]["values"]] == [-1, 0]
    page = read("worse/report.html")
    assert worse.json["baseline"]["findings"][0].removeprefix("Regression: ") in page

    shutil.rmtree("old")
    Path("worse/report.html").unlink()
    assert (cli("report", "worse").status, cli("analyze", "worse").status) == (0, 1)
    assert read("worse/report.html") == page
    Path("worse/inputs/baseline.json").write_text("{", encoding="utf-8")
    assert (cli("verify", "worse").status, cli("analyze", "worse").status) == (1, 3)


def test_a_resumed_run_keeps_its_baseline(cli):
    run_with(cli, "old", {"a": 10})
    run_with(cli, "new", {"a": "stop"}, "--baseline", "old")
    assert "unfinished" in run_with(cli, "x", {"a": 10}, "--baseline", "new").err
    other = "--baseline", "old", "--baseline-tolerance", "90%"
    assert run_with(cli, "new", {"a": 5}, "--resume", *other).status == 2
    assert run_with(cli, "new", {"a": 5}, "--resume").status == 1


def test_what_cannot_be_compared_is_refused_before_the_run(cli):
    def refusal(sequence, *options, bench="simulation"):
        refused = cli("run", sequence, "--bench", bench, "--out", "new", "--baseline", "old", *options)
        assert (refused.status, Path("new").exists()) == (2, False)
        return refused.err

    assert "not a run folder" in refusal("aemo")
    run_with(cli, "old", {"a": 10})
    assert "another sequence" in refusal("aemo")
    assert "p_pu was 0.0, and is 0.2" in refusal(own_sequence({}, "other.toml", p_pu=0.2))
    assert "f0_hz was 60.0, and is 50.0" in refusal("own.toml", bench=bench_file(rating={"f0_hz": 50.0}))
    assert "does not have" in refusal("own.toml", "--baseline-tolerance", "z=1")
    assert "give it in A" in refusal("own.toml", "--baseline-tolerance", "a=1V")
    assert "decimal point" in refusal("own.toml", "--baseline-tolerance", "0,5%")
    with Path("old/inputs/bench.toml").open("a", encoding="utf-8") as file:
        file.write("#")
    assert "not as it was recorded" in refusal("own.toml")


def test_the_stored_form_and_whose_sensors_it_had():
    baseline = Baseline.kept_in(DATA / "baseline-v1")
    assert compared(baseline.values, baseline.values).verdict == "pass"
    with pytest.raises(InputError, match="it was simulated, and this run is measured on hardware"):
        refuse_other_world(baseline, virtual=False)

    def with_sensor(serial_number, **changes):
        record = baseline.provenance.record.model_copy(
            update={"equipment": {"CT": Equipment(serial_number=serial_number)}}
        )
        return baseline.provenance.model_copy(
            update={"record": record, "tolerances": ORDINARY_SENSORS, **changes}
        )

    old = baseline.model_copy(update={"provenance": with_sensor("1")})
    assert old.shares_sensors_with(with_sensor("1", device="new firmware"))
    assert not old.shares_sensors_with(with_sensor("2"))
    assert not old.shares_sensors_with(with_sensor("1", bench="another"))


@pytest.mark.parametrize("name", ["run-v1", "run-v2"])
def test_an_earlier_run_is_a_baseline(cli, name):
    old = Path(shutil.copytree(DATA / name, "old"))
    inputs = Path(shutil.copytree(old / "inputs", "lab"))
    shutil.copy(DATA / "run-v2/inputs/2-steps.py", inputs / "steps.py")
    ran = cli("run", inputs / "sequence.toml", "--bench", inputs / "bench.toml", "--baseline", old, "--json")
    assert json.loads(ran.out)["baseline"]["verdict"] == "pass", ran.out


@pytest.mark.parametrize("limits", [{"at_most": 500}, {"at_least": 0}, {"at_least": 12, "at_most": 16}])
def test_other_limits_hide_no_loss(limits):
    before = value(10, at_most=20)
    (finding,) = compared([before], [value(14, **limits)]).findings
    assert finding == "Not compared: step: X was 10 A, and is 14 A, but its limits have changed."
    assert change(before, value(10, **limits)) == "same"


def test_a_baseline_s_open_interval_hides_no_loss():
    def settling(time_s):
        return replace(value(time_s, 0.002, unit="s", worse="higher"), high=None)

    assert [change(settling(0.32), settling(each)) for each in (0.2, 0.325, 0.5)] == [
        "same",
        "same",
        "missing",
    ]
    never = replace(settling(0.6), value=None)
    assert (change(settling(0.32), never), change(never, never)) == ("missing", "same")


def test_a_regression_and_a_lapsed_calibration_stand_wherever_the_verdict_does(cli):
    bench, names = bench_file(equipment={"CT": {"due": "2020-01-31"}}), "abcd"
    run_with(cli, "runs/old", dict.fromkeys(names, 10), bench=bench)
    run_with(cli, "runs/new", dict.fromkeys(names, 5), "--baseline", "runs/old", bench=bench)
    shutil.move("runs/old", "old")
    watched = cli("watch", "runs/new").out
    assert "PASS, REGRESSION on a virtual bench" in watched
    cli("report", "old", "runs/new", "--out", "both.html")
    cli("index", "runs")
    for text in (watched, read("both.html"), read("runs/index.html")):
        assert "The calibration of CT ran out on 2020-01-31." in text
        assert "regression" in text.lower()
