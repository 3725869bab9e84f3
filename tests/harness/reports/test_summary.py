"""What a reader meets first: margins in their own units, the digest of many checks, and titles."""

import re
from pathlib import Path

from analysis.judging.checks import Check
from harness.assessment import Assessment
from harness.assessment.digest import digest_of
from harness.reports.page import _TEMPLATES
from harness.runs.summary import check_lines
from sequences.kind import find_kind
from tests.support.routine import read, run_with

RISE = Check(
    "aemo", "P/theta", "time", "pass", 7.26, None, "", value=0.0065, at_most=0.015, unit="s", quantity="rise"
)


def test_a_margin_in_time_is_in_milliseconds():
    parts = _TEMPLATES.get_template("parts.html").module
    assert " ".join(parts.margin(RISE).striptags().split()) == "+8.5 ms (+7.26 dB)"
    assert parts.limits(RISE).split() == ["at", "most", "15", "ms"]
    assert "margin +8.5 ms" in check_lines([RISE])[0]


def test_a_digest_shows_the_check_that_decides_and_never_leaves_out_a_fail():
    def step(requirement, verdict, value):
        keys = {"value": value, "at_most": 10, "requirement": requirement}
        check = Check("code", "x", "time", verdict, None, None, "", **keys)
        return Assessment(requirement, find_kind("python").kind, (check,), None)

    steps = [step("dip, P 0", "pass", 1), step("dip, P 1", "pass", 9), step("ramp", "pass", 1)]
    steps += [step("island, a", "pass", 9.9), step("island, b", "fail", 11)]
    assert len(digest_of(steps, 5)) == 5
    lines = [(line.title, line.counts, line.deciding.value) for line in digest_of(steps, 2)]
    assert lines[:2] == [("code island", "1 fail, 1 pass", 11), ("code dip", "2 pass", 9)]


def test_only_a_long_matrix_leaves_the_printed_summary(cli):
    run_with(cli, "short", {"a": 2})
    run_with(cli, "long", dict.fromkeys("abcde", 2))
    assert ["compact digest" in read(name, "report.html") for name in ("short", "long")] == [False, True]


def test_a_nyquist_report_names_its_device_and_date(cli):
    cli("nyquist", Path(__file__).parents[2] / "data/run-v2", "--scr", 3, "--out", "study")
    page = read("study/report.html")
    assert re.search(r"<h1>gf[ml]-\w+: stability on a grid", page)
    assert re.search(r"<dt>Scanned</dt><dd>20\d\d-", page)
