"""Recorded jumps whose answers are known in closed form."""

import cmath
import math

import numpy as np

from analysis.signals.frames import three_phases
from analysis.signals.recording import Recording
from tests.support.other_tools import RATING, write_csv

SCR3_PU = complex(1, 6) / math.sqrt(37) / 3
_SCALE = np.repeat([RATING.peak_voltage_v, RATING.peak_current_a], 3)


def ratio_of(phase_deg=0.0, magnitude_percent=0.0):
    return cmath.rect(1 + magnitude_percent / 100, math.radians(phase_deg))


def recorded(
    vectors, before_s=0.15, after_s=0.35, rate_hz=6000.0, grid_hz=60.0, noise_pu=0.0, ripple_pu=0.0, seed=0
):
    """`vectors(time_s)` gives the voltage and the current in the turning frame."""
    time_s = np.arange(-round(before_s * rate_hz), round(after_s * rate_hz)) / rate_hz
    angle_rad = 2 * np.pi * grid_hz * time_s + 0.7
    ripple = ripple_pu * np.exp(1j * np.outer(angle_rad, [0, -1, -5, 7])) @ [0.3, 1, 1j, 0.5]
    voltage, current = (vector * np.exp(1j * angle_rad) for vector in vectors(time_s))
    rows = np.hstack([three_phases(voltage + ripple), three_phases(current - 3j * ripple)])
    rows += noise_pu * np.random.default_rng(seed).standard_normal(rows.shape)
    return Recording("jump", rate_hz, rows * _SCALE)


def prescribed(change, p_pu=0.5, phase_deg=-10.0, magnitude_percent=0.0):
    """A stiff source that jumps, and a device whose P + jQ changes by `change(time_s)`."""

    def vectors(time_s):
        voltage = np.where(time_s >= 0, ratio_of(phase_deg, magnitude_percent), 1)
        return voltage, np.conj((p_pu + change(np.maximum(time_s, 0)) * (time_s >= 0)) / voltage)

    return vectors


def first_order(size, rise_s=0.003, decay_s=math.inf):
    """`rise_s` and `decay_s` are time constants."""
    return lambda time_s: size * (1 - np.exp(-time_s / rise_s)) * np.exp(-time_s / decay_s)


def ideal_source(device_pu=0.05 + 0.2j, grid_pu=SCR3_PU, phase_deg=-10.0, magnitude_percent=0.0):
    """A fixed voltage behind an R-L branch, at V = 1 and P = 0.5, seen at its terminals."""
    total_pu = device_pu + grid_pu
    step_pu = (1 - 0.5 * grid_pu) * (ratio_of(phase_deg, magnitude_percent) - 1)

    def vectors(time_s):
        left = np.exp(-2 * np.pi * 60 * total_pu / total_pu.imag * np.maximum(time_s, 0))
        moved = -step_pu / total_pu * (1 - left)
        across_device = device_pu * moved - step_pu * left * device_pu.imag / total_pu.imag * (time_s >= 0)
        return 1 - across_device, 0.5 + moved

    return vectors


def saved(recording, stem):
    time_s = np.arange(len(recording.samples)) / recording.sample_rate_hz
    return write_csv(stem, np.column_stack([time_s, recording.samples]))
