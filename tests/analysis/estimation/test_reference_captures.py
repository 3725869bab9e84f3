"""Against captures and Jacobians that other simulators made."""

import functools
import json

import numpy as np
import pytest

from analysis.estimation import estimate_response
from analysis.frequency.response import ELEMENTS
from analysis.judging.verdict import judge_response
from analysis.rating import Rating
from harness.files import read_recording
from tests.support.scan_trials import MAGNITUDE, PHASE


def matrices(values, keys=ELEMENTS):
    return np.array([np.array(values[key]) @ [1, 1j] for key in keys]).T.reshape(-1, 2, 2)


def worst_percent(found, expected):
    return 100 * max(np.linalg.norm(found - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2)))


@functools.cache
def analysed(folder, given):
    expected = json.loads((folder / "expected.json").read_bytes())
    rating = Rating(**{key: expected[key] for key in Rating.model_fields})
    recordings = [read_recording(folder / f"{name}.csv.gz") for name in ("magnitude", "phase")]
    return (
        estimate_response(recordings, rating, expected["frequency_hz"] if given else None),
        expected,
        rating,
    )


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize(
    ("name", "percent"), [("stiff-60hz", 0.1), ("motulator-gfm", 0.1), ("weak-noisy-50hz", 1.5)]
)
def test_the_jacobian(reference_data, name, percent, given):
    response, expected, _ = analysed(reference_data / "captures" / name, given)
    assert response.frequency_hz.tolist() == expected["frequency_hz"]
    assert response.quality.period_s == expected["period_s"]
    truth = matrices(expected["jacobian"])
    assert worst_percent(response.jacobian, truth) <= percent
    assert np.mean(abs(response.jacobian - truth) <= response.expanded) >= 0.9


@pytest.mark.parametrize(
    ("name", "percent", "verdict"), [("stiff-60hz", 0.1, "pass"), ("weak-noisy-50hz", 1.5, "fail")]
)
def test_the_margin_and_the_jacobian_behind_an_impedance(reference_data, name, percent, verdict):
    response, expected, _ = analysed(reference_data / "captures" / name, True)
    behind = response.behind(PHASE.impedance_pu).jacobian
    assert worst_percent(behind, matrices(expected["jacobian_behind_scr3_xr6"])) <= percent
    check = judge_response(response, "ercot", MAGNITUDE)
    assert (check.verdict, check.margin_db) == (
        verdict,
        pytest.approx(expected["ercot_q_margin_db"], abs=0.5),
    )


def test_the_terminal_admittance_from_a_voltage_recorded_behind_an_impedance(reference_data):
    folder = reference_data / "captures/motulator-gfm"
    response, _, rating = analysed(folder, True)
    siemens = matrices(
        json.loads((folder / "terminal-admittance.json").read_bytes()), ["Y11", "Y12", "Y21", "Y22"]
    )
    terminals = response.at_terminals(PHASE.impedance_pu)
    assert worst_percent(terminals.admittance_pu, siemens * rating.impedance_ohm) <= 0.1
    assert judge_response(terminals, "ercot", PHASE).verdict == "fail"
