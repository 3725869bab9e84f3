"""Runs a Model's equations in the time domain, compiled with numba."""

import cmath
import functools
import inspect
import math
import re
from collections.abc import Callable
from typing import Any, Literal

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, register_jitable

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.system import jacobian
from controllers.linear.small_signal import Dispatched, terminal_slopes
from controllers.model import Equations, Model, current_slope

# The fastest mode times the Runge-Kutta step. The method is stable up to 2.8, and accurate well below.
_MAX_RATE_TIMES_STEP = 1.0
_MAX_SUBSTEPS = 1000
_HISTORY = 3  # The source between two samples is a cubic through the newest four.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "forceinline": True,
}
_compilable: set[Callable[..., Any]] = set()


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


@functools.cache
def _integrator(equations: Equations) -> Callable[..., None]:
    """Not cached on disk: numba would miss an edit to a function that the equations call."""
    _make_compilable(equations)
    _make_compilable(current_slope)

    def integrate(
        x: Floats,
        scratch: Floats,
        p: Any,
        source: Complexes,
        grid: complex,
        connected: bool,
        weights: Floats,
        step_s: float,
        voltage: Complexes,
        current: Complexes,
    ) -> None:
        """`x` is the model's states and then the current, at the last of the `_HISTORY` old samples."""
        n = len(x) - 2
        substeps = len(weights) // 2
        h = step_s / substeps
        impedance = complex(p.rc_pu, p.xc_pu) + grid
        # Views with no reference count: keeping one would take longer than the equations themselves.
        views = numba.carray(_as_pointer(scratch.ctypes.data), (3, n), np.float64)  # type: ignore
        trial, slope, total = views[0], views[1], views[2]
        for j in range(n):
            trial[j] = x[j]
        i = trial_i = total_i = slope_i = complex(x[n], x[n + 1])
        emf = 0j
        # Each pass takes the slope at the trial point. The last of a sample also opens the next one.
        sample, stage, substep = -1, 0, substeps
        while True:
            emf = equations(trial, trial_i, p, slope)
            at = 2 * substep + (stage + 1) // 2
            bus = 0j
            for j in range(_HISTORY + 1):
                bus += weights[at, j] * source[max(sample + j, 0)]
            slope_i = current_slope(emf - bus, trial_i, impedance, p.f0_hz) if connected else 0j
            if substep == substeps:
                if sample >= 0:
                    across_grid = grid * i + grid.imag / (2 * math.pi * p.f0_hz) * slope_i
                    voltage[sample] = bus + across_grid if connected else emf
                    current[sample] = i
                sample, substep = sample + 1, 0
                if sample == len(voltage):
                    break
            if stage == 0:
                for j in range(n):
                    total[j] = x[j] + h / 6 * slope[j]
                    trial[j] = x[j] + h / 2 * slope[j]
                total_i, trial_i = i + h / 6 * slope_i, i + h / 2 * slope_i
            elif stage < 3:
                reach = h / 2 * stage
                for j in range(n):
                    total[j] += h / 3 * slope[j]
                    trial[j] = x[j] + reach * slope[j]
                total_i, trial_i = total_i + h / 3 * slope_i, i + reach * slope_i
            else:
                for j in range(n):
                    x[j] = trial[j] = total[j] + h / 6 * slope[j]
                i = trial_i = total_i + h / 6 * slope_i
                substep += 1
            stage = (stage + 1) % 4
        x[n], x[n + 1] = i.real, i.imag

    compiled: Callable[..., None] = numba.njit(nogil=True, **_OPTIONS)(integrate)
    return compiled


def _fastest_rate_per_s(model: Model) -> float:
    """The largest eigenvalue at no load on a stiff source, which is the stiffest connection."""
    no_load = np.array([*model.initial(1 + 0j, model.parameters), 0.0, 0.0])
    matrix = jacobian(lambda z: terminal_slopes(model, z, 1 + 0j), no_load)
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def _cause(error: Exception) -> str:
    """The innermost complaint and its line, out of numba's pages."""
    report = str(error)
    place = re.search(r'File "([^"]+)", line (\d+)', report)
    complaint = re.split(r"Failed in nopython mode.*", report[: place.start()] if place else report)[-1]
    return complaint.strip().partition("\n")[0] + (f" ({place[1]}, line {place[2]})" if place else "")


class ModelConverter:
    """A `Converter` that follows a Model, by fourth-order Runge-Kutta steps as short as its modes need.

    It is accurate to 0.1 % for tones up to a twentieth of the sample rate. An unstable model with no limit
    of its own ends in NaN.
    """

    def __init__(self, model: Model, step_s: float) -> None:
        self.step_s = step_s
        self.reactive_kind: Literal["voltage", "power"] = (
            "voltage" if model.reactive_reference == "v_ref_pu" else "power"
        )
        # All floats, so that every design of a model shares one compilation.
        self._model = model.with_parameters(**model.parameters._asdict())
        self._integrate = _integrator(model.equations)
        rate_per_s = _fastest_rate_per_s(self._model)
        substeps = max(1, math.ceil(rate_per_s * step_s / _MAX_RATE_TIMES_STEP))
        if substeps > _MAX_SUBSTEPS:
            raise InputError(f"{model.name} has a mode at {rate_per_s:.3g} 1/s, too fast to simulate")
        half_steps = np.linspace(0, 1, 2 * substeps + 1)
        nodes = np.arange(1.0 - _HISTORY, 2)
        self._weights = np.vander(half_steps, len(nodes)) @ np.linalg.inv(np.vander(nodes))
        self._turns_per_step = model.parameters.f0_hz * step_s
        self._frame: Complexes = np.empty(0, complex)
        self.synchronise(1 + 0j)
        try:
            self.advance(np.empty(0, complex), 0j)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise InputError(
                f"numba cannot compile the equations of {model.name}: {_cause(error)}"
            ) from error

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self._model = self._model.with_parameters(
            **{"p_ref_pu": p_pu, self._model.reactive_reference: reactive_pu}
        )

    def set_running(self, running: bool) -> None:
        """A Model has no state while it is stopped."""

    def synchronise(self, bus_pu: complex) -> None:
        # The frame starts on the bus voltage, and turns at the rated frequency from there.
        self._turns = cmath.phase(bus_pu) / (2 * math.pi)
        start_pu = complex(abs(bus_pu))
        self._x = np.array([*self._model.initial(start_pu, self._model.parameters), 0.0, 0.0])
        self._history = np.full(_HISTORY, start_pu)

    def start_at(self, point: Dispatched, grid_pu: complex) -> None:
        """Restarts at rest, with no wait for slow modes. The converter's model has to be `point.model`.

        The next sample of the source has an angle of zero, and a size of |V - grid_pu I| of the point.
        """
        source_pu = point.voltage_pu - grid_pu * point.current_pu
        self._turns = -cmath.phase(source_pu) / (2 * math.pi)
        states = point.model.with_ramps_ended(point.states)
        self._x = np.array([*states, point.current_pu.real, point.current_pu.imag])
        self._history = np.full(_HISTORY, source_pu)

    def advance(self, source_pu: Complexes, grid_pu: complex | None) -> tuple[Complexes, Complexes]:
        count = len(source_pu)
        if len(self._frame) < count:
            self._frame = np.exp(2j * np.pi * self._turns_per_step * np.arange(count))
        frame = self._frame[:count] * cmath.exp(2j * math.pi * self._turns)
        self._turns = (self._turns + count * self._turns_per_step) % 1
        source = np.concatenate([self._history, source_pu * frame.conj()])
        self._history = source[-_HISTORY:].copy()
        if grid_pu is None:
            self._x[-2:] = 0
        voltage, current = np.empty(count, complex), np.empty(count, complex)
        self._integrate(
            self._x,
            np.zeros(3 * len(self._x)),
            self._model.parameters,
            source,
            complex(grid_pu or 0),
            grid_pu is not None,
            self._weights,
            self.step_s,
            voltage,
            current,
        )
        return voltage * frame, current * frame
