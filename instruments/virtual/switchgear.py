"""Stand-ins for the device's controller, the contactor and the test impedance. Their commands are our own."""

from instruments.roles import VIRTUAL_MARK
from instruments.virtual.plant import Plant
from instruments.virtual.scpi_server import ScpiStandIn, flag, number


class DeviceStandIn(ScpiStandIn):
    identity = f"gridbench,device,{VIRTUAL_MARK},1"

    def __init__(self, plant: Plant, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self.commands["RUN"] = lambda argument: plant.device.set_running(flag(argument))
        self.commands["REF"] = self._set_references
        self.queries["RUN?"] = lambda: plant.device.running
        self.queries["SYNC?"] = lambda: plant.device.synchronised

    def _set_references(self, argument: str) -> None:
        p_pu, _, reactive_pu = argument.partition(",")
        self.plant.device.set_references(number(p_pu, -2, 2), number(reactive_pu, -2, 2))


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
