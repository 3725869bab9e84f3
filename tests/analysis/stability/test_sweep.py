from dataclasses import dataclass, replace

import joblib
import numpy as np
import pytest

from analysis.errors import InputError
from analysis.stability.modes import find_modes, sensitivities
from analysis.stability.sweep import root_locus, stability_region
from analysis.stability.system import Linearisation
from controllers.grid_following.model import GRID_FOLLOWING
from controllers.linear.on_grid import OnGrid
from controllers.models.droop import DROOP


@dataclass(frozen=True)
class Crossing:
    """Two real eigenvalues, a - 3 and -a - b, which cross."""

    a: float = 0.0
    b: float = 1.0
    name = "crossing"

    def with_parameters(self, **changes):
        return replace(self, **changes)

    def linearise(self):
        mix = np.array([[1.0, 2.0], [0.5, -1.0]])
        return Linearisation(
            ("x", "y"), mix @ np.diag([self.a - 3, -self.a - self.b]) @ np.linalg.inv(mix), {}, 0
        )


def test_tracks_go_straight_through_a_crossing():
    values = np.linspace(-2, 4, 20)
    locus = root_locus(Crossing(), "a", values)
    rising = np.argmin(locus.eigenvalues[0].real)
    assert locus.eigenvalues[:, rising] == pytest.approx(values - 3)
    assert [(c.value, c.stable_below) for c in locus.critical] == [
        (pytest.approx(-1, abs=1e-5), False),
        (pytest.approx(3, abs=1e-5), True),
    ]


def test_the_critical_droop():
    (critical,) = root_locus(OnGrid(DROOP), "mp", np.linspace(0.02, 0.3, 8)).critical
    assert critical.value == pytest.approx(0.1522, abs=5e-5)
    assert critical.mode.frequency_hz == pytest.approx(15.53, abs=0.005)
    assert list(critical.mode.participation.items())[:2] == [
        ("delta", pytest.approx(0.40, abs=0.005)),
        ("P", pytest.approx(0.33, abs=0.005)),
    ]


def test_the_pll_gains_limits():
    proportional = root_locus(GRID_FOLLOWING, "kp_pll", [0.5, 1, 1.5, 2])
    assert proportional.stable == [False, True, True, False]
    assert [c.value for c in proportional.critical] == pytest.approx([0.516, 1.941], abs=0.002)
    assert root_locus(GRID_FOLLOWING, "ki_pll", [200, 400]).critical[0].value == pytest.approx(264, abs=1)


def test_a_sampled_systems_sensitivity_is_in_continuous_time():
    system = GRID_FOLLOWING.with_parameters(ki_pll=260)
    found = find_modes(system)
    moved = find_modes(system.with_parameters(ki_pll=260.26)).modes[0].eigenvalue - found.modes[0].eigenvalue
    assert sensitivities(system, found, ["ki_pll"])["ki_pll"][0] / 1000 == pytest.approx(moved, rel=0.01)


def test_the_region_ends_at_the_largest_stable_current():
    currents = np.arange(30.0, 130, 2)
    region = stability_region(GRID_FOLLOWING, "lg_h", [4e-3, 5e-3, 6e-3, 7e-3], "id_a", currents)
    largest = [currents[column].max() for column in region.stable.T]
    assert largest == [124, 82, 54, 36]


def test_a_sweep_past_the_last_operating_point_says_where_it_is():
    locus = root_locus(OnGrid(DROOP, 1), "p_ref_pu", [0.5, 0.7, 1.3])
    assert np.isnan(locus.eigenvalues[-1]).all()
    assert 0.7 < locus.critical[0].value < 1.0


def test_a_sweep_may_add_states():
    locus = root_locus(OnGrid(DROOP), "delay_s", [0, 2e-5, 4e-5])
    assert np.isfinite(locus.eigenvalues).sum(axis=1).tolist() == [13, 17, 17]


def test_joblib_chooses_the_backend_and_progress_is_reported():
    seen = []
    with joblib.parallel_config(backend="threading", n_jobs=2):
        region = stability_region(
            Crossing(), "a", [-2, 0, 4], "b", [1, 3], progress=lambda *at: seen.append(at)
        )
    assert region.stable.tolist() == [[False, True, False], [True, True, False]]
    assert seen[-1] == (6, 6)


def test_an_unknown_parameter_is_named():
    with pytest.raises(InputError, match="no parameter 'droop'"):
        root_locus(OnGrid(DROOP), "droop", [1, 2])
