"""The virtual bench: one plant, a stand-in for each instrument, and the faults that tests inject."""

import contextlib
import importlib
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from analysis.errors import InputError
from analysis.rating import Rating
from controllers.model import Model
from controllers.time_domain.converter import Converter
from controllers.time_domain.lone_site import LoneSite
from controllers.time_domain.model_site import ModelSite
from controllers.time_domain.site import Site
from instruments.limits import Limits
from instruments.virtual.daq_card import OVERFLOW, UNDERFLOW
from instruments.virtual.daq_loader import daq_stand_in
from instruments.virtual.modbus_settings import BREAKER_UNIT, CONTACTOR_UNIT, DEVICE_UNIT, LOAD_UNIT
from instruments.virtual.plant import Plant
from instruments.virtual.rt_box import RtBoxStandIn
from instruments.virtual.scpi_server import ScpiStandIn
from instruments.virtual.settings import DELTA_SIGMA_TOP_RATE_HZ, VirtualSettings
from instruments.virtual.sizing import Sizing
from instruments.virtual.sources import SOURCE_STAND_INS
from instruments.virtual.switchgear import (
    BreakerStandIn,
    ContactorStandIn,
    DeviceStandIn,
    ImpedanceStandIn,
    LoadStandIn,
)
from instruments.virtual.tables import Tables, instrument_tables

if TYPE_CHECKING:
    from instruments.virtual.daq_server import DaqStandIn
    from instruments.virtual.modbus_server import ModbusGateway

__all__ = ["Fault", "TrueState", "VirtualBench", "VirtualSettings"]

Fault = Literal[
    "scpi_drop",
    "scpi_down",
    "scpi_late",
    "modbus_drop",
    "modbus_down",
    "input_overflow",
    "output_underflow",
    "daq_hang",
    "trip",
    "over_current",
    "unstable_device",
    "rt_box_restart",
]

# Twenty steps to a cycle of a 2 kHz tone.
_LEAST_STEP_RATE_HZ = 40_000.0
_TICK_S = 0.02
_LONGEST_TICK_S = 0.1


@dataclass(frozen=True)
class TrueState:
    """What no instrument is asked for."""

    time_s: float
    relay_closed: bool
    # When the relay last opened, by `time.monotonic`.
    relay_opened_monotonic_s: float | None
    device_running: bool
    contactor_closed: bool
    # The largest of the waveform's three outputs: in volts on a DAQ, and per unit on an RT Box.
    output_level: float
    trips: tuple[str, ...]
    second_unit_running: bool
    load_on: bool

    @property
    def is_off(self) -> bool:
        running = self.device_running or self.second_unit_running
        return not (
            running or self.relay_closed or self.contactor_closed or self.load_on or self.output_level
        )


def plant_step_s(settings: VirtualSettings) -> float:
    if settings.is_compact_daq:
        return 1 / DELTA_SIGMA_TOP_RATE_HZ
    return 1 / (settings.sample_rate_hz * math.ceil(_LEAST_STEP_RATE_HZ / settings.sample_rate_hz))


def _site(settings: VirtualSettings, rating: Rating, device: Model | Converter | Site) -> Site:
    if isinstance(device, Site):
        return device
    if not isinstance(device, Model):
        return LoneSite(device, settings.stopped_susceptance_pu)
    model = device.with_parameters(f0_hz=rating.f0_hz)
    return ModelSite(
        model, plant_step_s(settings), settings.second_unit_share, settings.stopped_susceptance_pu
    )


class VirtualBench:
    """Entering it starts the stand-ins on loopback, and fills `instruments` with their tables.

    Each of `extras` is a further stand-in, as a context manager that yields its table.
    """

    def __init__(
        self,
        settings: VirtualSettings,
        rating: Rating,
        device: Model | Converter | Site,
        extras: Mapping[str, contextlib.AbstractContextManager[dict[str, Any]]] | None = None,
        *,
        limits: Limits | None = None,
    ) -> None:
        self.settings = settings
        self.seeds = {"virtual_bench": settings.seed}
        self.instruments: Tables = {}
        self.plant = Plant(settings, rating.f0_hz, _site(settings, rating, device))
        self.scpi: dict[str, ScpiStandIn] = {}
        self.daq: DaqStandIn | None = None
        self.modbus: ModbusGateway | None = None
        self.rt_box: RtBoxStandIn | None = None
        self._rating, self._limits, self._extras = rating, limits or Limits(), extras or {}
        self._design = device.parameters if isinstance(device, Model) else None
        self._faults: dict[str, Callable[[], object]] = {
            "trip": lambda: self.plant.trip("over-temperature"),
            "over_current": lambda: setattr(self.plant, "over_current", True),
            "unstable_device": lambda: setattr(self.plant, "unstable_since_s", self.plant.time_s),
        }
        self._running = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as running:
            start = self._start_power if self.settings.kind == "power" else self._start_controller
            ports, advance = start(running)
            reactive_kind = self.plant.device.reactive_kind
            self.instruments = instrument_tables(
                self.settings, self._rating, self._limits, reactive_kind, ports
            )
            self.instruments |= {name: running.enter_context(extra) for name, extra in self._extras.items()}
            if self.settings.realtime:
                stop = threading.Event()
                pacer = threading.Thread(
                    target=self._pace, args=(advance, stop), name="virtual clock", daemon=True
                )
                pacer.start()
                running.callback(pacer.join)
                running.callback(stop.set)
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def state(self) -> TrueState:
        plant = self.plant
        with plant.lock:
            outputs = self.daq.card.output_v if self.daq else plant.reference_pu
            return TrueState(
                plant.time_s,
                plant.relay_closed,
                plant.relay_opened_monotonic_s,
                plant.device.running,
                plant.contactor_closed,
                float(abs(outputs).max()),
                tuple(sorted(plant.trips)),
                any(unit.running for unit in plant.units[1:]),
                bool(plant.load_pu),
            )

    def inject(self, fault: Fault, at_s: float | None = None) -> None:
        """Now, or at the end of the block that reaches this simulated time."""
        if fault not in self._faults:
            raise InputError(f"this bench has no fault {fault!r}; it has {', '.join(sorted(self._faults))}")
        self.call_at(at_s, self._faults[fault])

    def call_at(self, time_s: float | None, action: Callable[[], object]) -> None:
        """The plant stands still during the action, which must not wait for an instrument."""
        with self.plant.lock:
            if time_s is None or time_s <= self.plant.time_s:
                action()
            else:
                self.plant.call_at(time_s, action)

    def clear_faults(self) -> None:
        """Mends and resets as an operator would. It switches nothing on or off."""
        with self.plant.lock:
            self.plant.cancel_calls()
            self.plant.trips.clear()
            for unit in self.plant.units:
                unit.protection.is_latched = False
            self.plant.over_current, self.plant.unstable_since_s = False, None
            for stand_in in self.scpi.values():
                stand_in.server.end_outage()
                stand_in.late_reply_s = 0.0
            if self.modbus:
                self.modbus.server.end_outage()
            if self.daq:
                self.daq.answering.set()

    def _start_power(self, running: contextlib.ExitStack) -> tuple[dict[str, int], Callable[[int], None]]:
        plant, settings, rating = self.plant, self.settings, self._rating
        wiring = Sizing.sized_for(rating, self._limits)
        one = settings.one_connection
        source = SOURCE_STAND_INS[settings.source](plant, settings, rating, self._limits)
        steps_pu = [complex(*step) for step in settings.test_impedances_pu]
        self.scpi = {
            "source": source,
            "device": DeviceStandIn(plant, plant.device, one_connection=one),
            "contactor": ContactorStandIn(plant, one_connection=one),
            "impedance": ImpedanceStandIn(plant, steps_pu, one_connection=one),
        }
        if settings.load:
            self.scpi["load"] = LoadStandIn(plant, rating, one_connection=one)
        if settings.grid_breaker:
            self.scpi["grid_breaker"] = BreakerStandIn(plant, one_connection=one)
        if settings.second_unit_share:
            self.scpi["second_unit"] = DeviceStandIn(plant, plant.units[1], one_connection=one)
        for stand_in in self.scpi.values():
            running.callback(stand_in.server.close)
        self.daq = daq = daq_stand_in()(plant, settings, rating, wiring)
        running.callback(daq.close)

        def take_source_down() -> None:
            source.server.refusing = True
            source.server.drop_connections()

        self._faults |= {
            "scpi_drop": source.server.drop_connections,
            "scpi_down": take_source_down,
            "scpi_late": lambda: setattr(source, "late_reply_s", 2 * settings.driver_timeout_s),
            "input_overflow": lambda: daq.card.fail("ai", OVERFLOW),
            "output_underflow": lambda: daq.card.fail("ao", UNDERFLOW),
            "daq_hang": daq.answering.clear,
        }
        ports = {name: stand_in.server.port for name, stand_in in self.scpi.items()}
        if settings.uses_modbus:
            ports["modbus"] = self._start_modbus(running)
        return ports | {"daq": daq.port}, daq.card.advance

    def _start_modbus(self, running: contextlib.ExitStack) -> int:
        """Each instrument is a unit behind one gateway."""
        importlib.import_module("instruments.modbus")  # It says so if the libraries are missing.
        from instruments.virtual.modbus_server import ModbusGateway, StandInUnit
        from instruments.virtual.modbus_units import ConverterController, LoadBank, RelayModule
        from instruments.virtual.sunspec import SunSpecInverter

        plant, settings = self.plant, self.settings
        units: dict[int, StandInUnit] = {}
        if settings.device_driver == "sunspec":
            inverter = SunSpecInverter(plant, self._rating, settings.sunspec, self._design)
            units[DEVICE_UNIT] = running.enter_context(contextlib.closing(inverter))
        elif settings.device_driver == "modbus-device":
            units[DEVICE_UNIT] = ConverterController(plant, self._rating)
        if settings.contactor_driver == "modbus-contactor":
            units[CONTACTOR_UNIT] = RelayModule(
                "contactor", plant.set_contactor, lambda: plant.contactor_closed
            )
        if settings.grid_breaker_driver == "modbus-grid-breaker":
            units[BREAKER_UNIT] = RelayModule("grid breaker", plant.set_breaker, lambda: plant.breaker_closed)
        if settings.load_driver == "modbus-load":
            units[LOAD_UNIT] = LoadBank(plant, self._rating)
        self.modbus = ModbusGateway(plant, units, settings)
        server = self.modbus.server
        running.callback(server.close)

        def take_down() -> None:
            server.refusing = True
            server.drop_connections()

        self._faults |= {"modbus_drop": server.drop_connections, "modbus_down": take_down}
        return server.port

    def _start_controller(
        self, running: contextlib.ExitStack
    ) -> tuple[dict[str, int], Callable[[int], None]]:
        self.rt_box = box = RtBoxStandIn(self.plant, self.settings, self._rating)
        running.callback(box.server.close)
        self._faults |= {"rt_box_restart": box.restart, "input_overflow": box.lose_block}
        return {"rt-box": box.server.port}, box.advance

    def _pace(self, advance: Callable[[int], None], stop: threading.Event) -> None:
        start_s, behind_s = time.monotonic() - self.plant.time_s, 0.0
        while not stop.wait(_TICK_S if behind_s < _LONGEST_TICK_S else 0.001):
            with self.plant.lock:
                behind_s = time.monotonic() - start_s - self.plant.time_s
                if (count := int(min(behind_s, _LONGEST_TICK_S) * self.plant.sample_rate_hz)) > 0:
                    advance(count)
