"""Finds what is miswired from the phasors of three channels, and names the channel."""

import itertools
from collections.abc import Sequence

import numpy as np

from analysis.arrays import Complexes
from analysis.signals.frames import PHASE_AXES
from instruments.errors import BenchFault

# What one channel may differ from the other two by.
BALANCE_TOLERANCE = 0.1
ANGLE_TOLERANCE_DEG = 20.0
DEAD_SHARE = 0.25


def common_phasor(phasors: Complexes, names: Sequence[str]) -> complex:
    """The positive-sequence phasor of three channels that should be balanced and in the order a, b, c."""
    sizes = np.abs(phasors)
    typical = np.median(sizes)
    if dead := [name for name, size in zip(names, sizes, strict=True) if size < DEAD_SHARE * typical]:
        raise BenchFault(f"{dead[0]} is dead: it reads {sizes.min() / typical:.0%} of the other phases")
    for name, size in zip(names, sizes, strict=True):
        if abs(size / typical - 1) > BALANCE_TOLERANCE:
            raise BenchFault(f"{name} reads {size / typical:.3g} times the other phases: check its scale")
    if _spread_deg(phasors) < ANGLE_TOLERANCE_DEG:
        return complex(np.mean(phasors * PHASE_AXES))
    for channel, name in enumerate(names):
        if _spread_deg(phasors * np.where(np.arange(3) == channel, -1, 1)) < ANGLE_TOLERANCE_DEG:
            raise BenchFault(f"{name} is reversed: it is 180 degrees from where the other phases put it")
    if _spread_deg(phasors[[0, 2, 1]]) < ANGLE_TOLERANCE_DEG:
        # Any swap reverses the order. The channel that stayed is the one nearest to where it belongs.
        stayed = int(np.abs(np.angle(phasors * PHASE_AXES)).argmin())
        first, second = (name for channel, name in enumerate(names) if channel != stayed)
        raise BenchFault(
            f"the phase order is reversed: {first} and {second} look swapped. Trace both phases from the "
            "waveform output to the sensors, since a second swap elsewhere would only hide it"
        )
    angles = (f"{name} at {np.angle(x, deg=True):.0f}" for name, x in zip(names, phasors, strict=True))
    raise BenchFault(f"the phases are not 120 degrees apart: {', '.join(angles)} degrees")


def _spread_deg(phasors: Complexes) -> float:
    pairs = itertools.combinations(phasors * PHASE_AXES, 2)
    return max(abs(float(np.angle(first * second.conjugate(), deg=True))) for first, second in pairs)
