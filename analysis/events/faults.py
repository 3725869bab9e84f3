"""The voltages that the usual faults leave."""

import math
from typing import Literal

import numpy as np

from analysis.arrays import Complexes
from analysis.signals.frames import PHASE_AXES

FaultType = Literal["three-phase", "one-phase-to-ground", "two-phase-to-ground", "phase-to-phase"]


def fault_voltages(fault: FaultType, residual_pu: float) -> Complexes:
    """Of phases a, b and c, each over its healthy phasor. The fault is on a, or on b and c."""
    if fault == "phase-to-phase":
        # The voltage between b and c shrinks, and their sum stays.
        b = complex(-0.5, -math.sqrt(3) / 2 * residual_pu)
        phasors: Complexes = np.array([1, b, b.conjugate()]) * PHASE_AXES
        return phasors
    is_faulted = {
        "three-phase": (1, 1, 1),
        "one-phase-to-ground": (1, 0, 0),
        "two-phase-to-ground": (0, 1, 1),
    }
    return np.array([residual_pu if each else 1 for each in is_faulted[fault]], complex)
