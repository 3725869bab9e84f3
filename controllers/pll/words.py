"""A design as the firmware's words, and the formats of what comes back."""

import math

import numpy as np
from numpy.typing import NDArray

from controllers.pll.design import HIDDEN, INPUTS, OUTPUTS, SAG_SCALE, SAMPLES_PER_UPDATE, STEP_S, Design

Words = NDArray[np.int32]

NEURON = INPUTS + OUTPUTS
WEIGHTS = HIDDEN * NEURON
NOMINAL_STEP, SAG_GAIN, POWER_GAIN, KP_MIN, KP_SPAN, KI_MIN, KI_SPAN = range(7)
DEAD_BAND, ALARM_GAIN, RECOVERY, LEARNING_RATE, MOMENTUM, MAX_INJECTION, OFFLINE = range(7, 14)
ONLINE = OFFLINE + WEIGHTS
SET_WORDS = ONLINE + WEIGHTS

# Counts for each unit.
PER_HZ = STEP_S * 2**32
PER_KP = STEP_S / (2 * math.pi) * 2**44
PER_KI = STEP_S**2 / (2 * math.pi) * 2**50
PER_RAD = 2**32 / (2 * math.pi)
PER_AMPERE = 2**16
PER_UQ_VOLT = 2**18

_ONE = 2**30
_MOST = [2**25, 2**28, 2**31 - 1, *[_ONE - 1, _ONE] * 2, 2**25, _ONE, 2**27, *[2105000000] * 2, 2**23]
HIGHEST = np.array(_MOST + [_ONE - 1] * 2 * WEIGHTS)
LOWEST = np.array([0] * OFFLINE + [-_ONE] * 2 * WEIGHTS)


def set_words(design: Design) -> Words:
    t = design.tuning
    limits = [
        t.f0_hz * PER_HZ,
        SAG_SCALE / t.peak_voltage_v * 2**32,
        1.5 / t.power_scale_w * 2**42,
        t.kp_min * PER_KP,
        (t.kp_max - t.kp_min) * PER_KP,
        t.ki_min * PER_KI,
        (t.ki_max - t.ki_min) * PER_KI,
        t.dead_band_v * PER_UQ_VOLT,
        2**32 / t.full_alarm_v,
        SAMPLES_PER_UPDATE * STEP_S / t.recovery_s * _ONE,
        t.learning_rate * 2**32,
        t.momentum * 2**32,
        t.max_injection_a * PER_AMPERE,
    ]
    weights = np.minimum(np.ravel([design.offline, design.online]) * 2**28, _ONE - 1)
    return np.rint([*limits, *weights]).astype(np.int32)
