"""Three-phase samples, as the analysis takes them from a bench or a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from pydantic import Field

from analysis.arrays import Floats
from analysis.settings import Settings

CHANNELS = ("va", "vb", "vc", "ia", "ib", "ic")
# The label under which a bench's capture carries its SensorTolerances.
SENSORS_LABEL = "sensor_tolerances"


class Samples(Protocol):
    """Rows of CHANNELS in V and A. An array fits, and so does a reader that leaves the rest on disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Floats: ...


@dataclass(frozen=True)
class ExtraChannel:
    """A further input, such as a trip contact. It has one value for each row of the others."""

    samples: Samples
    skew_s: float = 0.0


@dataclass(frozen=True)
class Recording:
    """Evenly spaced phase voltages, and currents out of the device."""

    name: str
    sample_rate_hz: float
    samples: Samples
    # How late each channel is sampled. The samples are as taken: the analysis corrects for it.
    skew_s: tuple[float, ...] = (0.0,) * len(CHANNELS)
    # The magnitude at which each channel clips, in V and A, where that is known.
    full_scale: tuple[float, ...] | None = None
    # The time of the first sample on the bench's clock.
    start_s: float = 0.0
    # What the procedure noted about it, as JSON values. Empty for other tools' files.
    labels: Mapping[str, Any] = field(default_factory=dict)
    # Of a file: the name of the channel that was used for each role, such as "va" or "vbc".
    channels: Mapping[str, str] = field(default_factory=dict)
    extras: Mapping[str, ExtraChannel] = field(default_factory=dict)

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate_hz


def deskewed(recording: Recording, rows: slice = slice(None)) -> Floats:
    """These rows, with every channel interpolated to the instants of a channel that has no skew."""
    samples = np.array(recording.samples[rows], dtype=float)
    if any(recording.skew_s):
        from scipy.interpolate import CubicSpline

        index = np.arange(len(samples))
        for channel, skew_s in zip(samples.T, recording.skew_s, strict=True):
            channel[:] = CubicSpline(index, channel)(index - skew_s * recording.sample_rate_hz)
    return samples


class SensorTolerances(Settings):
    """Bounds on each channel's error, taken as independent and rectangular. A phase error is a delay.

    A bound that is left out adds nothing to `sigma`. The verdict on a file assumes the ordinary one for it.
    """

    voltage_gain_percent: float = Field(0.0, ge=0, le=20)
    voltage_phase_deg: float = Field(0.0, ge=0, le=20)
    current_gain_percent: float = Field(0.0, ge=0, le=20)
    current_phase_deg: float = Field(0.0, ge=0, le=20)

    @property
    def assumed(self) -> "SensorTolerances":
        """The ordinary bounds for those that were left out, and zero for the others."""
        return ORDINARY_SENSORS.model_copy(update=dict.fromkeys(self.model_fields_set, 0.0))

    @property
    def or_ordinary(self) -> "SensorTolerances":
        """The bounds for which a verdict has to hold."""
        return ORDINARY_SENSORS.model_copy(update=self.model_dump(exclude_unset=True))

    def __str__(self) -> str:
        return (
            f"voltage {self.voltage_gain_percent:g} % and {self.voltage_phase_deg:g} deg, "
            f"current {self.current_gain_percent:g} % and {self.current_phase_deg:g} deg"
        )


UNSTATED_SENSORS = SensorTolerances()
EXACT_SENSORS = SensorTolerances(**dict.fromkeys(SensorTolerances.model_fields, 0.0))
ORDINARY_SENSORS = SensorTolerances(
    voltage_gain_percent=2.0, voltage_phase_deg=1.0, current_gain_percent=2.0, current_phase_deg=1.0
)
