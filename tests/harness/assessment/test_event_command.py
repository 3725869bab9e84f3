"""`gridbench event`, and what `gridbench step` says of one direction."""

import json
from dataclasses import replace

import numpy as np
import pytest

import harness
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.ramp_limits import RampRequirement
from harness.assessment.events import assess_event
from sequences.kinds.jump.procedure import JumpTest
from sequences.kinds.rocof.procedure import RampTest
from tests.support.event_trials import rig_for
from tests.support.served_bench import write_toml
from tests.support.swing_ramps import ramp_recording, rating_at

BASES = ("--f0", 60, "--s-base", 1e5, "--v-base", 400)


def saved(path, recording):
    time_s = np.arange(len(recording.samples)) / recording.sample_rate_hz
    rows = np.column_stack([time_s, recording.samples[:]])
    np.savetxt(path, rows, "%.7g", ",", header="t,va,vb,vc,ia,ib,ic", comments="")
    return path


def code_file(folder, **requirement):
    return write_toml(
        folder / "code.toml", {"name": "ours", "source": "a test", "requirements": [requirement]}
    )


@pytest.fixture(scope="module")
def ramp(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("event") / "ramp.csv", ramp_recording(hold_s=1.0, rate_hz=2000))


def test_a_ramp_is_found_and_reported(cli, ramp, tmp_path):
    outcome = cli("event", ramp, *BASES, "--json", "--out", tmp_path / "out")
    found = outcome.json
    assert (outcome.status, found["kind"], found["checks"]) == (0, "rocof", [])
    assert found["figures"]["inertia_s"].keys() == {"value", "low", "high", "unit"}
    assert found["figures"]["rocof_hz_per_s"]["value"] == pytest.approx(-0.5, rel=0.01)
    assert "Inertia by the energy" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert harness.analyze_event(ramp, rating_at(60)).to_dict()["figures"] == found["figures"]


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"inertia_s": 5}, "fail", "at least 5 s"),
        ({}, "inconclusive", "no ramp from 59.5 to 60 Hz"),
        ({"inertia_s": 5, "rocof_hz_per_s": 1}, "inconclusive", "the test asks for 1"),
        ({"inertia_s": 5, "p_pu": 0.5}, "inconclusive", "the dispatch was P = 0.10"),
    ],
)
def test_a_part_of_a_profile_can_fail_and_cannot_pass(ramp, tmp_path, changes, verdict, reason):
    asked = {"kind": "rocof", "rocof_hz_per_s": 0.5, "deviations_hz": [-0.5, 0], "p_pu": 0.1, "inertia_s": 3}
    (check,) = harness.analyze_event(ramp, rating_at(60), code=code_file(tmp_path, **asked | changes)).checks
    assert (check.verdict, reason in check.reason) == (verdict, True)


@pytest.mark.parametrize(("grid_pu", "verdict"), [(0.0, "fail"), (0.3, "inconclusive")])
def test_a_stated_impedance_that_the_data_rule_out_is_a_doubt(tmp_path, grid_pu, verdict):
    asked = {"kind": "rocof", "rocof_hz_per_s": 0.5, "deviations_hz": [-0.5, 0], "p_pu": 0.1, "inertia_s": 8}
    code = harness.load_code(code_file(tmp_path, **asked))
    (check,) = assess_event(ramp_recording(grid_pu=grid_pu), rating_at(60), code, "none").checks
    assert (check.verdict, "was stated" in check.reason) == (verdict, grid_pu > 0)


def test_a_whole_profile_in_a_file_passes(tmp_path):
    asked = {"kind": "rocof", "rocof_hz_per_s": 4, "hold_s": 2, "p_pu": 0.5, "scr": 10, "inertia_s": 2.5}
    asked |= {"settling_band_pu": 0.01, "droop_tolerance_pu": 0.05, "least_damping": 0.3}
    rig = rig_for(harness.load_model("gfm-storage"), RampRequirement(**asked))
    RampTest().run(rig, RampRequirement(**asked))
    thinned = replace(rig.recordings[0], sample_rate_hz=2000, samples=rig.recordings[0].samples[::5])
    path, code = saved(tmp_path / "ramps.csv", thinned), code_file(tmp_path, **asked)
    result = harness.analyze_event(path, rig.facts.rating, code=code)
    assert [check.verdict for check in result.checks] == ["pass"] * 4


def test_no_event_and_a_code_without_one_are_refused(cli, ramp, tmp_path):
    steady = cli("event", saved(tmp_path / "steady.csv", ramp_recording(rocof=0, hold_s=0)), *BASES)
    assert (steady.status, "holds no event" in steady.err) == (2, True)
    unjudged = cli("event", ramp, *BASES, "--code", "miso")
    assert (unjudged.status, "miso has no requirement" in unjudged.err) == (2, True)


def test_one_recorded_jump_is_no_event_and_covers_one_direction(cli, tmp_path):
    falling = harness.load_code("miso").requirements[0]
    rig = rig_for(harness.load_model("gfm-storage"), falling, grid_pu=falling.impedance_pu)
    JumpTest(most_jumps=1).run(rig, falling)
    path, bases = (
        saved(tmp_path / "jump.csv", rig.recordings[0]),
        ("--f0", 60, "--s-base", 1e4, "--v-base", 400),
    )
    assert "holds no event" in cli("event", path, *bases).err
    options = (*bases, "--impedance-in-data", "code", "--jump", -10, "--json")
    found = cli("step", path, *options, "--code", "miso").json
    (check,) = found["checks"]
    assert found["gaps"][0].endswith("no scan of P/theta, and no step test of P/theta, jump +10.")
    assert check["verdict"] == "pass"
    assert "covers one direction only, and miso also asks for a jump of +10" in check["reason"]

    with_return = JumpRequirement(**falling.model_dump(exclude={"varied"}) | {"return_s": 5})
    code = code_file(tmp_path, **with_return.model_dump(mode="json", exclude_defaults=True))
    assert cli("step", path, *options, "--code", code).json["verdict"] == "inconclusive"


def test_the_reference_ramp(cli, reference_data):
    folder = reference_data / "events/ramp"
    expected = json.loads((folder / "expected.json").read_bytes())["figures"]
    found = cli("event", folder / "event.csv.gz", *BASES, "--json").json["figures"]
    for name, share in {"rocof_hz_per_s": 0.01, "inertia_s": 0.05, "droop_pu": 0.03}.items():
        assert found[name]["value"] == pytest.approx(expected[name], rel=share)
        assert found[name]["low"] < expected[name] < found[name]["high"]
