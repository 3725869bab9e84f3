"""One model on a source behind an impedance, as a system whose modes can be found."""

import cmath
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.stability.grid import LineGrid
from analysis.stability.system import (
    Function,
    Linearisation,
    NoOperatingPoint,
    check_names,
    find_rest,
    in_use,
    jacobian,
)
from analysis.stability.time_response import TimeResponse, simulate
from controllers.linear.small_signal import dispatch, terminal_slopes
from controllers.model import Model

_LINE_PARAMETERS = ("scr", "x_over_r", "compensation")
_POWER_RAMP = (0, 0.4, 0.7, 0.9, 1)
_STEP_PU = 0.05


@dataclass(frozen=True)
class OnGrid:
    """By default the source is stiff. The parameters are the model's, the line's and `grid_v_pu`."""

    model: Model
    scr: float = math.inf
    x_over_r: float = 6.0
    compensation: float = 0.0
    grid_v_pu: float = 1.0
    # States near the operating point that is meant, where that is not the one reached from no load.
    near: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.grid_v_pu < math.inf:
            raise InputError(f"grid_v_pu must be above zero, not {self.grid_v_pu:g}")
        if self.line.capacitor_pu == 0 and self.compensation:
            raise InputError("compensation is a share of the grid's reactance: give the grid an scr")

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def line(self) -> LineGrid:
        return LineGrid(self.model.parameters.f0_hz, self.scr, self.x_over_r, self.compensation)

    @property
    def values(self) -> Mapping[str, float]:
        grid = {name: getattr(self, name) for name in (*_LINE_PARAMETERS, "grid_v_pu")}
        return {**grid, **self.model.parameters._asdict()}

    @property
    def states(self) -> tuple[str, ...]:
        capacitor = ("series_capacitor_d", "series_capacitor_q") if self.compensation else ()
        return (*self.model.states, "i_d", "i_q", *capacitor)

    def with_parameters(self, **changes: float) -> Self:
        check_names(self.name, changes, self.values)
        own = {name: changes.pop(name) for name in self.model.parameters._fields if name in changes}
        return replace(self, model=self.model.with_parameters(**own), near=self.near, **changes)

    def dispatched(self, v_pu: float, p_pu: float, q_pu: float) -> Self:
        """With the references and the source set so that the terminals are at this operating point."""
        source_pu = v_pu - self.line.fundamental_pu * complex(p_pu, -q_pu) / v_pu
        point = dispatch(self.model, cmath.rect(v_pu, -cmath.phase(source_pu)), p_pu, q_pu)
        current, capacitor = point.current_pu, -1j * self.line.capacitor_pu * point.current_pu
        near = (*point.states, current.real, current.imag, capacitor.real, capacitor.imag)
        return replace(self, model=point.model, grid_v_pu=abs(source_pu), near=near)

    def equations(self) -> Function:
        """The derivatives as a function of the states."""
        model, line = self.model, self.line
        series_pu, base_rad_s = line.series_pu, 2 * math.pi * line.f0_hz
        if not self.compensation:
            return lambda z: terminal_slopes(model, z, self.grid_v_pu, series_pu)

        def compensated(z: Floats) -> Floats:
            capacitor = complex(z[-2], z[-1])
            slope = base_rad_s * (line.capacitor_pu * complex(z[-4], z[-3]) - 1j * capacitor)
            rest = terminal_slopes(model, z[:-2], self.grid_v_pu + capacitor, series_pu)
            return np.append(rest, (slope.real, slope.imag))

        return compensated

    def at_rest(self) -> tuple[Floats, Floats]:
        """The states at the operating point, and the Jacobian there."""
        equations = self.equations()
        with suppress(NoOperatingPoint):
            rest = self._rest_from(self._guess(), self)
            matrix = jacobian(equations, rest)
            used = in_use(matrix)
            # An odd number of real unstable modes marks the far side of the power-angle curve.
            meant = self.near and np.allclose(rest, self._guess(), atol=0.05)
            if meant or np.linalg.slogdet(-matrix[np.ix_(used, used)]).sign >= 0:
                return rest, matrix
        # One leap can miss at high power, so raise it from no load.
        rest = self._guess()
        for share in _POWER_RAMP:
            rest = self._rest_from(
                rest, self.with_parameters(p_ref_pu=share * self.model.parameters.p_ref_pu)
            )
        return rest, jacobian(equations, rest)

    def _guess(self) -> Floats:
        known = self.near or self.model.initial(complex(self.grid_v_pu), self.model.parameters)
        return np.array([*known, 0, 0, 0, 0][: len(self.states)], dtype=float)

    def _rest_from(self, guess: Floats, stage: Self) -> Floats:
        grid = "a stiff source" if self.scr == math.inf else f"SCR {self.scr:.4g}"
        what = f"{self.name} at p_ref_pu = {self.model.parameters.p_ref_pu:.4g} on {grid}"
        rest, count = find_rest(stage.equations(), guess, self.states, what), len(self.model.states)
        stage.model.refuse_saturated(rest[:count], complex(*rest[count : count + 2]), what)
        return rest

    def linearise(self) -> Linearisation:
        rest, matrix = self.at_rest()
        used = in_use(matrix)
        current = complex(*rest[len(self.model.states) :][:2])
        voltage = self.grid_v_pu + self.line.fundamental_pu * current
        power = voltage * current.conjugate()
        point = {"v_pu": abs(voltage), "p_pu": power.real, "q_pu": power.imag}
        return Linearisation(
            states=tuple(self.states[index] for index in used),
            matrix=matrix[np.ix_(used, used)],
            operating_point={**point, "angle_deg": math.degrees(cmath.phase(voltage))},
            residual=float(abs(self.equations()(rest)).max()),
        )

    def step_response(self, duration_s: float = 1.0) -> TimeResponse:
        """The power reference rises by 5 % of the rating."""
        equations = self.with_parameters(p_ref_pu=self.model.parameters.p_ref_pu + _STEP_PU).equations()
        line, first = self.line, len(self.model.states)

        def terminals(z: Floats) -> tuple[complex, complex]:
            current, slope = complex(*z[first : first + 2]), complex(*equations(z)[first : first + 2])
            drop = line.series_pu * current + line.series_pu.imag * slope / (2 * math.pi * line.f0_hz)
            return self.grid_v_pu + complex(*z[first + 2 :]) + drop, current

        description = f"p_ref_pu rises by {_STEP_PU:g}"
        return simulate(
            description, equations, partial(jacobian, equations), self.at_rest()[0], terminals, duration_s
        )
