"""The closed loop, compiled: it calls the controllers by address, and steps the circuit exactly in between.

Time is counted in ticks, about a thousand to a step of the plant. The loop goes from event to event: a sample
of the controller, an edge of the bridge, or the end of a step. So no period has to divide another.
"""

import math
from typing import Any

import numpy as np

from controllers.sampled.bridge import BRIDGE, NEVER, charge_link, modulate, switch
from controllers.sampled.circuit import GROUP, SOURCE
from controllers.sampled.interfaces.protocol import ANY_STATUS
from controllers.sampled.memory import OPTIONS, PLACE, call, inlined, load, read_number, store, write_number
from controllers.sampled.products import multiply, put, whole_lines
from controllers.sampled.settings import MOST_DELAY_SAMPLES
from controllers.sampled.signals import MEASURED
from controllers.time_domain.disk_cache import compiled_once

# Why the loop returns.
DONE, GATES_CHANGED, REPORTED_ERROR, NOT_FINITE = range(4)
CALL_ARGUMENTS = 6
# The outputs are one for each leg, and then any that says whether the gates are on.
GATES = 3
_SOURCE = len(SOURCE)
_BRIDGE, _DC, _DC_CURRENT, _TIME = map(MEASURED.index, ("i_bridge", "v_dc", "i_dc", "time"))
# The source, an LCL filter on a grid, and its bridge.
_USUAL_SIZE = 2 * GROUP

CLOCK = np.dtype(
    [
        *((name, "i8") for name in ("tick", "step_ticks", "step_ends_at", "steps_done", "edge_at")),
        *((name, "i8") for name in ("sample", "sample_at", "delay_samples", "slot")),
        *((name, "i8") for name in ("monitor_in", "monitor_every", "monitor_rows", "unit")),
        *((name, "f8") for name in ("samples_per_tick", "sample_ticks", "sample_time_s")),
    ]
)
_ORDER = np.dtype([("legs", "f8", GATES), ("has_gates_on", "?")], align=True)
UNIT = whole_lines(
    [
        # First, since a load has to wait for a store that lies across two lines of the cache.
        ("measured", "c16", len(MEASURED)),
        *BRIDGE,
        # By how much the mean voltage changed at the last sample.
        ("rise_pu", "c16"),
        # The orders that wait out the computation delay.
        ("orders", _ORDER, MOST_DELAY_SAMPLES + 1),
        *((name, "i8") for name in ("first_sample", "time_address", "alarm_address")),
        ("p_ref_pu", "f8"),
        *((name, "?") for name in ("is_called", "runs", "has_gates_on")),
    ]
)
# The controller gets the real part of weight times measured[signal].
INPUT = np.dtype([*PLACE, ("signal", "u8"), ("weight", "c16")])
# An order is the controller's number times the scale, plus the offset.
OUTPUT = np.dtype([*PLACE, ("scale", "f8"), ("offset", "f8")])
CALL = np.dtype(
    [("address", "i8"), ("arguments", "i8", CALL_ARGUMENTS), ("worst_status", "i8"), ("takes_time", "i8")]
)


@inlined
def _scaled(factor: float, vector: complex) -> complex:
    """numba would make the factor complex first."""
    return complex(factor * vector.real, factor * vector.imag)


@inlined
def _move(steps: Any, ticks: int, state: Any, spare: Any, size: int) -> None:
    """In place. The first group is the source, which depends on no other."""
    groups = size // GROUP
    first, last = ticks * groups, groups - 1
    for group in range(1, last):
        multiply(steps, first + group, state, size, spare[GROUP * group :], size)
    multiply(steps, first + last, state, size, state[GROUP * last :], size)
    for row in range(GROUP, GROUP * last):
        put(state, row, spare[row])
    multiply(steps, first, state, size, state, _SOURCE)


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
        if status > each.worst_status or (status < 0 and each.worst_status != ANY_STATUS):
            return False
    return not (unit.alarm_address and load(unit.alarm_address, np.int64))


@inlined
def _output(wire: Any) -> Any:
    return read_number(wire) * wire.scale + wire.offset


@inlined
def _read_order(unit: Any, outputs: Any, slot: np.uint64) -> bool:
    a, b, c = _output(outputs[0]), _output(outputs[1]), _output(outputs[2])
    enable = _output(outputs[GATES]) if len(outputs) > GATES else 1.0
    order = unit.orders[slot]
    order.legs[0], order.legs[1], order.legs[2], order.has_gates_on = a, b, c, unit.runs and enable != 0
    return math.isfinite(a + b + c + enable)


@inlined
def _obey(stage: Any, unit: Any, slot: np.uint64) -> bool:
    """True if the gates have changed."""
    order, before_pu = unit.orders[slot], unit.mean_pu
    modulate(stage, unit, order.legs[0], order.legs[1], order.legs[2], unit.measured[_BRIDGE])
    if unit.has_gates_on == order.has_gates_on:
        unit.rise_pu = unit.mean_pu - before_pu
        return False
    unit.has_gates_on, unit.rise_pu = order.has_gates_on, 0j
    return True


@inlined
def _smoothed(unit: Any, part: float) -> complex:
    """The bridge's voltage with no steps or pulses, at this part of the present hold.

    With no capacitor it reaches the terminals, where it would alias. This is what a sensor's filter leaves.
    """
    smoothed_pu: complex = unit.mean_pu + _scaled(part - 0.5, unit.rise_pu)
    return smoothed_pu


@inlined
def _sample(
    clock: Any, stage: Any, units: Any, ports: Any, meters: Any, state: Any, size: int, count: int
) -> int:
    inputs, outputs, calls = ports
    # Unsigned, so that no index is tested for counting from the end.
    written, due = np.uint64(clock.slot), np.uint64(clock.slot + 1 if clock.slot < clock.delay_samples else 0)
    has_changed = False
    for k in range(count):
        unit = units[k]
        if unit.is_called:
            if clock.delay_samples:
                has_changed |= _obey(stage, unit, due)
            put(state, size - count + k, _smoothed(unit, 0.0 if clock.delay_samples else 1.0))
    for k in range(count):
        unit, clock.unit = units[k], k
        if not unit.is_called:
            continue
        multiply(meters, k, state, size, unit.measured, size)
        if stage.follows_dc_link:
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
            has_changed |= _obey(stage, unit, written)
    for k in range(count):
        put(state, size - count + k, units[k].mean_pu)
    clock.slot, clock.sample = due, clock.sample + 1
    clock.sample_at = np.int64(clock.sample * clock.sample_ticks + 0.5)
    return GATES_CHANGED if has_changed else DONE


@inlined
def _switch_bridges(clock: Any, stage: Any, units: Any, circuit: Any, size: int, count: int) -> None:
    _, meters, state, spare = circuit
    clock.edge_at = NEVER
    for k in range(count):
        if units[k].has_gates_on:
            multiply(meters, k, state, size, spare, size)
            state[size - count + k], edge_at = switch(stage, units[k], clock.tick, spare[_BRIDGE])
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
def _end_step(clock: Any, units: Any, circuit: Any, results: Any, size: int, count: int) -> None:
    _, meters, state, spare = circuit
    part = 1 - (clock.sample_at - clock.tick) * clock.samples_per_tick
    for k in range(count):
        spare[k] = state[size - count + k]
        put(state, size - count + k, _smoothed(units[k], part))
    multiply(meters, count, state, size, results[clock.steps_done], size)
    for k in range(count):
        put(state, size - count + k, spare[k])
    clock.steps_done += 1


@inlined
def _run(
    clock: Any, stage: Any, units: Any, ports: Any, circuit: Any, block: Any, size: int, count: int
) -> int:
    (steps, meters, state, spare), (source, fit, results, monitors, rows) = circuit, block
    history = _SOURCE - 1
    while clock.steps_done + history < len(source):
        if clock.tick == clock.step_ends_at:
            multiply(fit, 0, source[clock.steps_done :], _SOURCE, state, _SOURCE)
            clock.step_ends_at += clock.step_ticks
        if clock.tick == clock.sample_at:
            outcome = _sample(clock, stage, units, ports, meters, state, size, count)
            if units[0].is_called:
                _record(clock, monitors, rows)
            if outcome != DONE:
                return outcome
        if stage.is_switching:
            _switch_bridges(clock, stage, units, circuit, size, count)
        ticks = min(clock.step_ends_at, clock.sample_at, clock.edge_at) - clock.tick
        _move(steps, ticks, state, spare, size)
        clock.tick += ticks
        if clock.tick == clock.step_ends_at:
            _end_step(clock, units, circuit, results, size, count)
    return DONE


def _run_block(clocks: Any, stages: Any, units: Any, ports: Any, circuit: Any, block: Any) -> int:
    """Steps until the block is done, or something needs attention. It then goes on where it stopped."""
    size = len(circuit[2])
    if size == _USUAL_SIZE and len(units) == 1:
        # With constant sizes the compiler unrolls every product.
        return _run(clocks[0], stages[0], units, ports, circuit, block, _USUAL_SIZE, 1)
    return _run(clocks[0], stages[0], units, ports, circuit, block, size, len(units))


run_loop = compiled_once(_run_block, nogil=True, **OPTIONS)
