"""A stand-in for a SunSpec inverter, with the point definitions that pysunspec2 carries."""

import math
import threading
import time
from typing import Any

from pymodbus.constants import ExcCodes
from sunspec2.device import Model

from analysis.rating import Rating
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.modbus_server import HOLDING, words_at
from instruments.virtual.modbus_settings import SunSpecStandInSettings
from instruments.virtual.plant import Plant

_BASE = 40000
# A model of the maker's own, which a client has to step over.
_VENDOR_MODEL = (64900).to_bytes(2) + (3).to_bytes(2) + bytes(6)
_END = b"\xff\xff"
_TICK_S = 0.05
_LEAST_DROOP_PU = 0.3
_STOP, _START = 0, 1
_OFF, _STARTING, _RUNNING = 0, 2, 3
# The nameplate over the bench's rating. They all differ, so that a wrong base for per cent shows.
_MAXIMA_PU = {"WMax": 1.2, "VAMax": 1.5, "VarMaxInj": 1.1, "VarMaxAbs": 0.9}
_PERCENT_MODES = {"WSet": {0: "WMax"}, "VarSet": {0: "WMax", 1: "VarMaxInj", 3: "VAMax"}}
_ABSOLUTE_MODES = {"WSet": 1, "VarSet": 4}


class SunSpecInverter:
    """Its setpoints are disabled at first, and it then gives its rated power, as a PV inverter would.

    The revert timers run on the wall clock, since simulated time stands still when the PC is dead.
    """

    def __init__(
        self, plant: Plant, rating: Rating, settings: SunSpecStandInSettings, design: object
    ) -> None:
        """`design` holds the parameters of the device's model, if it has any."""
        self._plant, self._rating, self._settings = plant, rating, settings
        # As its maker would tune it: 1 pu of reactive power takes this much more voltage on a stiff grid.
        drop_pu = sum(getattr(design, name, 0.0) for name in ("xc_pu", "xv_pu", "mq"))
        self._droop_pu = settings.voltage_droop_pu or max(drop_pu, _LEAST_DROOP_PU)
        self.models = {number: Model(number, data=data) for number, data in self._factory_values().items()}
        self._writable: dict[int, Any] = {}
        address = _BASE + 2 + len(_VENDOR_MODEL) // 2
        for model in self.models.values():
            for point in model.points.values():
                if point.pdef.get("access") == "RW" and point.value is not None:
                    self._writable[address + point.offset] = point
            address += model.len
        self._synchronising_s = plant.device.start_delay_s
        self._due_s: dict[str, float] = {}
        self._closing = threading.Event()
        self._timers = threading.Thread(target=self._run_timers, name="virtual revert timers", daemon=True)
        self._timers.start()
        self._dispatch()

    def close(self) -> None:
        self._closing.set()
        self._timers.join()

    def point(self, name: str) -> Any:
        return next(model.points[name] for model in self.models.values() if name in model.points)

    def _factory_values(self) -> dict[int, dict[str, Any]]:
        settings, base_va = self._settings, self._rating.s_base_va
        factor = math.floor(math.log10(base_va)) - 3
        capacity = {"W_SF": factor, "VA_SF": factor, "Var_SF": factor}
        capacity |= {f"{name}Rtg": round(pu * base_va / 10**factor) for name, pu in _MAXIMA_PU.items()}
        # Derated on site.
        capacity |= {"WMax": capacity["WMaxRtg"], "WMaxRtg": capacity["VAMaxRtg"]}
        controls: dict[str, Any] = {"PFWInjEna": 0}
        for function, units in (("WSet", settings.active_units), ("VarSet", settings.reactive_units)):
            controls |= {f"{function}Ena": 0, f"{function}Mod": self._modes(function)[0]}
            if settings.revert_timers:
                controls |= {f"{function}{name}": 0 for name in ("EnaRvrt", "RvrtTms", "RvrtRem")}
            for unit, point, scale_factor in (
                ("absolute", function, factor),
                ("percent", f"{function}Pct", -2),
            ):
                if units in (unit, "both"):
                    controls |= {point: 0, f"{point}_SF": scale_factor}
                    controls |= {f"{point}Rvrt": 5000} if settings.revert_timers else {}
        return {
            1: {
                "Mn": "gridbench",
                "Md": "SunSpec inverter",
                "SN": VIRTUAL_MARK,
                "Vr": "1",
                "DA": 1,
                "Pad": 0,
            },
            701: {"ACType": 2, "Alrm": 0},
            702: capacity,
            703: {"ES": 1, "ESDlyTms": settings.enter_service_s},
            704: controls,
            715: {"LocRemCtl": int(settings.local_control), "ControllerHb": 0, "OpCtl": _STOP},
        }

    def _modes(self, function: str) -> list[int]:
        units = self._settings.active_units if function == "WSet" else self._settings.reactive_units
        return [*_PERCENT_MODES[function]] * (units != "absolute") + [_ABSOLUTE_MODES[function]] * (
            units != "percent"
        )

    def image(self, table: str) -> dict[int, int]:
        if table != HOLDING:
            return {}
        running, connected = self._plant.device.running, self._plant.device.synchronised
        self.point("St").value, self.point("ConnSt").value = int(running), int(connected)
        self.point("InvSt").value = _RUNNING if connected else _STARTING if running else _OFF
        for function in _ABSOLUTE_MODES if self._settings.revert_timers else ():
            left_s = self._due_s.get(function, 0.0) - time.monotonic()
            self.point(f"{function}RvrtRem").value = max(0, math.ceil(left_s))
        models = b"".join(model.get_mb() for model in self.models.values())
        return words_at(_BASE, b"SunS" + _VENDOR_MODEL + models + _END)

    def write(self, table: str, address: int, values: list[int]) -> ExcCodes | None:
        if self.point("LocRemCtl").value:
            return ExcCodes.DEVICE_FAILURE
        data, changes = b"".join(value.to_bytes(2) for value in values), {}
        while data:
            point = self._writable.get(address) if table == HOLDING else None
            if point is None or len(data) < 2 * point.len:
                return ExcCodes.ILLEGAL_ADDRESS
            name, value = point.pdef["name"], point.info.data_to(data[: 2 * point.len])
            if not self._is_legal(point, value):
                return ExcCodes.ILLEGAL_VALUE
            changes[name], data, address = value, data[2 * point.len :], address + point.len
        for name, value in changes.items():
            self.point(name).value = value
        for function in _ABSOLUTE_MODES:
            if changes.keys() & {function, f"{function}Pct", f"{function}Ena", f"{function}RvrtTms"}:
                self._restart_timer(function)
        self._dispatch()
        if changes.keys() & {"OpCtl", "ES"}:
            self._plant.device.start_delay_s = self._synchronising_s + self.point("ESDlyTms").value
            self._plant.device.set_running(
                self.point("OpCtl").value == _START and bool(self.point("ES").value)
            )
        return None

    def _is_legal(self, point: Any, value: int) -> bool:
        name = point.pdef["name"]
        if name.endswith("Mod"):
            return value in self._modes(name.removesuffix("Mod"))
        if "symbols" in point.pdef:
            return any(symbol["value"] == value for symbol in point.pdef["symbols"])
        return "Pct" not in name or abs(value) * 10 ** self.point(point.sf).value <= 100

    def _restart_timer(self, function: str) -> None:
        self._due_s.pop(function, None)
        if self.point(f"{function}Ena").value and (timer_s := self.point(f"{function}RvrtTms").value):
            self._due_s[function] = time.monotonic() + timer_s

    def _run_timers(self) -> None:
        while not self._closing.wait(_TICK_S):
            with self._plant.lock:
                for function in [name for name, due_s in self._due_s.items() if due_s < time.monotonic()]:
                    del self._due_s[function]
                    for name in (function, f"{function}Pct", f"{function}Ena"):
                        self.point(name).value = self.point(f"{name}Rvrt").value
                    self._dispatch()

    def setpoint_pu(self, function: str) -> float:
        """The one in force, positive out of the inverter."""
        if not self.point(f"{function}Ena").value:
            return 1.0 if function == "WSet" else 0.0
        sign = -1 if self._settings.load_convention else 1
        mode = self.point(f"{function}Mod").value
        if mode == _ABSOLUTE_MODES[function]:
            return float(sign * self.point(function).cvalue / self._rating.s_base_va)
        share = sign * self.point(f"{function}Pct").cvalue / 100
        base = _PERCENT_MODES[function][mode]
        return float(share * _MAXIMA_PU["VarMaxAbs" if base == "VarMaxInj" and share < 0 else base])

    def _dispatch(self) -> None:
        reactive_pu = self.setpoint_pu("VarSet")
        if self._plant.device.reactive_kind == "voltage":
            # A grid-forming inverter's Q-V droop: V = 1 + droop (Q_set - Q). The model has the last term.
            reactive_pu = 1 + self._droop_pu * reactive_pu
        self._plant.device.set_references(self.setpoint_pu("WSet"), reactive_pu)
