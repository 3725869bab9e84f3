"""A site whose units follow a Model."""

import cmath
import functools
import math
import re
from typing import Literal

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.system import jacobian
from controllers.linear.small_signal import Dispatched, terminal_slopes
from controllers.model import Model
from controllers.time_domain.integrator import HISTORY, BusBranch, BusLaw, integrator
from controllers.time_domain.site import SiteBlock, SiteCircuit

# The fastest mode times the Runge-Kutta step. The method is stable up to 2.8, and accurate well below.
_MAX_RATE_TIMES_STEP = 1.0
_MAX_SUBSTEPS = 1000
# The load's current is dropped before it is a denormal number, which is slow, and after a model has run away.
_EXTINCT_PU = 1e-12
_RUNAWAY_PU = 100.0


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


class ModelUnit:
    """A `SiteUnit`."""

    def __init__(self, model: Model, share: float) -> None:
        # All floats, so that every design of a model shares one compilation.
        self.model, self.share = model.with_parameters(**model.parameters._asdict()), share
        self.reactive_kind: Literal["voltage", "power"] = (
            "voltage" if model.reactive_reference == "v_ref_pu" else "power"
        )
        # Its own frame against the site's. None while its bridge is blocked.
        self.turn: complex | None = None

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self.model = self.model.with_parameters(
            **{"p_ref_pu": p_pu, self.model.reactive_reference: reactive_pu}
        )

    def set_running(self, running: bool) -> None:
        """A Model has no state while it is stopped, so its next start is from no load."""
        if not running:
            self.turn = None

    def branch(self) -> BusBranch:
        coupling_pu = None if self.turn is None else self.model.coupling_pu
        return BusBranch.of(coupling_pu, self.model.parameters.f0_hz, self.turn or 1 + 0j, self.share)


class ModelSite:
    """A `Site`, by fourth-order Runge-Kutta steps as short as the model's modes need.

    It is accurate to 0.1 % for tones up to a twentieth of the sample rate. An unstable model with no limit
    of its own ends in NaN. `second_share` is the second unit's rating over the device's.
    """

    def __init__(
        self,
        model: Model,
        step_s: float,
        second_share: float | None = None,
        stopped_susceptance_pu: float = 0,
    ) -> None:
        self.step_s, self._stopped_pu = step_s, 1j * stopped_susceptance_pu
        self.units = [ModelUnit(model, share) for share in (1.0, second_share) if share]
        self._f0_hz = float(model.parameters.f0_hz)
        self._rate_per_s = _fastest_rate_per_s(self.units[0].model)
        if self._rate_per_s * step_s > _MAX_SUBSTEPS * _MAX_RATE_TIMES_STEP:
            raise InputError(f"{model.name} has a mode at {self._rate_per_s:.3g} 1/s, too fast to simulate")
        # A row for each unit.
        self.states = np.zeros((len(self.units), len(model.states)))
        self._currents = np.zeros(3, complex)
        # The site's frame turns at the rated frequency. The last samples are kept in it.
        self._turns, self._frame = 0.0, np.empty(0, complex)
        self._history, self._bus_pu = np.zeros(HISTORY, complex), 0j
        try:
            self.advance(np.empty(0, complex), SiteCircuit(0j, tuple("apart" for _ in self.units)))
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise InputError(
                f"numba cannot compile the equations of {model.name}: {_cause(error)}"
            ) from error

    def restart(self, bus_pu: complex) -> None:
        """With no current, on a source that has been steady and will have this voltage in its next sample."""
        self._turns, self._bus_pu = cmath.phase(bus_pu) / (2 * math.pi), complex(abs(bus_pu))
        self._history[:], self._currents[:] = self._bus_pu, 0
        for unit in self.units:
            unit.turn = None

    def start_at(self, point: Dispatched, grid_pu: complex) -> None:
        """Restarts the device alone, at rest, with no wait for slow modes. Its model has to be `point.model`.

        The next sample of the source has an angle of zero, and a size of |V - grid_pu I| of the point.
        """
        source_pu = point.voltage_pu - grid_pu * point.current_pu
        self.restart(source_pu.conjugate())
        self._history[:], self._bus_pu, self._currents[0] = source_pu, point.voltage_pu, point.current_pu
        self.states[0], self.units[0].turn = point.model.with_ramps_ended(point.states), 1 + 0j

    def advance(self, source_pu: Complexes, circuit: SiteCircuit) -> SiteBlock:
        branches = self._switch(circuit)
        frame = self._next_frame(len(source_pu))
        source = np.concatenate([self._history, source_pu * frame.conj()])
        self._history = source[-HISTORY:].copy()
        # A blocked device's filter is a phasor, which the grid's equivalent takes in: it does not ring.
        grid_pu, filter_pu = circuit.grid_pu, self._stopped_pu * (circuit.units[0] == "blocked")
        if filter_pu and grid_pu:
            source, grid_pu = source / (1 + filter_pu * grid_pu), grid_pu / (1 + filter_pu * grid_pu)
        # A resistive load is quicker than any model.
        rate_per_s = max(self._rate_per_s, abs(branches[2].decay_per_s))
        # A device that is alone has a compilation of its own, which is quicker.
        may_share = bool(len(self.units) > 1 or circuit.load_pu or self._currents[2])
        results = np.empty((4 if may_share else 2, len(source_pu)), complex)
        integrator(self.units[0].model.equations, may_share)(
            self.states,
            self._currents,
            np.zeros(6 * self.states.shape[1]),
            tuple(unit.model.parameters for unit in self.units),
            branches,
            BusLaw.of(grid_pu, branches, self._f0_hz),
            source,
            _source_weights(math.ceil(rate_per_s * self.step_s / _MAX_RATE_TIMES_STEP)),
            self.step_s,
            results,
        )
        if len(source_pu):
            self._bus_pu = complex(results[0, -1])
        results *= frame
        if filter_pu:
            results[1::2] -= filter_pu * results[0]  # the device's current, and the grid's
        second = [results[2] / unit.share for unit in self.units[1:]]
        return SiteBlock(results[0], (results[1], *second), results[-1])

    def _next_frame(self, count: int) -> Complexes:
        turns_per_step = self._f0_hz * self.step_s
        if len(self._frame) < count:
            self._frame = np.exp(2j * np.pi * turns_per_step * np.arange(count))
        frame: Complexes = self._frame[:count] * cmath.exp(2j * math.pi * self._turns)
        self._turns = (self._turns + count * turns_per_step) % 1
        return frame

    def _turn_frame_to_bus(self) -> None:
        """The device starts in it, and so needs no turning at each step."""
        angle_rad = cmath.phase(self._bus_pu)
        back = cmath.exp(-1j * angle_rad)
        self._turns += angle_rad / (2 * math.pi)
        self._bus_pu, self._history = complex(abs(self._bus_pu)), back * self._history
        self._currents *= back
        for unit in self.units:
            unit.turn = unit.turn and back * unit.turn

    def _switch(self, circuit: SiteCircuit) -> tuple[BusBranch, ...]:
        """Starts and stops the units. Gives the device's branch, the second unit's and the load's."""
        for index, (unit, state) in enumerate(zip(self.units, circuit.units, strict=True)):
            if state != "running" or unit.turn is None:
                unit.turn, self._currents[index] = None, 0
            if state == "running" and unit.turn is None:
                if index == 0:
                    self._turn_frame_to_bus()
                unit.turn = cmath.exp(1j * cmath.phase(self._bus_pu))
                self.states[index] = unit.model.initial(complex(abs(self._bus_pu)), unit.model.parameters)
        if not _EXTINCT_PU < abs(self._currents[2]) < _RUNAWAY_PU:
            self._currents[2] = 0
        second = self.units[1].branch() if len(self.units) > 1 else BusBranch.of(None, self._f0_hz)
        return self.units[0].branch(), second, BusBranch.of(circuit.load_pu, self._f0_hz)


@functools.cache
def _source_weights(substeps: int) -> Floats:
    """Of the newest samples, for the source at each half of a substep."""
    nodes = np.arange(1.0 - HISTORY, 2)
    half_steps = np.linspace(0, 1, 2 * substeps + 1)
    weights: Floats = np.vander(half_steps, len(nodes)) @ np.linalg.inv(np.vander(nodes))
    return weights
