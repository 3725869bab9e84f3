"""An inverter with SunSpec's DER models: 701 for its state, 704 for its setpoints and 715 to start it."""

import math
import threading
from contextlib import suppress
from functools import partial
from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.modbus.sunspec_hold import Hold
from instruments.modbus.sunspec_points import COMMON, CONTROLS, MEASUREMENTS, OPERATION, SunSpecPoints
from instruments.modbus.sunspec_setpoints import FUNCTIONS, Capabilities, Setpoint, read_capabilities
from instruments.modbus.sunspec_state import InverterState, read_enter_service, read_state
from instruments.modbus.unit import ModbusRefusal, ModbusUnit, UnitSettings
from instruments.references import ReferenceSettings
from instruments.roles import Role
from instruments.start_up import StartOrder

# An inverter may store a setpoint less finely than its register does.
_READ_BACK_PU = 0.005


class SunSpecSettings(UnitSettings, ReferenceSettings):
    reactive_kind: Literal["power"] = "power"
    reactive_range_pu: tuple[float, float] = (-1.0, 1.0)
    start_order: StartOrder = "contactor-first"
    switch_s: PositiveFloat = 2.0
    # The inverter goes to zero power when it has heard nothing for this long.
    revert_s: int = Field(10, ge=1, le=3600)
    require_revert: bool = True
    # -1 for an inverter that counts power as positive when it absorbs it.
    active_polarity: Literal[1, -1] = 1
    reactive_polarity: Literal[1, -1] = 1


class SunSpec(ModbusUnit):
    settings_type: ClassVar[type[Settings]] = SunSpecSettings
    roles: frozenset[Role] = frozenset({"device"})
    title = "inverter"

    def __init__(self, settings: SunSpecSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings)
        self._settings, self._base_va = settings, rating.s_base_va
        self.reactive_kind = settings.reactive_kind
        self.reactive_range_pu = settings.reactive_range_pu
        self.active_range_pu = -math.inf, math.inf
        self.report_notes: tuple[str, ...] = ()
        self.start_delay_s = 0.0
        self._known: tuple[str, SunSpecPoints] | None = None
        self._commanding = threading.RLock()
        self._capabilities: Capabilities | None = None
        self._hold: Hold | None = None
        self._was_in_service = False

    def connect(self) -> str:
        identity = self.identify()
        self.report_notes = tuple(
            f"The inverter has no revert timer for {function}, so it keeps that setpoint if the PC dies."
            for function in self._survey().without_revert()
        )
        return identity

    def close(self) -> None:
        self._release()
        super().close()

    def read_identity(self) -> str:
        """The map is walked again only if another inverter answers."""
        if not (self._known and _identity(self._known[1]) == self._known[0]):
            points = SunSpecPoints(self)
            self._known = _identity(points), points
        return self._known[0]

    @property
    def nameplate(self) -> dict[str, str]:
        return _nameplate(self._points)

    @property
    def _points(self) -> SunSpecPoints:
        if self._known is None:
            self.identify()
        assert self._known is not None
        return self._known[1]

    def _survey(self) -> Capabilities:
        """Refuses an inverter with which no run can work, with every cause at once."""
        points = self._points
        if missing := [
            str(model) for model in (MEASUREMENTS, CONTROLS, OPERATION) if model not in points.models
        ]:
            raise self.fault(
                f"has no SunSpec model {' or '.join(missing)}, only {', '.join(points.listed)}. "
                "The modbus-device driver takes any register map"
            )
        capabilities = read_capabilities(points)
        obstacles = [*read_state(points).obstacles(), *capabilities.obstacles]
        is_permitted, self.start_delay_s = read_enter_service(points)
        if not is_permitted:
            obstacles.append("it is not permitted to enter service: enable ES in model 703")
        if self._settings.require_revert and (untimed := capabilities.without_revert()):
            obstacles.append(
                f"it has no revert timer for {' and '.join(untimed)}, so it would stay loaded if the PC "
                "failed: to accept that, set require_revert = false"
            )
        if obstacles:
            raise self.fault(f"cannot be used: {'; '.join(obstacles)}")
        lowest_w, highest_w = capabilities.range_of("WSet")
        self.active_range_pu = lowest_w / self._base_va, highest_w / self._base_va
        lowest_pu, highest_pu = self._settings.reactive_range_pu
        lowest_var, highest_var = capabilities.range_of("VarSet")
        self.reactive_range_pu = (
            max(lowest_pu, lowest_var / self._base_va),
            min(highest_pu, highest_var / self._base_va),
        )
        self._capabilities = capabilities
        return capabilities

    def set_running(self, running: bool) -> None:
        if running:
            self._start()
        else:
            self._stop()

    def is_running(self) -> bool:
        """Once it has been in service, waiting to enter service again counts as stopped."""
        self._refuse_if_lost()
        state = self._state()
        if self._hold and state.control == "LOCAL":
            raise self.fault("has been switched to local control, so it cannot be stopped from here")
        return state.is_in_service if self._was_in_service else state.is_active

    def is_synchronised(self) -> bool:
        return self._state().is_in_service

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        settings = self._settings
        settings.check_references(p_pu, reactive_pu)
        with self._commanding:
            self._refuse_if_lost()
            capabilities = self._capabilities or self._survey()
            wanted = p_pu * self._base_va, reactive_pu * self._base_va
            for function, value in zip(FUNCTIONS, wanted, strict=True):
                lowest, highest = capabilities.range_of(function)
                if not lowest <= round(value, 3) <= highest:
                    raise self.fault(f"takes a {function} from {lowest:g} to {highest:g}, and not {value:g}")
            hold = self._hold or self._take_control(capabilities)
            polarities = settings.active_polarity, settings.reactive_polarity
            counts = [
                setpoint.counts(value, polarity)
                for setpoint, value, polarity in zip(hold.setpoints, wanted, polarities, strict=True)
            ]
            for setpoint, count in zip(hold.setpoints, counts, strict=True):
                if not self._points.fits(CONTROLS, setpoint.point, count):
                    raise self.fault(f"cannot hold {count} in {setpoint.point}")
            with hold.lock:
                hold.counts = counts
                hold.renew()
                if not self.reads_back(lambda: not hold.difference()):
                    raise self.fault(f"did not take its setpoints: {hold.difference()}")

    def _state(self) -> InverterState:
        state = read_state(self._points)
        if not state.is_known:
            raise self.fault(f"does not report its state: {state.obstacles()[0]}")
        self._was_in_service |= self._hold is not None and state.is_in_service
        return state

    def _refuse_if_lost(self) -> None:
        if (hold := self._hold) and (cause := hold.lost()):
            raise self.fault(f"has not kept its setpoints: {cause}")

    def _take_control(self, capabilities: Capabilities) -> Hold:
        setpoints = [self._select(capabilities.ways[function]) for function in FUNCTIONS]
        self._hold = Hold(self._points, setpoints, self._settings.revert_s, _READ_BACK_PU * self._base_va)
        return self._hold

    def _select(self, ways: list[Setpoint]) -> Setpoint:
        """The first way that the inverter takes. Having a point does not mean taking its mode."""
        for setpoint in ways:
            try:
                if setpoint.can_revert or not self._settings.require_revert:
                    for name, value in setpoint.preparation(self._settings.revert_s).items():
                        self._put_and_confirm(name, value)
                    return setpoint
            except ModbusRefusal as error:
                refusal = error
        raise refusal

    def _put_and_confirm(self, name: str, value: int | str) -> None:
        self._points.put(CONTROLS, name, value)
        if not self.reads_back(partial(self._points.holds, CONTROLS, name, value)):
            raise self.fault(f"did not take {name} = {value}", ModbusRefusal)

    def _start(self) -> None:
        with self._commanding:
            self._survey()
            if self._hold is None:
                self.set_references(0.0, 0.0)  # Left to itself, it would start at full power.
            if self._state().command == "ENTER_STANDBY":
                self._points.put(OPERATION, "OpCtl", "EXIT_STANDBY")
            self._points.put(OPERATION, "OpCtl", "START")

    def _stop(self) -> None:
        """Leaves the setpoints at zero. The timers go off only once it is certain that it has stopped."""
        hold, refusal = self._release(), None
        try:
            if OPERATION not in self._points.models:
                raise self.fault("has no SunSpec model 715 to stop it with", ModbusRefusal)
            self._points.put(OPERATION, "OpCtl", "STOP")
        except ModbusRefusal as error:
            refusal = error
        with self._commanding:
            # Another thread may have set references meanwhile.
            if hold := self._release() or hold:
                hold.wait_for_last_write()
            self._zero("WSet", "WSetPct", "VarSet", "VarSetPct")
            if not self.reads_back(lambda: not self._state().is_active):
                state = self._state()
                raise refusal or self.fault(
                    f"is still {state.inverter or 'on'} after switch_s = {self._settings.switch_s:g}"
                    + (", and is under local control" if state.control == "LOCAL" else "")
                )
            # Or they would undo the next user's setpoints.
            self._zero("WSetRvrtTms", "VarSetRvrtTms")

    def _zero(self, *names: str) -> None:
        with suppress(ModbusRefusal):
            found = self._points.fetch(CONTROLS, "WSetEna", "VarSetRvrtTms")
            for name in filter(found.get, names):
                with suppress(ModbusRefusal):
                    self._points.put(CONTROLS, name, 0)

    def _release(self) -> Hold | None:
        hold, self._hold, self._was_in_service = self._hold, None, False
        if hold:
            hold.release()
        return hold


def _nameplate(points: SunSpecPoints) -> dict[str, str]:
    common = points.fetch(COMMON, "Mn", "SN")
    names = {"make": "Mn", "model": "Md", "serial_number": "SN", "firmware": "Vr"}
    return {key: " ".join(common.get(name, "").split()) for key, name in names.items()}


def _identity(points: SunSpecPoints) -> str:
    return ",".join(_nameplate(points).values())
