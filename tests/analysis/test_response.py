from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.frequency.response import OperatingPoint, Response
from controllers.linear.small_signal import linear_response
from controllers.models.droop import DROOP
from tests.support.synthetic import TONES_HZ, ideal_source

S = 2j * np.pi * TONES_HZ
impedances = st.builds(complex, st.floats(0.02, 0.2), st.floats(0.05, 0.4))
points = st.builds(OperatingPoint, st.floats(0.9, 1.1), st.floats(-1, 1), st.floats(-0.5, 0.5))


@given(impedances, points)
def test_equation_7_an_ideal_source_behind_an_impedance(impedance_pu, point):
    jacobian = ideal_source(TONES_HZ, impedance_pu, point).jacobian
    r, x = impedance_pu.real, impedance_pu.imag
    lowpass = x / ((r + S * x / (100 * np.pi)) ** 2 + x**2)
    assert jacobian[:, 0, 1] == pytest.approx(-point.q_pu - point.v_pu**2 * lowpass)
    assert jacobian[:, 1, 0] == pytest.approx(point.q_pu / point.v_pu - point.v_pu * lowpass)


def test_equation_13_a_pure_droop_loop():
    # Stiff inner loops, no voltage droop, and tones so far below f0 that the reactor has no dynamics.
    model = DROOP.with_parameters(mq=0, rv_pu=0, rc_pu=1e-4, kpv=400, kiv=4000, kpc=5, feedforward=1)
    p, frequency_hz = model.parameters, np.geomspace(0.1, 2, 8)
    s, droop = 2j * np.pi * frequency_hz, p.mp * 2 * np.pi * p.f0_hz
    expected = -(p.tf_s * s**2 + s) / (p.xc_pu * p.tf_s * s**2 + p.xc_pu * s + droop)
    assert linear_response(model, frequency_hz, p_pu=0).jacobian[:, 0, 1] == pytest.approx(
        expected, rel=0.003
    )


@given(impedances, impedances)
def test_at_no_load_an_impedance_adds_to_the_sources_own(own_pu, added_pu):
    idle = OperatingPoint(1, 0, 0)
    behind = ideal_source(TONES_HZ, own_pu, idle).behind(added_pu)
    assert behind.jacobian == pytest.approx(ideal_source(TONES_HZ, own_pu + added_pu, idle).jacobian)


@given(impedances, impedances, points)
def test_an_impedance_in_the_data_is_taken_out(own_pu, added_pu, point):
    source_pu = point.v_pu - added_pu * point.current_pu
    power_pu = source_pu * point.current_pu.conjugate()
    recorded = ideal_source(
        TONES_HZ, own_pu + added_pu, OperatingPoint(abs(source_pu), power_pu.real, power_pu.imag)
    )
    terminals = recorded.at_terminals(added_pu)
    assert vars(terminals.operating_point) == pytest.approx(vars(point), abs=1e-9)
    assert terminals.jacobian == pytest.approx(ideal_source(TONES_HZ, own_pu, point).jacobian)


@given(points)
def test_a_jacobian_gives_its_admittance_back(point):
    response = ideal_source(TONES_HZ, point=point)
    rebuilt = Response.from_jacobian(50, TONES_HZ, response.jacobian, point)
    assert rebuilt.admittance_pu == pytest.approx(response.admittance_pu)


@pytest.mark.parametrize(
    "refer", [lambda r: r, lambda r: r.behind(0.05 + 0.33j), lambda r: r.at_terminals(0.02 + 0.1j)]
)
def test_propagated_uncertainty_agrees_with_monte_carlo(refer):
    rng, exact = np.random.default_rng(0), ideal_source(TONES_HZ[::4])
    mixing = 2e-3 * rng.standard_normal((4, 4, 4, 2)) @ [1, 1j]
    uncertain = replace(
        exact,
        covariance=mixing @ mixing.conj().mT,
        variants=(replace(exact, admittance_pu=1.004 * exact.admittance_pu),),
    )
    referred = refer(uncertain)
    errors = np.array([refer(draw).jacobian for draw in uncertain.draws(1500, rng)]) - referred.jacobian
    assert np.sqrt(np.mean(abs(errors) ** 2, axis=0)) == pytest.approx(referred.sigma, rel=0.07)
    assert np.mean(abs(errors) <= referred.expanded) == pytest.approx(0.95, abs=0.012)
