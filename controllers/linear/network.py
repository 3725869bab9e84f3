"""Any number of inverters, joined by a network's dynamic lines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.circuit import Port, build_circuit
from analysis.stability.modes import Mode
from analysis.stability.power_flow import PowerFlow
from analysis.stability.system import (
    MAX_RESIDUAL,
    Linearisation,
    NoOperatingPoint,
    check_names,
    in_use,
    jacobian,
)
from analysis.stability.time_response import TimeResponse, simulate
from controllers.linear.small_signal import dispatch
from controllers.model import Model

EVERY_INVERTER = "all"
_FLOW_ERROR_PU = 1e-7
_FASTEST_PER_S = 1e14


@dataclass(frozen=True)
class Inverter:
    """`power_mva` is P + jQ into the bus. The model is per unit on `rating_mva`."""

    name: str
    bus: int
    model: Model
    rating_mva: float
    power_mva: complex

    @property
    def forms_grid(self) -> bool:
        return self.model.reactive_reference == "v_ref_pu"

    @property
    def settable(self) -> dict[str, float]:
        """The power flow decides the references, and the network the frequency."""
        decided = ("f0_hz", "p_ref_pu", self.model.reactive_reference)
        return {name: value for name, value in self.model.parameters._asdict().items() if name not in decided}


@dataclass(frozen=True, eq=False)
class Network:
    """A generator with no inverter in its place is a stiff source. Parameters are named `inverter.name`."""

    name: str
    flow: PowerFlow
    inverters: tuple[Inverter, ...]

    @property
    def fixed_buses(self) -> set[int]:
        generating = {bus.number for bus in self.flow.case.buses if bus.generation_pu is not None}
        return generating - {inverter.bus for inverter in self.inverters}

    @property
    def stepped(self) -> Inverter:
        """The first grid-forming inverter, or else the first of all."""
        return next((unit for unit in self.inverters if unit.forms_grid), self.inverters[0])

    @property
    def values(self) -> Mapping[str, float]:
        return {
            f"{unit.name}.{name}": value for unit in self.inverters for name, value in unit.settable.items()
        }

    def with_parameters(self, **changes: float) -> Self:
        """`all.name` sets a parameter in every inverter that has it."""
        shared = {f"{EVERY_INVERTER}.{name}" for unit in self.inverters for name in unit.settable}
        check_names(self.name, changes, {*self.values, *shared})

        def changed(unit: Inverter) -> Inverter:
            own = {
                name: changes[key]
                for owner in (EVERY_INVERTER, unit.name)
                for name in unit.settable
                if (key := f"{owner}.{name}") in changes
            }
            return replace(unit, model=unit.model.with_parameters(**own))

        return replace(self, inverters=tuple(map(changed, self.inverters)))

    @cached_property
    def _equations(self) -> "_Equations":
        return _Equations(self)

    def linearise(self) -> Linearisation:
        equations = self._equations
        matrix = equations.jacobian(equations.at_rest)
        used, magnitudes = in_use(matrix), abs(self.flow.voltage_pu)
        residuals, rates = abs(equations.slopes(equations.at_rest)), abs(matrix).max(axis=1)
        if rates.max() > _FASTEST_PER_S:
            raise InputError(
                f"{self.name}: {equations.states[rates.argmax()]} moves at {rates.max():.0e} 1/s, which "
                "would drown the slow modes in rounding. Merge buses with almost no impedance between them"
            )
        # A short line or a small capacitance magnifies the power flow's last digits.
        if not (residuals < MAX_RESIDUAL + _FLOW_ERROR_PU * rates).all():
            raise NoOperatingPoint(
                f"{self.name}: {equations.states[residuals.argmax()]} is not at rest at the power flow "
                f"(residual {residuals.max():.2g}). Does a branch have almost no impedance?"
            )
        fixed = self.fixed_buses
        point = {
            "generation_mw": float(self.flow.generation_pu.real.sum()) * self.flow.case.base_mva,
            "losses_mw": self.flow.losses_mw,
            "lowest_v_pu": float(magnitudes.min()),
            "highest_v_pu": float(magnitudes.max()),
        }
        return Linearisation(
            states=tuple(equations.states[index] for index in used),
            matrix=matrix[np.ix_(used, used)],
            operating_point=point,
            residual=float(residuals.max()),
            free_angles=sum(
                fixed.isdisjoint(bus.number for bus in island) for island in self.flow.case.islands()
            ),
        )

    def participation(self, mode: Mode) -> dict[str, float]:
        """Each inverter's share in a mode. Lines and loads have the rest."""
        shares = dict.fromkeys((unit.name for unit in self.inverters), 0.0)
        for state, share in zip(mode.states, mode.shares, strict=True):
            if (owner := state.partition(".")[0]) in shares:
                shares[owner] += float(share)
        return shares

    def observability(self, mode: Mode) -> dict[int, float]:
        """How far each bus's voltage swings in a mode, d and q together, as a share of the largest swing."""
        equations = self._equations
        places = {state: index for index, state in enumerate(equations.states)}
        shape = np.zeros(len(places), complex)
        shape[[places[state] for state in mode.states]] = mode.right * 1e-6

        def change(shift: Floats) -> Floats:
            return np.abs(
                equations.bus_voltages(equations.at_rest + shift)
                - equations.bus_voltages(equations.at_rest - shift)
            )

        swing = np.hypot(change(shape.real), change(shape.imag))
        return dict(zip(self.flow.case.index, (swing / (swing.max() or 1)).tolist(), strict=True))

    def step_response(self, duration_s: float = 2.0, share: float = 0.03) -> TimeResponse:
        """The voltage reference of `stepped` falls by this share, or its power reference if it has none."""
        unit, stepped = self.stepped, _Equations(self)
        which, reference = self.inverters.index(unit), "v_ref_pu" if unit.forms_grid else "p_ref_pu"
        model, place = stepped.models[which], self.flow.case.index[unit.bus]
        stepped.models[which] = model.with_parameters(
            **{reference: (1 - share) * getattr(model.parameters, reference)}
        )
        return simulate(
            f"{reference} of {unit.name} falls by {100 * share:g} %",
            stepped.slopes,
            stepped.jacobian,
            stepped.at_rest,
            lambda x: (stepped.bus_voltages(x)[place], stepped.currents(x)[which]),
            duration_s,
        )


def _as_real(matrix: Complexes) -> Floats:
    """The same map between vectors whose d and q parts alternate."""
    return np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])


class _Equations:
    """The states are each inverter's in turn, and then the circuit's."""

    def __init__(self, network: Network) -> None:
        flow, units = network.flow, network.inverters
        index, base_mva = flow.case.index, flow.case.base_mva
        points, ports = [], []
        for unit in units:
            power_pu, size = unit.power_mva / unit.rating_mva, unit.rating_mva / base_mva
            try:
                point = dispatch(unit.model, flow.voltage_pu[index[unit.bus]], power_pu.real, power_pu.imag)
            except InputError as error:
                raise type(error)(f"{unit.name}: {error}") from error
            points.append(point)
            ports.append(Port(unit.name, unit.bus, unit.model.coupling_pu / size, point.current_pu * size))
        self._circuit = build_circuit(flow, ports, network.fixed_buses, units[0].model.parameters.f0_hz)
        self.models = [point.model for point in points]
        self.at_rest = np.concatenate(
            [*(point.states for point in points), self._circuit.at_rest.view(float)]
        )
        self.states = [
            *(f"{unit.name}.{state}" for unit in units for state in unit.model.states),
            *(f"{state}_{axis}" for state in self._circuit.states for axis in "dq"),
        ]
        ends = np.cumsum([len(model.states) for model in self.models])
        self._spans = [
            slice(end - len(model.states), end) for end, model in zip(ends, self.models, strict=True)
        ]
        self._lines = slice(ends[-1], None)
        ratings = np.array([[unit.rating_mva] for unit in units])
        self._to_currents = self._circuit.port_currents[:, : len(self._circuit.states)] * base_mva / ratings

    def currents(self, x: Floats) -> Complexes:
        """Each on its inverter's rating."""
        currents: Complexes = self._to_currents @ np.ascontiguousarray(x[self._lines]).view(complex)
        return currents

    def _inputs(self, x: Floats, dx: Floats) -> Complexes:
        inner = [
            model.evaluate(x[span], current, dx[span])
            for model, span, current in zip(self.models, self._spans, self.currents(x).tolist(), strict=True)
        ]
        return np.concatenate([np.ascontiguousarray(x[self._lines]).view(complex), inner, [1]])

    def bus_voltages(self, x: Floats) -> Complexes:
        return self._circuit.bus_voltages @ self._inputs(x, np.zeros(len(x)))

    def slopes(self, x: Floats) -> Floats:
        dx = np.zeros(len(x))
        dx[self._lines] = (self._circuit.slopes @ self._inputs(x, dx)).view(float)
        return dx

    def jacobian(self, x: Floats) -> Floats:
        """The circuit is linear, so only each inverter's own block needs differences."""
        matrix, lines, count = np.zeros((len(x), len(x))), self._lines, len(self._circuit.states)
        matrix[lines, lines] = _as_real(self._circuit.slopes[:, :count])
        for k, (model, span, current) in enumerate(
            zip(self.models, self._spans, self.currents(x), strict=True)
        ):
            own = _own_jacobian(model, x[span], current)
            reads, drives = _as_real(self._to_currents[[k]]), _as_real(self._circuit.slopes[:, [count + k]])
            matrix[span, span], matrix[span, lines] = own[:-2, :-2], own[:-2, -2:] @ reads
            matrix[lines, span] = drives @ own[-2:, :-2]
            matrix[lines, lines] += drives @ own[-2:, -2:] @ reads
        return matrix


def _own_jacobian(model: Model, x: Floats, current: complex) -> Floats:
    """Of the derivatives and then the inner voltage, by the states and then the current."""

    def outputs(z: Floats) -> Floats:
        result = np.zeros(len(z))
        inner = model.evaluate(z[:-2], complex(z[-2], z[-1]), result[:-2])
        result[-2:] = inner.real, inner.imag
        return result

    return jacobian(outputs, np.array([*x, current.real, current.imag]))
