"""The watchdog of a CompactDAQ chassis, which zeroes the outputs when the PC stops feeding them."""

import contextlib
import threading

from nidaqmx import constants
from nidaqmx.system.watchdog import AOExpirationState

from instruments.errors import BenchFault
from instruments.nidaq.link import DaqLink, as_bench_fault
from instruments.nidaq.settings import NiDaqSettings

# That of an X Series card covers digital lines only.
_CHASSIS_WITH_ONE = ("9185", "9189")
_RESETS_PER_TIMEOUT = 4


def guarded_chassis(link: DaqLink, settings: NiDaqSettings) -> str | None:
    """The chassis whose watchdog is to cover all three outputs, if there is one."""
    host, *others = link.hosts(settings.output_devices)
    has_one = any(model in link.device(host).product_type for model in _CHASSIS_WITH_ONE)
    return host if has_one and settings.watchdog and not others else None


class Watchdog:
    """Making it starts it, so no other task may be reserved then. It expires with the queued waveform."""

    def __init__(self, link: DaqLink, settings: NiDaqSettings, chassis: str) -> None:
        self._is_fed = threading.Event()
        zero = constants.WatchdogAOExpirState.VOLTAGE
        with contextlib.ExitStack() as undo:
            self._task = undo.enter_context(link.watchdog_task(chassis, settings.output_lead_s))
            self._task.cfg_watchdog_ao_expir_states(
                [AOExpirationState(name, 0.0, zero) for name in settings.outputs]
            )
            self._task.start()
            undo.pop_all()
        interval_s = settings.output_lead_s / _RESETS_PER_TIMEOUT
        self._bridge = threading.Thread(
            target=self._bridge_start, args=[interval_s], name="gridbench DAQ start", daemon=True
        )
        self._bridge.start()

    def feed(self) -> None:
        self._is_fed.set()
        self._task.reset_timer()

    def close(self) -> None:
        self._is_fed.set()
        self._bridge.join()
        self._task.close()

    def _bridge_start(self, interval_s: float) -> None:
        """Starting the other tasks may take longer than the time-out. The outputs are at zero until then."""
        # If this fails, it expires, and the stream reports that.
        with contextlib.suppress(BenchFault), as_bench_fault("to start"):
            while not self._is_fed.wait(interval_s):
                self._task.reset_timer()
