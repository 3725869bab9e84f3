"""How an NI DAQ is wired to the sensors and the amplifier."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import CHANNELS
from instruments.limits import Limits


def _one_channel(name: str) -> str:
    if not re.fullmatch(r"/?[^/,:]+/a[io]\d+", name.strip(), re.IGNORECASE):
        raise ValueError(f"{name!r} is not one analog channel, such as Dev1/ai0")
    return name.strip().lstrip("/")


def _not_zero(scale: float) -> float:
    if scale == 0:
        raise ValueError("a scale cannot be zero")
    return scale


Channel = Annotated[str, AfterValidator(_one_channel)]
Phases = Annotated[tuple[Channel, ...], Field(min_length=3, max_length=3)]
Terminals = Literal["default", "diff", "rse", "nrse", "pseudo_diff"]
Scale = Annotated[float, AfterValidator(_not_zero)]  # negative for a sensor that is mounted in reverse
Scales = Annotated[
    tuple[Scale, Scale, Scale],
    BeforeValidator(lambda scale: scale if isinstance(scale, list | tuple) else [scale] * 3),
]


def device_of(channel: str) -> str:
    return channel.partition("/")[0]


class ExtraInput(Settings):
    input: Channel
    scale: Scale = 1.0


class ChannelSettings(Settings):
    """Of one input, or of all those of a module. A range in amperes makes it a current input."""

    range_v: PositiveFloat | None = None
    range_a: PositiveFloat | None = None
    terminals: Terminals = "default"
    delay_samples: float | None = Field(None, ge=0, le=1000)

    @model_validator(mode="after")
    def _has_one_type(self) -> Self:
        if self.range_v and self.range_a:
            raise ValueError("give range_v for a voltage input or range_a for a current input, not both")
        return self

    @property
    def span(self) -> float:
        return self.range_a or self.range_v or 0.0


class NiDaqSettings(Settings):
    # Text that the identity must contain, such as a serial number.
    identity: str = ""
    voltage_inputs: Phases = ()
    voltage_scale_v_per_v: Scales | None = None
    current_inputs: Phases = ()
    current_scale_a_per_v: Scales | None = None
    current_scale_a_per_a: Scales | None = None
    extra_inputs: dict[str, ExtraInput] = Field(default_factory=dict)
    input_range_v: PositiveFloat = 10.0
    terminals: Terminals = "default"
    # By the name of a module or of one input.
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    # How late each input is sampled. Without it, the card is asked.
    skew_s: tuple[NonNegativeFloat, ...] | None = None

    outputs: Phases = ()
    output_range_v: PositiveFloat = 10.0
    amplifier_gain_v_per_v: PositiveFloat | None = None
    amplifier_polarity: Literal[1, -1] | None = None
    watchdog: bool = True

    sample_rate_hz: float = Field(10_000.0, ge=1000)
    block_s: float = Field(0.1, ge=0.01, le=1)
    output_lead_s: float = Field(0.4, le=10)
    input_buffer_s: PositiveFloat = 4.0
    timeout_s: PositiveFloat = 0.5
    reset_timeout_s: PositiveFloat = 15.0
    # host:port of a gRPC server. Without it, NI-DAQmx on this PC is used.
    grpc_address: str | None = Field(None, pattern=r"^[^\s:/]+:\d+$")

    @property
    def names(self) -> tuple[str, ...]:
        return (*CHANNELS, *self.extra_inputs)

    @property
    def inputs(self) -> tuple[str, ...]:
        extras = (extra.input for extra in self.extra_inputs.values())
        return (*self.voltage_inputs, *self.current_inputs, *extras)

    @property
    def scale(self) -> tuple[float, ...]:
        currents = self.current_scale_a_per_v or self.current_scale_a_per_a or ()
        extras = (extra.scale for extra in self.extra_inputs.values())
        return (*(self.voltage_scale_v_per_v or ()), *currents, *extras)

    @property
    def signed_gain_v_per_v(self) -> float:
        assert self.amplifier_polarity
        assert self.amplifier_gain_v_per_v
        return self.amplifier_polarity * self.amplifier_gain_v_per_v

    @property
    def devices(self) -> tuple[str, ...]:
        return _devices(self.inputs + self.outputs)

    @property
    def input_devices(self) -> tuple[str, ...]:
        return _devices(self.inputs)

    @property
    def output_devices(self) -> tuple[str, ...]:
        return _devices(self.outputs)

    def channel(self, name: str) -> ChannelSettings:
        """The input's own settings, over those of its module, over those of the table."""
        given = {_key(key): each.model_dump(exclude_defaults=True) for key, each in self.channels.items()}
        merged: dict[str, object] = {"range_v": self.input_range_v, "terminals": self.terminals}
        for own in (given.get(_key(device_of(name)), {}), given.get(_key(name), {})):
            if own.keys() & {"range_v", "range_a"}:
                merged |= {"range_v": None, "range_a": None}
            merged |= own
        return ChannelSettings.model_validate(merged)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        sensors = {
            "voltage_inputs": self.voltage_inputs,
            "voltage_scale_v_per_v": self.voltage_scale_v_per_v,
            "current_inputs": self.current_inputs,
            "current_scale_a_per_v": self.current_scale_a_per_v or self.current_scale_a_per_a,
        }
        amplifier = {
            "outputs": self.outputs,
            "amplifier_gain_v_per_v": self.amplifier_gain_v_per_v,
            "amplifier_polarity": self.amplifier_polarity,
        }
        needed: dict[str, object] = {}
        if self.extra_inputs or any(sensors.values()):
            needed |= sensors
        if any(amplifier.values()):
            needed |= amplifier
        if not needed:
            raise ValueError("give voltage_inputs and current_inputs, or outputs, or all three")
        if missing := [key for key, value in needed.items() if not value]:
            raise ValueError(f"{' and '.join(missing)} must be given too")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        wired = [channel.lower() for channel in self.inputs + self.outputs]
        for channel in wired:
            if wired.count(channel) > 1:
                raise ValueError(f"{channel} is used twice")
        if shared := set(CHANNELS) & set(self.extra_inputs):
            raise ValueError(f"an extra input cannot be named {shared.pop()}")
        for key in self.channels:
            if _key(key) not in map(_key, self.inputs + self.input_devices):
                raise ValueError(f"channels names {key}, which is not an input or the module of one")
        has_delays = all(self.channel(name).delay_samples is not None for name in self.inputs)
        if self.skew_s is None and len(self.input_devices) > 1 and not has_delays:
            raise ValueError(
                "inputs on several modules need skew_s, or delay_samples for each under channels"
            )
        if self.skew_s is not None and len(self.skew_s) != len(self.inputs):
            raise ValueError(f"skew_s needs one value for each of the {len(self.inputs)} inputs")
        buffers = (self.output_lead_s, self.outputs), (self.input_buffer_s, self.inputs)
        if any(channels and length_s < 2 * self.block_s for length_s, channels in buffers):
            raise ValueError("output_lead_s and input_buffer_s must each be at least twice block_s")
        return self

    @model_validator(mode="after")
    def _scales_suit_the_types(self) -> Self:
        if self.current_scale_a_per_v and self.current_scale_a_per_a:
            raise ValueError("give current_scale_a_per_v or current_scale_a_per_a, not both")
        for name in self.voltage_inputs + self.current_inputs:
            is_scaled_per_ampere = name in self.current_inputs and self.current_scale_a_per_a is not None
            if is_scaled_per_ampere != bool(self.channel(name).range_a):
                raise ValueError(
                    f"{name}: current_scale_a_per_a and a range_a under channels go together. Give both for "
                    "a current module, or neither"
                )
        return self

    def check_spans(self, rating: Rating, limits: Limits) -> None:
        """A channel that clips below a limit could never show that the limit was passed."""
        if self.outputs:
            needed_v = limits.voltage_pu * rating.peak_voltage_v / abs(self.signed_gain_v_per_v)
            if needed_v > self.output_range_v:
                raise InputError(
                    f"the voltage limit peaks at {needed_v:.1f} V on the DAQ, past its output_range_v of "
                    f"{self.output_range_v:g} V; check the limits and the amplifier's gain"
                )
        voltage = "voltage", max(limits.voltage_pu, limits.peak_voltage_pu) * rating.peak_voltage_v
        current = "current", max(limits.current_pu, limits.peak_current_pu) * rating.peak_current_a
        for (what, peak), name, scale in zip(
            [voltage] * 3 + [current] * 3, self.inputs, self.scale, strict=False
        ):
            channel = self.channel(name)
            if peak / abs(scale) > channel.span:
                unit = "A" if channel.range_a else "V"
                raise InputError(
                    f"the {what} limit peaks at {peak / abs(scale):.1f} {unit} on {name}, past its range of "
                    f"{channel.span:g} {unit}; check the limits, the scales, and input_range_v or channels"
                )


def _key(name: str) -> str:
    return name.strip().lstrip("/").lower()


def _devices(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple({device_of(channel).lower(): device_of(channel) for channel in channels}.values())
