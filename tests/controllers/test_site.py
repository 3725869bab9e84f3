import numpy as np
import pytest
from scipy.optimize import fsolve

from controllers.models.droop import DROOP
from controllers.time_domain.model_site import ModelSite
from controllers.time_domain.site import SiteCircuit

STEP_S, GRID_PU, BOTH = 5e-5, 0.003 + 0.02j, ("running", "running")
LOAD_PU = 1 / np.conj(0.75 + 0.25j)


def run(site, duration_s, circuit):
    """Whole cycles, so that the source goes on from one call to the next."""
    return site.advance(np.exp(120j * np.pi * STEP_S * np.arange(round(duration_s / STEP_S))), circuit)


def dispatched(share, powers_pu):
    site = ModelSite(DROOP, STEP_S, share)
    site.restart(1 + 0j)
    for unit, p_pu in zip(site.units, powers_pu, strict=True):
        unit.set_references(p_pu, 1.0)
    return site, run(site, 2, SiteCircuit(GRID_PU, BOTH, LOAD_PU))


@pytest.mark.parametrize(("share", "powers_pu"), [(0.5, (-0.5, -0.5)), (0.5, (0.0, 1.0)), (2.0, (0.5, 0.1))])
def test_two_droop_units_share_an_island_as_their_droops_say(share, powers_pu):
    site, _ = dispatched(share, powers_pu)
    bus, currents, grid = run(site, 3, SiteCircuit(None, BOTH, LOAD_PU))
    p = DROOP.parameters

    def at_speed(impedance_pu, speed_pu):
        return complex(impedance_pu.real, speed_pu * impedance_pu.imag)

    def misses(unknown):
        """f = 1 + mp (P_ref - P) and E = 1 - mq Q for each unit, and the load takes both currents."""
        speed_pu, v_pu, own = *unknown[:2], unknown[2:].view(complex)
        inner = v_pu + at_speed(DROOP.coupling_pu, speed_pu) * own
        power, left = inner * own.conj(), own @ [1, share] - v_pu / at_speed(LOAD_PU, speed_pu)
        by_frequency = 1 + p.mp * (powers_pu - power.real) - speed_pu
        by_voltage = 1 - p.mq * power.imag - abs(inner + p.rv_pu * own)
        return [*by_frequency, *by_voltage, left.real, left.imag]

    expected = fsolve(misses, [1.0, 1, 0.5, 0, 0.5, 0])
    assert np.angle(bus[-1] / bus[-2]) / (120 * np.pi * STEP_S) == pytest.approx(expected[0], abs=1e-7)
    assert abs(bus[-1]) == pytest.approx(expected[1], abs=1e-5)
    against_bus = [current[-1] * abs(bus[-1]) / bus[-1] for current in currents]
    assert against_bus == pytest.approx(expected[2:].view(complex), abs=1e-5)
    assert abs(grid[-1]) < 1e-9
    # With equal droops, each takes the same part of its own rating, the loss in its reactor included.
    given_pu = np.real(against_bus) * abs(bus[-1]) + p.rc_pu * np.abs(against_bus) ** 2
    assert given_pu - powers_pu == pytest.approx(2 * [(1 - expected[0]) / p.mp], abs=1e-5)


@pytest.mark.parametrize(
    "after",
    [
        SiteCircuit(None, BOTH, LOAD_PU),
        SiteCircuit(0.13 + 0.8j, BOTH, LOAD_PU),
        SiteCircuit(GRID_PU, BOTH, None),
    ],
)
def test_no_current_jumps_at_a_switch_and_the_voltage_has_no_kick(after):
    site, before = dispatched(0.5, (-0.5, -0.5))
    block = run(site, 0.05, after)
    for old, new in zip((*before[1], before[2]), (*block[1], block[2]), strict=True):
        assert abs(np.diff(np.append(old[-1], new))).max() < 0.05
    assert 0.7 < abs(block.bus_pu).min() < abs(block.bus_pu).max() < 1.1


def test_a_load_alone_divides_the_voltage():
    site = ModelSite(DROOP, STEP_S, 0.5)
    bus, _, grid = run(site, 0.1, SiteCircuit(0.05 + 0.3j, ("apart", "apart"), LOAD_PU))
    source = np.exp(-120j * np.pi * STEP_S)
    assert bus[-1] == pytest.approx(source * LOAD_PU / (LOAD_PU + 0.05 + 0.3j))
    assert grid[-1] == pytest.approx(-bus[-1] / LOAD_PU)


@pytest.mark.parametrize("first", [("running", "apart"), ("apart", "running")])
def test_a_unit_joins_the_other_in_step_whatever_the_angle(first):
    site = ModelSite(DROOP.with_parameters(p_ref_pu=0), STEP_S, 0.5)
    source = np.exp(120j * np.pi * STEP_S * np.arange(1000) + 2j)
    for units in ("apart", "apart"), first, BOTH:
        currents = site.advance(source, SiteCircuit(GRID_PU, units)).currents_pu
        assert np.abs(currents).max() < 1e-3  # The model starts almost at rest. One degree would give 0.1.
