"""The tuner tells a weak grid from a low source, on any converter."""

from dataclasses import replace
from functools import partial

import pytest

from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll import words as w
from controllers.pll.comparison import CONTENDERS, SLOW, oscillates, ramp_error_rad, score, steady_and_clean
from controllers.pll.design import default_design
from controllers.pll.floating import FloatPll
from controllers.pll.trial import TrialCase, random_case, run_trial
from controllers.pll.twin import FixedPll

BASE_H = GRID_FOLLOWING.rating.impedance_ohm / 314.159


def after(case):
    pll = FixedPll(default_design())
    outcome = run_trial(case, pll)
    return pll.core["source"] / w.PER_UNIT, pll.core, outcome


@pytest.mark.parametrize("vdc_ref_v", [1157, 1100, 1060])
def test_a_low_source_costs_no_bandwidth_on_a_strong_grid(vdc_ref_v):
    case = TrialCase(0.1, vdc_ref_v, source_pu=0.95, grid=((0, 3e-3),))
    slow = ramp_error_rad(case, partial(CONTENDERS[SLOW], default_design(), 0))
    assert ramp_error_rad(case, partial(FixedPll, default_design())) < slow / 5


@pytest.mark.parametrize("powers_up", [True, False])
def test_a_high_source_hides_no_weak_grid(powers_up):
    for seed in range(15):
        case = replace(
            steady_and_clean(random_case(seed)), source_pu=1.05, powers_up=powers_up, duration_s=1.5
        )
        assert not oscillates(after(case)[2]), seed


def test_the_papers_fixed_gains_count_as_oscillating_just_past_their_limit():
    fixed = default_design().with_fixed_gains(1, 200)
    below, past = (
        run_trial(TrialCase(0.4, grid=((0, lg_h),), powers_up=False), FixedPll(fixed))
        for lg_h in (5.5e-3, 5.6e-3)
    )
    assert (oscillates(below), oscillates(past)) == (False, True)


@pytest.mark.parametrize(
    ("tone_hz", "lg_h"), [(23, 3e-3), (65, 6e-3), (-137, 2e-3), (337, 5e-3), (-770, 1e-3)]
)
def test_its_own_tone_gives_the_grid_and_the_source_with_no_power_up(tone_hz, lg_h):
    case = TrialCase(3.5, source_pu=0.96, grid=((0, lg_h),), injection_a=3, tone_hz=50 + tone_hz, noise_v=0.5)
    source_pu, core, _ = after(replace(case, harmonics=((-5, 0.02),), powers_up=False))
    assert core["reactance"] / 2**28 * BASE_H == pytest.approx(lg_h, abs=0.3e-3)
    assert source_pu == pytest.approx(0.96, abs=0.006)


@pytest.mark.parametrize("tone_hz", [-303, 296, 103, -498])
def test_a_tone_beside_a_harmonic_or_its_own_mirror_is_not_believed(tone_hz):
    harmonics = ((-1, 0.01), (-5, 0.03), (7, 0.02))
    case = TrialCase(injection_a=1, tone_hz=50 + tone_hz, harmonics=harmonics)
    assert after(case)[0] == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize(("source_pu", "change_pu"), [(0.95, 0.1), (1.05, -0.1)])
@pytest.mark.parametrize("lg_h", [2.5e-3, 7e-3])
def test_it_follows_a_source_that_drifts_under_load(source_pu, change_pu, lg_h):
    case = TrialCase(3.5, 1100, source_pu, ((0, lg_h),), source_drift=((1, 0), (3, change_pu)))
    found_pu, _, outcome = after(case)
    assert found_pu == pytest.approx(source_pu + change_pu, abs=0.006)
    assert outcome.updates == 0


def test_a_dip_leaves_no_low_estimate_behind():
    dip = ((0.5, 0), (0.51, -0.15), (0.8, -0.15), (0.81, 0))
    found_pu, _, outcome = after(TrialCase(2, 1150, 1.03, ((0, 7e-3),), source_drift=dip))
    assert found_pu > 1.02
    assert score(outcome).oscillation_v < 0.1


@pytest.mark.parametrize(
    ("sample_hz", "f0_hz", "v_base_v", "s_base_va"),
    [(5000, 50, 400, 5e3), (12_800, 50, 24, 200), (20_000, 60, 690, 2e6), (40_000, 60, 34_500, 5e7)],
)
def test_any_converter_rides_through_a_weakening_grid_under_a_tone(sample_hz, f0_hz, v_base_v, s_base_va):
    model = GRID_FOLLOWING.with_parameters(
        sample_hz=sample_hz, f0_hz=f0_hz, v_base_v=v_base_v, s_base_va=s_base_va
    )
    design, volts = default_design().for_converter(model.rating, sample_hz), v_base_v / 381.05
    case = TrialCase(2, source_pu=0.96, grid=((0, 2e-3), (0.8, 6.5e-3)), injection_a=2).scaled_to(model)
    fixed, floating = (run_trial(case, pll(design), model) for pll in (FixedPll, FloatPll))
    assert fixed.trace["ki"][0] * volts == pytest.approx(200, rel=0.05)
    assert score(fixed).oscillation_v < 0.3 * volts
    assert abs(fixed.power_angle_rad - floating.power_angle_rad).max() < 2e-4
