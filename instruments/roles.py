"""The roles that a sequence asks for. One driver may fill several.

Every call returns or raises BenchFault within the driver's time-out, and may come from any thread. A call
that switches something off works straight after `connect`, whatever an earlier process left behind.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.stimuli.stages import Playable
from instruments.limits import Limits

Role = Literal[
    "source",
    "waveform",
    "acquisition",
    "test_impedance",
    "contactor",
    "device",
    "target",
    "load",
    "grid_breaker",
    "second_unit",
]

# Every stand-in has this in its identity, so no edit of a bench file can hide that a run was simulated.
VIRTUAL_MARK = "VIRTUAL"


def any_virtual(*identities: str) -> bool:
    return any(VIRTUAL_MARK in identity for identity in identities)


@runtime_checkable
class Instrument(Protocol):
    """What every driver has. Making one opens no connection, and refuses a rating it cannot serve."""

    settings_type: ClassVar[type[Settings]]
    needs_operator: ClassVar[bool]

    def __init__(self, settings: Any, rating: Rating, limits: Limits) -> None: ...

    @property
    def roles(self) -> frozenset[Role]: ...

    @property
    def resources(self) -> tuple[str, ...]:
        """Names for the bench lock: the same however a bench file spells the instrument's address."""

    def connect(self) -> str:
        """Checks that the right instrument answers and returns its identity. Changes nothing."""

    def close(self) -> None: ...


@runtime_checkable
class Source(Protocol):
    def prepare_source(self) -> None:
        """Sets range, limits, regeneration and amplifier mode, with the output off."""

    def can_absorb(self) -> bool:
        """Read back: regeneration is on and level control is off."""

    def set_output(self, on: bool) -> None: ...

    def output_is_on(self) -> bool: ...

    def measured_voltage_v(self) -> tuple[float, ...] | None:
        """Rms of each phase by the source's own meter, if it has one: a witness apart from the sensors."""

    def trips(self) -> tuple[str, ...]:
        """The protections that are acting. A driver never clears one."""


@dataclass(frozen=True)
class Stream:
    """How to read the blocks. Columns are those of `analysis.signals.recording.CHANNELS`, then any others."""

    sample_rate_hz: float  # as the instrument reports it
    channels: tuple[str, ...]
    inputs: tuple[str, ...]  # the physical channel behind each
    scale: tuple[float, ...]  # V or A for each raw unit
    full_scale: tuple[float, ...]  # raw units; infinite if it cannot clip
    skew_s: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Block:
    first: int  # index of its first sample since the start
    raw: Floats  # (samples, channels)


@runtime_checkable
class Acquisition(Protocol):
    @property
    def nominal_sample_rate_hz(self) -> float:
        """From the bench file, for planning."""

    def start_stream(self, *, with_waveform: bool) -> Stream:
        """Starts sampling and, if asked, the waveform output at zero volts on the same trigger."""

    def block_is_due(self) -> bool:
        """Whether a block has to be read now for the stream to keep up."""

    def read_block(self) -> Block:
        """Waits for the next block, and keeps the waveform output fed. A lost sample is a BenchFault."""

    def stop_stream(self) -> None: ...


@runtime_checkable
class Waveform(Protocol):
    def play(self, stimulus: Playable) -> range:
        """Queues a stimulus. It starts at one of these sample indices: a DAQ knows exactly which.

        It is given nothing but a Stimulus unless it `HasRepertoire`.
        """

    def zero_output(self) -> None:
        """Ends the waveform and leaves zero volts."""


@runtime_checkable
class Output(Protocol):
    """The waveform role in its other form: an instrument that only puts out the samples that it is given."""

    def open_output(self) -> float:
        """Makes ready, with an empty queue, and returns its sample rate."""

    def samples_wanted(self) -> int:
        """How many would fill its queue now, by its own count of those that it has put out."""

    def write_output(self, reference_pu: Floats) -> None:
        """Queues rows of three phase voltages. The first call starts the output."""

    def zero_output(self) -> None: ...


@runtime_checkable
class Contactor(Protocol):
    """Between the device and the voltage sensors, which are on the source's side of it.

    The `grid_breaker` role has the same members. It lies between the test impedance and those sensors.
    """

    def set_closed(self, closed: bool) -> None: ...

    def is_closed(self) -> bool: ...


@runtime_checkable
class Device(Protocol):
    @property
    def reactive_kind(self) -> Literal["voltage", "power"]:
        """Whether its second reference is a voltage or a reactive power."""

    @property
    def reactive_range_pu(self) -> tuple[float, float]: ...

    def set_running(self, running: bool) -> None: ...

    def is_running(self) -> bool: ...

    def is_synchronised(self) -> bool: ...

    def set_references(self, p_pu: float, reactive_pu: float) -> None: ...


@runtime_checkable
class SwitchedImpedance(Protocol):
    """The `test_impedance` role: R + jX between the source and the sensors."""

    def offers(self, impedance_pu: complex) -> bool:
        """From the bench file alone. Zero, which is the bypass, is always offered."""

    def set_impedance(self, impedance_pu: complex) -> None: ...


@runtime_checkable
class LocalLoad(Protocol):
    """The `load` role: a constant impedance at the voltage sensors. Its power is P + jQ at 1 pu."""

    def offers(self, power_pu: complex) -> bool:
        """From the bench file alone. Zero, which is off, is always offered."""

    def set_load(self, power_pu: complex) -> None: ...

    def is_loaded(self) -> bool: ...


@runtime_checkable
class StopsInjection(Protocol):
    """All that a shutdown needs of a target. The plan refuses a step that injects unless it is a `Target`."""

    def stop_injection(self) -> None: ...


TELEMETRY_CHANNELS = ("time_s", "kp", "ki", "uq_v", "oscillation_v", "injection_a", "updates", "worst_count")


class Target(StopsInjection, Protocol):
    """The converter's DSP."""

    def inject(self, tone_hz: float, amplitude_a: float, quiet_s: float) -> None:
        """The tone is in the dq frame, and signed. The target ends it after `quiet_s` with no request."""

    def is_injecting(self) -> bool: ...

    @property
    def telemetry_rate_hz(self) -> float: ...

    def start_telemetry(self) -> None: ...

    def read_telemetry(self) -> Floats:
        """Rows of TELEMETRY_CHANNELS, since the start or the last read."""
