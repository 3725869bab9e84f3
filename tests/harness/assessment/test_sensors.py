"""A verdict on a file holds for ordinary sensors, unless someone has said what the sensors were."""

import json
import math
from pathlib import Path

import pytest

import harness
from harness.files.scans import ztool_text
from tests.support.jumps import first_order, prescribed, recorded, saved
from tests.support.other_tools import BASES, RATING, capture, write_csv
from tests.support.served_bench import write_toml

SIMULATED = ("--tolerances", "0,0,0,0")
REQUIREMENT = harness.load_code("ercot").requirement("Q/V").model_dump(exclude_none=True)


def code_with(**changes):
    table = {"name": "close", "source": "a test", "requirements": [REQUIREMENT | changes]}
    return write_toml(Path("close.toml"), table)


def just_passing(cli, *arguments):
    """The arguments, with a code under which exact sensors leave a margin of 0.05 dB."""
    (check,) = cli(*arguments, "--code", code_with(), *SIMULATED, "--json").json["checks"]
    peak_pu = REQUIREMENT["peak_pu"] * 10 ** ((check["margin_db"] - 0.05) / 20)
    return [*arguments, "--code", code_with(peak_pu=peak_pu), "--json"]


@pytest.fixture(scope="module")
def waveforms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    return [write_csv(folder / name, capture(name)) for name in ("phase", "magnitude")]


@pytest.fixture(params=["waveforms", "ztool"])
def scan(request, cli, waveforms):
    if request.param == "waveforms":
        return just_passing(cli, "analyze", *waveforms, *BASES)
    (response,) = harness.analyze(waveforms, RATING).responses.values()
    text = ztool_text(response.frequency_hz, response.admittance_pu / RATING.impedance_ohm)
    Path("scan.txt").write_text(text, encoding="utf-8")
    return just_passing(cli, "analyze", "scan.txt", *BASES, "--operating-point", "1,1,0")


def test_a_thin_margin_passes_only_in_a_declared_simulation(cli, scan):
    unstated, simulated, ordinary = cli(*scan), cli(*scan, *SIMULATED), cli(*scan, "--tolerances", "2,1,2,1")
    assert (unstated.status, simulated.status, ordinary.status) == (3, 0, 3)
    # Three current sensors that all read 2 % high would add this much.
    assert unstated.json["checks"][0]["uncertainty_db"] > 20 * math.log10(1.02)
    assert unstated.json["sigma"] == simulated.json["sigma"] != ordinary.json["sigma"]
    assert "ordinary sensors: voltage 2 % and 1 deg" in unstated.json["assumptions"][0]
    assert simulated.json["assumptions"] == ordinary.json["assumptions"] == []


def test_a_step_s_thin_margin_likewise(cli, tmp_path):
    path = saved(recorded(prescribed(first_order(0.1j), 1.0, 0, -3)), tmp_path / "dip")
    arguments = ["step", path, *BASES, "--impedance-in-data", "none"]
    peak_pu = cli(*arguments, "--json").json["peak_pu"]
    arguments += ["--code", code_with(peak_pu=0.98 * peak_pu)]
    unstated = cli(*arguments)
    assert (unstated.status, cli(*arguments, *SIMULATED).status) == (3, 0)
    assert "has to hold for ordinary sensors" in unstated.out
    assert harness.analyze_step(path, RATING, code="close.toml", impedance_in_data="none").verdict != "pass"


@pytest.mark.parametrize("kind", ["csv", "mat"])
@pytest.mark.parametrize(("stated", "verdict"), [(0, "inconclusive"), (2, "inconclusive"), (4, "pass")])
def test_python_assumes_what_is_left_out_and_an_export_keeps_the_verdict(
    cli, waveforms, kind, stated, verdict
):
    just_passing(cli, "analyze", *waveforms, *BASES)
    names = list(harness.SensorTolerances.model_fields)[:stated]
    tolerances = harness.SensorTolerances(**dict.fromkeys(names, 0))
    result = harness.analyze(waveforms, RATING, code="close.toml", tolerances=tolerances)
    exported = harness.export(result, "out", [kind]).files[-1]
    assert result.verdict == harness.analyze(exported, code="close.toml").verdict == verdict
    assert cli("analyze", exported, *SIMULATED).status == (2 if stated == 4 else 0)


def test_a_bench_s_captures_carry_its_tolerances(cli):
    run = Path(__file__).parents[2] / "data/run-v1"
    stored = json.loads((run / "result.json").read_bytes())
    assert cli("export", run, "--format", "comtrade", "--out", "out").status == 0
    for files in (run.glob("captures/*/*.h5"), Path("out").glob("*/*.cfg")):
        result = harness.analyze(files, harness.Rating(**stored["rating"]), code="ercot").to_dict()
        assert (result["tolerances"], result["assumptions"]) == (stored["tolerances"], [])


@pytest.mark.parametrize("name", ["scan.csv", "scan.mat"])
@pytest.mark.parametrize(("sample", "included"), [("export-v1", False), ("export-v2", True)])
def test_a_stored_export_says_whether_it_includes_the_sensors(sample, name, included):
    assert harness.read_scan(Path(__file__).parents[2] / "data" / sample / name).sensors_included == included


def test_an_export_of_format_1_with_tolerances_keeps_them(waveforms, tmp_path, monkeypatch):
    tolerances = harness.SensorTolerances(**dict.fromkeys(harness.SensorTolerances.model_fields, 0.1))
    monkeypatch.setattr("harness.files.own_scan.FORMAT_VERSION", 1)
    _, path = harness.export(harness.analyze(waveforms, RATING, tolerances=tolerances), tmp_path, "csv").files
    assert harness.analyze(path, code="ercot").assumptions == []
