"""A multiplexed DAQ card: tasks, reservation, buffers and watchdog. Our rules, with NI's error codes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from instruments.virtual.plant import Plant
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.wiring import DAQ_NAME, DAQ_RANGE_V, Wiring

START_TRIGGER = f"/{DAQ_NAME}/ai/StartTrigger"
OVERFLOW = (-200279, "The input buffer was overwritten.")
UNDERFLOW = (-200290, "The output stopped rather than repeat old samples.")
_EXPIRED = (-200678, "The watchdog has expired.")
_CHANNEL_COUNTS = {"ai": 16, "ao": 4}


class CardError(Exception):
    """Made with NI's error code and a text."""


@dataclass(eq=False)
class Task:
    name: str
    owner: str
    kind: str = ""  # ai, ao or watchdog
    channels: list[int] = field(default_factory=list)
    steps: int = 0  # plant steps to a sample; zero for a task with no clock
    buffer_size: int = 10_000
    waits_for_trigger: bool = False
    running: bool = False
    error: tuple[int, str] | None = None
    queue: list[Floats] = field(default_factory=list)
    timeout_s: float = 0.0
    reset_at_s: float = 0.0

    @property
    def queued(self) -> int:
        return sum(part.shape[1] for part in self.queue)

    def take(self, count: int) -> Floats:
        samples = np.hstack([np.empty((len(self.channels), 0)), *self.queue])
        self.queue = [samples[:, count:]]
        return samples[:, :count]

    def check(self) -> None:
        if self.error:
            raise CardError(*self.error)


class DaqCard:
    """Call it with the plant's lock held. Inputs 0 to 5 are the sensors, and outputs 0 to 2 the reference."""

    def __init__(
        self,
        plant: Plant,
        settings: VirtualSettings,
        rating: Rating,
        wiring: Wiring,
        is_alive: Callable[[str], bool],
    ) -> None:
        self.plant, self.settings, self._is_alive = plant, settings, is_alive
        self.tasks: dict[str, Task] = {}
        self.reserved: dict[str, Task] = {}
        self.output_v = np.zeros(_CHANNEL_COUNTS["ao"])
        self.watchdog_expired = False
        self._pu_per_output_v = wiring.amplifier_gain_v_per_v / rating.peak_voltage_v
        spans = (
            rating.peak_voltage_v / wiring.voltage_scale_v_per_v,
            rating.peak_current_a / wiring.current_scale_a_per_v,
        )
        self._input_v_per_pu = np.repeat(spans, 3)[:, None]

    def check_device(self, name: str) -> None:
        if name.lower() != DAQ_NAME.lower():
            raise CardError(-200220, f"There is no device {name}.")

    def add_channels(self, task: Task, kind: str, names: list[str], range_v: float) -> None:
        if range_v > DAQ_RANGE_V:
            raise CardError(-200077, f"The range is at most {DAQ_RANGE_V:g} V.")
        for name in names:
            device, _, channel = name.partition("/")
            self.check_device(device)
            match = re.fullmatch(rf"{kind}(\d+)", channel.lower())
            if not match or int(match[1]) >= _CHANNEL_COUNTS[kind]:
                raise CardError(-200170, f"There is no channel {name}.")
            task.kind = kind
            task.channels.append(int(match[1]))

    def spacing_s(self, task: Task) -> float:
        return min(self.settings.multiplexer_spacing_s, task.steps * self.plant.step_s / len(task.channels))

    def reserve(self, task: Task) -> None:
        task.check()
        holder = self.reserved.get(task.kind, task)
        if holder is not task:
            if holder.owner == task.owner or self._is_alive(holder.owner):
                raise CardError(-50103, "The resource is reserved.")
            for orphan in [orphan for orphan in self.tasks.values() if orphan.owner == holder.owner]:
                self.clear(orphan)
        self.reserved[task.kind] = task

    def start(self, task: Task) -> None:
        self.reserve(task)
        if task.kind == "ao" and task.steps and not task.queued:
            raise CardError(-200462, "The output buffer is empty.")
        task.running, task.reset_at_s = True, self.plant.time_s
        if task.kind == "ai":
            self.plant.set_sampling(task.steps, self.spacing_s(task))
            if "ao" in self.reserved and self.reserved["ao"].running:
                self.reserved["ao"].waits_for_trigger = False

    def stop(self, task: Task) -> None:
        """An output keeps its last value."""
        task.running, task.queue = False, []
        if self.reserved.get(task.kind) is task:
            del self.reserved[task.kind]
        self.plant.lock.notify_all()

    def clear(self, task: Task) -> None:
        self.stop(task)
        del self.tasks[task.name]

    def reset(self) -> None:
        for task in list(self.reserved.values()):
            self.stop(task)
            task.error = (-88709, "The task was aborted.")
        self.output_v[:] = 0

    def fail(self, kind: str, error: tuple[int, str]) -> None:
        if kind in self.reserved:
            self.reserved[kind].error = self.reserved[kind].error or error
            self.plant.lock.notify_all()

    def write(self, task: Task, samples_v: Floats) -> None:
        self.reserve(task)
        if self.watchdog_expired:
            raise CardError(*_EXPIRED)
        if not np.abs(samples_v).max() <= DAQ_RANGE_V:
            raise CardError(-200561, "A sample is out of range.")
        if not task.steps:
            self.output_v[task.channels] = self._quantised(samples_v[:, -1])
        elif task.queued + samples_v.shape[1] > task.buffer_size:
            raise CardError(-200292, "There is no room in the output buffer.")
        else:
            task.queue.append(self._quantised(samples_v))

    def read(self, task: Task, count: int, timeout_s: float) -> Floats:
        if task.running and not task.error and not self.settings.realtime and task.queued < count:
            self.advance(count - task.queued)
        self.plant.lock.wait_for(lambda: task.queued >= count or task.error or not task.running, timeout_s)
        task.check()
        if task.queued < count:
            raise CardError(-200284, "The samples have not arrived.")
        return task.take(count)

    def advance(self, count: int) -> None:
        sensors_pu = self.plant.advance(self._generate(count)[:3] * self._pu_per_output_v)
        inputs, watchdog = self._active("ai"), self._active("watchdog")
        if inputs and inputs.queued + count > inputs.buffer_size:
            inputs.error = OVERFLOW
        elif inputs:
            samples_v = np.zeros((len(inputs.channels), count))
            wired = [channel < 6 for channel in inputs.channels]
            samples_v[wired] = (sensors_pu * self._input_v_per_pu)[np.compress(wired, inputs.channels)]
            inputs.queue.append(self._quantised(samples_v))
        if watchdog and self.plant.time_s - watchdog.reset_at_s > watchdog.timeout_s:
            self.watchdog_expired, watchdog.running = True, False
            self.output_v[watchdog.channels] = 0
            self.fail("ao", _EXPIRED)

    def _active(self, kind: str) -> Task | None:
        task = self.reserved.get(kind)
        return task if task and task.running and not task.error and not task.waits_for_trigger else None

    def _generate(self, count: int) -> Floats:
        samples_v = np.repeat(self.output_v[:, None], count, axis=1)
        outputs = self._active("ao")
        if outputs and outputs.steps:
            ready = outputs.take(count)
            if ready.shape[1] < count:
                outputs.error = UNDERFLOW
            if ready.size:
                samples_v[outputs.channels] = np.pad(ready, ((0, 0), (0, count - ready.shape[1])), "edge")
                self.output_v = samples_v[:, -1].copy()
        return samples_v

    def _quantised(self, samples_v: Floats) -> Floats:
        step_v = 2 * DAQ_RANGE_V / 2**self.settings.bits
        rounded_v: Floats = np.rint(samples_v / step_v) * step_v
        return rounded_v.clip(-DAQ_RANGE_V, DAQ_RANGE_V)
