"""A converter of the plant, as its commands and its protection see it."""

from analysis.arrays import Complexes
from controllers.time_domain.site import SelfProtected, SiteUnit, UnitState
from instruments.virtual.protection import Protection
from instruments.virtual.settings import VirtualSettings


class PlantUnit:
    """Per unit on its own rating. The plant's lock guards it."""

    def __init__(self, converter: SiteUnit, settings: VirtualSettings, step_s: float, f0_hz: float) -> None:
        self.converter, self.reactive_kind = converter, converter.reactive_kind
        self._self_protected = converter if isinstance(converter, SelfProtected) else None
        self.running = False
        self.protection = Protection(settings.protection, step_s, f0_hz)
        self.start_delay_s = settings.start_delay_s  # of live voltage, after the start command
        self._step_s, self._is_delivering, self._synchronising_s = step_s, False, 0.0
        self.reset_references()

    @property
    def synchronised(self) -> bool:
        return self._may_deliver and not (self._self_protected and self._self_protected.is_starting)

    @property
    def _may_deliver(self) -> bool:
        return self._is_delivering or (self.running and self._synchronising_s >= self.start_delay_s)

    def set_running(self, running: bool) -> None:
        running = running and not self.protection.is_latched
        if running != self.running:
            self.running, self._is_delivering, self._synchronising_s = running, False, 0.0
            self.converter.set_running(running)
            self.protection.reset()

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self.converter.set_references(p_pu, reactive_pu)

    def reset_references(self) -> None:
        self.set_references(0.0, 1.0 if self.reactive_kind == "voltage" else 0.0)

    def begin_block(self, is_on_bus: bool) -> UnitState:
        self._is_delivering = is_on_bus and self._may_deliver
        return "running" if self._is_delivering else "blocked" if is_on_bus else "apart"

    def end_block(self, voltage: Complexes, current: Complexes, senses_voltage: bool) -> None:
        duration_s = len(voltage) * self._step_s
        self._synchronising_s = self._synchronising_s + duration_s if senses_voltage else 0.0
        has_tripped = self._self_protected and self._self_protected.has_tripped
        if self._is_delivering and (has_tripped or self.protection.trips(voltage, current)):
            self.set_running(False)
