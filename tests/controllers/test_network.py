import cmath
import math

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.judging.verdict import judge_response
from analysis.stability.circuit import with_damped_loops
from analysis.stability.modes import eigenvalues, find_modes
from analysis.stability.power_flow import Branch, Bus, Case, solve_power_flow
from analysis.stability.system import NoOperatingPoint
from controllers.linear.network import Inverter, Network
from controllers.linear.on_grid import OnGrid
from controllers.linear.small_signal import dispatch, linear_response
from controllers.models.current_source import GFL
from controllers.models.droop import DROOP
from harness.configuration.code_file import load_code
from harness.stability.modal_study import ModalStudy
from harness.stability.network_file import load_network
from tests.support.ringing import ringing_pole

SOURCE = Bus(1, generation_pu=0j, holds_voltage=True, slack=True)


def network_of(buses, branches, models, rating_mva=100):
    flow = solve_power_flow(Case("case", 100, tuple(buses), tuple(branches)))
    power = {bus: 100 * flow.generation_pu[place] for bus, place in flow.case.index.items()}
    units = (Inverter(f"bus{bus}", bus, model, rating_mva, power[bus]) for bus, model in models.items())
    return Network("network", flow, tuple(units))


def assert_among(values, others):
    for value in values:
        assert abs(others - value).min() < 1e-4 * abs(value)


def on_its_own(network, line_pu):
    unit = network.inverters[0]
    power, v_pu = (
        unit.power_mva / unit.rating_mva,
        abs(network.flow.voltage_pu[network.flow.case.index[unit.bus]]),
    )
    system = OnGrid(unit.model, 1 / abs(line_pu), line_pu.imag / line_pu.real)
    return eigenvalues(system.dispatched(v_pu, power.real, power.imag).linearise())


def test_a_line_in_two_parts_and_another_rating_change_nothing():
    buses = SOURCE, Bus(2), Bus(3, generation_pu=1.2 + 0.2j)
    network = network_of(buses, [Branch(1, 2, 0.02 + 0.05j), Branch(3, 2, 0.1j)], {3: DROOP}, rating_mva=200)
    values = eigenvalues(network.linearise())
    assert len(values) == 13
    assert_among(on_its_own(network, 2 * (0.02 + 0.15j)), values)


def test_twins_swing_against_each_other_as_one_does_against_a_stiff_bus():
    twins = [Bus(2, generation_pu=0.5 + 0j), Bus(3, generation_pu=0.5 + 0j)]
    branches = [Branch(1, 4, 0.01 + 0.1j), Branch(2, 4, 0.02 + 0.2j), Branch(3, 4, 0.02 + 0.2j)]
    network = network_of([SOURCE, *twins, Bus(4)], branches, {2: GFL, 3: GFL})
    values = eigenvalues(network.linearise())
    assert_among(on_its_own(network, 0.02 + 0.2j), values)
    assert_among(on_its_own(network, 0.04 + 0.4j), values)


def test_the_modes_make_the_nodal_admittance_matrix_singular():
    """With a phase shifter, line charging, a resistive and a capacitive load, and no fixed source."""
    buses = [SOURCE, Bus(2, generation_pu=0.4 + 0.1j), Bus(3, load_pu=0.5 - 0.1j), Bus(4, load_pu=0.4 + 0j)]
    shifter = Branch(2, 4, 0.01 + 0.2j, tap=cmath.rect(1.04, 0.1))
    branches = [Branch(1, 3, 0.01 + 0.1j, 0.1), Branch(3, 4, 0.02 + 0.1j), Branch(2, 3, 0.01 + 0.3j), shifter]
    network = network_of(buses, branches, {1: DROOP, 2: GFL})
    voltage = network.flow.voltage_pu

    def real(value):
        return np.array([[value.real, -value.imag], [value.imag, value.real]])

    def nodal(s):
        matrix, rate = np.zeros((4, 4, 2, 2), complex), s / (2 * math.pi * 60) * np.eye(2)
        for branch in branches:
            series = np.linalg.inv(real(branch.impedance_pu) + branch.impedance_pu.imag * rate)
            own, tap = series + branch.charging_pu / 2 * (rate + real(1j)), real(1 / branch.tap)
            start, end = branch.start - 1, branch.end - 1
            matrix[start, start] += tap.T @ own @ tap
            matrix[end, end] += own
            matrix[start, end] -= tap.T @ series
            matrix[end, start] -= series @ tap
        for place, bus in enumerate(buses):
            load = bus.load_pu.conjugate() / abs(voltage[place]) ** 2
            matrix[place, place] += real(load) + load.imag * rate
        for place, unit in enumerate(network.inverters):
            power = unit.power_mva / 100
            a, b = dispatch(unit.model, voltage[place], power.real, power.imag).state_space()
            matrix[place, place] -= np.linalg.solve(s * np.eye(len(a)) - a, b)[-2:]
        return np.linalg.det(matrix.swapaxes(1, 2).reshape(8, 8))

    found = find_modes(network)
    assert found.stable
    for mode in found.modes:
        assert abs(nodal(mode.eigenvalue)) < 0.01 * abs(nodal(mode.eigenvalue * 1.001))


def test_a_loop_of_lossless_branches_does_not_ring_for_ever():
    case = Case(
        "loop", 100, (SOURCE, Bus(2, generation_pu=0.5 + 0j)), (Branch(1, 2, 0.2j), Branch(1, 2, 0.3j))
    )
    damped = with_damped_loops(case, {1})
    assert not find_modes(network_of(case.buses, case.branches, {2: DROOP})).stable
    assert find_modes(network_of(damped.buses, damped.branches, {2: DROOP})).stable


def test_a_load_that_the_line_cannot_carry():
    with pytest.raises(NoOperatingPoint, match=r"does not converge.* at bus 2"):
        network_of([SOURCE, Bus(2, load_pu=3 + 0j)], [Branch(1, 2, 0.5j)], {})


def test_an_islanded_bus_is_named():
    with pytest.raises(InputError, match="bus 7 is islanded"):
        network_of([SOURCE, Bus(2), Bus(7)], [Branch(1, 2, 0.5j)], {})


def test_an_overloaded_inverter_is_named():
    network = network_of(
        [SOURCE, Bus(2, generation_pu=1 + 0j)], [Branch(1, 2, 0.1j)], {2: GFL}, rating_mva=40
    )
    with pytest.raises(NoOperatingPoint, match=r"bus2: gfl at V = .*P = 2.5"):
        network.linearise()


def test_parameters_are_set_by_inverter_or_for_all():
    values = load_network("ieee39-a").with_parameters(**{"all.kp_pll": 50, "bus38.kp_pll": 70}).values
    assert (values["bus30.kp_pll"], values["bus38.kp_pll"]) == (50, 70)


@pytest.mark.parametrize(("name", "verdict"), [("ieee39-a", "pass"), ("ieee39-b", "fail")])
def test_compliance_decides_the_39_bus_system(name, verdict):
    network = load_network(name)
    assert [unit.power_mva for unit in network.inverters][::6] == pytest.approx([275 + 169j, 560 + 170j])
    response = linear_response(network.stepped.model, np.geomspace(1, 100, 40), p_pu=1.0)
    assert judge_response(response, "ercot", load_code("ercot").requirement("Q/V")).verdict == verdict
    study = ModalStudy(network)
    assert study.stable == (verdict == "pass")
    assert 3 < study.focus.frequency_hz < 6

    v_pu = network.step_response(1.2).v_pu
    assert (np.ptp(v_pu[1400:]) < np.ptp(v_pu[600:1200])) == study.stable
    # A step of 3 % moves the operating point, and the mode with it. A small one does not.
    small = network.step_response(1.2, share=0.002)
    pole = ringing_pole(small.time_s[600::20], small.v_pu[600::20], order=3)
    assert pole == pytest.approx(study.focus.eigenvalue, rel=0.01)
    assert sum(network.participation(study.focus).values()) > 0.9
