"""Holds an inverter's setpoints against its revert timers, for as long as this process is alive."""

import threading
import time
from contextlib import suppress

from instruments.errors import BenchFault
from instruments.modbus.sunspec_points import CONTROLS, OPERATION, SunSpecPoints
from instruments.modbus.sunspec_setpoints import Setpoint
from instruments.modbus.unit import ModbusRefusal

# Model 715 asks for a heartbeat every second.
_HEARTBEAT_S = 1.0
_RENEWALS_PER_TIMER = 4


class Hold:
    """Hold `lock` to change `counts` or to call `renew`."""

    def __init__(
        self, points: SunSpecPoints, setpoints: list[Setpoint], revert_s: int, tolerance_va: float
    ) -> None:
        self.lock = threading.Lock()
        self.setpoints = setpoints
        self.counts = [0] * len(setpoints)
        self._points, self._revert_s, self._tolerance_va = points, revert_s, tolerance_va
        self._renewed_s = time.monotonic()
        self._lost = ""
        self._released = threading.Event()
        threading.Thread(target=self._keep, name="gridbench SunSpec hold", daemon=True).start()

    def release(self) -> None:
        self._released.set()

    def wait_for_last_write(self) -> None:
        with self.lock:
            assert self._released.is_set()

    def lost(self) -> str:
        """Why the setpoints may not have been in force all the time, or nothing."""
        is_timed = any(setpoint.can_revert for setpoint in self.setpoints)
        if not self._lost and is_timed and time.monotonic() - self._renewed_s > self._revert_s:
            self._lost = f"they were not renewed within revert_s = {self._revert_s}"
        return self._lost

    def renew(self) -> None:
        started_s = time.monotonic()
        for setpoint, counts in zip(self.setpoints, self.counts, strict=True):
            # Inverters differ in which of these restarts the timer.
            writes: dict[str, int | str] = {setpoint.point: counts}
            if setpoint.can_revert:
                writes[f"{setpoint.function}RvrtTms"] = self._revert_s
            for name, value in (writes | {f"{setpoint.function}Ena": "ENABLED"}).items():
                if self._released.is_set():
                    return
                self._points.put(CONTROLS, name, value)
        self.lost()
        self._renewed_s = started_s

    def difference(self) -> str:
        """How the inverter's setpoints differ from those that were written, or nothing."""
        found = self._points.fetch(CONTROLS, "WSetEna", "VarSetPct")
        for setpoint, counts in zip(self.setpoints, self.counts, strict=True):
            if not found.get(f"{setpoint.function}Ena"):
                return f"{setpoint.function}Ena is off"
            value = found.get(setpoint.point)
            if value is None or abs(value - counts) * max(setpoint.per_count) > self._tolerance_va:
                return f"{setpoint.point} reads {value} in place of {counts}"
        return ""

    def _keep(self) -> None:
        renewal_s = self._revert_s / _RENEWALS_PER_TIMER
        started_s = time.monotonic()
        while not self._released.wait(min(_HEARTBEAT_S, renewal_s)):
            # A short outage does no harm, and a long one shows in `lost`.
            with suppress(BenchFault):
                self._beat(round(time.monotonic() - started_s))
                if time.monotonic() - self._renewed_s >= renewal_s:
                    self._renew_unless_lost()

    def _beat(self, count: int) -> None:
        with suppress(ModbusRefusal):
            if self._points.fetch(OPERATION, "ControllerHb"):
                self._points.put(OPERATION, "ControllerHb", count)

    def _renew_unless_lost(self) -> None:
        """Writing to an inverter that has reverted would put the whole load back on in one step."""
        with self.lock:
            self._lost = self._lost or self.difference()
            if not self.lost():
                self.renew()
