"""Frequency ramps against the closed form of the swing equation."""

from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.events.frequency import FrequencyTrace
from analysis.events.ramp_response import RampResponse
from analysis.events.ramps import NoRamp
from analysis.signals.recording import EXACT_SENSORS
from tests.support.swing_circuit import SwingCircuit
from tests.support.swing_ramps import ramp_recording, rating_at, swing_response

USUAL = {"f0_hz": 60.0, "rocof": -0.5, "inertia_s": 4.0, "droop_pu": 0.02}


def measured(**case):
    return RampResponse.of(ramp_recording(**case), rating_at(case.get("f0_hz", 60)), EXACT_SENSORS)


def test_the_frequency_is_true_off_nominal_with_harmonics():
    recording = ramp_recording(rocof=4, ramp_s=0.5, hold_s=0.5, harmonics_pu=0.05, noise_pu=0, droop_pu=0.1)
    trace = FrequencyTrace.of(recording, rating_at(60))
    ramp, hold = trace.during(0.5, 1.0), trace.during(1.0, 1.5)
    assert trace.frequency_hz[ramp] == pytest.approx(60 + 4 * (trace.time_s[ramp] - 0.5), abs=0.002)
    assert trace.frequency_hz[hold] == pytest.approx(62, abs=0.002)
    assert trace.voltage_pu[hold] == pytest.approx(1, abs=5e-4)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"f0_hz": 50.0, "rocof": 1, "hold_s": 0, "rate_hz": 2000},
        {"rocof": 4, "ramp_s": 0.25, "grid_pu": 0.1, "p_pu": 0.5, "before_s": 0.1},
        {"rocof": -2, "ramp_s": 0.5, "inertia_s": 8, "droop_pu": 0.1, "grid_pu": 0.33, "noise_pu": 0.005},
        {"rocof": -0.1, "ramp_s": 3, "before_s": 0.2, "harmonics_pu": 0.03, "wander_hz": 0.002},
        {"damping_pu": 150, "droop_pu": 0.05},
        {"rocof": -1, "p_pu": 0.3, "limit_pu": 0.8},
        {"inertia_s": 5, "droop_pu": 0.05, "damping_pu": 100, "dead_band_hz": 0.036, "device_pu": 0.35},
    ],
    ids=[
        "plain",
        "no hold",
        "fast",
        "lightly damped",
        "slow",
        "damped against the grid",
        "limited",
        "band and damping",
    ],
)
def test_inertia_and_droop_are_those_of_the_closed_form(case):
    response, truth = measured(**case), USUAL | case
    (ramp,) = response.ramps
    assert ramp.rocof_hz_per_s.value == pytest.approx(truth["rocof"], rel=0.02)
    for reading, value, share in (
        (response.inertia_s, truth["inertia_s"], 0.03),
        (response.droop_pu, truth["droop_pu"], 0.02),
    ):
        assert reading.value == pytest.approx(value, rel=share)
        assert reading.low < value < reading.high
    assert response.is_limited is ("limit_pu" in case)


def test_the_energy_figure_counts_droop_as_inertia():
    response = measured(rocof=-1, inertia_s=0.5, droop_pu=0.01, p_pu=-0.8)
    time_s = np.linspace(0, 0.5, 2001)
    ercot_s = 60 * np.trapezoid(swing_response(time_s, -1 / 60, 0.5, 0.01, 0.25, 60), time_s)
    assert ercot_s > 9
    assert response.energy_inertia_s.value == pytest.approx(ercot_s, rel=0.01)
    assert response.inertia_s.value == pytest.approx(0.5, abs=0.1)


def test_the_damping_ratio_is_that_of_the_swing():
    (hold,) = measured(rocof=-1, inertia_s=8, droop_pu=0.05, hold_s=3).holds
    natural_rad_s = np.sqrt(2 * np.pi * 60 / (2 * 8 * 0.25))
    assert hold.damping_ratio.value == pytest.approx(20 / (4 * 8 * natural_rad_s), abs=0.01)


def test_a_steady_or_wandering_grid_has_no_ramp():
    with pytest.raises(NoRamp, match="stays between"):
        measured(rocof=0, wander_hz=0.02)


def test_a_recording_that_starts_within_the_ramp_is_refused():
    recording = ramp_recording()
    with pytest.raises(InputError, match="already moving"):
        RampResponse.of(replace(recording, samples=recording.samples[4000:]), rating_at(60), EXACT_SENSORS)


@pytest.mark.parametrize(("droop_pu", "rocof", "ramp_s"), [(0.02, -1.0, 0.5), (0.03, -0.5, 1.0)])
def test_with_no_hold_the_interval_allows_for_damping_that_passes_for_less_inertia(droop_pu, rocof, ramp_s):
    ramp = {"rocof": rocof, "ramp_s": ramp_s, "hold_s": 0, "noise_pu": 0.003, "rate_hz": 2000.0}
    inertia = measured(inertia_s=2.0, droop_pu=droop_pu, damping_pu=100.0, **ramp).inertia_s
    assert inertia.low < 2.0 < inertia.high


@pytest.mark.parametrize(("inertia_s", "droop_pu", "device_pu"), [(2.0, 0.03, 0.1), (1.0, 0.05, 0.2)])
def test_a_filter_on_the_power_adds_its_share_of_inertia(inertia_s, droop_pu, device_pu):
    response = measured(inertia_s=inertia_s, droop_pu=droop_pu, device_pu=device_pu, filter_s=0.01)
    assert response.inertia_s.value == pytest.approx(inertia_s + 0.01 / droop_pu / 2, rel=0.03)
    assert response.fit.misfit < 0.002


@pytest.mark.parametrize("seed", range(4))
def test_the_voltage_s_noise_makes_neither_inertia_nor_a_dead_band(seed):
    noisy = {"noise_pu": 0.005, "rate_hz": 2000.0, "seed": seed}
    response = measured(inertia_s=2.0, droop_pu=0.04, device_pu=0.1, rocof=0.25, hold_s=1.0, **noisy)
    assert response.inertia_s.value == pytest.approx(2.0, rel=0.05)
    assert response.fit.swing.dead_band_hz == 0


def test_a_light_device_does_not_hide_the_reactance_to_the_source():
    light = {"inertia_s": 0.5, "device_pu": 0.1, "rocof": -2, "ramp_s": 0.5, "before_s": 0.1}
    course = measured(grid_pu=0.3, **light).course
    assert course.reactance_pu == pytest.approx(0.3, abs=0.03)
    assert course.ramps[0].start_s.value == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(("rocof", "ramp_s"), [(1, 0.11), (-4, 0.125)])
def test_a_short_ramp_that_the_recording_ends_in_is_found(rocof, ramp_s):
    (ramp,) = measured(f0_hz=50.0, rocof=rocof, ramp_s=ramp_s, hold_s=0, inertia_s=0.5).ramps
    assert ramp.rocof_hz_per_s.low < rocof < ramp.rocof_hz_per_s.high


@pytest.mark.parametrize(
    ("inertia_s", "droop_pu", "ramp_s", "hold_s"), [(10, 0.05, 0.6, 0), (8, 0.05, 0.5, 1)]
)
def test_damping_against_the_grid_leaves_the_inertia_true_at_a_large_angle(
    inertia_s, droop_pu, ramp_s, hold_s
):
    device = SwingCircuit(inertia_s, droop_pu, 0.02 + 0.35j, 0.02 + 0.1j, p_pu=0.2, damping_pu=100)
    recording = device.recording(-2, ramp_s, hold_s, np.random.default_rng(0), noise_pu=1e-4)
    response = RampResponse.of(recording, rating_at(60), EXACT_SENSORS)
    assert response.inertia_s.value == pytest.approx(inertia_s, rel=0.02)
    assert response.droop_pu.value == pytest.approx(droop_pu, rel=0.03)


@pytest.mark.parametrize(
    ("inertia_s", "droop_pu", "own_pu"), [(8, 0.019, 0.024 + 0.19j), (9, 0.026, 0.035 + 0.28j)]
)
def test_an_inductor_s_lag_in_a_light_swing_is_no_dead_band(inertia_s, droop_pu, own_pu):
    device = SwingCircuit(inertia_s, droop_pu, own_pu, p_pu=-0.2)
    recording = device.recording(-4, 0.0825, 1.5, np.random.default_rng(0), noise_pu=5e-4)
    response = RampResponse.of(recording, rating_at(60), EXACT_SENSORS)
    assert response.dead_band_hz.value == 0
    assert response.droop_pu.value == pytest.approx(droop_pu, rel=0.01)
