"""An NI DAQ: the amplifier's reference out, the sensors in, or both."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import ClassVar, TypeVar

from nidaqmx.errors import DaqError

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.stimuli.repertoire import EVERYTHING
from analysis.stimuli.stages import Playable
from instruments.addresses import network_resource
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.nidaq.inputs import Inputs
from instruments.nidaq.link import WATCHDOG_EXPIRED, DaqLink, as_bench_fault, clear
from instruments.nidaq.outputs import Outputs
from instruments.nidaq.settings import NiDaqSettings
from instruments.nidaq.watchdog import guarded_chassis
from instruments.roles import VIRTUAL_MARK, Block, Role, Stream
from instruments.synthesiser import Synthesiser

Started = TypeVar("Started")
_NO_WATCHDOG = (
    "No watchdog covers the analog outputs ({why}). "
    "If the PC stops, they hold their last value, which is DC into the amplifier."
)


@dataclass
class _Running:
    """One stream. Whoever stops it takes it from the driver first, so a read that hangs holds no lock."""

    inputs: Inputs
    synthesiser: Synthesiser | None = None
    shares_clock: bool = True
    fault: BenchFault | None = None


class NiDaq:
    settings_type: ClassVar[type[Settings]] = NiDaqSettings
    needs_operator: ClassVar[bool] = False
    repertoire = EVERYTHING

    def __init__(self, settings: NiDaqSettings, rating: Rating, limits: Limits) -> None:
        settings.check_spans(rating, limits)
        if settings.grpc_address and not find_spec("grpc"):
            raise InputError('grpc_address needs more packages: pip install "nidaqmx[grpc]"')
        wired: dict[Role, tuple[str, ...]] = {"waveform": settings.outputs, "acquisition": settings.inputs}
        self.roles = frozenset(role for role, channels in wired.items() if channels)
        self.nominal_sample_rate_hz = settings.sample_rate_hz
        self.patience_s = settings.reset_timeout_s
        self.report_notes: tuple[str, ...] = ()
        self._settings, self._f0_hz = settings, rating.f0_hz
        self._lock = threading.RLock()  # for starting and stopping
        self._link = DaqLink(settings)
        self._outputs = Outputs(self._link, settings, rating)
        self._input_tasks = contextlib.ExitStack()
        self._running: _Running | None = None
        self._is_identified = not settings.identity

    @property
    def resources(self) -> tuple[str, ...]:
        host, _, port = (self._settings.grpc_address or "").partition(":")
        server = network_resource(host, port) if host else "local"
        return tuple(f"daq:{server}/{name.lower()}" for name in self._settings.devices)

    @property
    def free_running(self) -> Synthesiser | None:
        running = self._running
        return running.synthesiser if running and not running.shares_clock else None

    def connect(self) -> str:
        settings, identities = self._settings, []
        with self._lock, as_bench_fault("on connecting"):
            for name in settings.devices:
                device = self._link.device(name)
                # NI MAX can simulate a device, too.
                mark = f" {VIRTUAL_MARK}" if device.is_simulated else ""
                product = device.product_type.removeprefix("NI ")
                identities.append(f"{name}: NI {product} serial {device.serial_num:X}{mark}")
            if settings.outputs and not guarded_chassis(self._link, settings):
                why = "that needs a cDAQ-9185 or cDAQ-9189" if settings.watchdog else "watchdog = false"
                self.report_notes = (_NO_WATCHDOG.format(why=why),)
        identity = "; ".join(identities)
        self._is_identified = settings.identity.casefold() in identity.casefold()
        if not self._is_identified:
            raise BenchFault(f"the DAQ identifies as {identity!r}, not {settings.identity!r}")
        return identity

    def close(self) -> None:
        with self._lock:
            with contextlib.suppress(BenchFault):
                self.stop_stream()
            self._link.close()

    def start_stream(self, *, with_waveform: bool) -> Stream:
        return self._started(lambda: self._start_stream(with_waveform and "waveform" in self.roles))

    def block_is_due(self) -> bool:
        with self._streaming() as running:
            return running.inputs.block_is_due()

    def read_block(self) -> Block:
        with self._streaming() as running:
            block = running.inputs.read_block()
            self._feed(running)
        return block

    def stop_stream(self) -> None:
        with self._lock:
            self._running = None
            try:
                if self._outputs.must_zero:
                    self.zero_output()
            finally:
                clear(self._input_tasks)

    def play(self, stimulus: Playable) -> range:
        if (synthesiser := self._stream().synthesiser) is None:
            raise BenchFault("the DAQ's waveform output is not running")
        return synthesiser.play(stimulus)

    def open_output(self) -> float:
        return self._started(self._open_output)

    def samples_wanted(self) -> int:
        with as_bench_fault("while streaming"):
            return self._outputs.samples_wanted()

    def write_output(self, reference_pu: Floats) -> None:
        with as_bench_fault("while streaming"):
            self._outputs.write(reference_pu)

    def zero_output(self) -> None:
        with self._lock, as_bench_fault("to zero its outputs"):
            if self._running is not None:
                self._running.synthesiser = None
            self._identify()
            self._outputs.zero()

    def _identify(self) -> None:
        """No output is touched, and nothing is reset, on a card that is not the bench file's."""
        if not self._is_identified:
            self.connect()

    def _stream(self) -> _Running:
        running = self._running
        if running is None:
            raise BenchFault("the DAQ is not streaming")
        if running.fault is not None:
            raise BenchFault(str(running.fault))
        return running

    @contextlib.contextmanager
    def _streaming(self) -> Iterator[_Running]:
        """A stream that has failed stays failed."""
        running = self._stream()
        try:
            with as_bench_fault("while streaming"):
                yield running
        except BaseException as error:
            running.fault = error if isinstance(error, BenchFault) else BenchFault("a DAQ read was cut short")
            raise

    def _started(self, start: Callable[[], Started]) -> Started:
        with self._lock:
            self.stop_stream()
            self._identify()
            try:
                with as_bench_fault("to start"):
                    return self._past_expired_watchdog(start)
            except BaseException:
                with contextlib.suppress(BenchFault):
                    self.stop_stream()
                raise

    def _past_expired_watchdog(self, start: Callable[[], Started]) -> Started:
        """After its watchdog has expired, a chassis does nothing at all until it is reset."""
        try:
            return start()
        except DaqError as error:
            if error.error_code not in WATCHDOG_EXPIRED:
                raise
        self.stop_stream()
        self._link.reset(self._settings.devices)
        return start()

    def _open_output(self) -> float:
        self._outputs.start_watchdog()
        return self._outputs.open(self._settings.sample_rate_hz)

    def _start_stream(self, with_waveform: bool) -> Stream:
        if with_waveform:
            self._outputs.start_watchdog()
        running = _Running(Inputs(self._link, self._settings, self._input_tasks))
        if with_waveform:
            self._open_outputs_beside(running)
        if running.shares_clock:
            # The outputs have to be waiting for the first tick.
            self._feed(running)
        running.inputs.task.start()
        self._feed(running)
        self._running = running
        return running.inputs.stream

    def _open_outputs_beside(self, running: _Running) -> None:
        """Only NI-DAQmx knows whether the inputs' clock can be routed to the outputs, so it is tried."""
        rate_hz = running.inputs.stream.sample_rate_hz
        try:
            output_rate_hz = self._outputs.open(rate_hz, running.inputs.task.timing.samp_clk_term)
        except DaqError:
            running.shares_clock = False
            output_rate_hz = self._outputs.open(rate_hz)
        running.synthesiser = Synthesiser(self._f0_hz, rate_hz, output_rate_hz)

    def _feed(self, running: _Running) -> None:
        if synthesiser := running.synthesiser:
            count = self._outputs.samples_wanted(running.inputs.position if running.shares_clock else None)
            if count > 0:
                self._outputs.write(synthesiser.next(count))
