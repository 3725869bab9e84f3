"""Opens a controller to ask about it. That runs its code, so it is done in a child process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from analysis.errors import InputError
from controllers.sampled.description import Description, Value
from controllers.sampled.device import ControllerFile
from controllers.sampled.interfaces import open_controller
from controllers.sampled.mapping import CONSTANT, Wire


class ControllerInspection:
    def __init__(self, file: ControllerFile, scratch: Path) -> None:
        self._controller = open_controller(file.on_disk(scratch), file.class_name, scratch)

    def describe(self) -> Description:
        return self._controller.description

    def try_parameters(self, parameters: dict[str, Value], sample_time_s: float) -> list[str]:
        """Returns its remarks on them."""
        self._hooks = self._controller.prepare(parameters, sample_time_s)
        return self._controller.remarks()

    def check_constants(self, inputs: Sequence[Wire]) -> None:
        """A measurement is rounded, as a converter's count is. A constant has to arrive as it was written."""
        for port, _, element, value in inputs:
            numbers = self._hooks.inputs[port]
            if element.source == CONSTANT and numbers.dtype.kind != "f":
                lowest, highest = np.iinfo(numbers.dtype).min, np.iinfo(numbers.dtype).max
                if value != round(value) or not lowest <= value <= highest:
                    raise InputError(f"{port} takes a whole number from {lowest} to {highest}, not {value:g}")
