"""The virtual bench that a bench file describes."""

from pathlib import Path
from typing import TYPE_CHECKING

from analysis.rating import Rating
from harness.device_file import load_model
from instruments.limits import Limits
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.tables import Tables, instrument_tables

if TYPE_CHECKING:
    from instruments.virtual.bench import VirtualBench


class Simulation:
    def __init__(self, settings: VirtualSettings, rating: Rating, limits: Limits, device_path: Path) -> None:
        self._settings, self._rating, self._limits = settings, rating, limits
        self.device = load_model(device_path)

    def planned_tables(self) -> Tables:
        by_voltage = self.device.reactive_reference == "v_ref_pu"
        return instrument_tables(
            self._settings, self._rating, self._limits, "voltage" if by_voltage else "power"
        )

    def stand_ins(self, realtime: bool = False) -> "VirtualBench":
        """Compiles the plant. Entering the result starts the servers."""
        from instruments.virtual.bench import VirtualBench

        settings = self._settings.model_copy(update={"realtime": realtime or self._settings.realtime})
        return VirtualBench(settings, self._rating, self.device, limits=self._limits)
