"""The way to NI-DAQmx, on this PC or over gRPC, with its failures as bench faults."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import nidaqmx
from nidaqmx.constants import ProductCategory
from nidaqmx.errors import DaqError, Error, RpcError
from nidaqmx.system import Device
from nidaqmx.system.watchdog import WatchdogTask

from instruments.errors import BenchFault
from instruments.nidaq.settings import NiDaqSettings

RESERVED = -50103
WATCHDOG_EXPIRED = (-200644, -200678, -200681, -200712, -201434, -201478)
_CAUSES = {
    (-200279, -200361, -200010): "input overflow, so samples were lost",
    (-200290, -200621, -200016, -200018): "output underflow, so the waveform stopped",
    (-200284, -200278): "no samples arrived in time",
    (RESERVED,): "it is reserved by another program. Close that program",
    WATCHDOG_EXPIRED: "its watchdog expired and zeroed the outputs",
}
# Committing a task waits for the filters of delta-sigma modules to settle.
_COMMIT_TIMEOUTS = 4


class DaqLink:
    def __init__(self, settings: NiDaqSettings) -> None:
        self._settings = settings
        self._grpc: Any = None

    def task(self) -> Any:
        return nidaqmx.Task(**self._session())

    def watchdog_task(self, chassis: str, timeout_s: float) -> Any:
        return WatchdogTask(chassis, timeout=timeout_s, **self._session())

    def device(self, name: str) -> Any:
        return Device(name, **self._session())

    def hosts(self, devices: Iterable[str]) -> list[str]:
        """For each device its chassis, or itself if it is a card, with none named twice."""
        hosts = []
        for device in map(self.device, devices):
            is_module = device.product_category == ProductCategory.C_SERIES_MODULE
            hosts.append((device.compact_daq_chassis_device if is_module else device).name)
        return list(dict.fromkeys(hosts))

    def reset(self, devices: Iterable[str]) -> None:
        """Aborts every task on them, and on the other modules of their chassis."""
        for host in self.hosts(devices):
            self.device(host).reset_device()

    def close(self) -> None:
        options, self._grpc = self._grpc, None
        if options is not None:
            options.grpc_channel.close()

    def _session(self) -> dict[str, Any]:
        if not self._settings.grpc_address:
            return {}
        if self._grpc is None:
            from instruments.nidaq.grpc_link import open_grpc

            self._grpc = open_grpc(self._settings.grpc_address, self._deadline_s)
        return {"grpc_options": self._grpc}

    def _deadline_s(self, call: str) -> float:
        settings = self._settings
        slow_s = {
            "ResetDevice": settings.reset_timeout_s,
            "TaskControl": _COMMIT_TIMEOUTS * settings.timeout_s,
        }
        return slow_s.get(call, settings.block_s + 1.2 * settings.timeout_s)


def clear(task: Any) -> bool:
    """Whether it went well. Clearing a task that has failed repeats its error."""
    try:
        with as_bench_fault("to stop"):
            task.close()
    except BenchFault:
        return False
    return True


@contextlib.contextmanager
def as_bench_fault(doing: str) -> Iterator[None]:
    try:
        yield
    except DaqError as error:
        known = [cause for codes, cause in _CAUSES.items() if error.error_code in codes]
        cause = known[0] if known else " ".join(str(error).split("\n\n")[0].split())
        raise BenchFault(f"the DAQ failed {doing}: {cause} (NI error {error.error_code})") from error
    except RpcError as error:
        raise BenchFault(f"the DAQ does not answer {doing}: {error.description}") from error
    # grpc raises ValueError once another thread has closed the link. nidaqmx imports its stubs late.
    except (Error, ValueError, ImportError) as error:
        raise BenchFault(f"the DAQ failed {doing}: {' '.join(str(error).split())}") from error
