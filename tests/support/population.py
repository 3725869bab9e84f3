"""Random, realistic, stable devices of every built-in family, and of those that are held out of tuning."""

import itertools
import math

import numpy as np

from analysis.stability.system import NoOperatingPoint
from controllers.linear.on_grid import OnGrid
from controllers.models.current_source import GFL
from controllers.models.direct_voltage import DIRECT_VOLTAGE
from controllers.models.droop import DROOP
from controllers.models.grid_support import GFL_SUPPORT
from controllers.models.heavy_machine import HEAVY_VSM
from controllers.models.oscillator import DVOC
from controllers.models.outer_loops import with_outer_loops
from controllers.models.synchronous_machine import MACHINE
from controllers.models.virtual_admittance import VIRTUAL_ADMITTANCE
from controllers.models.virtual_machine import VSM
from tests.support import held_out

_CASCADE = {
    "xc_pu": (0.08, 0.3),
    "mq": (0.02, 0.1),
    "tf_s": (0.005, 0.04),
    "kpv": (0.5, 2.5),
    "kiv": (8, 80),
    "kpc": (0.6, 1.5),
    "feedforward": (0.4, 0.95),
    "rv_pu": (0.01, 0.25),
    "xv_pu": (0.01, 0.4),
}
_DIRECT = {"xc_pu": (0.15, 0.45), "mq": (0.02, 0.1), "rv_pu": (0.03, 0.2), "washout_s": (0.01, 0.05)}
_FOLLOWING = {
    "xc_pu": (0.06, 0.2),
    "kp_pll": (20, 150),
    "ki_pll": (200, 4000),
    "kp_power": (0.03, 0.4),
    "ki_power": (4, 40),
    "kpc": (0.3, 0.9),
    "feedforward": (0.4, 0.9),
    "rd_pu": (0.15, 0.6),
}
# Each family's model, and the ranges from which its parameters are drawn, evenly in their logarithms.
_DESIGNS = (
    (DROOP, {**_CASCADE, "mp": (0.01, 0.06)}),
    (VSM, {**_CASCADE, "inertia_s": (0.3, 5), "damping_pu": (40, 200)}),
    (HEAVY_VSM, {**_DIRECT, "inertia_s": (3, 12), "damping_pu": (10, 60), "tf_s": (0.01, 0.1)}),
    (DVOC, {**_DIRECT, "mp": (0.004, 0.04)}),
    (
        VIRTUAL_ADMITTANCE,
        {
            "xc_pu": (0.04, 0.15),
            "mp": (0.005, 0.04),
            "mq": (0.02, 0.08),
            "tf_s": (0.005, 0.04),
            "rv_pu": (0.04, 0.25),
            "xv_pu": (0.15, 0.5),
            "kic": (40, 200),
            "feedforward": (0.2, 0.7),
            "kpc": (0.6, 1.5),
        },
    ),
    (
        DIRECT_VOLTAGE,
        {
            **_DIRECT,
            "xc_pu": (0.06, 0.25),
            "xf_pu": (0.08, 0.2),
            "mp": (0.005, 0.04),
            "tf_s": (0.005, 0.04),
            "kpv": (0.01, 0.3),
            "kiv": (2, 20),
        },
    ),
    (
        MACHINE,
        {
            "xc_pu": (0.18, 0.32),
            "xd_transient_pu": (0.34, 0.55),
            "xd_pu": (1.1, 2.2),
            "xq_pu": (0.65, 1.1),
            "field_s": (2, 8),
            "d_damper_s": (0.02, 0.06),
            "q_damper_s": (0.04, 0.2),
            "inertia_s": (1.5, 7),
            "ka": (25, 150),
            "exciter_s": (0.02, 0.2),
            "mq": (0.04, 0.12),
            "governor_s": (0.2, 2),
        },
    ),
    (GFL, _FOLLOWING),
    (GFL_SUPPORT, {**_FOLLOWING, "kf": (10, 50), "kv": (2, 15), "support_s": (0.05, 1)}),
)
_RANGES = {model.name: (model, ranges) for model, ranges in (*_DESIGNS, *held_out.DESIGNS)}
FAMILIES = tuple(model.name for model, _ in _DESIGNS)
HELD_OUT = tuple(model.name for model, _ in held_out.DESIGNS)
ALL_FAMILIES = FAMILIES + HELD_OUT
FORMING = tuple(name for name, (model, _) in _RANGES.items() if model.reactive_reference == "v_ref_pu")
# A stable device's modes die away at least this quickly. Loops of 20 s have modes that are slower.
_DECAY_PER_S = 0.2
_DECAY_WITH_LOOPS_PER_S = 0.04


def draw(family, rng, *, loops=False, dead_bands=False, ramps=False, f0_hz=60.0):
    """A Model that is stable at 0 and 1 pu on a stiff source, and at 0.5 pu behind SCR 3.

    `rng` is a seed or a Generator. With `loops` it has a P loop, a Q loop or both, of 1 to 20 s. Dead bands
    are those of the loops and of a grid follower's support. `linear_response` ignores them, and the ramps.
    """
    rng = np.random.default_rng(rng)

    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    base, ranges = _RANGES[family]
    while True:
        values = {name: between(*limits) for name, limits in ranges.items()}
        if dead_bands and base is GFL_SUPPORT:
            values.update(
                frequency_dead_band_hz=between(0.01, 0.04), voltage_dead_band_pu=between(0.005, 0.02)
            )
        model = base.with_parameters(f0_hz=f0_hz, rc_pu=values["xc_pu"] / between(8, 20), **values)
        options = {}
        if loops:
            names = [("p_loop_s",), ("q_loop_s",), ("p_loop_s", "q_loop_s")][rng.integers(3)]
            options = {name: between(1, 20) for name in names}
            if "q_loop_s" in options and rng.random() < 1 / 3:
                options["voltage_gain"] = between(5, 25)
            if dead_bands:
                options["loop_dead_band_pu"] = between(0.002, 0.02)
        if loops or ramps:
            model = with_outer_loops(model, **options)
        if ramps:
            reactive = between(0.002, 0.05) if model.reactive_reference == "v_ref_pu" else between(0.02, 0.5)
            model = model.with_parameters(p_ramp_pu_per_s=between(0.02, 0.5), reactive_ramp_pu_per_s=reactive)
        if _is_stable(model, _DECAY_WITH_LOOPS_PER_S if loops else _DECAY_PER_S):
            return model


def population(count, seed, families=FAMILIES, **options):
    """The families in turn. A Model's `name` is its family, and device k does not depend on `count`."""
    for index, family in zip(range(count), itertools.cycle(families), strict=False):
        yield draw(family, [seed, index], **options)


def _is_stable(model, decay_per_s):
    try:
        return all(
            np.linalg.eigvals(system.dispatched(1, p_pu, 0).linearise().matrix).real.max() < -decay_per_s
            for system, p_pu in ((OnGrid(model), 0.0), (OnGrid(model), 1.0), (OnGrid(model, 3, 6), 0.5))
        )
    except NoOperatingPoint:
        return False
