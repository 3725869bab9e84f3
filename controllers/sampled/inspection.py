"""Opens a controller to ask about it. That runs its code, so it is done in a child process."""

from pathlib import Path

from controllers.sampled.description import Description, Value
from controllers.sampled.device import ControllerFile
from controllers.sampled.interfaces import open_controller


class ControllerInspection:
    def __init__(self, file: ControllerFile, scratch: Path) -> None:
        self._controller = open_controller(file.on_disk(scratch), file.class_name, scratch)

    def describe(self) -> Description:
        return self._controller.description

    def try_parameters(self, parameters: dict[str, Value], sample_time_s: float) -> list[str]:
        """Returns its remarks on them."""
        self._controller.prepare(parameters, sample_time_s)
        return self._controller.remarks()
