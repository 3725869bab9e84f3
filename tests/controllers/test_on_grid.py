import math

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.stability.grid import LineGrid
from analysis.stability.modes import eigenvalues, find_modes, most_critical, sensitivities
from analysis.stability.system import NoOperatingPoint, jacobian
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import dispatch, linear_response, terminal_slopes
from controllers.models.current_source import GFL
from controllers.models.droop import DROOP
from controllers.models.virtual_machine import VSM
from controllers.time_domain.simulation import ModelConverter
from tests.support.ringing import ringing_pole

STIFF = [
    -11.85 + 29.51j, -14.47, -19.88, -19.93, -40.57, -81.05, -341.35 + 269.30j, -2159.09 + 7891.79j,
    -2240.08 + 8365.15j,
]  # fmt: skip
BEHIND_SCR_3 = [
    -14.72, -18.26 + 12.12j, -19.87, -19.93, -49.52, -72.25, -166.40 + 335.16j, -2238.02 + 7102.77j,
    -2346.75 + 7515.82j,
]  # fmt: skip


def upper(system):
    return [mode.eigenvalue for mode in find_modes(system).modes]


@pytest.mark.parametrize(("scr", "expected"), [(math.inf, STIFF), (3, BEHIND_SCR_3)])
def test_the_reference_eigenvalues(scr, expected):
    assert upper(OnGrid(DROOP, scr)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("tf_s", "damping"), [(0.008, 0.54), (0.015, 0.37), (0.03, 0.17)])
def test_a_longer_power_filter_damps_less(tf_s, damping):
    found = find_modes(OnGrid(DROOP).with_parameters(tf_s=tf_s))
    assert most_critical(found.modes).damping == pytest.approx(damping, abs=0.006)


def test_a_power_step_rings_as_the_eigenvalue_says():
    """By both integrators: the report's, and the virtual bench's."""
    predicted = upper(OnGrid(DROOP))[0]
    step = OnGrid(DROOP).step_response()
    converter, time_s = ModelConverter(DROOP, 1e-4), np.arange(30000) * 1e-4
    source = np.exp(2j * np.pi * 60 * time_s)
    converter.advance(source[:20000], 0j)
    converter.set_references(0.55, 1.0)
    voltage, current = converter.advance(source[20000:], 0j)
    for power in step.p_pu[100:1200:10], (voltage * current.conj()).real[500:6000:50]:
        pole = ringing_pole([0, 0.005], power, order=5)
        assert pole.real == pytest.approx(predicted.real, rel=0.02)
        assert pole.imag == pytest.approx(predicted.imag, rel=0.02)


def test_a_machine_is_a_droop_with_a_filter():
    machine = VSM.with_parameters(inertia_s=0.015 / 0.02 / 2, damping_pu=1 / 0.02, delay_s=0)
    assert upper(OnGrid(machine)) == pytest.approx(STIFF, rel=1e-3)


def test_the_delay_is_a_delay():
    """With no loops around it, the bridge repeats the output voltage late, which has a closed form."""
    model = DROOP.with_parameters(kpc=0, kic=0, mp=0, mq=0, kiv=0, delay_s=1e-4)
    p, s = model.parameters, 2j * math.pi * 700

    slopes = jacobian(lambda z: terminal_slopes(model, z, 1), np.array([*model.initial(1, p), 0, 0]))
    names = [*model.states, "i_d", "i_q"]
    delay = [names.index(name) for name in ("delay1_d", "delay2_d")]
    il, vo = names.index("il_d"), names.index("vo_d")
    through = slopes[il, delay] @ np.linalg.solve(
        s * np.eye(2) - slopes[np.ix_(delay, delay)], slopes[delay, vo]
    )
    late = 1 + (slopes[il, vo] + through) * p.xf_pu / (2 * math.pi * p.f0_hz)
    assert late == pytest.approx(np.exp(-s * p.delay_s), abs=1e-4)


def test_an_integrator_with_no_gain_is_no_mode():
    found = find_modes(OnGrid(DROOP).with_parameters(kic=0))
    assert found.stable
    assert "gamma_d" not in found.linearisation.states


@pytest.mark.parametrize("model", [DROOP, VSM, GFL], ids=lambda model: model.name)
def test_the_dispatch_is_held_on_a_compensated_line(model):
    point = OnGrid(model, 2.5, 8, 0.4).dispatched(1.02, 0.8, -0.1).linearise().operating_point
    assert [point["v_pu"], point["p_pu"], point["q_pu"]] == pytest.approx([1.02, 0.8, -0.1], abs=1e-7)


def test_each_eigenvalue_is_a_root_of_the_impedance_equation():
    system = OnGrid(GFL, 2, 8, 0.4).dispatched(1, 0.5, 0)
    a, b = dispatch(GFL).state_space()
    line = LineGrid(60, 2, 8, 0.4)
    for s in eigenvalues(system.linearise()):
        admittance = -np.linalg.solve(s * np.eye(len(a)) - a, b)[-2:]
        closed = np.eye(2) + line.impedance(np.array([s / (2j * math.pi)]))[0, 0] @ admittance
        assert np.linalg.cond(closed) > 1e4


def test_at_low_frequency_the_response_is_the_droop():
    response = linear_response(DROOP, [0.001])
    assert response.jacobian[0, 0, 1] == pytest.approx(-0.001j / (60 * 0.02), rel=0.02)


def test_sensitivity_predicts_a_change():
    system = OnGrid(DROOP, 3)
    found = find_modes(system)
    slopes = sensitivities(system, found)
    assert "xv_pu" not in slopes
    for name in "mp", "scr", "p_ref_pu":
        moved = upper(system.with_parameters(**{name: system.values[name] * 1.001}))[1]
        assert moved - found.modes[1].eigenvalue == pytest.approx(slopes[name][1] / 1000, rel=0.01)


def test_high_power_stays_on_the_near_side_of_the_power_angle_curve():
    for p_ref_pu in np.linspace(0.1, 0.9, 9):
        system = OnGrid(VSM, 1.4, 3).with_parameters(p_ref_pu=p_ref_pu, xv_pu=0.1)
        assert find_modes(system).stable


def test_a_fast_growing_mode_is_not_lost_in_the_simulation():
    step = OnGrid(DROOP).with_parameters(delay_s=5e-4).step_response()
    assert not step.complete
    assert step.time_s[-1] < 0.05


def test_rest_against_a_limit_is_no_operating_point():
    with pytest.raises(NoOperatingPoint, match="within its current_limit_pu"):
        OnGrid(GFL).with_parameters(p_ref_pu=1.7).linearise()


def test_too_much_power_has_no_operating_point():
    with pytest.raises(NoOperatingPoint, match=r"droop at p_ref_pu = 1.2 on SCR 1 has no operating point"):
        OnGrid(DROOP, 1).with_parameters(p_ref_pu=1.2).linearise()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mpp": 1}, "no parameter 'mpp'; the nearest is 'mp'"),
        ({"tf_s": 0}, "tf_s must be above zero"),
        ({"mp": math.nan}, "mp must be a finite"),
        ({"scr": -1}, "scr must be above zero"),
        ({"scr": 3, "compensation": 30}, "from 0 to under 1"),
        ({"compensation": 0.3}, "give the grid an scr"),
    ],
)
def test_bad_parameters_are_named(change, message):
    with pytest.raises(InputError, match=message):
        OnGrid(DROOP).with_parameters(**change)
