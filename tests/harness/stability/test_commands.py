import json
from pathlib import Path

import numpy as np
import pytest

from analysis.rating import Rating
from analysis.signals.recording import EXACT_SENSORS, ORDINARY_SENSORS
from analysis.stability.grid import LineGrid
from analysis.stability.modes import find_modes
from analysis.stimuli.excitation import playable_tones
from analysis.stimuli.stimulus import Stimulus, Tones
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import linear_response
from harness import run_sequence
from harness.assessment import writing
from harness.configuration.device_file import load_model
from harness.files.scans import ztool_text
from harness.stability.nyquist_study import study_nyquist
from instruments.limits import Limits
from sequences.kinds.scan.procedure import Scan
from sequences.live.setpoints import check_stimulus
from sequences.procedure import BenchFacts
from tests.support.scan_trials import as_measured
from tests.support.served_bench import write_toml

EXAMPLES = Path(__file__).parents[3] / "examples"
RATING = "--f0", 60, "--s-base", 40_000, "--v-base", 400
SIMULATED = "--tolerances", "0,0,0,0"


def test_modes_as_json(cli):
    outcome = cli("modes", "gfm-reference", "--scr", 3, "--json")
    swing = outcome.json["modes"][outcome.json["critical_mode"]]
    assert (outcome.status, outcome.json["stable"]) == (0, True)
    assert (swing["real"], swing["frequency_hz"]) == pytest.approx((-18.26, 12.12 / 2 / np.pi), rel=1e-3)
    assert sum(swing["participation"].values()) == pytest.approx(1)
    assert not list(Path().iterdir())


def test_an_unstable_model_fails_and_its_report_has_the_root_locus(cli):
    outcome = cli("modes", "gfm-reference", "--set", "mp=0.16", "--sweep", "mp=0.05:0.2:6:log")
    assert outcome.status == 1
    assert "UNSTABLE" in outcome.out
    assert "Unstable above mp = 0.1522, at 15.53 Hz" in outcome.out
    page = Path("modes-gfm-reference/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4


def test_poor_damping_is_flagged(cli):
    modes = cli("modes", "gfm-reference", "--set", "mp=0.12", "--json").json["modes"]
    assert [mode["frequency_hz"] for mode in modes if mode["poorly_damped"]] == [pytest.approx(14, abs=1)]


def test_a_region(cli):
    sweeps = "--sweep", "lg_h=0.004:0.007:4", "--sweep", "id_a=50:100:2"
    outcome = cli("modes", "gfl-paper", *sweeps, "--out", "out", "--json")
    assert outcome.json["region"]["stable"] == [[True, True, True, False], [True, False, False, False]]
    assert json.loads(Path("out/result.json").read_text(encoding="utf-8")) == outcome.json
    assert outcome.json["format_version"] == 1
    assert "analyze and step can be compared" in cli("report", "out", "out").err


def test_a_network_report(cli):
    outcome = cli("modes", EXAMPLES / "two_inverters" / "network.toml", "--out", "out", "--json")
    shares = outcome.json["modes"][outcome.json["critical_mode"]]["inverters"]
    assert min(shares["droop"], shares["machine"]) > 0.3
    assert max(outcome.json["observability"].values()) == 1
    assert "Plot of the observability" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["modes", "ieee39"], "Did you mean ieee39-"),
        (["modes", "gfm-reference", "--set", "mp=0,02"], "Write a decimal point"),
        (["modes", "gfm-reference", "--set", "kpvv=1"], "no parameter 'kpvv'"),
        (["modes", "gfm-reference", "--set", "MP=1"], "the nearest is 'mp'"),
        (["modes", "gfm-reference", "--sweep", "mp=1"], "NAME=FROM:TO"),
        (["modes", "gfm-reference", "--scr", 1, "--set", "p_ref_pu=2"], "no operating point"),
        (["modes", "ieee39-a", "--operating-point", "1,1,0"], "has its own dispatch"),
        (["modes", "gfl-paper", "--scr", 3], "has a grid of its own"),
        (["nyquist", "gfm-reference"], "either as a scan, or by --scr"),
        (["nyquist", "gfm-reference", "--scr", 3, "--compensation", 30], "from 0 to under 1"),
        (["nyquist", ".", "--scr", 3], "not a run folder"),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, message):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def write_scans(top_hz=2000, scr=3):
    hz, base_ohm = np.geomspace(0.5, top_hz, 70), 4
    device = linear_response(load_model("gfl-fast"), hz, p_pu=1).admittance_pu
    grid = np.linalg.inv(LineGrid(60, scr).impedance(hz)[0])
    for name, values in ("device.txt", device), ("grid.txt", grid):
        Path(name).write_text(ztool_text(hz, values / base_ohm), encoding="utf-8")


@pytest.mark.parametrize(("scr", "status"), [(3, 0), (1.02, 1)])
def test_a_scanned_grid_and_the_same_by_its_scr(cli, scr, status):
    write_scans(scr=scr)
    scanned = cli("nyquist", "device.txt", "grid.txt", "--format", "ztool", *SIMULATED, "--json")
    given = cli("nyquist", "device.txt", "--scr", scr, *RATING, *SIMULATED, "--json")
    assert scanned.status == given.status == status
    assert scanned.json["distance"] == pytest.approx(given.json["distance"])
    weakest = given.json["weakest_scr"]["value"]
    systems = (OnGrid(load_model("gfl-fast"), weakest * k).dispatched(1, 1, 0) for k in (1, 0.99))
    assert [find_modes(system).stable for system in systems] == [True, False]


def test_a_short_scan_is_inconclusive(cli):
    write_scans(top_hz=100)
    outcome = cli("nyquist", "device.txt", "grid.txt")
    assert outcome.status == 3
    assert "Tones to add" in outcome.out
    assert "too short" in Path("nyquist-device/report.html").read_text(encoding="utf-8")


def test_what_a_file_does_not_hold_is_asked_for(cli):
    write_scans()
    assert "--s-base" in cli("nyquist", "device.txt", "--scr", 3).err
    assert "--f0" in cli("nyquist", "device.txt", "device.txt", "--compensation", 0.3).err
    assert "a grid of 60 Hz, not of 50" in cli("nyquist", "device.txt", "grid.txt", "--f0", 50).err
    assert (
        "does not fit"
        in cli("nyquist", "device.txt", "--scr", 3, "--f0", 60, "--s-base", 40, "--v-base", 400).err
    )


def test_a_file_is_judged_for_ordinary_sensors_unless_it_is_declared_a_simulation(cli):
    write_scans()
    weakest = cli("nyquist", "device.txt", "--scr", 3, *RATING, *SIMULATED, "--json").json["weakest_scr"]
    close = "nyquist", "device.txt", "--scr", 1.01 * weakest["value"], *RATING
    ordinary, simulated = cli(*close), cli(*close, *SIMULATED)
    assert (ordinary.status, simulated.status) == (3, 0)
    assert "within the sensors' tolerances" in ordinary.out
    assert ("ordinary sensors" in ordinary.out, "ordinary sensors" in simulated.out) == (True, False)
    past = "nyquist", "device.txt", "--scr", 0.99 * weakest["value"], *RATING, "--json"
    assumed, stated = cli(*past), cli(*past, "--tolerances", "2,1,2,1")
    assert (assumed.status, stated.status) == (1, 3)
    assert "ordinary sensors' errors could change that" in assumed.json["remarks"][0]


def test_the_band_and_the_source_voltage_of_the_weakest_grid(cli):
    write_scans()
    command = "nyquist", "device.txt", "--scr", 3, "--compensation", 0.1, *RATING
    assert "Source voltage that it needs: give --operating-point" in cli(*command).out
    found = cli(*command, "--operating-point", "1,1,0", "--json").json
    impedance_pu = complex(1, 6 * 0.9) / np.hypot(1, 6) / found["weakest_scr"]["value"]
    assert found["weakest_source_voltage_pu"] == pytest.approx(abs(1 - impedance_pu))
    assert found["band_hz"] == pytest.approx([0.5, 2000])


@pytest.mark.parametrize("f0_hz", [50, 60])
@pytest.mark.parametrize(
    "wanted_hz", [[0.013, 0.05, 0.3], [47.0, 50, 57.1, 60, 62, 100, 120], [0.07, 1.01, 1.05, 600, 1999]]
)
def test_a_scan_accepts_the_tones_that_are_asked_for(f0_hz, wanted_hz):
    facts = BenchFacts(Rating(f0_hz=f0_hz, s_base_va=1e4, v_base_v=400), Limits(), EXACT_SENSORS, 10_000)
    for known_hz in f0_hz, None:
        tones_hz = playable_tones(np.array(wanted_hz), known_hz, facts.limits.bandwidth_hz, np.array([0.3]))
        assert len(tones_hz) >= 2
        assert 0.3 not in tones_hz
        typed = tuple(float(f"{tone_hz:g}") for tone_hz in tones_hz)
        Scan(tones_hz=typed).starting_tones_hz(facts, None)
        check_stimulus(
            facts, Stimulus(tones=Tones(tones_hz, *np.full((2, len(typed)), 1e-3 + 0j))), Stimulus()
        )


def test_a_noisy_scan_with_a_gap_around_f0_is_decided(tmp_path):
    hz = np.geomspace(0.25, 2000, 70)
    exact = linear_response(load_model("gfm-direct"), hz[abs(hz - 60) > 5])
    scan = as_measured(exact, 0.005, ORDINARY_SENSORS, np.random.default_rng(0))
    path = tmp_path / "device.txt"
    path.write_text(ztool_text(scan.frequency_hz, scan.admittance_pu / 4), encoding="utf-8")
    study = study_nyquist(path, scr=3, f0_hz=60, s_base_va=40_000, v_base_v=400)
    assert (study.stable, study.add_tones_hz) == (True, [])


def test_a_second_run_with_the_tones_that_were_asked_for_is_merged(cli, monkeypatch):
    def run(name, **keys):
        sequence = write_toml(Path("scan.toml"), {"steps": [{"kind": "scan", "p_pu": 0.5, **keys}]})
        run_sequence(sequence, bench="virtual", device="gfm-reference", out=name)

    monkeypatch.setattr(writing, "write_report", lambda result, path: None)  # plots are slow
    run("first")
    first = cli("nyquist", "first", "--scr", 3, "--json")
    assert first.status == 3
    run("second", tones_hz=first.json["add_tones_hz"])
    both = cli("nyquist", "first", "--merge", "second", "--scr", 3, "--json")
    assert (both.status, both.json["band_hz"][1]) == (0, pytest.approx(2000, abs=2))
    run("elsewhere", p_pu=0.2, tones_hz=[5, 7])
    assert "another operating point" in cli("nyquist", "first", "--merge", "elsewhere", "--scr", 3).err
    assert "a model has every tone" in cli("nyquist", "first", "--merge", "gfm-weak", "--scr", 3).err


@pytest.mark.parametrize("case", ["false-unstable", "slow-mode-2hz", "unstable-alone", "weakest-grid"])
def test_other_families_with_slow_modes(cli, reference_data, monkeypatch, case):
    monkeypatch.chdir(reference_data / "cases" / f"nyquist-{case}")
    truth = json.loads(Path("expected.json").read_bytes())
    found = cli(*truth["command"].split()[1:]).json
    assert found["stable"] is truth["stable"]
    assert bool(found["unstable_alone_hz"]) is not truth["stable_on_stiff_source"]
    if truth["stable_on_stiff_source"]:
        assert 1 <= found["weakest_scr"]["value"] / truth["first_unstable_scr"] < 1.15
    else:
        assert found["weakest_scr"] is None


def test_ztools_example(reference_data):
    files = reference_data / "ztool" / "converter.txt", reference_data / "ztool" / "grid.txt"
    assert study_nyquist(*files).stable
    result = study_nyquist(*files, tolerances=EXACT_SENSORS).to_dict()
    assert (result["stable"], result["frequency_hz"], result["non_passive_hz"]) == (True, 4.5, [(1, 49)])
    assert result["distance"] == pytest.approx(0.346, abs=5e-4)
    assert 0.31 <= result["most_compensation"].value <= 0.32
    for share, hz in (0.32, 43), (0.5, 40):
        study = study_nyquist(*files, f0_hz=50, compensation=share)
        assert study.stable is False
        assert study.margins.between_tones.frequency_hz == pytest.approx(hz, abs=1)


def test_a_users_model_through_the_virtual_bench_to_a_verdict(cli):
    path = EXAMPLES / "own_model.py"
    assert cli("run", "stability", "--bench", "virtual", "--device", path, "--out", "run").status == 0
    scanned, exact = (study_nyquist(device, scr=2, compensation=0.5) for device in ("run", path))
    assert scanned.virtual
    exported = cli("export", "run", "--format", "mat", "--json").json["files"][0]
    assert study_nyquist(exported, scr=2).virtual
    assert scanned.device.frequency_hz[-1] > 1990
    assert (
        scanned.stable
        is exact.stable
        is cli("modes", path, "--scr", 2, "--compensation", 0.5, "--json").json["stable"]
    )
    assert scanned.margins.between_tones.value == pytest.approx(exact.margins.between_tones.value, abs=0.05)
