"""What is deployed to the PLL: its limits and the weights of its two networks."""

import functools
import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from analysis.settings import Settings

FORMAT_VERSION = 1
STEP_S = 1e-4
INPUTS, HIDDEN, OUTPUTS = 3, 7, 2
MAX_WEIGHT = 4.0
SAMPLES_PER_UPDATE = 10
CALM_UPDATES = 200  # an alarm is over after this many without
RELAPSE_UPDATES = 5000  # and one that starts sooner than this is a relapse

# Both networks see |power| / power_scale_w, SAG_SCALE * (1 - ud / peak_voltage_v), and BIAS.
SAG_SCALE = 6
BIAS = 0.25

Weight = Annotated[float, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]
# A hidden neuron's weights: from the three inputs, then to the kp and ki outputs.
Neuron = tuple[Weight, Weight, Weight, Weight, Weight]
Network = Annotated[tuple[Neuron, ...], Field(min_length=HIDDEN, max_length=HIDDEN)]


class Row(NamedTuple):
    """The best gains at an operating point. The deviation is the terminal voltage's, from nominal."""

    power_w: float
    voltage_deviation_pu: float
    kp: float
    ki: float


def silent_network(seed: int) -> tuple[Any, ...]:
    """Random hidden weights and no output, so that it asks for nothing until it has learnt."""
    hidden = np.random.default_rng(seed).uniform(-0.5, 0.5, (HIDDEN, INPUTS)).round(6)
    return tuple((*row, 0.0, 0.0) for row in hidden.tolist())


class Tuning(Settings):
    """The bounds are those of the firmware's number formats. Gains are per volt of uq."""

    f0_hz: float = Field(50.0, ge=40, le=70)
    peak_voltage_v: float = Field(311.127, ge=100, le=800)
    power_scale_w: float = Field(64e3, ge=4e3, le=2e6)
    kp_min: float = Field(0.5, ge=0.01, le=3.5)
    kp_max: float = Field(1.0, ge=0.01, le=3.5)
    ki_min: float = Field(30.0, ge=0.1, le=550)
    ki_max: float = Field(200.0, ge=0.1, le=550)
    dead_band_v: float = Field(2.0, ge=0, le=100)
    # How far past the dead band F(uq) reaches one.
    full_alarm_v: float = Field(10.0, ge=4, le=200)
    recovery_s: float = Field(1.0, ge=0.01, le=1000)
    learning_rate: float = Field(0.1, ge=0, le=0.49)
    momentum: float = Field(0.05, ge=0, le=0.49)
    max_injection_a: float = Field(10.0, ge=0, le=100)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.kp_min > self.kp_max or self.ki_min > self.ki_max:
            raise ValueError("kp_min and ki_min may not exceed kp_max and ki_max")
        return self


class Design(Settings):
    """The content of a weights file."""

    format_version: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    made_by: str = ""
    tuning: Tuning = Tuning()
    offline: Network = silent_network(0)
    online: Network = silent_network(0)

    def with_tuning(self, **changes: float) -> Self:
        return self.model_copy(update={"tuning": Tuning(**self.tuning.model_dump() | changes)})

    def with_fixed_gains(self, kp: float, ki: float) -> Self:
        return self.with_tuning(kp_min=kp, kp_max=kp, ki_min=ki, ki_max=ki, learning_rate=0)


DEFAULT_WEIGHTS = Path(__file__).with_name("default_weights.toml")


@functools.cache
def default_design() -> Design:
    return Design(**tomllib.loads(DEFAULT_WEIGHTS.read_text(encoding="utf-8")))
