"""Runge-Kutta steps of one or two units of a Model and a load, on one bus, compiled with numba.

Every branch is inductive, so the currents are the states. With I their sum, which flows into the grid:

    di/dt = omega / X (e - Z i - bus)   in a closed branch, and -i / ARC_S in an open one
    bus = source + Z_grid I + X_grid / omega dI/dt   on a grid, and otherwise such that dI/dt = -I / ARC_S
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from analysis.arrays import Complexes, Floats
from controllers.model import Equations
from controllers.time_domain.disk_cache import compiled_once
from controllers.time_domain.site import ARC_S

HISTORY = 3  # The source between two samples is a cubic through the newest four.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "forceinline": True,
}
_compilable: set[Callable[..., Any]] = set()


class BusBranch(NamedTuple):
    """di/dt = gain_per_s (e - bus) - decay_per_s i, for its current into the bus."""

    gain_per_s: float
    decay_per_s: complex
    # From the second unit's own frame to the site's, which is the device's, for a voltage; and back, for
    # a current.
    outward: complex = 1 + 0j
    inward: complex = 1 + 0j

    @classmethod
    def of(cls, z_pu: complex | None, f0_hz: float, turn: complex = 1 + 0j, share: float = 1) -> "BusBranch":
        """`z_pu` is on a rating of `share` times the site's. None is an open branch."""
        if z_pu is None:
            return cls(0.0, complex(1 / ARC_S))
        gain_per_s = 2 * math.pi * f0_hz / z_pu.imag
        return cls(gain_per_s * share, gain_per_s * z_pu, turn, turn.conjugate() / share)


class BusLaw(NamedTuple):
    """bus = of_source source + of_current I + of_slope (dI/dt as it would be with the bus at zero)."""

    of_source: float
    of_current: complex
    of_slope: float

    @classmethod
    def of(cls, grid_pu: complex | None, branches: Sequence[BusBranch], f0_hz: float) -> "BusLaw":
        gain_per_s = sum(branch.gain_per_s for branch in branches)
        if grid_pu is None:
            of_slope = 1 / gain_per_s if gain_per_s else 0.0
            return cls(0.0, complex(of_slope / ARC_S), of_slope)
        inductance_s = grid_pu.imag / (2 * math.pi * f0_hz)
        share = 1 / (1 + inductance_s * gain_per_s)
        return cls(share, complex(share * grid_pu), share * inductance_s)


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), generate


def _make_compilable(function: Callable[..., Any]) -> None:
    """Lets compiled code call this plain function, and the plain functions that it calls."""
    if function in _compilable:
        return
    _compilable.add(function)
    register_jitable(**_OPTIONS)(function)
    names = inspect.getclosurevars(function)
    for value in (*names.globals.values(), *names.nonlocals.values()):
        if inspect.isfunction(value):
            _make_compilable(value)


def _view(array: Floats, first: int, count: int) -> Floats:
    """With no reference count: keeping one would take longer than the equations themselves."""
    view: Floats = numba.carray(_as_pointer(array.ctypes.data + 8 * first), count, np.float64)  # type: ignore
    return view


@functools.cache
def integrator(equations: Equations, may_share: bool) -> Callable[..., None]:
    """Compiled when it is first called, or else read from the disk."""
    _make_compilable(equations)
    _make_compilable(_view)

    def integrate(
        states: Floats,
        currents: Complexes,
        scratch: Floats,
        parameters: Any,
        branches: tuple[BusBranch, BusBranch, BusBranch],
        law: BusLaw,
        source: Complexes,
        weights: Floats,
        step_s: float,
        results: Complexes,
    ) -> None:
        """`states` has a row for each unit. `currents` and `branches` are the device's, the second unit's
        and the load's. All are at the last of the source's `HISTORY` old samples.

        The rows of `results` are the bus voltage, the device's current, the second unit's and the grid's.
        """
        device, second, load = branches
        n = states.shape[1]
        second_runs = may_share and second.gain_per_s != 0
        is_shared = may_share and (second_runs or load.gain_per_s != 0 or currents[2] != 0)
        size = 2 * n if second_runs else n
        substeps = len(weights) // 2
        h = step_s / substeps
        x, total = _view(states, 0, size), _view(scratch, 0, size)
        trial, slope = _view(scratch, 2 * n, size), _view(scratch, 4 * n, size)
        own, own_slope = _view(scratch, 2 * n, n), _view(scratch, 4 * n, n)
        other, other_slope = _view(scratch, 3 * n, n), _view(scratch, 5 * n, n)
        for j in range(size):
            trial[j] = total[j] = x[j]
        i = trial_i = total_i = currents[0]
        i2 = trial_i2 = total_i2 = currents[1]
        il = trial_il = total_il = currents[2]
        slope_i2 = slope_il = at_source = 0j
        # Each pass takes the slope at the trial point. The last of a sample also opens the next one.
        sample, stage, substep = -1, 0, substeps
        while True:
            if stage % 2 or sample < 0:
                at_source = 0j
                for j in range(HISTORY + 1):
                    at_source += weights[2 * substep + (stage + 1) // 2, j] * source[max(sample + j, 0)]
            slope_i = -device.decay_per_s * trial_i
            if device.gain_per_s:
                emf = equations(own, trial_i, parameters[0], own_slope)
                slope_i += device.gain_per_s * emf
            into_grid, slope_sum = trial_i, slope_i
            if is_shared:
                slope_i2, slope_il = -second.decay_per_s * trial_i2, -load.decay_per_s * trial_il
                if may_share and second_runs:
                    emf = equations(other, trial_i2 * second.inward, parameters[-1], other_slope)
                    slope_i2 += emf * (second.gain_per_s * second.outward)
                into_grid, slope_sum = into_grid + trial_i2 + trial_il, slope_sum + slope_i2 + slope_il
            bus = law.of_source * at_source + law.of_current * into_grid + law.of_slope * slope_sum
            slope_i -= device.gain_per_s * bus
            if substep == substeps:
                if sample >= 0:
                    results[0, sample], results[1, sample] = bus, i
                    if may_share:
                        results[2, sample], results[3, sample] = i2, into_grid
                sample, substep = sample + 1, 0
                if sample == results.shape[1]:
                    break
            weight = h / 3 if 0 < stage < 3 else h / 6
            reach = h if stage == 2 else h / 2
            total_i += weight * slope_i
            if stage < 3:
                for j in range(size):
                    total[j] += weight * slope[j]
                    trial[j] = x[j] + reach * slope[j]
                trial_i = i + reach * slope_i
            else:
                for j in range(size):
                    x[j] = trial[j] = total[j] = total[j] + weight * slope[j]
                i = trial_i = total_i
                substep += 1
            if is_shared:
                slope_i2, slope_il = slope_i2 - second.gain_per_s * bus, slope_il - load.gain_per_s * bus
                total_i2, total_il = total_i2 + weight * slope_i2, total_il + weight * slope_il
                if stage < 3:
                    trial_i2, trial_il = i2 + reach * slope_i2, il + reach * slope_il
                else:
                    i2, il = trial_i2, trial_il = total_i2, total_il
            stage = (stage + 1) % 4
        currents[0], currents[1], currents[2] = i, i2, il

    return compiled_once(integrate, nogil=True, **_OPTIONS)
