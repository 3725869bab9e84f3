"""The closed loop, compiled: it calls the controllers by address, and steps the circuit exactly in between.

Time is counted in ticks, about a thousand to a step of the plant. The loop goes from event to event: a sample
of the controller, an edge of the bridge, or the end of a step. So no period has to divide another.
"""

import hashlib
import math
from pathlib import Path
from typing import Any

import numba
import numpy as np

from controllers.sampled.bridge import BRIDGE, NEVER, charge_link, modulate, switch
from controllers.sampled.circuit import SOURCE, USUAL_STATES
from controllers.sampled.memory import OPTIONS, PLACE, call, inlined, load, read_number, store, write_number
from controllers.sampled.settings import MOST_DELAY_SAMPLES
from controllers.sampled.signals import MEASURED, VECTORS

# Why the loop returns.
DONE, GATES_CHANGED, REPORTED_ERROR, NOT_FINITE = range(4)
CALL_ARGUMENTS = 6
# An order is one number for each leg, and then whether the gates are on.
GATES = 3
_SOURCE, _VECTORS = len(SOURCE), len(VECTORS)
_BUS, _OUT, _BRIDGE, _DC, _DC_CURRENT, _TIME = map(
    MEASURED.index, ("v", "i", "i_bridge", "v_dc", "i_dc", "time")
)
_USUAL_SIZE = _SOURCE + USUAL_STATES + 1

CLOCK = np.dtype(
    [
        *((name, "i8") for name in ("tick", "step_ticks", "step_ends_at", "steps_done", "edge_at")),
        *((name, "i8") for name in ("sample", "sample_at", "delay_samples", "slot", "measured_mask")),
        *((name, "i8") for name in ("monitor_in", "monitor_every", "monitor_rows", "unit")),
        *((name, "f8") for name in ("sample_ticks", "sample_time_s")),
    ]
)
UNIT = np.dtype(
    [
        *BRIDGE,
        # The bridge's voltage summed over the ticks of this step, and of the one before.
        *((name, "c16") for name in ("area", "last_area")),
        ("measured", "c16", len(MEASURED)),
        # The orders that wait out the computation delay.
        ("orders", "f8", (MOST_DELAY_SAMPLES + 1, GATES + 1)),
        *((name, "i8") for name in ("first_sample", "time_address", "alarm_address")),
        ("p_ref_pu", "f8"),
        *((name, "?") for name in ("is_called", "runs", "has_gates_on")),
    ],
    align=True,
)
# The controller gets the real part of weight times measured[signal].
INPUT = np.dtype([*PLACE, ("signal", "i8"), ("weight", "c16")])
# An order is the controller's number times the scale, plus the offset.
OUTPUT = np.dtype([*PLACE, ("scale", "f8"), ("offset", "f8")])
CALL = np.dtype(
    [("address", "i8"), ("arguments", "i8", CALL_ARGUMENTS), ("worst_status", "i8"), ("takes_time", "i8")]
)


@inlined
def _times(rows: Any, row: int, state: Any, size: int) -> complex:
    real = imag = 0.0
    for column in range(size):
        real += rows[row, column] * state[column].real
        imag += rows[row, column] * state[column].imag
    return complex(real, imag)


@inlined
def _meter(meters: Any, k: int, vector: int, state: Any, size: int) -> Any:
    return _times(meters, 1 + _VECTORS * k + vector, state, size)


@inlined
def _scaled(factor: float, vector: complex) -> complex:
    """numba would make the factor complex first."""
    return complex(factor * vector.real, factor * vector.imag)


@inlined
def _fit_source(state: Any, source: Any, newest: int) -> None:
    """The cubic through the newest four samples, about the last but one."""
    oldest, before, now, after = source[newest - 3], source[newest - 2], source[newest - 1], source[newest]
    curve = _scaled(0.5, after + before) - now
    twist = _scaled(1 / 6, after - oldest) - _scaled(0.5, now - before)
    state[0], state[1], state[2], state[3] = now, _scaled(0.5, after - before) - twist, curve, twist


@inlined
def _move(state: Any, spare: Any, step: Any, part: float, size: int, own: int) -> None:
    for row in range(own):
        spare[row] = _times(step, row, state, size)
    for row in range(own):
        state[_SOURCE + row] = spare[row]
    # The same cubic, about a time that is later by this part of a step.
    for lowest in range(_SOURCE - 1):
        for power in range(_SOURCE - 2, lowest - 1, -1):
            state[power] += _scaled(part, state[power + 1])


@inlined
def _write_inputs(unit: Any, inputs: Any) -> None:
    for wire in inputs:
        measured = unit.measured[wire.signal]
        write_number(wire, wire.weight.real * measured.real - wire.weight.imag * measured.imag)


@inlined
def _call_controller(unit: Any, calls: Any, time_s: float, sample_time_s: float) -> bool:
    if unit.time_address:
        store(unit.time_address, time_s)
    for each in calls:
        a = each.arguments
        if each.takes_time:
            status = call(each.address, (a[0], time_s, sample_time_s, a[1], a[2], a[3], a[4], a[5]))
        else:
            status = call(each.address, (a[0], a[1], a[2], a[3], a[4]))
        if status > each.worst_status:
            return False
    return not (unit.alarm_address and load(unit.alarm_address, np.int64))


@inlined
def _read_order(unit: Any, outputs: Any, slot: int) -> bool:
    total = 0.0
    unit.orders[slot, GATES] = 1.0
    for k, wire in enumerate(outputs):
        order = unit.orders[slot, k] = read_number(wire) * wire.scale + wire.offset
        total += order
    unit.orders[slot, GATES] *= unit.runs
    return math.isfinite(total)


@inlined
def _obey(stage: Any, unit: Any, slot: int, current_pu: complex) -> bool:
    """True if the gates have changed."""
    had_gates_on, unit.has_gates_on = unit.has_gates_on, unit.orders[slot, GATES] != 0
    modulate(stage, unit, unit.orders[slot, 0], unit.orders[slot, 1], unit.orders[slot, 2], current_pu)
    return bool(unit.has_gates_on != had_gates_on)


@inlined
def _sample(
    clock: Any, stage: Any, units: Any, ports: Any, meters: Any, state: Any, size: int, count: int
) -> int:
    inputs, outputs, calls = ports
    written, due = clock.slot, clock.slot + 1 if clock.slot < clock.delay_samples else 0
    has_changed = False
    for k in range(count):
        unit = units[k]
        if unit.is_called:
            before_pu = unit.mean_pu
            if clock.delay_samples:
                has_changed |= _obey(stage, unit, due, unit.measured[_BRIDGE])
            # A sensor that the bridge reaches with no filter reads the middle of the bridge's step.
            state[size - count + k] = _scaled(0.5, before_pu + unit.mean_pu)
    for k in range(count):
        unit, clock.unit = units[k], k
        if not unit.is_called:
            continue
        for vector in range(_VECTORS):
            if clock.measured_mask >> vector & 1:
                unit.measured[vector] = _meter(meters, k, vector, state, size)
        if stage.has_dc_link:
            power_pu = (state[size - count + k] * unit.measured[_BRIDGE].conjugate()).real
            charge_link(stage, unit, power_pu, unit.p_ref_pu * unit.has_gates_on)
            unit.measured[_DC], unit.measured[_DC_CURRENT] = unit.dc_pu, unit.dc_current_pu
        time_s = (clock.sample - unit.first_sample) * clock.sample_time_s
        unit.measured[_TIME] = time_s
        _write_inputs(unit, inputs[k])
        if not _call_controller(unit, calls[k], time_s, clock.sample_time_s):
            return REPORTED_ERROR
        if not _read_order(unit, outputs[k], written):
            return NOT_FINITE
        if not clock.delay_samples:
            has_changed |= _obey(stage, unit, written, unit.measured[_BRIDGE])
    for k in range(count):
        state[size - count + k] = units[k].mean_pu
    clock.slot, clock.sample = due, clock.sample + 1
    clock.sample_at = np.int64(clock.sample * clock.sample_ticks + 0.5)
    return GATES_CHANGED if has_changed else DONE


@inlined
def _switch_bridges(
    clock: Any, stage: Any, units: Any, meters: Any, state: Any, size: int, count: int
) -> None:
    clock.edge_at = NEVER
    for k in range(count):
        if units[k].has_gates_on:
            current_pu = _meter(meters, k, _BRIDGE, state, size)
            state[size - count + k], edge_at = switch(stage, units[k], clock.tick, current_pu)
            clock.edge_at = min(clock.edge_at, edge_at)


@inlined
def _record(clock: Any, monitors: Any, rows: Any) -> None:
    clock.monitor_in -= 1
    if clock.monitor_in <= 0 and clock.monitor_rows < len(rows):
        rows[clock.monitor_rows, 0] = (clock.sample - 1) * clock.sample_time_s
        for k, wire in enumerate(monitors):
            rows[clock.monitor_rows, 1 + k] = read_number(wire)
        clock.monitor_in, clock.monitor_rows = clock.monitor_every, clock.monitor_rows + 1


@inlined
def _end_step(clock: Any, units: Any, meters: Any, state: Any, results: Any, size: int, count: int) -> None:
    bus_pu = _meter(meters, 0, _BUS, state, size)
    for k in range(count):
        unit, column = units[k], size - count + k
        # The bridge's pulses would alias. So the bus gets its means over two steps, carried on to now.
        smooth_pu = _scaled(0.5 / clock.step_ticks, _scaled(3.0, unit.area) - unit.last_area)
        bus_pu += _scaled(meters[1 + _BUS, column], smooth_pu - state[column])
        unit.area, unit.last_area = 0j, unit.area
        results[2 + k, clock.steps_done] = _meter(meters, k, _OUT, state, size)
    results[0, clock.steps_done] = bus_pu
    results[1, clock.steps_done] = _times(meters, 0, state, size)
    clock.steps_done += 1


@inlined
def _run(
    clock: Any, stage: Any, units: Any, ports: Any, circuit: Any, block: Any, size: int, count: int
) -> int:
    (steps, meters, state, spare), (source, results, monitors, rows) = circuit, block
    history, per_tick = _SOURCE - 1, 1 / clock.step_ticks
    while clock.steps_done + history < len(source):
        if clock.tick == clock.step_ends_at:
            _fit_source(state, source, clock.steps_done + history)
            clock.step_ends_at += clock.step_ticks
        if clock.tick == clock.sample_at:
            outcome = _sample(clock, stage, units, ports, meters, state, size, count)
            if units[0].is_called:
                _record(clock, monitors, rows)
            if outcome != DONE:
                return outcome
        if stage.is_switching:
            _switch_bridges(clock, stage, units, meters, state, size, count)
        ticks = min(clock.step_ends_at, clock.sample_at, clock.edge_at) - clock.tick
        for k in range(count):
            units[k].area += _scaled(ticks, state[size - count + k])
        _move(state, spare, steps[ticks], ticks * per_tick, size, size - _SOURCE - count)
        clock.tick += ticks
        if clock.tick == clock.step_ends_at:
            _end_step(clock, units, meters, state, results, size, count)
    return DONE


def _compiled() -> Any:
    # numba's cache misses an edit to another file, and does not miss a change in a closure.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    version = int(hashlib.sha256(sources).hexdigest()[:8], 16)

    def run(clocks: Any, stages: Any, units: Any, ports: Any, circuit: Any, block: Any) -> Any:
        """Steps until the block is done, or something needs attention. It then goes on where it stopped."""
        if version < 0:
            return DONE
        size = len(circuit[2])
        if size == _USUAL_SIZE and len(units) == 1:
            # With constant sizes the compiler unrolls every product.
            return _run(clocks[0], stages[0], units, ports, circuit, block, _USUAL_SIZE, 1)
        return _run(clocks[0], stages[0], units, ports, circuit, block, size, len(units))

    return numba.njit(cache=True, nogil=True, **OPTIONS)(run)


run_loop = _compiled()
