import numpy as np
import pytest
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.events.island_limits import IslandingRequirement
from analysis.signals.frames import three_phases
from controllers.models.current_source import GFL
from controllers.models.storage import STORAGE
from tests.support.island_trials import BEFORE_S, CASES, RATE_HZ, island_findings, simulate_island

SHORT = {"hold_s": 3.0, "settling_s": 2.5}
OPENING_S = BEFORE_S + 0.04
REQUIREMENT = IslandingRequirement(p_pu=0.0, second_p_pu=1.0, load_pu=1.0, **SHORT)
AFTER_S = np.maximum(np.arange(round((BEFORE_S + 3) * RATE_HZ)) / RATE_HZ - OPENING_S, 0)


def rise(time_constant_s):
    return 1 - np.exp(-AFTER_S / time_constant_s)


def made_up(p_pu=None, q_pu=None, voltage_pu=1.0, slip_hz=None, fifth_pu=0.0):
    """By default the device takes its share at once, on a droop of 3 %."""
    p_pu = rise(0.002) / 3 if p_pu is None else p_pu
    q_pu = rise(0.002) * 0.3287 / 1.5 if q_pu is None else q_pu
    slip_hz = -0.6 * rise(0.1) if slip_hz is None else slip_hz
    carrier = np.exp(2j * np.pi * np.cumsum(60 + slip_hz + 0 * AFTER_S) / RATE_HZ)
    voltage, current = (
        voltage_pu * carrier + fifth_pu * carrier**-5,
        (p_pu - 1j * q_pu) / voltage_pu * carrier,
    )
    return np.hstack([three_phases(voltage), three_phases(current)])


def not_passed(findings):
    return {check.element: check.verdict for check in findings.checks if check.verdict != "pass"}


def test_the_figures_hold_what_a_made_up_island_was_given():
    sag_pu = 1 - 0.4 * ((AFTER_S > 0.2) & (AFTER_S < 0.27))
    findings = island_findings(
        made_up(rise(0.015) / 3, voltage_pu=sag_pu, fifth_pu=0.02), REQUIREMENT, seed=1
    )
    # Over a cycle T, a lag tau reads 1 - tau / T (exp(T / tau) - 1) exp(-t / tau).
    response_s = 0.015 * np.log(0.9 * np.expm1(1 / 0.9) / 0.1)
    expected = {"frequency_hz": 59.4, "p_change_pu": 1 / 3, "p_share_miss_pu": 0, "q_share_miss_pu": 0}
    for name, value in (expected | {"p_response_s": response_s, "distortion_pu": 0.02}).items():
        reading = findings.figures[name].reading
        assert reading.low <= value <= reading.high, name
        assert reading.uncertainty < 0.01, name
    assert findings.figures["excursion_s"].reading.value == pytest.approx(0.07, abs=0.003)


@pytest.mark.parametrize(
    ("wrong", "check"),
    [
        ({"p_pu": (0.1 * rise(0.002) + 0.9 * rise(0.1)) / 3}, "response time of P"),
        ({"p_pu": rise(0.002) * 0.5}, "P beyond its share"),
        ({"slip_hz": -1.5 * rise(0.1)}, "frequency in the island"),
        ({"slip_hz": 0.3 * rise(0.1)}, "frequency in the island"),
        ({"slip_hz": -0.3 * AFTER_S}, "settling time"),
        ({"p_pu": (rise(0.002) + 0.5 * np.exp(-2 * AFTER_S) * np.sin(25 * AFTER_S)) / 3}, "damping ratio"),
        ({"p_pu": (rise(0.002) + 0.15 * np.sin(373.2 * AFTER_S)) / 3}, "quick oscillation left"),
        ({"fifth_pu": 0.08 * rise(0.01)}, "distortion in the island"),
        ({"voltage_pu": 1 + 0.15 * (AFTER_S > 0) * (AFTER_S < 0.15)}, "longest voltage excursion"),
        ({"p_pu": 0.08 + rise(0.002) * 0.28}, "P before"),
        ({"voltage_pu": 1 - (1 - 1e-9) * (AFTER_S > 0.2), "p_pu": 0, "q_pu": 0}, "voltage in the island"),
    ],
)
def test_an_island_that_is_wrong_in_one_way_fails_just_that_check(wrong, check):
    assert not_passed(island_findings(made_up(**wrong), REQUIREMENT, seed=2)) == {check: "fail"}


def test_a_droop_that_is_declared_is_judged_from_both_sides():
    for droop_pu, expected in (0.03, {}), (0.05, {"frequency in the island": "fail"}):
        requirement = IslandingRequirement(**CASES[1], **SHORT, droop_pu=droop_pu)
        assert not_passed(island_findings(made_up(), requirement, seed=3)) == expected


def test_a_breaker_that_an_operator_opens_late_or_never_gives_no_pass():
    late = np.vstack([np.tile(made_up()[:RATE_HZ], (2, 1)), made_up()])[: len(AFTER_S)]
    findings = island_findings(late, REQUIREMENT, seed=4, by_hand=True)
    assert {check.verdict for check in findings.checks} == {"inconclusive"}
    with pytest.raises(InputError, match="does not show the grid breaker open"):
        island_findings(made_up(0, 0, slip_hz=0), REQUIREMENT, seed=4, by_hand=True)


@pytest.mark.parametrize("case", CASES)
def test_the_storage_inverter_passes_and_a_grid_follower_fails(case):
    requirement = IslandingRequirement(**case, **SHORT)
    assert not_passed(island_findings(simulate_island(STORAGE, requirement), requirement, seed=5)) == {}
    follower = island_findings(simulate_island(GFL, requirement), requirement, seed=5)
    assert "fail" in not_passed(follower).values()


@pytest.mark.parametrize(
    "keys", [{"scr": 3}, {"hold_s": 4}, {"droop_pu": 5}, {"voltage_range_pu": [1.1, 0.8]}]
)
def test_limits_that_do_not_fit_are_refused(keys):
    with pytest.raises(ValidationError):
        IslandingRequirement(**CASES[0], **keys)
