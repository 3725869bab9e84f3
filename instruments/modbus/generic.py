"""A contactor, a grid breaker or a device behind any Modbus unit. The bench file gives every register."""

import time
from collections.abc import Iterable
from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.modbus.register_map import (
    Flag,
    IdentityRegister,
    ReferenceWrite,
    Register,
    RegisterCommand,
    State,
    WordOrder,
    Write,
    to_bytes,
)
from instruments.modbus.unit import ModbusRefusal, ModbusUnit, UnitSettings
from instruments.references import ReferenceSettings
from instruments.roles import Role
from instruments.start_up import StartOrder

Commands = Annotated[tuple[RegisterCommand, ...], Field(min_length=1)]
# A coarser reference could not be trimmed to a dispatch.
_COARSEST_STEP_PU = 0.02


class MapSettings(UnitSettings):
    word_order: WordOrder = "high-first"
    identity_register: IdentityRegister | None = None


class MappedUnit(ModbusUnit):
    def __init__(self, settings: MapSettings, state: State, others: Iterable[Register]) -> None:
        super().__init__(settings)
        self._map, self._state = settings, state
        self._also_read = [each for each in others if each.mask or not isinstance(each, Write)]
        if settings.identity and not settings.identity_register:
            raise InputError("identity cannot be checked without an identity_register")

    def connect(self) -> str:
        identity = self.identify()
        self._is_on()
        # A wrong address shows now, and not when it is needed to switch off.
        for register in self._also_read:
            self._value(register)
        return identity

    def read_identity(self) -> str:
        register = self._map.identity_register
        if register is None:
            return f"Modbus {self.title} at {self._map.place}, with no identity to read"
        if register.text_length is None:
            return f"{self._value(register):.10g}"
        text = to_bytes(self.read(register.table, register.address, register.text_length)).decode("latin-1")
        return " ".join(text.replace("\0", " ").split())

    def _value(self, register: Register) -> float:
        words = self.read(register.table, register.address, register.count)
        return register.decode(words, self._map.word_order)

    def _put(self, register: Write, value: float) -> None:
        words = register.encode(value, self._map.word_order)
        # One turn, since another driver may own other bits of the same register.
        with self._line.turn():
            if register.mask:
                present = self.read(register.table, register.address, register.count)
                words = register.merge(words, present, self._map.word_order)
            self.write(register.table, register.address, words)
        time.sleep(register.pause_s)

    def _send(self, commands: Iterable[RegisterCommand]) -> None:
        for command in commands:
            self._put(command, command.value)

    def _is_on(self) -> bool:
        state = self._state
        value = self._value(state)
        if value not in (*state.on, *state.off_values):
            raise self.fault(f"has {value:g} in {state.name}: add that value to the state's on or off")
        return value in state.on

    def _switch_off(self, commands: Iterable[RegisterCommand]) -> None:
        """Sends every command, even after one that is refused."""
        refusals = []
        for command in commands:
            try:
                self._put(command, command.value)
            except ModbusRefusal as refusal:
                refusals.append(refusal)
        if not self.reads_back(lambda: self._value(self._state) in self._state.off_values):
            raise refusals[0] if refusals else self._not_switched("off")

    def _confirm_on(self) -> None:
        if not self.reads_back(lambda: self._value(self._state) in self._state.on):
            raise self._not_switched("on")

    def _not_switched(self, wanted: str) -> BenchFault:
        return self.fault(
            f"is not {wanted} after switch_s = {self._map.switch_s:g}: "
            f"{self._state.name} has {self._value(self._state):g}"
        )


class ModbusContactorSettings(MapSettings):
    close_writes: Commands
    open_writes: Commands
    closed_state: State


class ModbusContactor(MappedUnit):
    settings_type: ClassVar[type[Settings]] = ModbusContactorSettings
    roles: frozenset[Role] = frozenset({"contactor"})
    title = "contactor"

    def __init__(self, settings: ModbusContactorSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, settings.closed_state, (*settings.close_writes, *settings.open_writes))
        self._settings = settings

    def set_closed(self, closed: bool) -> None:
        if not closed:
            self._switch_off(self._settings.open_writes)
            return
        self._send(self._settings.close_writes)
        self._confirm_on()

    def is_closed(self) -> bool:
        return self._is_on()


class ModbusGridBreaker(ModbusContactor):
    roles: frozenset[Role] = frozenset({"grid_breaker"})
    title = "grid breaker"


class ModbusDeviceSettings(MapSettings, ReferenceSettings):
    start_order: StartOrder = "contactor-first"
    switch_s: PositiveFloat = 2.0
    start_writes: Commands
    stop_writes: Commands
    running_state: State
    synchronised_state: Flag
    reference_writes: tuple[ReferenceWrite, ...]
    # Without it: the bench's limits.power_pu, in both directions.
    active_range_pu: tuple[float, float] | None = None


class ModbusDevice(MappedUnit):
    settings_type: ClassVar[type[Settings]] = ModbusDeviceSettings
    roles: frozenset[Role] = frozenset({"device"})
    title = "device"

    def __init__(self, settings: ModbusDeviceSettings, rating: Rating, limits: Limits) -> None:
        writes = *settings.start_writes, *settings.stop_writes, *settings.reference_writes
        super().__init__(settings, settings.running_state, (settings.synchronised_state, *writes))
        self._settings, self._rating = settings, rating
        self.reactive_kind = settings.reactive_kind
        self.reactive_range_pu = settings.reactive_range_pu
        self.active_range_pu = settings.active_range_pu or (-limits.power_pu, limits.power_pu)
        self._check_reference_writes()

    def _check_reference_writes(self) -> None:
        (lowest_p, highest_p), (lowest, highest) = self.active_range_pu, self.reactive_range_pu
        if not lowest_p <= 0 < highest_p:
            raise InputError("active_range_pu must be [lowest, highest], and include 0")
        ends = [
            self._settings.in_units(self._rating, *end) for end in ((lowest_p, lowest), (highest_p, highest))
        ]
        writes = [write for write in self._settings.reference_writes if write.quantity]
        names = {str(write.quantity) for write in writes}
        if len({name[0] for name in names}) != 2 or not names <= ends[0].keys():
            raise InputError(f"reference_writes must set both references, by two of {', '.join(ends[0])}")
        for write in writes:
            name = str(write.quantity)
            key = "active_range_pu" if name.startswith("p") else "reactive_range_pu"
            for end in ends:
                try:
                    write.encode(write.content(end))
                except ValueError as error:
                    raise InputError(
                        f"reference_writes: for {name} = {end[name]:g}, {error}. Change the type, the scale "
                        f"or {key}"
                    ) from None
            step_pu = abs(write.scale) * ends[1][f"{name[0]}_pu"] / ends[1][name] if ends[1][name] else 0
            if write.type != "float32" and step_pu > _COARSEST_STEP_PU:
                raise InputError(
                    f"reference_writes: one count of {write.name} is {step_pu:.3g} pu, which is too coarse. "
                    f"The scale is how much {name} one count stands for"
                )

    def set_running(self, running: bool) -> None:
        if running:
            self._send(self._settings.start_writes)  # Starting takes as long as it takes to synchronise.
        else:
            self._switch_off(self._settings.stop_writes)

    def is_running(self) -> bool:
        return self._is_on()

    def is_synchronised(self) -> bool:
        return self._value(self._settings.synchronised_state) in self._settings.synchronised_state.on

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        quantities = self._settings.in_units(self._rating, p_pu, reactive_pu)
        contents = [(write, write.content(quantities)) for write in self._settings.reference_writes]
        try:
            for write, content in contents:
                write.encode(content)
        except ValueError as error:
            raise self.fault(f"cannot be set to {p_pu:g} and {reactive_pu:g} pu: {error}") from None
        for write, content in contents:
            self._put(write, content)
