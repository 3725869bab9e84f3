"""The record of a run: where its values come from, and that none is invented or lost."""

import io
import json
import shutil
from contextlib import redirect_stdout
from datetime import date, timedelta
from pathlib import Path

import pytest
from markupsafe import escape

from harness.assessment import assess_run
from harness.storage.evidence.lab_record import nameplate_in
from harness.storage.run_folder import RunFolder
from tests.support.routine import HOSTILE, bench_file, own_sequence, read, run_with

DATA = Path(__file__).parents[1] / "data"
TODAY = date.today()


def test_the_command_line_goes_before_the_bench_file_and_the_rest_is_not_given(cli):
    written = {"laboratory": "North Lab", "operator": "Ada", "serial_number": 10442}
    bench = bench_file(record=written, device_under_test="PowerStore 30")
    ran = run_with(cli, "run", {"a": 2}, "--record", "Operator=Bo=b", "--record", f"customer={HOSTILE}",
                   "--record", f"report-number={HOSTILE}", "--json", bench=bench)  # fmt: skip
    record, page = ran.json["record"], read("run/report.html")
    assert record == json.loads(read("run/result.json"))["record"]
    assert [record[key] for key in written] == ["North Lab", "Bo=b", "10442"]
    assert (record["customer"], record["firmware"], record["ambient"]) == (HOSTILE, None, None)
    assert record["started"] <= record["ended"]
    assert "PowerStore 30 (simulated by" in page
    assert escape(HOSTILE) in page
    assert "<script" not in page
    assert page.count("</style>") == 1
    assert '<dt>Firmware</dt><dd><span class="absent">not given' in page
    assert "accredit" not in page.lower()

    Path("run/run.json").write_text(read("run/run.json").replace("North", "South"), encoding="utf-8")
    assert cli("verify", "run").status == 1


def test_a_calibration_that_has_run_out_shows_in_the_dry_run_and_beside_the_verdict(cli):
    yesterday = TODAY - timedelta(days=1)
    sensors = {"CT": {"certificate": "C-7", "due": yesterday}, "VT": {"due": str(TODAY + timedelta(days=1))}}
    bench = bench_file(like="virtual", equipment=sensors, virtual={"device_driver": "sunspec"})
    warning = f"The calibration of CT ran out on {yesterday}."
    assert run_with(cli, "run", {"a": 2}, "--dry-run", "--json", bench=bench).json["calibration"] == [warning]

    ran = run_with(cli, "run", {"a": 2}, "--record", "firmware=9.9", bench=bench)
    assert (ran.status, warning in ran.out) == (0, True)
    page, record = read("run/report.html"), json.loads(read("run/result.json"))["record"]
    assert page.index(warning) < page.index('<table class="matrix"')
    assert record["equipment"]["CT"]["certificate"] == "C-7"
    assert record["equipment"]["device"]["driver"].startswith("sunspec, gridbench ")
    # From SunSpec's common model.
    assert (record["serial_number"], "serial_number" in record["read_from_device"]) == ("VIRTUAL", True)
    assert record["firmware"].startswith("9.9 (the device says ")
    assert "and the record says 9.9." in ran.out


def test_a_stability_study_repeats_that_the_scan_s_calibration_had_run_out(cli):
    bench = bench_file(equipment={"CT": {"due": "2020-01-31"}})
    Path("scan.toml").write_text('[[steps]]\nkind = "scan"\nmode = "fixed"\n', encoding="utf-8")
    cli("run", "scan.toml", "--bench", bench, "--out", "scanned")
    studied = cli("nyquist", "scanned", "--scr", "3", "--out", "study")
    for text in (studied.out, read("study/report.html")):
        assert "The calibration of CT ran out on 2020-01-31" in text


def test_a_run_is_resumed_by_another_operator_with_another_bench_text(cli):
    bench = bench_file(like="virtual", record={"report_number": "R-1"})
    given = "--record", "operator=Ada", "--record", "customer=Acme", "--record", "ambient=23 C"
    assert run_with(cli, "run", {"a": "stop"}, *given, bench=bench).status == 4
    bench_file(like="virtual", record={"report_number": "R-2"})
    record = run_with(
        cli, "run", {"a": 2}, "--resume", "--record", "operator=Bo", "--json", bench=bench
    ).json["record"]
    assert record["operator"] == "Ada; then Bo"
    assert record["report_number"] == "R-1; then R-2"
    assert (record["customer"], record["ambient"]) == ("Acme", "23 C; then not given")
    assert cli("verify", "run").status == 0


@pytest.mark.parametrize(
    ("tables", "option", "message"),
    [
        ({}, "operater=Ada", "Did you mean operator?"),
        ({}, "Ada", "write KEY=VALUE"),
        ({}, "operator=\x1b[2J", "cannot be printed"),
        ({"record": {"firmware": 1.10}}, "operator=Ada", "record.firmware: put it in quotes"),
        ({"equipment": {"CT": {"due": "01/02/2027"}}}, "operator=Ada", "year-month-day"),
        ({"equipment": {"CT": {"due": "2026-01-01", "calibrated": "2027-01-01"}}}, "operator=Ada", "before"),
    ],
)
def test_what_is_unclear_is_refused(cli, tables, option, message):
    refused = cli("run", own_sequence({}), "--bench", bench_file(**tables), "--record", option, "--dry-run")
    assert (refused.status, message in refused.err) == (2, True), refused.err


@pytest.mark.parametrize(
    ("identity", "nameplate"),
    [
        ("Acme, PS30, 0, 2.10", {"make": "Acme", "model": "PS30", "firmware": "2.10"}),
        ("Acme, Inc.,PS30,7,2.10", {}),
        ("an operator", {}),
        ("gridbench,device,VIRTUAL,1", {}),
    ],
)
def test_an_identity_is_read_only_where_it_is_clear(identity, nameplate):
    assert nameplate_in(identity) == nameplate


@pytest.mark.parametrize("name", ["run-v1", "run-v2"])
def test_an_earlier_run_has_a_record_with_nothing_given(tmp_path, name):
    record = assess_run(RunFolder(Path(shutil.copytree(DATA / name, tmp_path / name)))).record
    assert not any(record.particulars.values())
    assert record.ended >= record.sittings[0].started


def test_text_that_standard_output_cannot_take_changes_no_exit_status(cli):
    bench = bench_file(equipment={"\N{GREEK SMALL LETTER MU}CT": {"due": "2001-01-01"}})
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="ascii")) as out:
        assert run_with(cli, "run", {}, "--dry-run", bench=bench).status == 0
    out.flush()
    assert b"\\u03bcCT ran out" in out.buffer.getvalue()
