"""`analyze`, `step` and `envelope`, on files whose answers are known."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from analysis.frequency.response import ELEMENTS
from harness.configuration.builtin import find
from tests.support.jumps import first_order, prescribed, recorded, saved
from tests.support.other_tools import (
    BASES,
    TONES_HZ,
    capture,
    jacobian_of,
    true_impedance_pu,
    true_jacobian,
    worst_error,
    write_csv,
)

ERCOT = find("codes", "ercot").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    return [write_csv(folder / name, capture(name)) for name in ("phase", "magnitude")]


@pytest.fixture(scope="module")
def jump(tmp_path_factory):
    return saved(recorded(prescribed(first_order(0.1j), 1.0, 0, -3)), tmp_path_factory.mktemp("jump") / "dip")


def test_analyze_gives_the_jacobian_and_no_verdict_without_a_code(cli, scan):
    outcome = cli("analyze", *scan, *BASES, "--json")
    result = outcome.json
    assert (outcome.status, result["verdict"], result["checks"]) == (0, None, [])
    assert result["frequency_hz"] == pytest.approx(TONES_HZ)
    assert worst_error(jacobian_of(result), true_jacobian(TONES_HZ)) < 1e-3
    assert result["sigma"].keys() == ELEMENTS.keys()
    assert result["operating_point"] == pytest.approx({"V": 1, "P": 1, "Q": 0}, abs=1e-3)
    assert result["derived"]["x_over_r"]["value"] == pytest.approx(6, rel=0.01)
    assert (result["format_version"], "-I = Y V" in result["conventions"]) == (2, True)


def test_analyze_judges_only_the_requirement_whose_dispatch_it_has(cli, scan):
    outcome = cli(
        "analyze", *scan, *BASES, "--code", "ercot", "--tones", ",".join(map(str, TONES_HZ)), "--json"
    )
    assert outcome.status == 3
    assert [check["verdict"] for check in outcome.json["checks"]] == ["inconclusive", "pass"]
    assert [step["element"] for step in outcome.json["predicted_steps"]] == ["Q/V"]
    assert "no step test of Q/V" in outcome.json["gaps"][0]


def test_a_prediction_alone_makes_no_pass(cli, scan):
    outcome = cli("analyze", *scan, *BASES, "--code", "entsoe")
    assert (outcome.status, "only a step test can decide" in outcome.out) == (3, True)


def test_an_impedance_in_the_data_is_taken_out(cli, scan):
    result = cli("analyze", *scan, *BASES, "--impedance-in-data", "0.02,0.1", "--json").json
    assert worst_error(jacobian_of(result), true_jacobian(TONES_HZ)) < 1e-3
    impedance_pu = np.linalg.inv(np.array(result["admittance_pu"]) @ [1, 1j])
    assert impedance_pu[:, 1, 0] == pytest.approx(true_impedance_pu(TONES_HZ)[:, 1, 0] - 0.1, abs=1e-3)
    assert result["terminals"]["operating_point"] == pytest.approx(
        {"V": abs(1.02 + 0.1j), "P": 1.02, "Q": 0.1}, abs=1e-3
    )


def test_step_gives_figures_and_judges_only_when_told_the_impedance(cli, jump):
    bare = cli("step", jump, *BASES, "--json")
    assert (bare.status, bare.json["kind"], bare.json["checks"]) == (0, "magnitude", [])
    assert (bare.json["jump"], bare.json["peak_pu"]) == pytest.approx((-3, 0.1), rel=1e-3)
    unfiltered = cli("step", jump, *BASES, "--window", 0, "--json").json
    assert unfiltered["rise_s"] == pytest.approx(0.003 * math.log(10), abs=5e-5)
    unsure = cli("step", jump, *BASES, "--code", "ercot", "--json")
    assert (unsure.status, {each["verdict"] for each in unsure.json["criteria"]}) == (3, {"inconclusive"})
    for impedance, status in ("code", 0), ("none", 0), ("0.05,0.33", 3):
        assert cli("step", jump, *BASES, "--code", "ercot", "--impedance-in-data", impedance).status == status


def test_a_user_s_code_is_judged_and_its_text_stays_text(cli, jump):
    strict = ERCOT.replace('"ercot"', '"<b>$ours$</b>"').replace("peak_pu = 0.03", "peak_pu = 0.2")
    Path("ours.toml").write_text(strict, encoding="utf-8-sig", newline="\r\n")
    outcome = cli(
        "step", jump, *BASES, "--code", "ours.toml", "--impedance-in-data", "none", "--out", "out", "--json"
    )
    assert (outcome.status, outcome.json["checks"][0]["margin_db"]) == (1, pytest.approx(-6.02, abs=0.01))
    assert json.loads(Path("out/result.json").read_bytes()) == outcome.json
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$ours$" in page
    assert "<b>$" not in page
    assert "Virtual bench" not in page


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["analyze", "SCAN", "--f0", 60], "--s-base, --v-base"),
        (["analyze", "SCAN", *BASES, "--f0", "nan"], "--f0 must be a positive number"),
        (["analyze", "absent.csv", *BASES], "absent.csv"),
        (["analyze", "."], "not a run folder"),
        (["export", "JUMP"], "is a file, not a run folder"),
        (["verify", "JUMP"], "is a file, not a run folder"),
        (["analyze", "SCAN", *BASES, "--tones", "2;x"], "--tones"),
        (["analyze", "SCAN", *BASES, "--code", "nerc"], "built-in codes (aemo, "),
        (["analyze", "SCAN", *BASES, "--impedance-in-data", "code"], "needs --code"),
        (["analyze", "SCAN", *BASES, "--impedance-in-data", "0.3"], "R,X"),
        (["analyze", "SCAN", *BASES, "--impedance-in-data", ""], "R,X"),
        (["analyze", "SCAN", *BASES, "--operating-point", "1,1,0"], "does not apply"),
        (["step", "JUMP", *BASES, "--code", "aemo"], "magnitude jump"),
        (["step", "JUMP", *BASES, "--jump", 0], "out of range"),
        (["step", "JUMP", *BASES, "--jump", 3], "with its sign: --jump -3"),
        (["step", "JUMP", *BASES, "--window", 5], "window_s"),
        (["step", "JUMP", *BASES, "--reactance", 0.2], "entsoe"),
        (["step", "JUMP", *BASES, "--v-base", 48000], "--v-base"),
        (["step", "JUMP", *BASES, "--tolerances", "1,2"], "four numbers"),
        (["report", ".", "--out", "capture.h5"], ".html"),
    ],
)
def test_bad_input_gets_one_line(cli, scan, jump, arguments, words):
    files = {"SCAN": scan, "JUMP": [jump]}
    outcome = cli(*(part for argument in arguments for part in files.get(argument, [argument])))
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert words in outcome.err


def test_envelope(cli):
    reactive = cli("envelope", "ercot", "--json").json["checks"][1]
    expected = {"gain": 1, "lowpass_hz": 32.30, "highpass_hz": 1.592, "crossover_hz": 7.169}
    assert {key: reactive[key] for key in expected} == pytest.approx(expected, rel=5e-4)
    assert (reactive["element"], reactive["band_hz"]) == ("Q/V", pytest.approx([2.473, 20.79], rel=5e-4))
    assert cli("envelope", "aemo", "--json").json["checks"][0]["highpass_hz"] is None
    assert "has no envelope" in cli("envelope", "entsoe").out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("rise_s = 0.016667 ", "rise_s = 16.7 ", "rise_s"),
        ("hold_s = 0.05\n", "", "hold_s or band_start_hz"),
        ("hold_s = 0.05\n", "hold_s = 0.005\n", "has no band"),
        ("peak_pu = 0.2\n", "", "peak_pu"),
        ("jump = [-10.0, 10.0]", "jump = 0", "zero"),
        ('"Q/V"', '"P/theta"', "an id of its own"),
        ("scr =", "src =", "src"),
    ],
)
def test_a_faulty_code_is_refused_when_it_is_loaded(cli, jump, old, new, words):
    Path("ours.toml").write_text(ERCOT.replace(old, new), encoding="utf-8")
    outcome = cli("step", jump, *BASES, "--code", "ours.toml")
    assert (outcome.status, "ours.toml" in outcome.err, words in outcome.err) == (2, True, True)


def test_an_edited_copy_does_not_pass_for_the_built_in(cli):
    for text, name in (ERCOT, "ercot"), (ERCOT.replace("peak_pu = 0.2", "peak_pu = 0.1"), "ercot (edited)"):
        Path("ercot.toml").write_text(text, encoding="utf-8")
        assert cli("envelope", "ercot.toml", "--json").json["code"] == name


def reference(folder):
    expected = json.loads((folder / "expected.json").read_bytes())
    return expected, (
        "--f0",
        expected["f0_hz"],
        "--s-base",
        expected["s_base_va"],
        "--v-base",
        expected["v_base_v"],
    )


def test_motulator_s_step_measured_and_predicted(cli, reference_data):
    folder = reference_data / "captures/motulator-gfm"
    options = (*reference(folder)[1], "--code", "aemo", "--impedance-in-data", "code", "--json")
    measured = cli("step", folder / "step-phase.csv.gz", *options).json
    assert (measured["kind"], measured["jump"], measured["verdict"]) == (
        "phase",
        pytest.approx(-10, abs=0.01),
        "pass",
    )
    assert measured["peak_pu"] == pytest.approx(0.255, rel=0.02)
    assert measured["rise_s"] == pytest.approx(0.0066, abs=0.0003)
    scanned = cli("analyze", folder / "phase.csv.gz", folder / "magnitude.csv.gz", *options).json
    (predicted,) = scanned["predicted_steps"]
    assert predicted["peak_pu"] == pytest.approx(0.255, rel=0.08)
    assert predicted["rise_s"] == pytest.approx(0.0066, abs=0.0015)
    assert (scanned["verdict"], predicted["would"]) == ("fail", "pass")


@pytest.mark.parametrize(("name", "tolerance"), [("stiff-60hz", 0.001), ("weak-noisy-50hz", 0.015)])
def test_reference_captures_from_the_command_line(cli, reference_data, name, tolerance):
    folder = reference_data / "captures" / name
    expected, bases = reference(folder)
    result = cli("analyze", *folder.glob("*.csv.gz"), *bases, "--code", "ercot", "--json").json
    assert worst_error(jacobian_of(result), jacobian_of(expected)) < tolerance
    assert result["checks"][1]["margin_db"] == pytest.approx(expected["ercot_q_margin_db"], abs=0.5)
    behind = jacobian_of({"jacobian": expected["jacobian_behind_scr3_xr6"]})
    assert worst_error(jacobian_of(result["behind_test_impedance"]["P/theta"]), behind) < tolerance
