"""The trim on devices that mislead it, judged by the plant's true current."""

import numpy as np
import pytest

from controllers.models.droop import DROOP
from controllers.models.heavy_machine import HEAVY_VSM
from controllers.models.outer_loops import with_outer_loops
from instruments.errors import BenchFault
from sequences.live.dispatch import Dispatcher, DispatchNotReached
from sequences.live.trend import trend
from tests.support.awkward_devices import AWKWARD
from tests.support.dispatch_rig import SCR_3_PU, DispatchRig


def powered_up(rig):
    dispatcher = Dispatcher(rig, rig.measure())
    dispatcher.check_current_sensors()
    return dispatcher


def slow(**options):
    return with_outer_loops(HEAVY_VSM.with_parameters(damping_pu=60), **options)


SOFT_VOLTAGE_LOOP = {"kpv": 1.2, "kiv": 8.3, "feedforward": 0.43, "mp": 0.054, "tf_s": 0.04, "rv_pu": 0.13}
DEVICES = {
    "Q swings by four times a change of P": (DROOP.with_parameters(**SOFT_VOLTAGE_LOOP), {}),
    "slow Q loop": (slow(q_loop_s=10), {}),
    "slow P loop and dead band": (slow(p_loop_s=8, loop_dead_band_pu=0.04), {}),
    "ramp limits": (slow(p_ramp_pu_per_s=0.02, reactive_ramp_pu_per_s=0.002), {}),
    "late": (AWKWARD, {"delay_s": 5}),
    "rounding": (AWKWARD, {"quanta_pu": (0.01, 0.0025)}),
    "noisy sensors": (AWKWARD, {"noise_pu": 1e-3}),
    "regulator with no droop": (AWKWARD.with_parameters(ki=30, at_once=0), {"delay_s": 1}),
    "slow regulator behind a quick answer": (AWKWARD.with_parameters(xc_pu=0.15, ki=1.1), {}),
    "stiff past a dead band": (
        AWKWARD.with_parameters(xc_pu=0.09, ki=10, droop=0.02, dead_band_pu=0.027),
        {},
    ),
    "swing of 2 % damping": (AWKWARD.with_parameters(inertia_s=8, damping_pu=9, xc_pu=0.3), {}),
}


@pytest.mark.parametrize("name", DEVICES)
def test_the_dispatch_is_reached_with_no_overload_and_stays(name):
    model, options = DEVICES[name]
    rig = DispatchRig(model, **options)
    dispatcher = powered_up(rig)
    for power, impedance_pu in ((0.3 + 0.2j, 0j), (1.0, 0j), (1.0, SCR_3_PU)):
        rig.peak_pu = 0.0
        dispatcher.prepare(power.real, power.imag, impedance_pu)
        assert rig.peak_pu < abs(power) + 0.2
        rig.wait(5)
        assert rig.power_pu == pytest.approx(power, abs=0.016)


def test_a_quick_device_is_not_kept_waiting():
    rig = DispatchRig(AWKWARD)
    powered_up(rig).prepare(1.0, 0.0, 0j)
    assert rig.bench_time_s < 5
    assert len(rig.told) <= 10


@pytest.mark.parametrize(
    ("changes", "options", "power", "reason"),
    [
        ({"most_power_pu": 0.6}, {}, 1.0, "does not follow"),
        ({"at_once": 0.1}, {}, 0.5 + 0.5j, "end of its range .*'s reactive_range_pu"),
        ({}, {"quanta_pu": (0.01, 0.05)}, 0.5 + 0.05j, "rounded too coarsely"),
        (
            {"ki": 0.3, "at_once": 0, "droop": 0.2},
            {"dispatch_timeout_s": 30},
            0.3j,
            "dispatch_timeout_s of 30",
        ),
    ],
)
def test_a_dispatch_out_of_reach_leaves_the_device_unloaded_and_ready(changes, options, power, reason):
    rig = DispatchRig(AWKWARD.with_parameters(**changes), **options)
    dispatcher = powered_up(rig)
    with pytest.raises(DispatchNotReached, match=reason):
        dispatcher.prepare(power.real, power.imag, 0j)
    assert abs(rig.power_pu.real) < 0.03
    assert rig.peak_pu < abs(power) + 0.2
    assert max(p_pu for p_pu, _ in rig.told) < 1.16


def test_the_power_reference_keeps_to_a_driver_s_range():
    rig = DispatchRig(AWKWARD)
    rig.active_range_pu = (0.0, 0.8)
    with pytest.raises(DispatchNotReached, match=r"end of its range .*'s active_range_pu"):
        powered_up(rig).prepare(1.0, 0.0, 0j)
    assert max(p_pu for p_pu, _ in rig.told) <= 0.8


def test_a_device_that_cannot_be_unloaded_is_a_fault_of_the_bench():
    rig = DispatchRig(AWKWARD)
    dispatcher = powered_up(rig)
    dispatcher.prepare(0.7, 0.0, 0j)
    rig.set_references = lambda p_pu, reactive_pu: None
    with pytest.raises(BenchFault, match=r"cannot be unloaded: it still gives 0\.70") as fault:
        dispatcher.prepare(0.5, 0.0, SCR_3_PU)
    assert not isinstance(fault.value, DispatchNotReached)
    assert rig.test_pu == 0


@pytest.mark.parametrize(
    ("gain", "message"), [(1.3, r"show 1\.30 times"), (0.75, r"show 0\.7\d"), (-1, "reversed")]
)
def test_a_slow_device_does_not_hide_wrong_sensors(gain, message):
    with pytest.raises(BenchFault, match=message):
        powered_up(DispatchRig(slow(p_loop_s=5), current_gain=gain))


def test_a_trend_knows_a_ramp_and_never_takes_a_swing_for_rest():
    time_s = 0.1 * np.arange(60)
    ramp = trend(list(1 + (0.02 - 0.01j) * time_s), 0.1)
    assert (ramp.level, ramp.slope_per_s) == pytest.approx((1.118 - 0.059j, 0.02 - 0.01j))
    rng = np.random.default_rng(0)
    for rad_s, phase_rad, count in rng.uniform([2, 0, 3], [20, 7, 60], (300, 3)):
        swing = trend(list(np.sin(rad_s * time_s[: int(count)] + phase_rad) + 0j), 0.1)
        assert swing.drift_per_s.real / rad_s + swing.swing.real > 0.1
