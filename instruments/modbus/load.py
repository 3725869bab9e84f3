"""A load behind any Modbus unit. The bench file gives every register."""

from typing import ClassVar

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.load_settings import LoadSettings, LoadStep, load_quantities, no_such_load
from instruments.modbus.generic import Commands, MappedUnit, MapSettings
from instruments.modbus.register_map import ReferenceWrite, State, Write
from instruments.roles import Role

_QUANTITIES = ("p_w", "p_kw", "q_var", "q_kvar")


class ModbusLoadStep(LoadStep):
    writes: Commands


class ModbusLoadSettings(MapSettings, LoadSettings):
    steps: tuple[ModbusLoadStep, ...] = ()
    # After a step's own. Each is a fixed value, or a quantity such as p_w.
    on_writes: tuple[ReferenceWrite, ...] = ()
    off_writes: Commands
    on_state: State


class ModbusLoad(MappedUnit):
    settings_type: ClassVar[type[Settings]] = ModbusLoadSettings
    roles: frozenset[Role] = frozenset({"load"})
    title = "load"

    def __init__(self, settings: ModbusLoadSettings, rating: Rating, limits: Limits) -> None:
        of_steps = [write for step in settings.steps for write in step.writes]
        super().__init__(settings, settings.on_state, (*of_steps, *settings.on_writes, *settings.off_writes))
        self._settings, self._rating = settings, rating
        named = {write.quantity for write in settings.on_writes if write.quantity}
        if not named <= set(_QUANTITIES) or (settings.most_va and not named & {"p_w", "p_kw"}):
            raise InputError(f"on_writes have to set the power, by some of {', '.join(_QUANTITIES)}")
        most_va = settings.most_va or 0.0
        for step in settings.steps or [LoadStep(p_w=most_va, q_var=most_va)]:
            try:
                for write, content in self._contents(step):
                    write.encode(content)
            except ValueError as error:
                raise InputError(f"on_writes: {error}. Change the type or the scale") from None

    def _contents(self, step: LoadStep) -> list[tuple[Write, float]]:
        own = step.writes if isinstance(step, ModbusLoadStep) else ()
        quantities = load_quantities(step, self._rating)
        return [
            *((write, write.value) for write in own),
            *((write, write.content(quantities)) for write in self._settings.on_writes),
        ]

    def offers(self, power_pu: complex) -> bool:
        return not power_pu or self._settings.step_for(power_pu, self._rating) is not None

    def set_load(self, power_pu: complex) -> None:
        if not power_pu:
            self._switch_off(self._settings.off_writes)
        elif step := self._settings.step_for(power_pu, self._rating):
            for write, content in self._contents(step):
                self._put(write, content)
            self._confirm_on()
        else:
            raise self.fault(no_such_load(power_pu))

    def is_loaded(self) -> bool:
        return self._is_on()
