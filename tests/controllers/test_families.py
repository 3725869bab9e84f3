"""Each family of models against a closed form, and its simulation against its linearisation."""

import numpy as np
import pytest

from analysis.errors import InputError
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import dispatch, linear_response
from controllers.models.direct_voltage import DIRECT_VOLTAGE
from controllers.models.grid_support import GFL_SUPPORT
from controllers.models.heavy_machine import HEAVY_VSM
from controllers.models.oscillator import DVOC
from controllers.models.outer_loops import with_outer_loops
from controllers.models.synchronous_machine import MACHINE
from controllers.models.virtual_admittance import VIRTUAL_ADMITTANCE
from controllers.time_domain.simulation import ModelConverter
from harness.configuration.device_file import load_model
from tests.support.population import FAMILIES, draw, population

BASE_RAD_S = 2 * np.pi * 60
STEP_S = 2e-4
NEW_MODELS = (HEAVY_VSM, DVOC, VIRTUAL_ADMITTANCE, DIRECT_VOLTAGE, MACHINE, GFL_SUPPORT)


def modes(model, p_pu=0.0):
    return np.linalg.eigvals(OnGrid(model).dispatched(1, p_pu, 0).linearise().matrix)


def nearest(values, expected):
    return values[abs(values - expected).argmin()]


def idle_admittance(model, frequency_hz):
    return linear_response(model, frequency_hz, p_pu=0.0).admittance_pu[0]


def branch(r_pu, x_pu, frequency_hz):
    """A series R-L branch's impedance in the dq frame."""
    along = r_pu + 1j * frequency_hz / 60 * x_pu
    return np.array([[along, -x_pu], [x_pu, along]])


def powers(converter, duration_s, v_pu=1.0, offset_hz=0.0):
    """From a start at no load, on a stiff source."""
    source = v_pu * np.exp(2j * np.pi * (60 + offset_hz) * np.arange(0, duration_s, STEP_S))
    converter.synchronise(source[0])
    voltage, current = converter.advance(source, 0j)
    return voltage * current.conj()


def test_the_heavy_machine_swings_as_the_swing_equation_says():
    model = HEAVY_VSM.with_parameters(rv_pu=0, mq=0, rc_pu=0.002)
    expected = max(np.roots([2 * 6, 20, BASE_RAD_S / 0.25]), key=np.imag)
    assert nearest(modes(model), expected) == pytest.approx(expected, abs=0.02)


def test_the_oscillator_has_the_poles_of_its_two_droops():
    values = modes(DVOC.with_parameters(mp=0.001, rv_pu=0, rc_pu=0.002))
    eta = BASE_RAD_S * 0.001
    for expected in (-eta / 0.25, -eta * (1 / 0.05 + 1 / 0.25)):
        assert nearest(values, expected) == pytest.approx(expected, rel=2e-3)


def test_the_virtual_admittance_is_its_branch_in_series_with_the_reactor():
    model = VIRTUAL_ADMITTANCE.with_parameters(mp=1e-7, mq=0, bc_pu=1e-3, kpc=200, feedforward=1)
    expected = np.linalg.inv(branch(0.08 + 0.006, 0.25 + 0.06, 20))
    assert idle_admittance(model, 20) == pytest.approx(expected, abs=0.01)


def test_direct_voltage_control_holds_the_capacitor_and_has_its_integrators_pole():
    model = DIRECT_VOLTAGE.with_parameters(rf_pu=1e-3, rc_pu=1e-3, rv_pu=0, bc_pu=1e-3, kpv=0, kiv=0.5)
    assert idle_admittance(model, 1e-5)[1, 0] == pytest.approx(-1 / (0.15 + 0.05), rel=1e-3)
    expected = -0.5 * (0.15 + 0.05) / (0.15 + 0.12)
    assert nearest(modes(model), expected) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("frequency_hz", [0.05, 1.0, 8.0, 200.0])
def test_the_machine_has_parks_operational_reactances(frequency_hz):
    s, speed = 2j * np.pi * frequency_hz, 1j * frequency_hz / 60
    xd = 0.28 + (0.4 - 0.28 + (1.5 - 0.4) / (1 + 4 * s)) / (1 + 0.04 * s)
    xq = 0.28 + (0.9 - 0.28) / (1 + 0.1 * s)
    # The voltage lies on the rotor's q axis.
    impedance = np.array([[0.015 + speed * xq, -xd], [xq, 0.015 + speed * xd]])
    held = MACHINE.with_parameters(inertia_s=1e9, ka=1e-6)
    assert idle_admittance(held, frequency_hz) == pytest.approx(np.linalg.inv(impedance), abs=1e-4)


def test_the_machine_rests_on_its_phasor_diagram():
    current = complex(0.9, -0.3)
    behind_xq = 1 + complex(0.015, 0.9) * current
    field = abs(behind_xq) - (1.5 - 0.9) * (current * abs(behind_xq) / behind_xq).imag
    point = dispatch(MACHINE, 1.0, 0.9, 0.3)
    assert point.states[[0, 5]] == pytest.approx([np.angle(behind_xq), field])
    assert point.model.parameters.v_ref_pu == pytest.approx(1 + 0.08 * 0.3 + (field - 1) / 60)


@pytest.mark.parametrize(("offset_hz", "v_pu", "expected"), [(0.02, 1.005, 0.5), (-0.33, 0.95, 0.6 + 0.2j)])
def test_support_starts_past_its_dead_bands(offset_hz, v_pu, expected):
    model = GFL_SUPPORT.with_parameters(
        xc_pu=0.01, rc_pu=1e-4, frequency_dead_band_hz=0.03, voltage_dead_band_pu=0.01
    )
    assert powers(ModelConverter(model, STEP_S), 3, v_pu, offset_hz)[-1] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("model", NEW_MODELS, ids=lambda model: model.name)
def test_a_simulated_tone_gives_the_linearised_admittance(model):
    converter = ModelConverter(dispatch(model).model, STEP_S)
    time_s = np.arange(0, 15, STEP_S)
    frame, tone = np.exp(2j * np.pi * np.outer([60, 5], time_s))
    current = converter.advance(frame * (1 + 1e-3 * tone.real), 0j)[1] / frame
    measured = [-2e3 * np.mean((part / tone)[-5000:]) for part in (current.real, current.imag)]
    assert measured == pytest.approx(linear_response(model, 5).admittance_pu[0, :, 0], abs=0.01)


def regulated(**options):
    return ModelConverter(with_outer_loops(DVOC, **options), STEP_S)


def test_an_outer_loop_closes_with_its_time_constant_up_to_its_dead_band():
    power = powers(regulated(p_loop_s=2, loop_dead_band_pu=0.1), 16).real
    assert power[[10_000, -1]] == pytest.approx([0.4 * (1 - np.exp(-1)), 0.4], abs=0.004)


def test_a_ramp_limit_holds_in_a_simulation_and_leaves_the_modes_alone():
    power = powers(regulated(p_ramp_pu_per_s=0.1), 6).real
    assert power[15_000] - power[5_000] == pytest.approx(0.2, abs=0.003)
    assert power[-1] == pytest.approx(0.5, abs=0.01)
    ramped = with_outer_loops(DVOC, p_ramp_pu_per_s=0.1, reactive_ramp_pu_per_s=0.01)
    assert np.sort_complex(modes(ramped, 0.8)) == pytest.approx(np.sort_complex(modes(DVOC, 0.8)))


@pytest.mark.parametrize(("gain", "kind", "q_pu"), [(0, "power", 0.0), (20, "voltage", 0.2)])
def test_the_q_loop_holds_a_power_or_droops_on_the_voltage(gain, kind, q_pu):
    converter = regulated(q_loop_s=1, voltage_gain=gain)
    assert converter.reactive_kind == kind
    assert powers(converter, 10, 0.99)[-1].imag == pytest.approx(q_pu, abs=1e-3)


def test_a_slow_device_can_start_at_rest():
    point = dispatch(with_outer_loops(DVOC, p_loop_s=20, p_ramp_pu_per_s=0.01), 1.0, 0.8, 0.2)
    converter, grid_pu = ModelConverter(point.model, STEP_S), 0.05 + 0.3j
    converter.start_at(point, grid_pu)
    source = abs(1 - grid_pu * (0.8 - 0.2j)) * np.exp(1j * BASE_RAD_S * np.arange(0, 1, STEP_S))
    voltage, current = converter.advance(source, grid_pu)
    assert voltage * current.conj() == pytest.approx(0.8 + 0.2j, abs=1e-6)


def test_a_device_file_puts_outer_loops_around_any_model(tmp_path):
    path = tmp_path / "slow.toml"
    path.write_text('model = "gfl"\n[outer_loops]\np_loop_s = 10', encoding="utf-8")
    assert modes(load_model(path)).real.max() == pytest.approx(-0.1, rel=0.02)
    for option, message in (("p_loop = 1", "nearest is 'p_loop_s'"), ("q_loop_s = -1", "below zero")):
        path.write_text(f'model = "gfl"\n[outer_loops]\n{option}', encoding="utf-8")
        with pytest.raises(InputError, match=message):
            load_model(path)


def test_the_population_is_seeded_and_a_family_shares_its_compiled_equations():
    first, second = (list(population(len(FAMILIES), seed, loops=True, ramps=True)) for seed in (1, 2))
    assert [model.name for model in first] == list(FAMILIES)
    assert draw("dvoc", 5).parameters == draw("dvoc", 5).parameters
    for one, other in zip(first, second, strict=True):
        assert one.parameters != other.parameters
        assert (one.equations, type(one.parameters)) == (other.equations, type(other.parameters))
