"""The delay from the command to the samples, and an output on a clock of its own."""

import numpy as np
import pytest

from analysis.signals.frames import space_vector
from analysis.stimuli.stimulus import Stimulus, Tones
from instruments.errors import BenchFault
from sequences.live.drift import DriftFilter
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device
from tests.support.live_bench import live_session

# The stand-in's reconstruction filter and its amplifier's lag.
AMPLIFIER_SAMPLES = 5
TEST_IMPEDANCE_PU = 0.0548 + 0.3288j
SOURCE_IMPEDANCE_PU = 0.0033 + 0.0197j
OMEGA = 2 * np.pi * 60


@pytest.mark.parametrize(
    ("settings", "samples"),
    [
        ({"input_delay_samples": 40}, 40),
        ({"input_delay_samples": 39.5, "noise_percent": 0.5}, 39.5),
        ({"input_delay_samples": 900}, 900),
        ({"daq": "cdaq-9215", "daq_reset_s": 0}, 40),
    ],
)
def test_the_delay_is_measured(tmp_path, settings, samples):
    with live_session(tmp_path, **settings) as (session, _):
        assert check_at_low_voltage(session) == pytest.approx(0.99, abs=0.01)
        assert session.timing.delay_s * 10e3 == pytest.approx(samples + AMPLIFIER_SAMPLES, abs=0.8)
        assert not session.timing.has_own_clock


# A third of a cycle is 56 samples, and half a cycle 83: delays that would hide a miswiring from the phases.
@pytest.mark.parametrize(
    ("miswiring", "delay", "message"),
    [
        ({"rotated_phases": True}, 0, "check which phase"),
        ({"rotated_phases": True}, 50, "check which phase"),
        ({"rotated_phases": True}, 106, "check which phase"),
        ({"reversed_amplifier": True}, 78, "check the amplifier's polarity$"),
        ({"reversed_amplifier": True, "separate_output": True}, 40, "check the amplifier's polarity$"),
        ({"reversed_amplifier": True, "rotated_phases": True}, 40, "polarity, and which phase"),
        ({"swapped_phases": True}, 40, "vb and vc look swapped"),
    ],
)
def test_a_miswiring_is_named_whatever_the_delay(tmp_path, miswiring, delay, message):
    opening = live_session(tmp_path, input_delay_samples=delay, **miswiring)
    with pytest.raises(BenchFault, match=message), opening as (session, _):
        check_at_low_voltage(session)


@pytest.mark.parametrize(
    "settings",
    [{"output_clock_error_ppm": 100}, {"output_clock_error_ppm": -1000, "separate_output": True}],
)
def test_an_output_s_own_clock_is_followed(tmp_path, settings):
    with live_session(tmp_path, input_delay_samples=40, **settings) as (session, _):
        check_at_low_voltage(session)
        connect_device(session).prepare(0.5, 0.0, TEST_IMPEDANCE_PU)
        session.play(Stimulus(tones=Tones(np.array([3.0, 37.0]), np.full(2, 0.004 + 0j), np.full(2, 0.004j))))
        session.wait(3)
        session.play(Stimulus())
        session.wait(1)
        assert session.timing.clock_error_ppm == pytest.approx(settings["output_clock_error_ppm"], abs=0.5)
        assert session.grid_impedance_pu() == pytest.approx(
            TEST_IMPEDANCE_PU + SOURCE_IMPEDANCE_PU, abs=0.004
        )
        jump = session.record("jump", 0.1, stimulus=Stimulus(voltage_pu=0.9, fade_s=0), before_s=0.1)
    magnitude = np.abs(space_vector(jump.samples[:][:, :3]))
    fall = magnitude[:-4] - magnitude[4:]
    assert fall.argmax() + 2 == pytest.approx(1000, abs=1.5)


def track(current_pu, impedance_pu, lag_rad, seed=0):
    """The filter's errors of lag, for ten phasors a second from the circuit's equation."""
    noise = np.random.default_rng(seed).normal(0, 1e-4, (len(lag_rad), 2)) @ [1, 1j]
    turn, drift, errors = np.exp(-1j * lag_rad), DriftFilter(60, 0.0, 0.99), []
    voltage = (0.99 + impedance_pu * current_pu) * turn + noise
    for each_voltage, current, lag in zip(voltage, current_pu * turn, lag_rad, strict=True):
        drift.advance(0.1, 0.0)
        drift.observe(1.0, each_voltage, current, 1e-4)
        errors.append(drift.delay_s * OMEGA - lag)
    return np.array(errors)


@pytest.mark.parametrize("time_constant_s", [0.1, 20])
def test_a_creeping_current_and_a_warming_crystal_are_told_apart(time_constant_s):
    time_s = 0.1 * np.arange(1, 4001)
    # 100 ppm, and 1 ppm more over some minutes.
    lag_rad = OMEGA * np.cumsum(0.1 * (100e-6 + 1e-6 * (1 - np.exp(-time_s / 200))))

    def rise(start_s):
        return 1 - np.exp(-np.maximum(time_s - start_s, 0) / time_constant_s)

    # The impedance is switched at no load, and again under load.
    current_pu = rise(5) - rise(100) + 0.5 * rise(200)
    impedance_pu = np.select([time_s < 199, time_s < 300], [0.02j, 0.05 + 0.35j], 0.02 + 0.1j)
    assert np.degrees(np.abs(track(current_pu, impedance_pu, lag_rad))).max() < 0.3
