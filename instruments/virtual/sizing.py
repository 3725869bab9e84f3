"""The ranges and sensors that a lab would choose for a device of this rating."""

import math
from dataclasses import dataclass
from typing import Self

from analysis.rating import Rating
from instruments.limits import Limits

DAQ_RANGE_V = 10.0
RANGES_V = (150.0, 300.0, 400.0)


@dataclass(frozen=True)
class Sizing:
    range_v: float
    amplifier_gain_v_per_v: float
    voltage_scale_v_per_v: float
    current_scale_a_per_v: float

    @classmethod
    def sized_for(cls, rating: Rating, limits: Limits) -> Self:
        needed_v = limits.voltage_pu * rating.peak_voltage_v / math.sqrt(2)
        # Beyond the ranges of the real source, the stand-in has one more.
        range_v = next((size for size in RANGES_V if size >= needed_v), 100.0 * math.ceil(needed_v / 100))
        voltage_span_pu = 1.5 * max(limits.voltage_pu, limits.peak_voltage_pu)
        current_span_pu = 1.5 * max(limits.current_pu, limits.peak_current_pu)
        return cls(
            range_v,
            math.ceil(100 * range_v * math.sqrt(2) / DAQ_RANGE_V) / 100,
            float(f"{voltage_span_pu * rating.peak_voltage_v / DAQ_RANGE_V:.2g}"),
            float(f"{current_span_pu * rating.peak_current_a / DAQ_RANGE_V:.2g}"),
        )
