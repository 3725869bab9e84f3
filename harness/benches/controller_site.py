"""A simulated bench's site for a user's controller, which is stepped in a child process."""

from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from controllers.sampled.description import ControllerFailed
from controllers.sampled.device import ControllerDevice
from controllers.sampled.exchange import HISTORY, MOST_STEPS, Exchange, monitor_every
from controllers.time_domain.site import SiteBlock, SiteCircuit, UnitState
from harness.configuration.controller_file import scratch_folder
from harness.system.child import ChildEnded, ChildProcess
from instruments.errors import BenchFault
from sequences.live.rig import StepRecorder

# Of a longer step, the end is kept.
_MOST_MONITOR_ROWS = 600_000
# A bridge that stays blocked for so long, at a normal voltage, is no longer in momentary cessation.
_CESSATION_S = 0.4
_NORMAL_PU = 0.88, 1.12
# From the rise of `run`, for a controller to unblock its bridge.
_UNBLOCKING_S = 10.0


@dataclass
class CommandedUnit:
    reactive_kind: Literal["voltage", "power"]
    # Whether the controller can block its own bridge, and how long it may take to unblock it at a start.
    has_enable: bool
    longest_start_s: float
    references_pu: tuple[float, float] = (0.0, 0.0)
    has_started: bool = False
    # For how long the controller has kept its bridge blocked: at its start, or at a normal voltage.
    blocked_s: float = 0.0

    @property
    def is_starting(self) -> bool:
        return self.has_enable and not self.has_started

    @property
    def has_tripped(self) -> bool:
        return self.blocked_s >= (_CESSATION_S if self.has_started else self.longest_start_s)

    def see_bridge(self, state: UnitState, has_switched: bool, bus_pu: Complexes, step_s: float) -> None:
        if has_switched or state != "running":
            self.has_started, self.blocked_s = state == "running", 0.0
        elif (
            self.has_started and not _NORMAL_PU[0] <= abs(bus_pu).min() <= abs(bus_pu).max() <= _NORMAL_PU[1]
        ):
            self.blocked_s = 0.0
        else:
            self.blocked_s += len(bus_pu) * step_s

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self.references_pu = p_pu, reactive_pu

    def set_running(self, running: bool) -> None:
        """`run` follows the circuit, which knows when the bridge may be unblocked."""


class ControllerSite:
    """A `Site`. After a crash, a hang or a NaN it has a `failure`, and no current until `restart`."""

    def __init__(self, device: ControllerDevice, step_s: float, second_share: float | None = None) -> None:
        self.device, self.step_s = device, step_s
        self._shares = (1.0, second_share) if second_share else (1.0,)
        has_enable = "enable" in device.wiring.sources
        longest_start_s = device.table.start_delay_s + _UNBLOCKING_S
        self.units = [CommandedUnit(device.reactive_kind, has_enable, longest_start_s) for _ in self._shares]
        self.failure: str | None = None
        self._monitors: deque[Floats] = deque()
        self._monitor_rows = self._steps_done = 0

    def __enter__(self) -> Self:
        self._scratch = ExitStack()
        folder, device = self._scratch.enter_context(scratch_folder()), self.device
        self._shared = Exchange(folder, device, self.step_s)
        self._scratch.callback(delattr, self, "_shared")  # Windows cannot delete a file that is mapped.
        home = device.file.path.parent if device.file.path.is_file() else folder
        try:
            self._child = ChildProcess(home, device.table.timeout_s, lambda: self._shared.time_s)
            self._scratch.callback(self._child.close)
            site = "controllers.sampled.site:SampledSite"
            self._child.create(site, device, self.step_s, self._shares, folder, is_trusted=True)
        except BaseException as error:
            self.failure = "the controller's process did not start"
            self.__exit__()
            if isinstance(error, ChildEnded):
                raise BenchFault(f"{self.failure}: it {error}") from error
            raise
        self.failure, self._started_s = None, self._steps_done * self.step_s
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with suppress(ChildEnded):  # All that it gave has been taken by now.
                if not self.failure:
                    self._child.call("close")
        finally:
            self._scratch.close()

    def restart(self) -> None:
        """As after a loss of power, it has forgotten its references."""
        self.__exit__()
        for unit in self.units:
            unit.has_started, unit.blocked_s = False, 0.0
            unit.set_references(0.0, 1.0 if unit.reactive_kind == "voltage" else 0.0)
        self.__enter__()

    def remarks(self) -> list[str]:
        """What the running controller has said that is no error."""
        with suppress(ChildEnded):  # The next block finds that out.
            return [] if self.failure else list(dict.fromkeys(self._child.call("remarks")))
        return []

    def raise_if_failed(self, _: object = None) -> None:
        if self.failure:
            raise BenchFault(self.failure)

    @property
    def pid(self) -> int:
        return self._child.pid

    def advance(self, source_pu: Complexes, circuit: SiteCircuit) -> SiteBlock:
        results = np.empty((2 + len(self.units), len(source_pu)), complex)
        for first in range(0, len(source_pu), MOST_STEPS):
            part = slice(first, first + MOST_STEPS)
            if not self.failure:
                self._advance(source_pu[part], circuit, results[:, part])
            if self.failure:
                results[:, part] = 0
                results[0, part] = 0 if circuit.grid_pu is None else source_pu[part]
        self._steps_done += len(source_pu)
        return SiteBlock(results[0], tuple(results[2:]), results[1])

    def _advance(self, source_pu: Complexes, circuit: SiteCircuit, results: Complexes) -> None:
        shared, count = self._shared, len(source_pu)
        shared.source[HISTORY : HISTORY + count] = source_pu
        try:
            rows = self._child.call("advance", count, circuit, [unit.references_pu for unit in self.units])
        except (ControllerFailed, ChildEnded, InputError) as error:
            self.failure = (
                f"at {self._started_s + shared.time_s:.5f} s of simulated time, the controller {error}"
            )
            self._child.close()
            for unit in self.units:  # Nothing is to wait for its start.
                unit.has_started, unit.blocked_s = True, 0.0
            return
        results[:] = shared.results[:count, : len(results)].T
        for k, unit in enumerate(self.units):
            unit.see_bridge(circuit.units[k], bool(shared.has_switched[k]), results[0], self.step_s)
        if rows and self.device.wiring.monitors:
            self._monitors.append(shared.monitors[:rows].copy())
            self._monitors[-1][:, 0] += self._started_s
            self._monitor_rows += rows
            while self._monitor_rows > _MOST_MONITOR_ROWS:
                self._monitor_rows -= len(self._monitors.popleft())

    def take_monitors(self) -> Floats:
        """The rows since the last call: the simulated time, and then each output that has no mapping."""
        blocks = [self._monitors.popleft() for _ in range(len(self._monitors))]
        self._monitor_rows = 0
        return np.concatenate([np.empty((0, 1 + len(self.device.wiring.monitors))), *blocks])


def store_monitors(site: ControllerSite, recorder: StepRecorder) -> None:
    """At the end of a step: its outputs beside the captures, and its messages in the journal."""
    device = site.device
    for remark in site.remarks():
        if remark not in device.remarks:
            recorder.note("controller said", message=remark)
    if len(rows := site.take_monitors()):
        rate_hz = 1 / (monitor_every(device) * device.sample_time_s)
        with recorder.log("controller", ["time_s", *device.wiring.monitors], rate_hz, len(rows)) as store:
            store(rows)
