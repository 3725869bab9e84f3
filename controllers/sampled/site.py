"""The whole site around a user's controller. It runs that code, so it lives in a child process."""

import importlib
import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from controllers.sampled import loop
from controllers.sampled.bridge import NEVER, stage_of
from controllers.sampled.circuit import FIT, LinearSite
from controllers.sampled.description import ControllerFailed
from controllers.sampled.device import ControllerDevice
from controllers.sampled.exchange import HISTORY, Exchange, monitor_every
from controllers.sampled.products import aligned, packed
from controllers.sampled.signals import MEASURED
from controllers.sampled.unit import WiredController
from controllers.time_domain.site import SiteCircuit, UnitState

LIVE_PU = 0.5
_FIT = packed(FIT)
_LEAST_TICKS = 1000
_MOST_STATES = 16
_ARC_ENDS_PU = 1e-9


def _step_ticks(sample_time_s: float, step_s: float) -> int:
    """So many that a sample is a whole number of them, if it can be. Else it is within half a tick."""
    shared = Fraction(sample_time_s / step_s).limit_denominator(_LEAST_TICKS).denominator
    return shared * math.ceil(_LEAST_TICKS / shared)


class SampledSite:
    """`shares` are the units' ratings over the device's. Blocks come and go through the folder's Exchange."""

    def __init__(
        self, device: ControllerDevice, step_s: float, shares: Sequence[float], folder: Path
    ) -> None:
        self._device, self._step_s, self._shares, self._folder = device, step_s, shares, folder
        self._shared = Exchange(folder, device, step_s)
        ticks = _step_ticks(device.sample_time_s, step_s)
        self._shared.tick_s[0] = self._tick_s = step_s / ticks
        self._stage = stage_of(device, self._tick_s).view(np.ndarray)
        self._clocks = self._shared.clock[: loop.CLOCK.itemsize // 8].view(loop.CLOCK)
        self._clock = clock = self._clocks[0]
        clock["step_ticks"], clock["edge_at"] = ticks, NEVER
        clock["sample_time_s"] = device.sample_time_s
        clock["sample_ticks"] = device.sample_time_s / self._tick_s
        clock["samples_per_tick"] = self._tick_s / device.sample_time_s
        clock["delay_samples"] = device.power_stage.delay_samples
        clock["monitor_every"] = monitor_every(device)

        self._units = aligned(np.zeros(len(shares), loop.UNIT))
        self._wired: list[WiredController | None] = [None] * len(shares)
        self._ports = tuple(np.zeros((len(shares), 0), kind) for kind in (loop.INPUT, loop.OUTPUT, loop.CALL))
        self._commands: Sequence[tuple[float, float]] = ()
        self._given: list[object] = [None] * len(shares)
        self._build = lru_cache(maxsize=8)(self._build_circuit)
        apart: tuple[UnitState, ...] = tuple("apart" for _ in shares)
        self._switching = SiteCircuit(None, apart), frozenset[str]()
        self._circuit, self._matrices = self._build(*self._switching)
        self._state = aligned(self._circuit.state({}))
        self._spare = aligned(np.zeros(_MOST_STATES, complex))
        if device.description.interface.startswith("FMI"):
            importlib.import_module("fmpy.fmi2")  # before any call is timed
        self._loop_to(0)  # Compiles, or loads from the cache, likewise.

    def advance(self, count: int, switched: SiteCircuit, commands: Sequence[tuple[float, float]]) -> int:
        """`commands` are each unit's two references. Returns the number of rows of monitors."""
        self._commands, self._clock["steps_done"], self._clock["monitor_rows"] = commands, 0, 0
        self._shared.has_switched[:] = False
        starts = {k: self._start_step(k, count, switched) for k in range(len(self._units))}
        for end in sorted({count, *(step for step in starts.values() if step is not None)}):
            self._run_to(end, switched)
            for k in (k for k, step in starts.items() if step == end):
                self._start(k, self._shared.source[HISTORY - 1 + end] if end else self._quantities()["v"])
        self._shared.source[:HISTORY] = self._shared.source[count : count + HISTORY]
        return int(self._clock["monitor_rows"])

    def remarks(self) -> list[str]:
        return [remark for wired in self._wired if wired for remark in wired.controller.remarks()]

    def close(self) -> None:
        for k in range(len(self._units)):
            self._drop(k)

    def _start_step(self, k: int, count: int, switched: SiteCircuit) -> int | None:
        """After how many steps of this block a new instance gets its first call, if it does."""
        if switched.units[k] == "apart":
            self._drop(k)
        if self._wired[k] or switched.units[k] == "apart":
            return None
        if switched.grid_pu is None:
            return 0 if abs(self._quantities()["v"]) > LIVE_PU else None
        source = self._shared.source[HISTORY - 1 : HISTORY + count]
        is_due = abs(source[1:]) > LIVE_PU
        if "run" not in self._device.wiring.sources:
            # It cannot know to synchronise first. So its time starts at the peak of phase a, as in a study.
            is_due &= (source.imag[:-1] < 0) & (source.imag[1:] >= 0) & (source.real[1:] > 0)
        return int(is_due.argmax()) + 1 if is_due.any() else None

    def _drop(self, k: int) -> None:
        if wired := self._wired[k]:
            self._units[k], self._wired[k], self._given[k] = 0, None, None
            wired.terminate()

    def _start(self, k: int, bus_pu: complex) -> None:
        self._wired[k] = wired = WiredController(self._device, self._folder)
        tables = wired.inputs, wired.outputs, wired.calls
        if not self._ports[-1].size:
            self._ports = tuple(np.array([table] * len(self._units)) for table in tables)
        for ports, table in zip(self._ports, tables, strict=True):
            ports[k] = table
        unit, dc_pu = self._units[k], float(self._stage["dc_source_pu"][0])
        unit["is_called"], unit["first_sample"], unit["dc_pu"] = True, self._clock["sample"], dc_pu
        unit["measured"][MEASURED.index("v_dc")] = dc_pu
        unit["time_address"], unit["alarm_address"] = wired.hooks.time_address, wired.hooks.alarm_address
        wired.initialise(
            self._commanded(k) | {"v": bus_pu, "v_cap": bus_pu, "v_dc": dc_pu},
            bus_pu / (dc_pu / 2) if self._stage["is_index"][0] else bus_pu,
        )

    def _commanded(self, k: int) -> dict[str, complex]:
        p_pu, reactive_pu = self._commands[k]
        q_pu, v_pu = (0.0, reactive_pu) if self._device.reactive_kind == "voltage" else (reactive_pu, 1.0)
        return {"run": float(self._units[k]["runs"]), "p_ref": p_pu, "q_ref": q_pu, "v_ref": v_pu}

    def _run_to(self, end: int, switched: SiteCircuit) -> None:
        while self._clock["steps_done"] < end:
            waits = [self._command(k, switched.units[k] == "running") for k in range(len(self._units))]
            self._reconnect(switched)
            self._shared.has_switched[: len(self._units)] |= self._units["has_gates_on"]
            outcome = self._loop_to(min(end, int(self._clock["steps_done"] + min(waits))))
            if wired := outcome not in (loop.DONE, loop.GATES_CHANGED) and self._wired[self._clock["unit"]]:
                reported = f"reported an error: {wired.controller.error() or 'it gave no message'}"
                raise ControllerFailed(wired.not_finite() if outcome == loop.NOT_FINITE else reported)

    def _command(self, k: int, is_started: bool) -> int:
        """Gives the unit `run` and its references. Returns the steps until `run` is due to rise."""
        if not (wired := self._wired[k]):
            return NEVER
        unit, device = self._units[k], self._device
        ready_s = unit["first_sample"] * device.sample_time_s + device.table.start_delay_s
        wait = math.ceil((ready_s - self._shared.time_s) / self._step_s - 1e-6)
        unit["runs"] = runs = is_started and wait <= 0
        if self._given[k] != (runs, self._commands[k]):
            self._given[k], unit["p_ref_pu"] = (runs, self._commands[k]), self._commands[k][0]
            wired.set_inputs(self._commanded(k))
            if not runs:  # A stop does not wait for the computation delay.
                unit["orders"]["has_gates_on"], unit["has_gates_on"] = False, False
        return wait if is_started and not runs else NEVER

    def _reconnect(self, switched: SiteCircuit) -> None:
        states: Any = tuple(
            "running" if has_gates_on else "apart" if state == "apart" else "blocked"
            for state, has_gates_on in zip(switched.units, self._units["has_gates_on"], strict=True)
        )
        switched = switched._replace(units=states)
        if (switched, frozenset()) == self._switching:
            return
        quantities = self._quantities()
        opened = {"grid": switched.grid_pu, "load": switched.load_pu}
        arcs = frozenset(
            name for name, z in opened.items() if z is None and abs(quantities[name]) > _ARC_ENDS_PU
        )
        self._switching = switched, arcs
        self._circuit, self._matrices = self._build(switched, arcs)
        self._state = aligned(self._circuit.state(quantities))

    def _build_circuit(self, switched: SiteCircuit, arcs: frozenset[str]) -> tuple[LinearSite, Any]:
        device = self._device
        circuit = LinearSite(
            device.power_stage, device.rating.f0_hz, self._step_s, self._shares, switched, arcs
        )
        return circuit, (packed(circuit.steps(int(self._clock["step_ticks"]))), packed(circuit.meters))

    def _quantities(self) -> dict[str, complex]:
        return self._circuit.quantities(self._state)

    def _loop_to(self, end: int) -> int:
        shared, first = self._shared, self._wired[0]
        monitors = first.monitors if first else np.zeros(0, loop.OUTPUT)
        circuit = *self._matrices, self._state, self._spare
        block = shared.source[: HISTORY + end], _FIT, shared.results, monitors, shared.monitors
        return int(loop.run_loop(self._clocks, self._stage, self._units, self._ports, circuit, block))
