"""NI hardware after its manuals: tasks, reservation, clocks, buffers, watchdog and error codes."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from instruments.virtual.daq_clock import START_LATENCY_S, OwnClock
from instruments.virtual.daq_models import Module, hardware_for
from instruments.virtual.plant import Plant
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.sizing import DAQ_RANGE_V, Sizing

OVERFLOW = (-200279, "The input buffer was overwritten.")
UNDERFLOW = (-200290, "The output stopped rather than repeat old samples.")
_EXPIRED = (-201478, "The watchdog has expired. Reset the chassis.")
_OUTPUTS = 4
_OUTPUT_TIMEBASE_HZ = 20e6
_LARGEST_DELTA_SIGMA_DIVISOR = 31
# The PC learns of the outputs' progress only with each transfer.
_TRANSFER_SAMPLES = 64


class CardError(Exception):
    """Made with NI's error code and a text."""


@dataclass(eq=False)
class Task:
    name: str
    owner: str
    kind: str = ""  # ai, ao or watchdog
    channels: list[int] = field(default_factory=list)
    modules: list[Module] = field(default_factory=list)  # of each channel
    rate_hz: float = 0.0  # zero for a task with no clock
    clock_terminal: str = ""
    trigger_terminal: str = ""
    own_clock: OwnClock | None = None
    generated: int = 0
    buffer_size: int = 10_000
    waits_for_inputs: bool = False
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
    """Call it with the plant's lock held. Outputs 0 to 2 are the amplifier's reference."""

    def __init__(
        self,
        plant: Plant,
        settings: VirtualSettings,
        rating: Rating,
        wiring: Sizing,
        is_alive: Callable[[str], bool],
    ) -> None:
        self.plant, self.settings, self._is_alive = plant, settings, is_alive
        self.hardware = hardware = hardware_for(settings)
        self.tasks: dict[str, Task] = {}
        self.reserved: dict[str, Task] = {}
        self.output_v = np.zeros(_OUTPUTS)
        self.watchdog_expired = False
        self._pu_per_output_v = wiring.amplifier_gain_v_per_v / rating.peak_voltage_v
        spans = np.array([rating.peak_voltage_v, rating.peak_current_a]) / hardware.scales(wiring)
        self._input_per_pu = np.repeat(spans, 3)[:, None]
        self._sensors = {name: index for index, name in enumerate(hardware.sensors)}

    def module(self, name: str) -> Module:
        if name.lower() not in self.hardware.modules:
            raise CardError(-200220, f"There is no device {name}.")
        return self.hardware.modules[name.lower()]

    def is_chassis(self, name: str) -> bool:
        chassis = self.hardware.output.chassis
        return chassis is not None and name.lower() == chassis.lower()

    def terminal(self, signal: str) -> str:
        """Where the inputs' SampleClock or StartTrigger is to be had."""
        return f"/{self.hardware.voltage.host}/ai/{signal}"

    def add_channel(self, task: Task, kind: str, name: str, span: float, unit: str, terminals: str) -> None:
        module = self.module(name.partition("/")[0])
        match = re.fullmatch(rf".*/{kind}(\d+)", name.lower())
        if not match or int(match[1]) >= (module.inputs if kind == "ai" else module.outputs):
            raise CardError(-200170, f"There is no channel {name}.")
        if unit != module.unit:
            raise CardError(-200431, f"{name} does not support this type of measurement.")
        if span > module.span:
            raise CardError(-200077, f"The range of {name} is at most {module.span:g} {unit}.")
        if module.terminals and terminals not in ("DEFAULT", module.terminals):
            raise CardError(-200077, f"The terminals of {name} can only be {module.terminals}.")
        task.kind = task.kind or kind
        task.channels.append(int(match[1]))
        task.modules.append(module)

    def set_clock(self, task: Task, rate_hz: float, terminal: str) -> None:
        plant, task.clock_terminal = self.plant, terminal
        if terminal:
            task.rate_hz = rate_hz
        elif task.kind == "ao":
            task.rate_hz = _OUTPUT_TIMEBASE_HZ / round(_OUTPUT_TIMEBASE_HZ / rate_hz)
        elif any(module.is_delta_sigma for module in task.modules):
            # It takes the next rate up.
            divisor = math.floor(plant.rate_for(1) / rate_hz + 1e-9)
            task.rate_hz = plant.rate_for(min(max(divisor, 1), _LARGEST_DELTA_SIGMA_DIVISOR))
        else:
            task.rate_hz = plant.rate_for(plant.steps_for(rate_hz))

    @property
    def is_multiplexed(self) -> bool:
        return bool(self.settings.multiplexer_spacing_s) and not self.hardware.voltage.chassis

    def spacing_s(self, task: Task) -> float:
        spacing_s = min(self.settings.multiplexer_spacing_s, 1 / task.rate_hz / len(task.channels))
        return spacing_s if self.is_multiplexed else 0.0

    def generated(self, task: Task) -> int:
        task.check()
        return task.generated - task.generated % _TRANSFER_SAMPLES

    def set_expiry(self, watchdog: Task, names: list[str]) -> None:
        if not self.hardware.output.chassis:
            raise CardError(-200077, "This device's watchdog covers digital lines only.")
        for name in names:
            self.add_channel(watchdog, "ao", name, 0.0, "V", "DEFAULT")

    def reserve(self, task: Task) -> None:
        task.check()
        if self.watchdog_expired:
            raise CardError(*_EXPIRED)
        self._check_routes(task)
        rivals = list(self.reserved.values()) if task.kind == "watchdog" else [self.reserved.get(task.kind)]
        for holder in rivals:
            if holder and holder is not task and not self._free_if_orphaned(holder, task):
                if holder.kind == task.kind:
                    raise CardError(-50103, "The resource is reserved.")
                raise CardError(-201477, "The watchdog cannot start while other tasks are reserved.")
        self.reserved[task.kind] = task

    def _free_if_orphaned(self, holder: Task, claimant: Task) -> bool:
        """A watchdog runs on in the chassis, whatever becomes of the program that started it."""
        if holder.kind == "watchdog" or holder.owner == claimant.owner or self._is_alive(holder.owner):
            return False
        for task in list(self.tasks.values()):
            if task.owner == holder.owner and task.kind != "watchdog":
                self.clear(task)
        return True

    def _check_routes(self, task: Task) -> None:
        for terminal, signal in (
            (task.clock_terminal, "SampleClock"),
            (task.trigger_terminal, "StartTrigger"),
        ):
            if terminal and terminal != self.terminal(signal):
                raise CardError(-89120, f"There is no terminal {terminal}.")
            if terminal and task.modules[0].host != self.hardware.voltage.host:
                raise CardError(-89125, "No registered trigger line joins the two devices.")

    def start(self, task: Task) -> None:
        self.reserve(task)
        if task.kind == "ao" and task.rate_hz and not task.queued:
            raise CardError(-200462, "The output buffer is empty.")
        task.running, task.reset_at_s, task.own_clock = True, self.plant.time_s, None
        task.waits_for_inputs = bool(task.clock_terminal or task.trigger_terminal)
        if task.kind == "ai":
            self.plant.set_sampling(self.plant.steps_for(task.rate_hz), self.spacing_s(task))
            if "ao" in self.reserved and self.reserved["ao"].running:
                self.reserved["ao"].waits_for_inputs = False

    def stop(self, task: Task) -> None:
        """An output keeps its last value."""
        task.running, task.queue = False, []
        if self.reserved.get(task.kind) is task:
            del self.reserved[task.kind]
        self.plant.lock.notify_all()

    def clear(self, task: Task) -> None:
        self.stop(task)
        del self.tasks[task.name]

    def reset(self, name: str) -> None:
        """Only a reset of the chassis itself ends its watchdog."""
        is_chassis = self.is_chassis(name)
        modules = list(self.hardware.modules.values()) if is_chassis else [self.module(name)]
        if self.watchdog_expired and not is_chassis:
            raise CardError(*_EXPIRED)
        for task in list(self.reserved.values()):
            if is_chassis or (task.kind != "watchdog" and modules[0] in task.modules):
                self.stop(task)
                task.error = (-88709, "The task was aborted.")
        if self.hardware.output in modules:
            self.output_v[:] = 0
        self.watchdog_expired = False

    def reset_watchdog_timer(self, watchdog: Task) -> None:
        if self.watchdog_expired:
            raise CardError(*_EXPIRED)
        watchdog.check()
        watchdog.reset_at_s = self.plant.time_s

    def fail(self, kind: str, error: tuple[int, str]) -> None:
        if kind in self.reserved:
            self.reserved[kind].error = self.reserved[kind].error or error
            self.plant.lock.notify_all()

    def write(self, task: Task, samples_v: Floats) -> None:
        self.reserve(task)
        if not np.abs(samples_v).max() <= DAQ_RANGE_V:
            raise CardError(-200561, "A sample is out of range.")
        if not task.rate_hz:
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
        sensors_pu = self.plant.advance(self._outputs_v(count)[:3] * self._pu_per_output_v)
        inputs, watchdog = self._active("ai"), self._active("watchdog")
        if inputs and inputs.queued + count > inputs.buffer_size:
            inputs.error = OVERFLOW
        elif inputs:
            signals, samples = sensors_pu * self._input_per_pu, np.zeros((len(inputs.channels), count))
            for row, module, channel in zip(samples, inputs.modules, inputs.channels, strict=True):
                if (sensor := self._sensors.get(f"{module.name}/ai{channel}")) is not None:
                    row[:] = self._quantised(signals[sensor], module.span)
            inputs.queue.append(samples)
        if watchdog and self.plant.time_s - watchdog.reset_at_s > watchdog.timeout_s:
            self.watchdog_expired, watchdog.running = True, False
            self.output_v[watchdog.channels] = 0
            self.fail("ao", _EXPIRED)
            self.fail("ai", _EXPIRED)

    def _active(self, kind: str) -> Task | None:
        task = self.reserved.get(kind)
        return task if task and task.running and not task.error and not task.waits_for_inputs else None

    def _outputs_v(self, count: int) -> Floats:
        """At the instants of the inputs' samples."""
        outputs = self._active("ao")
        if outputs is None or outputs.clock_terminal or not outputs.rate_hz:
            return self._generate(count)
        if outputs.own_clock is None:
            rate_hz = outputs.rate_hz * (1 + self.settings.output_clock_error_ppm * 1e-6)
            latency = 0.0 if outputs.trigger_terminal else START_LATENCY_S * rate_hz
            outputs.own_clock = OwnClock(rate_hz / self.plant.sample_rate_hz, latency, self.output_v)
        return outputs.own_clock.resample(count, self._generate)

    def _generate(self, count: int) -> Floats:
        samples_v = np.repeat(self.output_v[:, None], count, axis=1)
        outputs = self._active("ao")
        if outputs and outputs.rate_hz:
            ready = outputs.take(count)
            outputs.generated += ready.shape[1]
            if ready.shape[1] < count:
                outputs.error = UNDERFLOW
            if ready.size:
                samples_v[outputs.channels] = np.pad(ready, ((0, 0), (0, count - ready.shape[1])), "edge")
                self.output_v = samples_v[:, -1].copy()
        return samples_v

    def _quantised(self, samples: Floats, span: float = DAQ_RANGE_V) -> Floats:
        step = 2 * span / 2**self.settings.bits
        rounded: Floats = np.rint(samples / step) * step
        return rounded.clip(-span, span)
