"""One unit of the site: an instance of the controller, wired to the compiled loop."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from controllers.sampled.description import ControllerFailed
from controllers.sampled.device import ControllerDevice
from controllers.sampled.interfaces import open_controller
from controllers.sampled.loop import CALL, CALL_ARGUMENTS, GATES, INPUT, OUTPUT
from controllers.sampled.mapping import CONSTANT, Wire
from controllers.sampled.memory import place_of
from controllers.sampled.signals import MEASURED


class WiredController:
    def __init__(self, device: ControllerDevice, scratch: Path) -> None:
        self._wiring = wiring = device.wiring
        self.controller = open_controller(device.file.on_disk(scratch), device.file.class_name, scratch)
        self.hooks = hooks = self.controller.prepare(device.changed_parameters, device.sample_time_s)
        self.inputs = np.array(
            [
                (
                    *place_of(hooks.inputs[port], at),
                    MEASURED.index(each.source),
                    scale * each.axis.conjugate(),
                )
                for port, at, each, scale in wiring.inputs
                if each.source in MEASURED
            ],
            INPUT,
        )
        self._in_order = sorted(
            wiring.outputs, key=lambda wire: GATES if wire.element.source == "enable" else wire.element.phase
        )
        self.outputs = np.array([self._output(wire) for wire in self._in_order], OUTPUT)
        self.monitors = np.array(
            [(*place_of(hooks.outputs[port], at), 1.0, 0.0) for port, at in wiring.monitors.values()], OUTPUT
        )
        self.calls = np.array(
            [
                (address, (*arguments, *[0] * CALL_ARGUMENTS)[:CALL_ARGUMENTS], worst_status, takes_time)
                for address, arguments, worst_status, takes_time in hooks.calls
            ],
            CALL,
        )

    def _output(self, wire: Wire) -> tuple[Any, ...]:
        place = place_of(self.hooks.outputs[wire.port], wire.position)
        # A duty cycle from 0 to 1 is an index from -1 to 1.
        gain, offset = (2.0, -1.0) if wire.element.source == "duty" else (1.0, 0.0)
        return *place, gain / wire.scale, offset

    def set_inputs(self, values: dict[str, complex]) -> None:
        """Those that are mapped to these signals, and the constants."""
        values = values | {CONSTANT: 1}
        for port, position, element, scale in self._wiring.inputs:
            if element.source in values:
                numbers = self.hooks.inputs[port]
                value = scale * (values[element.source] * element.axis.conjugate()).real
                _, _, lowest, highest = place_of(numbers, position)
                numbers[position] = (
                    value if numbers.dtype.kind == "f" else round(min(max(value, lowest), highest))
                )

    def initialise(self, values: dict[str, complex], bridge_order_pu: complex) -> None:
        """The outputs start as those that would drive no current, which is where some controllers look."""
        self.set_inputs(values)
        for wire, output in zip(self._in_order[:GATES], self.outputs, strict=False):
            order = (bridge_order_pu * wire.element.axis.conjugate()).real
            if (numbers := self.hooks.outputs[wire.port]).dtype.kind == "f":
                numbers[wire.position] = (order - output["offset"]) / output["scale"]
        self.controller.initialise()

    def not_finite(self) -> str:
        values = {wire: float(self.hooks.outputs[wire.port][wire.position]) for wire in self._in_order}
        wire = max(values, key=lambda each: np.nan_to_num(abs(values[each]), nan=np.inf))
        return f"gave {'NaN' if np.isnan(values[wire]) else values[wire]} for {wire.port}"

    def terminate(self) -> None:
        with suppress(ControllerFailed):  # All that it gave has been taken by now.
            self.controller.terminate()
