"""Dips in other tools' recordings, against the exact solution of a source behind an impedance."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.events.dip_finding import holds_dip
from analysis.events.dip_limits import DipRequirement, DipShape
from analysis.events.faults import fault_voltages
from analysis.events.peak import peak_current
from analysis.judging.codes import Code
from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import UNSTATED_SENSORS, Recording
from analysis.signals.screening import Miswired
from harness import read_recording
from sequences.findings import Evidence
from sequences.kinds.dip import KIND
from tests.support.made_dips import MadeDip


def assessed(made, *requirements, **options):
    code = Code(name="code", source="a test", requirements=requirements) if requirements else None
    return KIND.assess(Evidence("file", made.rating, UNSTATED_SENSORS, [made.recording(**options)], code))


def verdicts(findings):
    return {check.element: check.verdict for check in findings.checks}


def assert_near(figures, expected):
    for name, value in expected.items():
        reading = figures[name].reading
        assert reading.value == pytest.approx(value, abs=0.002 if name == "duration_s" else 0.01), name
        assert reading.low - 1e-9 <= value <= reading.high + 1e-9, name


@pytest.mark.parametrize(
    ("made", "options"),
    [
        (MadeDip(tuple(fault_voltages("phase-to-phase", 0.5))), {}),
        (MadeDip(tuple(fault_voltages("two-phase-to-ground", 0.3)), grid_pu=0.08 + 0.33j), {"dirty": True}),
        (MadeDip((0.4, 1, 1), start_rad=np.pi / 2, f0_hz=50, grid_hz=49.6), {"rate_hz": 2000}),
        (MadeDip((0, 0, 0), grid_hz=60.2), {"noise_pu": 0.005}),
        (MadeDip((1.25, 1.25, 1.25), p_pu=0), {"rate_hz": 100_000, "ripple_pu": 0.05}),
        (MadeDip((0.6 * np.exp(-0.5j),) * 3, before_s=0.04, after_s=0.02), {"rate_hz": 3840}),
        (MadeDip((1, 0.88, 1), p_pu=-0.8), {"noise_pu": 0.0}),
    ],
)
def test_the_figures_are_those_of_the_sequence_networks(made, options):
    time_s = made.before_s + np.arange(0, made.duration_s + made.after_s, 2e-5)
    peak = {} if options.get("dirty") else {"peak_current_pu": abs(made.waveforms(time_s)[:, 3:]).max()}
    assert holds_dip(made.recording(**options), made.rating)
    assert_near(assessed(made, **options).figures, made.expected() | peak | {"pole_slips": 0})


def test_a_source_behind_an_impedance_leads_by_that_impedance():
    made = MadeDip(tuple(fault_voltages("phase-to-phase", 0.4)), grid_pu=0.05 + 0.3j)
    findings = assessed(made)
    lead_deg = 180 - np.angle(made.device_pu, deg=True)
    assert findings.figures["negative_lead_deg"].reading.value == pytest.approx(lead_deg, abs=0.5)


def test_a_slip_shows_behind_an_impedance_that_nobody_has_stated():
    made, grid_pu = MadeDip((0.2,) * 3, duration_s=0.3, after_s=1.0), 0.08 + 0.5j

    def slipping(time_s, samples):
        since_s = time_s - made.before_s
        inner = np.exp(1j * (0.35 + 2 * np.pi * np.clip(since_s / 0.8, 0, 1)))
        source = np.interp(since_s, [0, 0.002, 0.3, 0.302], [1, 0.2, 0.2, 1])
        turn = np.exp(1j * (2 * np.pi * 60 * since_s + made.start_rad))
        samples[:, 3:] = current = three_phases((inner - source) / (grid_pu + 0.2j) * turn)
        slope = np.gradient(current, time_s, axis=0) / (2 * np.pi * 60)
        samples[:, :3] = three_phases(source * turn) + grid_pu.real * current + grid_pu.imag * slope

    findings = assessed(made, change=slipping)
    assert findings.impedance_pu == pytest.approx(grid_pu, abs=0.01)
    assert findings.figures["pole_slips"].reading.low == 1
    assert findings.figures["duration_s"].reading.value == pytest.approx(0.3, abs=0.002)


def test_the_reference_recording(reference_data):
    folder = reference_data / "events" / "dip-unbalanced"
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    rating = Rating(**{key: expected[key] for key in Rating.model_fields})
    evidence = Evidence("file", rating, UNSTATED_SENSORS, [read_recording(folder / "event.csv.gz")])
    assert_near(KIND.assess(evidence).figures, expected["figures"])


def following(made, active, reactive):
    """A change that makes the current these two functions of the time since the dip began."""

    def change(time_s, samples):
        since_s = time_s - made.before_s
        turn = np.exp(1j * (2 * np.pi * made.grid_hz * since_s + made.start_rad))
        samples[:, 3:] = three_phases((active(since_s) - 1j * reactive(since_s)) * turn)

    return change


def test_the_times_of_a_first_order_current_and_a_ramp_of_power():
    made, cycle_s = MadeDip(duration_s=0.4, after_s=1.5), 1 / 60
    change = following(
        made,
        lambda t: np.where(t < 0, 0.5, np.clip(t - 0.4, 0, 0.5)),
        lambda t: 1.2 * (t >= 0) * (t < 0.4) * -np.expm1(-abs(t) / 0.03),
    )
    # The window's mean of exp(-t / T) is this many times its value at the window's end.
    mean = 0.03 / cycle_s * math.expm1(cycle_s / 0.03)
    entered_s = 0.03 * math.log(1.2 * mean / (1.2 - 1.045))
    expected = {
        "response_s": 0.03 * math.log(10 * mean),
        "settling_s": 0.03 * math.log(1.2 * mean / 0.025),
        "recovery_s": 0.45 + cycle_s / 2,
        "current_limit_s": 0.4 - entered_s + cycle_s * (1 - 1.045 / 1.2),
    }
    figures = assessed(made, change=change).figures
    for name, value_s in expected.items():
        assert figures[name].reading.value == pytest.approx(value_s, abs=0.004), name


ASKED = DipRequirement(p_pu=0.5, voltage_pu=0.5, duration_s=0.15, cessation_s=0, recovery_s=0.5)


@pytest.mark.parametrize("ceased_s", [0.1, 0.012])
def test_a_device_that_ceases_fails_just_that(ceased_s):
    made = MadeDip()
    change = following(made, lambda t: 0.5 * ((t < 0.02) | (t > 0.02 + ceased_s)), np.zeros_like)
    findings = assessed(made, ASKED, change=change)
    assert [name for name, verdict in verdicts(findings).items() if verdict != "pass"] == [
        "momentary cessation"
    ]
    assert findings.figures["cessation_s"].reading.value == pytest.approx(ceased_s, abs=0.005)


@pytest.mark.parametrize(("after_s", "verdict"), [(1.5, "fail"), (0.5, "inconclusive")])
def test_a_power_that_swings_at_twice_the_grids_frequency_has_not_recovered(after_s, verdict):
    made = MadeDip(after_s=after_s)
    change = following(made, lambda t: 0.5 + 0.2 * np.sin(2 * np.pi * 120 * t) * (t > 0), np.zeros_like)
    found = verdicts(assessed(made, ASKED.model_copy(update={"recovery_s": 1.0}), change=change))
    assert (found["power recovery"], found["quick oscillation left"]) == ("pass", verdict)


def test_the_peak_of_a_coarse_recording_is_not_read_from_the_edge_of_its_smoothing():
    """A limited current climbs slowly and falls steeply, in every cycle of 40 samples."""
    rating, samples = Rating(f0_hz=50, s_base_va=1e5, v_base_v=400), np.zeros((400, 6))
    cycle_pu = np.interp(np.arange(40), [0, 8, 20, 22, 23, 24, 39], [0, 1.3, 1.49, 1.43, 1.19, 0.82, 0])
    samples[200:, 3] = np.outer([1, 1, 1.002, 1, 1], cycle_pu).ravel() * rating.peak_current_a
    peak = peak_current(Recording("made", 2000, samples), rating, UNSTATED_SENSORS, 0.1, 0.02)
    assert peak.value == pytest.approx(1.493, abs=0.007)


@pytest.mark.parametrize(("after_s", "verdict"), [(0.6, "fail"), (0.1, "inconclusive")])
def test_a_trip_is_told_from_a_cessation_only_by_waiting(after_s, verdict):
    made = MadeDip(after_s=after_s)
    found = verdicts(assessed(made, ASKED, change=following(made, lambda t: 0.5 * (t < 0.05), np.zeros_like)))
    assert found["trips"] == verdict
    assert verdict != "fail" or list(found.values()).count("fail") == 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"levels": (0.55,) * 3}, "positive sequence was 0.55 pu in place of 0.50"),
        ({"levels": (0.2,) * 3, "duration_s": 0.145}, "lasted 0.145"),
        ({"levels": (1.3,) * 3}, "less severe"),
        ({"p_pu": 0.2}, "the dispatch was P = 0.20"),
    ],
)
def test_a_milder_dip_settles_nothing(changes, reason):
    assert set(verdicts(assessed(MadeDip(), ASKED)).values()) == {"pass"}
    checks = assessed(replace(MadeDip(), **changes), ASKED).checks
    assert all(check.verdict == "inconclusive" and reason in check.reason for check in checks)


def test_a_deeper_dip_shows_ride_through_but_not_the_support():
    asked = ASKED.model_copy(update={"reactive_current_pu": 0.5})
    found = verdicts(assessed(MadeDip((0.2,) * 3, duration_s=0.3), asked))
    assert (found["trips"], found["power recovery"], found["reactive current"]) == (
        "pass",
        "pass",
        "inconclusive",
    )


def test_a_deeper_dip_passes_no_time_of_the_support():
    asked = ASKED.model_copy(update={"response_s": 0.1, "settling_s": 0.1})
    found = verdicts(assessed(MadeDip((0.2,) * 3), asked))
    assert (found["response time"], found["settling time"]) == ("inconclusive",) * 2


@pytest.mark.parametrize(("least_pu", "verdict"), [(0.6, "fail"), (0.05, "pass")])
def test_a_longer_dip_gives_a_slow_device_no_more_time(least_pu, verdict):
    made = MadeDip(duration_s=1.0)
    slow = following(made, lambda t: 0.5 + 0 * t, lambda t: t * (t > 0) * (t < 1))
    checks = assessed(made, ASKED.model_copy(update={"reactive_current_pu": least_pu}), change=slow).checks
    (check,) = (each for each in checks if each.element == "reactive current")
    assert check.verdict == verdict
    assert check.value == pytest.approx(ASKED.duration_s - 0.5 / made.grid_hz, abs=0.01)


def test_a_balanced_dip_stands_in_for_no_unbalanced_one_and_a_stiff_grid_for_no_weak_one():
    for changes in ({"fault": "phase-to-phase"}, {"scr": 3.0}):
        found = verdicts(assessed(MadeDip((0.2,) * 3), ASKED.model_copy(update=changes)))
        assert set(found.values()) == {"inconclusive"}


def test_a_stated_impedance_stands_where_the_recording_shows_none():
    made, asked = MadeDip(), ASKED.model_copy(update={"scr": 3.0})
    for stated_pu, verdict in (((0.055, 0.33), "pass"), ((0.02, 0.1), "inconclusive")):
        evidence = replace(assessed(made, asked).evidence, details={"impedance_pu": stated_pu})
        assert set(verdicts(KIND.assess(evidence)).values()) == {verdict}


def test_a_recording_that_ends_too_soon_passes_nothing_that_it_cannot_show():
    found = verdicts(assessed(MadeDip(after_s=0.08), ASKED))
    assert (found["trips"], found["pole slips"], found["power recovery"]) == ("inconclusive",) * 3
    figures = assessed(MadeDip(after_s=-0.02)).figures
    assert figures["duration_s"].reading.value == math.inf
    assert figures["v_positive_pu"].reading.value == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("jump_deg", [0, 25, -60])
def test_a_jump_of_the_phase_is_no_dip(jump_deg):
    made = MadeDip((np.exp(1j * np.radians(jump_deg)),) * 3)
    assert not holds_dip(made.recording(), made.rating)
    with pytest.raises(InputError, match="holds no dip"):
        assessed(made)


def test_an_early_fault_is_not_called_miswiring_and_miswiring_is():
    with pytest.raises(InputError, match="Record more before") as refusal:
        assessed(MadeDip((0, 1, 1), before_s=0.025))
    assert not isinstance(refusal.value, Miswired)

    def swap(time_s, samples):
        samples[:, [1, 2]] = samples[:, [2, 1]]

    with pytest.raises(Miswired):
        assessed(MadeDip(), change=swap)


def test_recovery_counts_from_where_a_profile_reaches_the_normal_range():
    ramp = {"voltage_pu": 1.0, "duration_s": 1.0, "ramp": True}
    assert DipShape(voltage_pu=0, duration_s=0.15, then=[ramp]).returns_s == pytest.approx([1.05, 1.15])
    swell = DipShape(voltage_pu=1.2, duration_s=1, then=[{"voltage_pu": 1.1, "duration_s": 9}])
    assert swell.returns_s == [1, 10]


def test_an_undecided_trip_or_slip_says_why():
    reasons = {check.element: check.reason for check in assessed(MadeDip(after_s=0.08), ASKED).checks}
    assert "Record for longer" in reasons["trips"]
    assert "cannot rule out a slip" in reasons["pole slips"]
