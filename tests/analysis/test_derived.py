import numpy as np
import pytest

from analysis.errors import InputError
from analysis.frequency.derived import derive, power_per_frequency
from analysis.frequency.response import OperatingPoint, Response, series_impedance
from controllers.linear.small_signal import linear_response
from harness.configuration.code_file import load_code
from harness.configuration.device_file import load_model
from tests.support.jump_trials import scanned

TONES_HZ = np.geomspace(1, 100, 30)


def assert_within(found, share, **truth):
    for name, value in truth.items():
        assert found[name].low < value < found[name].high, name
        assert found[name].uncertainty < share * value, name


def test_an_ideal_source_has_an_impedance_and_no_droop():
    admittance_pu = np.linalg.inv(series_impedance(0.04 + 0.3j, TONES_HZ, 60))
    found = derive(Response(60, TONES_HZ, admittance_pu, OperatingPoint(1, 0.5, 0.1)))
    assert {name: reading.value for name, reading in found.items()} == pytest.approx(
        {"reactance_pu": 0.3, "resistance_pu": 0.04, "x_over_r": 7.5}, rel=1e-3
    )


def test_a_noisy_scan_gives_the_reference_design_s_parameters_and_swing_mode():
    found = derive(scanned(load_model("gfm-reference"), load_code("aemo").requirements[0]))
    swing = -11.85 + 29.51j  # its eigenvalue on a stiff grid
    assert_within(found, 0.12, reactance_pu=0.15, droop_pu=0.02, inertia_s=0.015 / (2 * 0.02), damping_pu=50)
    assert_within(found, 0.12, swing_hz=swing.imag / (2 * np.pi), damping_ratio=-swing.real / abs(swing))


def test_a_heavy_machine_with_a_virtual_reactance():
    model = load_model("vsm-reference").with_parameters(inertia_s=5, damping_pu=150, xv_pu=0.1)
    assert_within(
        derive(linear_response(model, TONES_HZ)), 0.12, reactance_pu=0.25, inertia_s=5, damping_pu=150
    )


def test_a_grid_following_converter_is_no_voltage_source():
    with pytest.raises(InputError, match="no voltage source"):
        derive(linear_response(load_model("gfl-typical"), TONES_HZ))


def test_power_follows_a_slow_change_of_frequency_by_the_droop():
    response = linear_response(load_model("gfm-reference"), np.array([0.001]), p_pu=0)
    assert power_per_frequency(response)[0][0] == pytest.approx(-1 / 0.02, rel=0.002)
