import numpy as np
import pytest

from analysis.errors import InputError
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.pll.design import Row, Tuning, default_design
from controllers.pll.training import LEAST_DAMPING, base_gains, best_gains, fit, search
from controllers.pll.trial import TrialCase, run_trial
from controllers.pll.twin import FixedPll
from controllers.pll.words import PER_UNIT


def damping(model, kp, ki):
    poles = model.with_parameters(kp_pll=kp, ki_pll=ki).poles()
    poles = poles[np.abs(poles.imag) < 1250]
    return min(-poles.real / np.abs(poles))


def test_the_search_finds_the_highest_ki_that_any_kp_damps():
    model = GRID_FOLLOWING.with_parameters(lg_h=6e-3)
    kp, ki = best_gains(model, Tuning())
    assert damping(model, kp, ki) >= LEAST_DAMPING
    assert all(damping(model, other, ki + 3) < LEAST_DAMPING for other in np.linspace(kp, 1, 12))
    assert best_gains(GRID_FOLLOWING.with_parameters(lg_h=2e-3), Tuning()) == (1, 200)


def test_the_same_seed_gives_the_same_rows():
    first, again, other = (
        search(GRID_FOLLOWING, Tuning(), 6, seed, 1, lambda *_: None) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_fit_recovers_a_known_map_at_points_that_it_never_saw():
    points = np.random.default_rng(0).uniform([0, -0.15], [50e3, 0], (100, 2))
    found = fit([Row(p, dv, 1 + 2 * dv, 200 + 900 * dv) for p, dv in points], Tuning(), 0)
    assert (found.fitted_rows, found.held_out_rows) == (80, 20)
    assert base_gains(found.design, np.array([[20e3, -0.1]]))[0] == pytest.approx([0.8, 110], rel=0.03)
    assert 0 < found.rms_error[1] < 3


@pytest.mark.parametrize(
    ("changes", "cause"), [({"kp_current": 15}, "unstable at"), ({"dc_source_v": 400}, "dc_source_v")]
)
def test_a_converter_that_no_gains_could_help_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        search(GRID_FOLLOWING.with_parameters(**changes), Tuning(), 6, 0, 1, lambda *_: None)


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="too few"):
        fit([Row(1e4, 0, 1, 200)] * 5, Tuning(), 0)


@pytest.mark.parametrize("lg_h", [3e-3, 5e-3, 6e-3, 7e-3])
def test_the_firmware_settles_at_the_fitted_gains_and_they_are_well_damped(lg_h):
    model = GRID_FOLLOWING.with_parameters(lg_h=lg_h)
    point = model.linearise().operating_point
    pll = FixedPll(default_design())
    last = run_trial(TrialCase(1.0, grid=((0, lg_h),)), pll).trace[-1]
    source_pu = pll.core["source"] / PER_UNIT
    assert source_pu == pytest.approx(1, abs=0.003)
    expected = base_gains(default_design(), np.array([[point["p_pu"] * 1e5, point["v_pu"] - source_pu]]))[0]
    assert (last["kp"], last["ki"]) == pytest.approx(expected, rel=0.002)
    assert damping(model, *expected) > 0.1
