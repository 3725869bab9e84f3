"""Stops the bench for a miswiring."""

from collections.abc import Sequence

import numpy as np

from analysis.arrays import Complexes
from analysis.signals.frames import PHASE_AXES
from analysis.signals.wiring import diagnose, is_balanced
from instruments.errors import BenchFault

_TRACE = (
    ". Trace both phases from the waveform output to the sensors, since a second swap elsewhere would only "
    "hide this one"
)


def common_phasor(phasors: Complexes, names: Sequence[str]) -> complex:
    """The positive-sequence phasor of three channels that should be balanced and in the order a, b, c."""
    if is_balanced(phasors):
        return complex(np.mean(phasors * PHASE_AXES))
    fault = diagnose(phasors, names, a_is_at_zero=True)
    raise BenchFault(fault.text + (_TRACE if fault.cause == "order" else ""))
