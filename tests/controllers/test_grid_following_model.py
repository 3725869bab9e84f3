"""The sampled-data linearisation, against an independent reproduction of the paper and closed forms."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.stability.system import NoOperatingPoint
from controllers.grid_following.model import GRID_FOLLOWING


def slowest(**changes):
    poles = GRID_FOLLOWING.with_parameters(**changes).poles()
    return poles[poles.real.argmax()]


def limit(name, low, high, **changes):
    return brentq(lambda value: slowest(**changes, **{name: value}).real, low, high, rtol=1e-4)


@pytest.mark.parametrize(
    ("vdc_ref_v", "id_a", "volts", "angle_deg"), [(1060, 65.96, 293.4, 19.45), (1050, 70.51, 290.7, 20.86)]
)
def test_operating_points(vdc_ref_v, id_a, volts, angle_deg):
    point = GRID_FOLLOWING.with_parameters(vdc_ref_v=vdc_ref_v).linearise().operating_point
    found = point["id_a"], point["v_pu"] * 311.13, point["angle_deg"]
    assert found == pytest.approx((id_a, volts, angle_deg), rel=2e-3)


def test_limits_of_the_gains():
    found = limit("kp_pll", 0.3, 1), limit("kp_pll", 1.5, 2.5), limit("ki_pll", 200, 400)
    assert found == pytest.approx((0.516, 1.941, 264), rel=0.005)


@pytest.mark.parametrize(
    ("kp", "real", "frequency_hz"), [(0.5, 1.8, 48.9), (1, -32.3, 65.7), (1.5, -28.5, 83.1), (2, 5.1, 98.6)]
)
def test_poles_give_the_papers_four_verdicts(kp, real, frequency_hz):
    pole = slowest(kp_pll=kp)
    assert (pole.real, abs(pole.imag) / (2 * math.pi)) == pytest.approx((real, frequency_hz), abs=0.2)


@pytest.mark.parametrize(("lg_h", "kp", "ki", "id_a"), [(4e-3, 2, 400, 71.6), (7e-3, 1, 200, 36.9)])
def test_largest_stable_current(lg_h, kp, ki, id_a):
    assert limit("id_a", 20, 100, lg_h=lg_h, kp_pll=kp, ki_pll=ki) == pytest.approx(id_a, rel=0.01)


def test_admittance_is_singular_with_the_grid_where_a_pole_crosses():
    model = GRID_FOLLOWING.with_parameters(ki_pll=limit("ki_pll", 200, 400))
    speed = abs(slowest(**model.values).imag)
    point = model.linearise().operating_point
    at = OperatingPoint(point["v_pu"], point["p_pu"], point["q_pu"])
    admittance = model.response(np.array([speed / (2 * math.pi)]), at).admittance_pu[0]
    grid = (
        5e-3
        / model.rating.impedance_ohm
        * np.array([[1j * speed, -100 * math.pi], [100 * math.pi, 1j * speed]])
    )
    assert np.abs(1 + np.linalg.eigvals(grid @ admittance)).min() < 0.005


def test_slow_changes_leave_the_power_constant():
    jacobian = GRID_FOLLOWING.response(np.array([0.01]), OperatingPoint(1.0, 0.3, 0.0)).jacobian[0]
    assert np.abs(jacobian).max() < 0.02


def test_another_rating_is_the_same_converter_per_unit_but_for_what_is_given():
    large = GRID_FOLLOWING.with_parameters(s_base_va=2e6, v_base_v=690)
    assert np.sort(large.poles().real)[-8:] == pytest.approx(
        np.sort(GRID_FOLLOWING.poles().real)[-8:], rel=1e-5
    )
    assert large.parameters.lf_h == pytest.approx(1e-3 * (690**2 / 2e6) / (3 * 220**2 / 1e5))
    assert GRID_FOLLOWING.with_parameters(v_base_v=690, lf_h=2e-3).parameters.lf_h == 2e-3


def test_impossible_settings_are_refused():
    with pytest.raises(NoOperatingPoint, match="cannot carry"):
        GRID_FOLLOWING.with_parameters(lg_h=0.02).linearise()
    with pytest.raises(InputError, match="cf_f must be positive"):
        GRID_FOLLOWING.with_parameters(cf_f=0)
