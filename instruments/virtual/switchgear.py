"""Stand-ins for the units, the switches, the test impedance and the load. Their commands are our own."""

from analysis.rating import Rating
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.plant import Plant
from instruments.virtual.plant_unit import PlantUnit
from instruments.virtual.scpi_server import ScpiStandIn, flag, number


class DeviceStandIn(ScpiStandIn):
    identity = f"gridbench,device,{VIRTUAL_MARK},1"

    def __init__(self, plant: Plant, unit: PlantUnit, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self._unit = unit
        self.commands["RUN"] = lambda argument: unit.set_running(flag(argument))
        self.commands["REF"] = self._set_references
        self.queries["RUN?"] = lambda: unit.running
        self.queries["SYNC?"] = lambda: unit.synchronised

    def _set_references(self, argument: str) -> None:
        p_pu, _, reactive_pu = argument.partition(",")
        self._unit.set_references(number(p_pu, -2, 2), number(reactive_pu, -2, 2))


class ContactorStandIn(ScpiStandIn):
    identity = f"gridbench,contactor,{VIRTUAL_MARK},1"
    no_error = '+0,"No error"'

    def __init__(self, plant: Plant, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self.commands["CONT"] = lambda argument: plant.set_contactor(flag(argument))
        self.queries["CONT?"] = lambda: f"{plant.contactor_closed:+d}"


class ImpedanceStandIn(ScpiStandIn):
    identity = f"gridbench,test impedance,{VIRTUAL_MARK},1"

    def __init__(self, plant: Plant, steps_pu: list[complex], *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self._steps_pu = [0j, *steps_pu]
        self.commands["STEP"] = self._select

    def _select(self, argument: str) -> None:
        self.plant.test_impedance_pu = self._steps_pu[int(number(argument, 0, len(self._steps_pu) - 1))]


class BreakerStandIn(ScpiStandIn):
    identity = f"gridbench,grid breaker,{VIRTUAL_MARK},1"

    def __init__(self, plant: Plant, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self.commands["BRK"] = lambda argument: plant.set_breaker(flag(argument))
        self.queries["BRK?"] = lambda: plant.breaker_closed


class LoadStandIn(ScpiStandIn):
    """It keeps its setting while it is off."""

    identity = f"gridbench,load,{VIRTUAL_MARK},1"

    def __init__(self, plant: Plant, rating: Rating, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self._base_va, self._setting_pu, self._is_on = rating.s_base_va, 0j, False
        self.commands["POW"] = self._set_power
        self.commands["LOAD"] = self._switch
        self.queries["LOAD?"] = lambda: self._is_on

    def _set_power(self, argument: str) -> None:
        p_w, _, q_var = argument.partition(",")
        self._setting_pu = complex(number(p_w, 0), number(q_var, 0)) / self._base_va
        self.plant.load_pu = self._setting_pu * self._is_on

    def _switch(self, argument: str) -> None:
        self._is_on = flag(argument)
        self.plant.load_pu = self._setting_pu * self._is_on
