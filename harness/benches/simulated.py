"""The virtual bench that a bench file describes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.rating import Rating
from controllers.model import Model
from controllers.sampled.device import ControllerDevice
from harness.benches.controller_site import ControllerSite
from harness.configuration.device_file import load_device, load_protection
from instruments.limits import Limits
from instruments.virtual.daq_loader import daq_stand_in
from instruments.virtual.tables import Tables, instrument_tables

if TYPE_CHECKING:
    from harness.benches.file import VirtualTable
    from instruments.virtual.bench import VirtualBench


class Simulation:
    """A grid-following converter in sampled form brings its DSP with it."""

    def __init__(self, settings: "VirtualTable", rating: Rating, limits: Limits, device_path: Path) -> None:
        self._settings, self._limits = settings, limits
        if settings.kind == "power":
            daq_stand_in()  # It says what to install, before any driver misses it.
        self.device = load_device(device_path)
        self.rating = self.device.rating if isinstance(self.device, ControllerDevice) else rating
        # While the stand-ins of a user's controller are running.
        self.controller: ControllerSite | None = None
        if "protection" not in settings.model_fields_set:
            self._settings = settings.model_copy(update={"protection": load_protection(device_path)})
        self.protection = self._settings.protection
        if not isinstance(self.device, Model | ControllerDevice):
            # It is simulated with its own grid, which has no place for either.
            self._settings = self._settings.model_copy(update={"load": False, "second_unit_share": None})

    def planned_tables(self) -> Tables:
        bench = self._settings, self.rating, self._limits
        if isinstance(self.device, ControllerDevice):
            return instrument_tables(*bench, self.device.reactive_kind)
        if isinstance(self.device, Model):
            return instrument_tables(
                *bench, "voltage" if self.device.reactive_reference == "v_ref_pu" else "power"
            )
        from instruments.virtual.dsp import dsp_table

        return instrument_tables(*bench, "power") | {"dsp": dsp_table()}

    def stand_ins(self, realtime: bool = False) -> "AbstractContextManager[VirtualBench]":
        """Compiles the plant. Entering the result starts the servers."""
        from instruments.virtual.bench import VirtualBench

        settings = self._settings.model_copy(update={"realtime": realtime or self._settings.realtime})
        if isinstance(self.device, ControllerDevice):
            return self._around_controller(self.device, settings)
        if isinstance(self.device, Model):
            return VirtualBench(settings, self.rating, self.device, limits=self._limits)
        from instruments.virtual.dsp import VirtualDsp

        device = self.device.with_parameters(**self.rating.model_dump())
        dsp = VirtualDsp(device, settings.dsp, settings.dsp_budget)
        return VirtualBench(settings, self.rating, dsp.converter, {"dsp": dsp}, limits=self._limits)

    @contextmanager
    def _around_controller(
        self, device: ControllerDevice, settings: "VirtualTable"
    ) -> Iterator["VirtualBench"]:
        from instruments.virtual.bench import VirtualBench, plant_step_s

        timers_s = {
            "start_delay_s": max(settings.start_delay_s, device.table.start_delay_s),
            "start_timeout_s": settings.start_timeout_s + device.table.start_delay_s,
            # A hang is for the controller's own time-out to find.
            "timeout_s": settings.driver_timeout_s + device.table.timeout_s,
        }
        settings = settings.model_copy(update=timers_s)
        with (
            ControllerSite(device, plant_step_s(settings), settings.second_unit_share) as self.controller,
            VirtualBench(settings, self.rating, self.controller, limits=self._limits) as bench,
        ):
            yield bench
