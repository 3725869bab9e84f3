"""How an NI DAQ is wired to the sensors and the amplifier."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.recording import CHANNELS
from analysis.settings import Settings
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
Phases = tuple[Channel, Channel, Channel]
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


class NiDaqSettings(Settings):
    # Text that the identity must contain, such as a serial number.
    identity: str = ""
    voltage_inputs: Phases
    voltage_scale_v_per_v: Scales
    current_inputs: Phases
    current_scale_a_per_v: Scales
    extra_inputs: dict[str, ExtraInput] = Field(default_factory=dict)
    input_range_v: PositiveFloat = 10.0
    terminals: Literal["default", "diff", "rse", "nrse", "pseudo_diff"] = "default"
    # How late each input is sampled. Without it, the card is asked.
    skew_s: tuple[NonNegativeFloat, ...] | None = None

    outputs: Phases
    output_range_v: PositiveFloat = 10.0
    amplifier_gain_v_per_v: PositiveFloat
    amplifier_polarity: Literal[1, -1]
    watchdog: bool = True

    sample_rate_hz: float = Field(10_000.0, ge=1000)
    block_s: float = Field(0.1, ge=0.01, le=1)
    output_lead_s: float = Field(0.4, le=10)
    input_buffer_s: PositiveFloat = 4.0
    timeout_s: PositiveFloat = 0.5
    # host:port of a gRPC server. Without it, NI-DAQmx on this PC is used.
    grpc_address: str | None = Field(None, pattern=r"^[^\s:/]+:\d+$")

    @property
    def channels(self) -> tuple[str, ...]:
        return (*CHANNELS, *self.extra_inputs)

    @property
    def inputs(self) -> tuple[str, ...]:
        extras = (extra.input for extra in self.extra_inputs.values())
        return (*self.voltage_inputs, *self.current_inputs, *extras)

    @property
    def scale(self) -> tuple[float, ...]:
        extras = (extra.scale for extra in self.extra_inputs.values())
        return (*self.voltage_scale_v_per_v, *self.current_scale_a_per_v, *extras)

    @property
    def devices(self) -> tuple[str, ...]:
        return _devices(self.inputs + self.outputs)

    @property
    def output_devices(self) -> tuple[str, ...]:
        return _devices(self.outputs)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        wired = [channel.lower() for channel in self.inputs + self.outputs]
        for channel in wired:
            if wired.count(channel) > 1:
                raise ValueError(f"{channel} is used twice")
        if shared := set(CHANNELS) & set(self.extra_inputs):
            raise ValueError(f"an extra input cannot be named {shared.pop()}")
        if self.skew_s is None and len(_devices(self.inputs)) > 1:
            raise ValueError("inputs on several modules need skew_s; give zeros if they sample at once")
        if self.skew_s is not None and len(self.skew_s) != len(self.inputs):
            raise ValueError(f"skew_s needs one value for each of the {len(self.inputs)} inputs")
        if min(self.output_lead_s, self.input_buffer_s) < 2 * self.block_s:
            raise ValueError("output_lead_s and input_buffer_s must each be at least twice block_s")
        return self

    def check_spans(self, rating: Rating, limits: Limits) -> None:
        """A channel that clips below a limit could never show that the limit was passed."""
        output_v = limits.voltage_pu * rating.peak_voltage_v
        voltage_v = max(limits.voltage_pu, limits.peak_voltage_pu) * rating.peak_voltage_v
        current_a = max(limits.current_pu, limits.peak_current_pu) * rating.peak_current_a
        for what, needed_v, key in (
            ("voltage", output_v / self.amplifier_gain_v_per_v, "output_range_v"),
            ("voltage", voltage_v / min(map(abs, self.voltage_scale_v_per_v)), "input_range_v"),
            ("current", current_a / min(map(abs, self.current_scale_a_per_v)), "input_range_v"),
        ):
            if needed_v > getattr(self, key):
                raise InputError(
                    f"the {what} limit peaks at {needed_v:.1f} V on the DAQ, past its {key} of "
                    f"{getattr(self, key):g} V; check the limits, the scales and the amplifier's gain"
                )


def _devices(channels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple({device_of(channel).lower(): device_of(channel) for channel in channels}.values())
