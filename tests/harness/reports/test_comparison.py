"""The report that compares several results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import harness
from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint, Response
from harness.assessment import assess_response
from harness.assessment.writing import RESULT
from harness.comparison.compared import difference, group_scans, load_compared
from harness.storage.json_text import to_json
from tests.support import other_tools as tools

RUN = Path(__file__).parents[2] / "data" / "run-v1"
TONES_HZ = np.geomspace(1, 40, 30)


def result_of(gain=1.0, tones_hz=TONES_HZ, p_pu=1.0, name="scan"):
    jacobian = gain * tools.true_jacobian(tones_hz)
    response = Response.from_jacobian(60, tones_hz, jacobian, OperatingPoint(1, p_pu, 0))
    return assess_response(name, response, tools.RATING, harness.load_code("ercot"))


def scans_of(*results):
    return group_scans([load_compared(result, order) for order, result in enumerate(results)])


def test_the_difference_is_taken_within_the_shared_band():
    ((first, same, other, apart),) = scans_of(
        result_of(), result_of(1.1), result_of(0.8, np.geomspace(3, 30, 21)), result_of(1, TONES_HZ + 100)
    )
    assert (difference(first, same).share, difference(first, same).interpolated) == (
        pytest.approx(0.1),
        False,
    )
    assert difference(first, other).share == pytest.approx(0.2, abs=1e-3)
    assert 3 <= difference(first, other).frequency_hz <= 30
    assert difference(first, apart) is None


def test_only_scans_at_one_dispatch_are_held_together():
    groups = scans_of(result_of(), result_of(p_pu=0.5), result_of(p_pu=0.98))
    assert [[scan.order for scan in group] for group in groups] == [[0, 2], [1]]


def test_firmware_a_against_b(tmp_path):
    weaker = result_of(0.1, name="<script>$\\x$")
    page = harness.compare([result_of(), weaker], tmp_path / "a.html").read_text(encoding="utf-8")
    assert "\N{MINUS SIGN}20.00\N{NO-BREAK SPACE}dB from A" in page
    assert "90.00\N{NO-BREAK SPACE}%" in page
    assert 'class="badge fail"' in page
    assert "<script>" not in page


def test_a_run_against_files_through_the_command(cli):
    Path("simulation").mkdir()
    record = replace(result_of(), files=("case.inf",)).to_dict()
    Path("simulation", RESULT).write_text(to_json(record), encoding="utf-8")
    assert cli("report", RUN, "simulation").status == 0
    page = Path("comparison.html").read_text(encoding="utf-8")
    assert "A: run-v1 comes from a virtual bench" in page
    assert "Files: case.inf" in page
    for content, message in (
        ('{"format_version": 3}', "needs a newer"),
        ("{}", "cannot be read as a result"),
    ):
        Path("simulation", RESULT).write_text(content, encoding="utf-8")
        assert message in cli("report", RUN, "simulation").err


def test_steps_are_set_side_by_side(tmp_path):
    results = [
        harness.analyze_step(tools.write_csv(tmp_path / name, tools.phase_jump(degrees)), tools.RATING)
        for name, degrees in (("small", -2), ("large", -5))
    ]
    page = harness.compare(results, tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Phase jumps" in page
    assert page.count("<img") == 1
    for result in results:
        assert f"{result.to_dict()['peak_pu']:.3g}\N{NO-BREAK SPACE}pu" in page


def test_too_many_results(tmp_path):
    with pytest.raises(InputError, match="2 to 7 results, not 8"):
        harness.compare([RUN] * 8, tmp_path / "a.html")
