"""The PLLs on the simulated converter."""

import math
from dataclasses import replace

import numpy as np
import pytest

from analysis.frequency.response import OperatingPoint
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.grid_following.simulation import GridFollowingConverter
from controllers.pll import protocol
from controllers.pll.comparison import (
    CONTENDERS,
    DEFAULT,
    FAST,
    NETWORK,
    NO_NETWORK,
    SCENARIOS,
    SLOW,
    UNLEARNING,
    ramp_error_rad,
    score,
)
from controllers.pll.design import Design, default_design
from controllers.pll.emulator import EmulatedDevice
from controllers.pll.floating import FloatPll
from controllers.pll.trial import TrialCase, random_case, run_trial
from tests.support.platforms import needs_compiler

PAPERS_CASES, HIDDEN_WEAK_GRID = list(SCENARIOS.values())[:4], list(SCENARIOS.values())[-1]
DISTORTED = ((-1, 0.02), (-5, 0.04), (7, 0.03), (-11, 0.015))


def pll(name, seed=0):
    return CONTENDERS[name](default_design(), seed)


@pytest.mark.parametrize("case", PAPERS_CASES)
def test_the_default_holds_where_the_papers_fixed_gains_lose_lock(case):
    assert 0.5 < run_trial(case, pll(FAST)).lost_lock_s < 1.1
    held = score(run_trial(case, pll(DEFAULT)))
    assert held.lost_lock_s is None
    assert held.oscillation_v < 0.25


@pytest.mark.parametrize("case", [*PAPERS_CASES, HIDDEN_WEAK_GRID, random_case(0)])
def test_fixed_point_follows_floating_point(case):
    fixed, floating = run_trial(case, pll(DEFAULT)), run_trial(case, FloatPll(default_design()))
    assert np.abs(fixed.power_angle_rad - floating.power_angle_rad).max() < 1e-4
    assert fixed.updates == floating.updates


@needs_compiler
@pytest.mark.parametrize("case", PAPERS_CASES[::2])
def test_the_emulated_dsp_holds_them_exactly_as_the_twin_does(case):
    case, device = replace(case, duration_s=1.2, powers_up=False), EmulatedDevice(default_design())
    device.set_running(True)
    # No tone yet, and ten seconds before the link counts as quiet.
    device.serve(protocol.frame([protocol.header(protocol.Command.INJECT, 1), 0, 0, 100_000]))
    emulated = run_trial(case, device)
    assert emulated.lost_lock_s is None
    assert np.array_equal(emulated.trace, run_trial(case, pll(DEFAULT)).trace)


def test_growth_in_time_is_that_of_the_unstable_pole():
    model = GRID_FOLLOWING.with_parameters(kp_pll=2)
    uq_v = run_trial(
        TrialCase(1.6, grid=((0, 5e-3), (0.01, 5.00001e-3)), powers_up=False),
        FloatPll(Design().with_fixed_gains(2, 200)),
    ).trace["uq_v"]
    growth = math.log(np.abs(uq_v[15_000:]).max() / np.abs(uq_v[5000:6000]).max())
    assert growth == pytest.approx(model.poles().real.max(), rel=0.02)


@pytest.mark.parametrize("tone_hz", [10, 70])
def test_admittance_in_time_is_the_linearised_one(tone_hz):
    converter = GridFollowingConverter(GRID_FOLLOWING, pll(FAST))
    converter.set_references(0.3, 0.1)
    converter.synchronise(1 + 0j)
    time_s = np.arange(15_000) * 1e-4
    turn, tone = np.exp(100j * np.pi * time_s), np.exp(2j * np.pi * tone_hz * time_s)
    current = (converter.advance((1 + 1e-3j * tone.real) * turn, 0j)[1] / turn)[-5000:]
    assert current.mean() == pytest.approx(0.3 - 0.1j, abs=0.01)
    point = OperatingPoint(1, current.mean().real, -current.mean().imag)
    measured = [-2e3 * np.mean(part * tone[-5000:].conj()) for part in (current.real, current.imag)]
    expected = GRID_FOLLOWING.response(np.array([tone_hz]), point).admittance_pu[0, :, 1]
    assert np.linalg.norm(measured - expected) < 0.005 * np.linalg.norm(expected)


def test_repetitive_control_tracks_a_tone_whose_period_is_no_whole_number_of_samples():
    case = TrialCase(grid=((0, 0.5e-3),), injection_a=2, tone_hz=50 + 263, powers_up=False)

    def miss_a(k_repetitive):
        model = GRID_FOLLOWING.with_parameters(k_repetitive=k_repetitive)
        last = run_trial(case, pll(SLOW), model).trace[-10_000:]
        tone = np.exp(2j * np.pi * 263e-4 * np.arange(19_991, 29_991))
        return abs(np.mean(last["i"] * np.exp(-1j * last["angle_rad"]) / tone) - 2)

    assert miss_a(1) < miss_a(0) / 2


def test_on_random_cases_it_keeps_lock_and_stays_among_gains_that_go_together():
    for seed in range(30):
        outcome = run_trial(random_case(seed), pll(DEFAULT))
        assert outcome.lost_lock_s is None or run_trial(outcome.case, pll(SLOW)).lost_lock_s is not None
        kp_share, ki_share = (outcome.trace["kp"] - 0.5) / 0.5, (outcome.trace["ki"] - 30) / 170
        assert np.all((ki_share > -1e-6) & (ki_share < kp_share + 1e-6) & (kp_share < 1 + 1e-6))


@pytest.mark.parametrize("vdc_ref_v", [1060, 1178, 1300])
def test_after_a_weak_spell_it_follows_a_ramp_as_the_fast_pll_would(vdc_ref_v):
    case = TrialCase(vdc_ref_v=vdc_ref_v, grid=((0, 6e-3), (1, 2.5e-3)), injection_a=3, noise_v=1)
    slow = ramp_error_rad(case, lambda: pll(SLOW))
    assert slow == pytest.approx(2 * math.tau / (30 * 311), rel=0.05)
    assert 0 < ramp_error_rad(case, lambda: pll(DEFAULT)) < slow / 3


@pytest.mark.parametrize(
    "changes",
    [{}, {"noise_v": 2}, {"harmonics": DISTORTED}, {"injection_a": 5}, {"injection_a": 5, "tone_hz": -250}],
)
def test_it_ignores_noise_harmonics_and_its_own_tone(changes):
    outcome = run_trial(TrialCase(grid=((0, 2e-3),), injection_s=(2, 9), **changes), pll(DEFAULT))
    assert outcome.updates == 0
    assert outcome.trace["ki"][18_000:].min() > 195


@pytest.mark.parametrize("memory", [DEFAULT, NETWORK, NO_NETWORK])
def test_learning_ends_the_hunting_on_a_weak_grid_that_the_offline_layer_cannot_see(memory):
    learning, unlearning = (score(run_trial(HIDDEN_WEAK_GRID, pll(name))) for name in (memory, UNLEARNING))
    assert learning.retreats <= 3
    assert unlearning.retreats >= 8
    assert learning.final_ki > 40


@pytest.mark.parametrize("memory", [DEFAULT, NETWORK])
def test_a_lesson_is_forgotten_when_the_grid_recovers(memory):
    outcome = run_trial(replace(HIDDEN_WEAK_GRID, grid=(*HIDDEN_WEAK_GRID.grid, (7, 2e-3))), pll(memory))
    assert outcome.updates > 0
    assert outcome.trace["ki"][-1] > 180


def test_a_small_step_of_the_grid_soon_after_an_alarm_teaches_nothing():
    outcome = run_trial(random_case(5007), pll(DEFAULT))
    assert outcome.updates == 0
    assert outcome.trace["ki"][-1] > 150


def test_a_relapse_that_is_too_violent_to_teach_does_teach_when_it_comes_again():
    outcome = run_trial(replace(PAPERS_CASES[3], duration_s=8), pll(NO_NETWORK))
    assert outcome.updates > 0
    assert np.abs(outcome.trace["uq_v"][-20_000:]).max() < 0.1


def test_the_papers_rule_survives_the_injection_and_not_the_grid_step():
    injected, stepped = (score(run_trial(case, pll("paper"))) for case in PAPERS_CASES[::2])
    # The figures of an independent reproduction.
    assert (injected.final_kp, injected.final_ki) == pytest.approx((0.81, 158), rel=0.03)
    assert stepped.lost_lock_s is not None or stepped.oscillation_v > 1
