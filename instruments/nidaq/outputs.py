"""The tasks that drive the amplifier's reference, and that leave it at zero volts."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from nidaqmx import constants
from nidaqmx.errors import DaqError
from nidaqmx.stream_writers import AnalogMultiChannelWriter

from analysis.arrays import Floats
from analysis.rating import Rating
from instruments.errors import BenchFault
from instruments.nidaq.link import RESERVED, WATCHDOG_EXPIRED, DaqLink, clear
from instruments.nidaq.settings import NiDaqSettings
from instruments.nidaq.watchdog import Watchdog, guarded_chassis


@dataclass
class _Generation:
    task: Any
    writer: Any
    lead: int
    written: int = 0


class Outputs:
    def __init__(self, link: DaqLink, settings: NiDaqSettings, rating: Rating) -> None:
        self.must_zero = False
        self._link, self._settings, self._rating = link, settings, rating
        self._tasks = contextlib.ExitStack()
        self._generation: _Generation | None = None
        self._watchdog: Watchdog | None = None
        # A killed run leaves its watchdog running, to expire in the middle of whatever comes next.
        self._watchdog_may_be_left = True

    def start_watchdog(self) -> None:
        """Before any other task."""
        if chassis := guarded_chassis(self._link, self._settings):
            if self._watchdog_may_be_left:
                self.zero()
            self.must_zero = self._watchdog_may_be_left = True
            self._watchdog = Watchdog(self._link, self._settings, chassis)

    def open(self, rate_hz: float, clock_terminal: str = "") -> float:
        """On the clock at that terminal, or else on their own. Returns their rate."""
        with contextlib.ExitStack() as undo:
            task = self._task(undo)
            task.timing.cfg_samp_clk_timing(
                rate_hz, source=clock_terminal, sample_mode=constants.AcquisitionType.CONTINUOUS
            )
            if not clock_terminal:
                rate_hz = float(task.timing.samp_clk_rate)
            lead = round(self._settings.output_lead_s * rate_hz)
            task.out_stream.regen_mode = constants.RegenerationMode.DONT_ALLOW_REGENERATION
            task.out_stream.output_buf_size = 2 * lead
            task.control(constants.TaskMode.TASK_COMMIT)
            writer = AnalogMultiChannelWriter(task.out_stream)
            writer.verify_array_shape = False
            self._tasks.push(undo.pop_all())
        self._generation, self.must_zero = _Generation(task, writer, lead), True
        return rate_hz

    def samples_wanted(self, generated: int | None = None) -> int:
        """What fills the queue. Without `generated`, the hardware is asked how far it has come."""
        generation = self._running()
        if generated is None:
            generated = generation.task.out_stream.total_samp_per_chan_generated if generation.written else 0
        return generated + generation.lead - generation.written

    def write(self, reference_pu: Floats) -> None:
        """The first write starts the task."""
        generation, settings = self._running(), self._settings
        reference_v = reference_pu.T * (self._rating.peak_voltage_v / settings.signed_gain_v_per_v)
        peak_v = np.abs(reference_v).max()
        if not peak_v <= settings.output_range_v:
            raise BenchFault(
                f"the waveform needs {peak_v:.2f} V of the DAQ, whose output_range_v is "
                f"{settings.output_range_v:g} V"
            )
        generation.writer.write_many_sample(np.ascontiguousarray(reference_v), settings.timeout_s)
        if not generation.written:
            generation.task.start()
        elif watchdog := self._watchdog:
            watchdog.feed()
        generation.written += len(reference_pu)

    def zero(self) -> None:
        """A stopped output holds its last value, which is DC into the amplifier."""
        watchdog, self._watchdog, self._generation = self._watchdog, None, None
        clear(self._tasks)
        try:
            is_zero = self._write_zeros(unless=(RESERVED, *WATCHDOG_EXPIRED))
        finally:
            # Only now, so that it covers a failure up to here.
            if watchdog:
                self._watchdog_may_be_left = not clear(watchdog)
        if not is_zero or (self._watchdog_may_be_left and guarded_chassis(self._link, self._settings)):
            self._link.reset(self._settings.output_devices)
            self._write_zeros()
        self.must_zero = self._watchdog_may_be_left = False

    def _running(self) -> _Generation:
        if (generation := self._generation) is None:
            raise BenchFault("the DAQ's waveform output is not running")
        return generation

    def _task(self, tasks: contextlib.ExitStack) -> Any:
        settings, task = self._settings, tasks.enter_context(self._link.task())
        task.ao_channels.add_ao_voltage_chan(
            ",".join(settings.outputs), min_val=-settings.output_range_v, max_val=settings.output_range_v
        )
        return task

    def _write_zeros(self, unless: tuple[int, ...] = ()) -> bool:
        try:
            with contextlib.ExitStack() as tasks:
                writer = AnalogMultiChannelWriter(self._task(tasks).out_stream)
                writer.verify_array_shape = False
                writer.write_one_sample(np.zeros(3), self._settings.timeout_s)
        except DaqError as error:
            if error.error_code not in unless:
                raise
            return False
        return True
