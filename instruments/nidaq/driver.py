"""An NI DAQ: the amplifier's reference out and the sensors in, streamed from one start trigger."""

import contextlib
import math
import threading
from dataclasses import dataclass, field
from typing import Any, ClassVar

import nidaqmx
import numpy as np
from nidaqmx import constants
from nidaqmx.errors import DaqError
from nidaqmx.stream_readers import AnalogMultiChannelReader
from nidaqmx.stream_writers import AnalogMultiChannelWriter
from nidaqmx.system import Device
from nidaqmx.system.watchdog import AOExpirationState, WatchdogTask

from analysis.frames import three_phases
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.stimulus import Carrier, Stimulus
from instruments.addresses import network_resource
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.nidaq.link import RESERVED, WATCHDOG_EXPIRED, as_bench_fault, open_grpc
from instruments.nidaq.settings import NiDaqSettings, device_of
from instruments.roles import VIRTUAL_MARK, Block, Role, Stream

_NO_WATCHDOG = (-200662, -200452, -200197)


@dataclass
class _Running:
    """One stream. Whoever stops it takes it from the driver first, so a read that hangs holds no lock."""

    inputs: Any
    reader: Any
    block: int
    position: int = 0
    carrier: Carrier | None = None
    writer: Any = None
    watchdogs: list[Any] = field(default_factory=list)
    fault: BenchFault | None = None


class NiDaq:
    settings_type: ClassVar[type[Settings]] = NiDaqSettings
    needs_operator: ClassVar[bool] = False
    roles: frozenset[Role] = frozenset({"waveform", "acquisition"})

    def __init__(self, settings: NiDaqSettings, rating: Rating, limits: Limits) -> None:
        settings.check_spans(rating, limits)
        self._settings = settings
        self._f0_hz = rating.f0_hz
        gain = settings.amplifier_polarity * settings.amplifier_gain_v_per_v
        self._output_v_per_pu = rating.peak_voltage_v / gain
        self.nominal_sample_rate_hz = settings.sample_rate_hz
        self._lock = threading.RLock()  # for starting and stopping
        self._carrier_lock = threading.Lock()
        self._grpc: Any = None
        self._running: _Running | None = None
        self._input_tasks = contextlib.ExitStack()
        self._output_tasks = contextlib.ExitStack()
        self._must_zero = False
        self._is_identified = not settings.identity

    @property
    def resources(self) -> tuple[str, ...]:
        host, _, port = (self._settings.grpc_address or "").partition(":")
        server = network_resource(host, port) if host else "local"
        return tuple(f"daq:{server}/{name.lower()}" for name in self._settings.devices)

    def connect(self) -> str:
        identities = []
        with self._lock, as_bench_fault("on connecting"):
            for name in self._settings.devices:
                device = Device(name, grpc_options=self._options())
                # NI MAX can simulate a device, too.
                mark = f" {VIRTUAL_MARK}" if device.is_simulated else ""
                identities.append(f"{name}: NI {device.product_type} serial {device.serial_num:X}{mark}")
        identity = "; ".join(identities)
        self._is_identified = self._settings.identity.casefold() in identity.casefold()
        if not self._is_identified:
            raise BenchFault(f"the DAQ identifies as {identity!r}, not {self._settings.identity!r}")
        return identity

    def close(self) -> None:
        with self._lock:
            with contextlib.suppress(BenchFault):
                self.stop_stream()
            self._drop_link()

    def start_stream(self, *, with_waveform: bool) -> Stream:
        with self._lock:
            self.stop_stream()
            try:
                with as_bench_fault("to start"):
                    return self._start(with_waveform)
            except BaseException:
                with contextlib.suppress(BenchFault):
                    self.stop_stream()
                raise

    def block_is_due(self) -> bool:
        running = self._stream()
        with as_bench_fault("while streaming"):
            return bool(running.inputs.in_stream.avail_samp_per_chan >= running.block)

    def read_block(self) -> Block:
        running, settings = self._stream(), self._settings
        raw = np.empty((len(settings.inputs), running.block))
        try:
            with as_bench_fault("while streaming"):
                timeout_s = settings.block_s + settings.timeout_s
                if running.reader.read_many_sample(raw, running.block, timeout_s) != running.block:
                    raise BenchFault("the DAQ returned part of a block, so samples were lost")
                self._feed(running, running.block)
                for watchdog in running.watchdogs:
                    watchdog.reset_timer()
        except BaseException as error:
            running.fault = error if isinstance(error, BenchFault) else BenchFault("a DAQ read was cut short")
            raise
        running.position += running.block
        return Block(running.position - running.block, np.ascontiguousarray(raw.T))

    def stop_stream(self) -> None:
        with self._lock:
            self._running = None
            try:
                if self._must_zero:
                    self.zero_output()
            finally:
                self._clear(self._output_tasks)
                self._clear(self._input_tasks)

    def play(self, stimulus: Stimulus) -> range:
        carrier = self._stream().carrier
        if carrier is None:
            raise BenchFault("the DAQ's waveform output is not running")
        with self._carrier_lock:
            first = carrier.play(stimulus)
        return range(first, first + 1)

    def zero_output(self) -> None:
        """A stopped output holds its last value, which is DC into the amplifier."""
        with self._lock:
            if self._running is not None:
                self._running.carrier, self._running.watchdogs = None, []
            self._clear(self._output_tasks)
            with as_bench_fault("to zero its outputs"):
                try:
                    self._write_zeros()
                except DaqError as error:
                    if error.error_code not in (RESERVED, *WATCHDOG_EXPIRED):
                        raise
                    self._take_over_outputs()
                    self._write_zeros()
            self._must_zero = False

    def _options(self) -> Any:
        settings = self._settings
        if settings.grpc_address and self._grpc is None:
            self._grpc = open_grpc(settings.grpc_address, settings.block_s + 1.2 * settings.timeout_s)
        return self._grpc

    def _drop_link(self) -> None:
        options, self._grpc = self._grpc, None
        if options is not None:
            options.grpc_channel.close()

    def _clear(self, tasks: contextlib.ExitStack) -> None:
        """Clearing a task that has failed repeats its error. What it may leave reserved is taken over."""
        with contextlib.suppress(BenchFault), as_bench_fault("to stop"):
            tasks.close()

    def _stream(self) -> _Running:
        running = self._running
        if running is None:
            raise BenchFault("the DAQ is not streaming")
        if running.fault is not None:
            raise BenchFault(str(running.fault))
        return running

    def _start(self, with_waveform: bool) -> Stream:
        settings = self._settings
        # A watchdog has to be reserved before the other tasks.
        watchdogs = self._reserve_watchdogs(self._output_tasks) if with_waveform and settings.watchdog else []
        inputs = self._input_tasks.enter_context(nidaqmx.Task(grpc_options=self._options()))
        inputs.ai_channels.add_ai_voltage_chan(
            ",".join(settings.inputs),
            terminal_config=constants.TerminalConfiguration[settings.terminals.upper()],
            min_val=-settings.input_range_v,
            max_val=settings.input_range_v,
        )
        inputs.timing.cfg_samp_clk_timing(
            settings.sample_rate_hz, sample_mode=constants.AcquisitionType.CONTINUOUS
        )
        rate_hz = float(inputs.timing.samp_clk_rate)
        block = round(settings.block_s * rate_hz)
        inputs.in_stream.input_buf_size = block * math.ceil(settings.input_buffer_s / settings.block_s)
        inputs.control(constants.TaskMode.TASK_COMMIT)
        skew_s = settings.skew_s or self._multiplexer_skew_s(inputs)
        running = _Running(inputs, AnalogMultiChannelReader(inputs.in_stream), block, watchdogs=watchdogs)
        running.reader.verify_array_shape = False
        if with_waveform:
            self._arm_outputs(running, rate_hz)
        for task in (*watchdogs, inputs):
            task.start()
        self._running = running
        full_scale = (settings.input_range_v,) * len(settings.inputs)
        return Stream(rate_hz, settings.channels, settings.inputs, settings.scale, full_scale, skew_s)

    def _multiplexer_skew_s(self, inputs: Any) -> tuple[float, ...]:
        channels = self._settings.inputs
        if Device(device_of(channels[0]), grpc_options=self._options()).ai_simultaneous_sampling_supported:
            return (0.0,) * len(channels)
        spacing_s = 1 / inputs.timing.ai_conv_rate
        return tuple(slot * spacing_s for slot in range(len(channels)))

    def _arm_outputs(self, running: _Running, rate_hz: float) -> None:
        settings = self._settings
        outputs = self._output_task(self._output_tasks)
        outputs.timing.cfg_samp_clk_timing(rate_hz, sample_mode=constants.AcquisitionType.CONTINUOUS)
        output_rate_hz = outputs.timing.samp_clk_rate
        if not math.isclose(output_rate_hz, rate_hz, rel_tol=1e-9):
            raise BenchFault(
                f"the DAQ samples at {rate_hz:.9g} Hz but generates at {output_rate_hz:.9g} Hz; "
                "choose a sample_rate_hz that both can keep"
            )
        lead = round(settings.output_lead_s * rate_hz)
        outputs.out_stream.regen_mode = constants.RegenerationMode.DONT_ALLOW_REGENERATION
        outputs.out_stream.output_buf_size = 2 * lead
        outputs.triggers.start_trigger.cfg_dig_edge_start_trig(running.inputs.triggers.start_trigger.term)
        running.carrier = Carrier(self._f0_hz, rate_hz)
        running.writer = AnalogMultiChannelWriter(outputs.out_stream)
        running.writer.verify_array_shape = False
        self._feed(running, lead)
        self._must_zero = True
        outputs.start()

    def _feed(self, running: _Running, count: int) -> None:
        carrier, settings = running.carrier, self._settings
        if carrier is None:
            return
        with self._carrier_lock:
            reference_v = three_phases(carrier.next(count)).T * self._output_v_per_pu
        peak_v = np.abs(reference_v).max()
        if not peak_v <= settings.output_range_v:
            raise BenchFault(
                f"the waveform needs {peak_v:.2f} V of the DAQ, whose output_range_v is "
                f"{settings.output_range_v:g} V"
            )
        running.writer.write_many_sample(np.ascontiguousarray(reference_v), settings.timeout_s)

    def _output_task(self, tasks: contextlib.ExitStack) -> Any:
        settings = self._settings
        if not self._is_identified:
            self.connect()
        task = tasks.enter_context(nidaqmx.Task(grpc_options=self._options()))
        task.ao_channels.add_ao_voltage_chan(
            ",".join(settings.outputs), min_val=-settings.output_range_v, max_val=settings.output_range_v
        )
        return task

    def _write_zeros(self) -> None:
        with contextlib.ExitStack() as tasks:
            writer = AnalogMultiChannelWriter(self._output_task(tasks).out_stream)
            writer.write_one_sample(np.zeros(3), self._settings.timeout_s)

    def _take_over_outputs(self) -> None:
        for name in self._settings.output_devices:
            Device(name, grpc_options=self._options()).reset_device()
        # In case the reset left it expired. Whatever it says, the zeros are still to be tried.
        with contextlib.suppress(DaqError), contextlib.ExitStack() as tasks:
            self._reserve_watchdogs(tasks)

    def _reserve_watchdogs(self, tasks: contextlib.ExitStack) -> list[Any]:
        """One for each device that has one. It expires when the queued waveform would run out."""
        settings, watchdogs = self._settings, []
        for name in settings.output_devices:
            zeros = [
                AOExpirationState(channel, 0.0, constants.WatchdogAOExpirState.VOLTAGE)
                for channel in settings.outputs
                if device_of(channel).lower() == name.lower()
            ]
            try:
                watchdog = WatchdogTask(name, timeout=settings.output_lead_s, grpc_options=self._options())
                tasks.enter_context(watchdog)
                watchdog.cfg_watchdog_ao_expir_states(zeros)
                watchdog.control(constants.TaskMode.TASK_COMMIT)
                watchdog.clear_expiration()
                watchdogs.append(watchdog)
            except DaqError as error:
                if error.error_code not in _NO_WATCHDOG:
                    raise
        return watchdogs
