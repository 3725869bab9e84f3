"""Exports come back unchanged, open in other libraries, and overwrite nothing."""

import csv
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import harness
from analysis.errors import InputError
from analysis.signals.recording import SensorTolerances
from harness.assessment import assess_response
from harness.files import read_recording, read_scan
from harness.files.spreadsheet import as_typed, csv_text
from harness.storage.capture_file import open_capture
from tests.support import other_tools as tools

DATA = Path(__file__).parents[2] / "data"
NAME = '=HYPERLINK("x");@SUM(1)\n../../up <b>Ü'


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """With noise and sensor tolerances, and a name that could be taken for a formula or a path."""
    folder, noise = tmp_path_factory.mktemp("scan"), np.random.default_rng(0)
    paths = [
        tools.write_csv(
            folder / name, tools.capture(name) + noise.normal(0, 0.1, (3600, 7)) * np.sign(range(7))
        )
        for name in ("phase", "magnitude")
    ]
    tolerances = SensorTolerances(current_gain_percent=1, voltage_phase_deg=0.2)
    (response,) = harness.analyze(paths, tools.RATING, tolerances=tolerances).responses.values()
    return assess_response(NAME, response, tools.RATING, harness.load_code("ercot"))


def exported(result, folder, kind):
    return next(path for path in harness.export(result, folder, kind).files if path.name[0].isdigit())


@pytest.mark.parametrize("kind", ["csv", "mat"])
@pytest.mark.parametrize("doubts", [(), ('=a; -b, "clipping"\n', "on ia")], ids=["sound", "doubted"])
def test_a_scan_comes_back_with_its_uncertainty_doubts_and_verdict(tmp_path, result, kind, doubts):
    before = replace(result.responses[NAME], doubts=doubts)
    result = assess_response(NAME, before, tools.RATING, result.codes[0])
    again = harness.analyze(exported(result, tmp_path, kind), code="ercot")
    (after,) = again.responses.values()
    assert before.variants
    for name in ("frequency_hz", "admittance_pu", "covariance", "jacobian", "sigma", "expanded"):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    assert (after.operating_point, after.doubts, again.rating) == (
        before.operating_point,
        doubts,
        tools.RATING,
    )
    assert again.checks == result.checks
    assert ("pass" in {check.verdict for check in again.checks}) == (not doubts)


def test_ztool_comes_back_and_has_its_q_axis_lagging(tmp_path, result):
    path, response = exported(result, tmp_path, "ztool"), result.responses[NAME]
    again = read_scan(path).response(tools.RATING, response.operating_point)
    np.testing.assert_allclose(again.admittance_pu, response.admittance_pu, rtol=1e-15)
    rows = np.loadtxt(path, complex, skiprows=1)
    impedance_pu = np.linalg.inv(rows[:, 1:].reshape(-1, 2, 2) * tools.RATING.impedance_ohm)
    np.testing.assert_allclose(impedance_pu, tools.true_impedance_pu(rows[:, 0].real).mT, atol=0.005)


def test_a_doubted_scan_is_not_written_where_its_doubts_would_be_lost(tmp_path, result):
    doubted = assess_response("a", replace(result.responses[NAME], doubts=("clipping",)), tools.RATING)
    with pytest.raises(InputError, match="cannot carry its doubts: clipping"):
        harness.export(doubted, tmp_path, "ztool")


def test_other_programs_read_the_jacobian(tmp_path, result):
    truth = tools.true_jacobian(tools.TONES_HZ)
    matrices = scipy.io.loadmat(exported(result, tmp_path, "mat"))["jacobian"]
    np.testing.assert_allclose(matrices[0, 1], truth[:, 0, 1], rtol=0.02)
    with exported(result, tmp_path, "csv").open(encoding="utf-8", newline="") as file:
        values = [complex(float(row["Q_V_re"]), float(row["Q_V_im"])) for row in csv.DictReader(file)]
    np.testing.assert_allclose(values, truth[:, 1, 0], rtol=0.02)


def test_python_control_gets_it_in_radians_per_second(result):
    system = result.to_control()
    assert (system.input_labels, system.output_labels) == (["V", "theta"], ["P", "Q"])
    np.testing.assert_allclose(system.omega, 2 * np.pi * tools.TONES_HZ, rtol=1e-4)
    np.testing.assert_allclose(system(1j * system.omega[2]), tools.true_jacobian([5])[0], atol=0.05)
    admittance = result.to_control(NAME, "admittance")
    np.testing.assert_allclose(
        np.linalg.inv(admittance(1j * system.omega[2])), tools.true_impedance_pu([5])[0], atol=0.005
    )
    with pytest.raises(InputError, match="name one of the result's scans"):
        result.to_control("other")


def test_a_notebook_shows_the_checks_and_the_plot(result):
    html = result._repr_html_()
    assert "ercot Q/V (frequency)" in html
    assert html.count("<img") == 1
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
    assert "<style" not in html


def test_a_name_stays_text_in_files_and_their_names(tmp_path, result):
    for path in harness.export(result, tmp_path / "out").files:
        assert path.parent == tmp_path / "out"
        assert path.name.isascii()
        if path.suffix == ".csv":
            assert '\'=HYPERLINK(""x"");\'@SUM(1) ../../up <b>Ü' in path.read_text(encoding="utf-8")


@given(st.text("=+-@;,'\" \t\r\nab1", max_size=12))
def test_no_text_becomes_a_formula_with_either_separator(text):
    written = csv_text(["x", "name"], [[-1.5, text]])
    (_, (number, cell)) = csv.reader(io.StringIO(written))
    assert number == "-1.5"
    assert not any(part.lstrip(' "').startswith(tuple("=+-@")) for part in cell.split(";"))
    assert as_typed(cell) == " ".join(text.split())


def test_nothing_is_overwritten_and_nothing_half_written(tmp_path, result, monkeypatch):
    path = exported(result, tmp_path, "ztool")
    path.write_text("mine", encoding="utf-8")
    with pytest.raises(InputError, match="nothing is overwritten"):
        harness.export(result, tmp_path)
    assert [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()] == ["mine"]
    monkeypatch.setattr("harness.files.own_scan.scan_matlab", lambda *_: "not bytes")
    with pytest.raises(TypeError):
        harness.export(result, tmp_path / "more")
    assert not list((tmp_path / "more").iterdir())


def test_a_run_through_the_command(cli):
    import comtrade

    run = shutil.copytree(DATA / "run-v1", Path("run"))
    files = [Path(name) for name in cli("export", run, "--json").json["files"]]
    assert {path.suffix for path in files} == {".csv", ".mat", ".txt", ".cfg", ".dat", ".hdr"}
    assert all("virtual" in path.as_posix() for path in files)
    assert Path(cli("export", run, "--format", "MATLAB", "--json").json["folder"]) == run / "export-2"
    records, captures = [path for path in files if path.suffix == ".cfg"], sorted(run.glob("captures/*/*.h5"))
    for record, capture in zip(records, captures, strict=True):
        before, after = open_capture(capture), read_recording(record)
        np.testing.assert_array_equal(after.samples[:], before.samples[:])
        assert after.skew_s == pytest.approx(before.skew_s, rel=1e-9)
        for name in ("sample_rate_hz", "start_s", "full_scale", "labels"):
            assert getattr(after, name) == getattr(before, name)
    theirs = comtrade.load(str(record), use_double_precision=True)
    np.testing.assert_allclose(np.transpose(theirs.analog), before.samples[:], rtol=1e-12)
    scan = next(path for path in files if path.suffix == ".mat")
    again = cli("analyze", scan, "--json").json
    assert again["jacobian"] == cli("analyze", run, "--json").json["jacobian"]
    assert again["virtual"]


@pytest.mark.parametrize("name", ["scan.csv", "scan.mat"])
def test_a_scan_of_format_1_still_opens(name):
    scan = read_scan(DATA / "export-v1" / name)
    assert scan.rating == tools.RATING
    assert tools.worst_error(scan.stored.jacobian, tools.true_jacobian(scan.frequency_hz)) < 0.02
    with pytest.raises(InputError, match="holds its own operating point and rating"):
        scan.response(tools.RATING.model_copy(update={"s_base_va": 1.0}))


def test_a_record_of_format_1_still_opens_and_newer_ones_are_refused(tmp_path, result, monkeypatch):
    folder = shutil.copytree(DATA / "export-v1", tmp_path / "old")
    recording = read_recording(folder / "capture.cfg")
    assert (recording.labels, recording.start_s) == ({"period_s": 1.0}, 2.5)
    np.testing.assert_allclose(recording.samples[:], tools.capture()[:24, 1:], atol=1e-4)
    (folder / "capture.hdr").write_text('gridbench: {"format_version": 2}', encoding="utf-8")
    with pytest.raises(InputError, match="format 2 needs a newer gridbench"):
        read_recording(folder / "capture.cfg")
    with monkeypatch.context() as future:
        future.setattr("harness.files.own_scan.FORMAT_VERSION", 3)
        paths = [exported(result, tmp_path, kind) for kind in ("csv", "mat")]
    for path in paths:
        with pytest.raises(InputError, match="format 3 needs a newer gridbench"):
            read_scan(path)
