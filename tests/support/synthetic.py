"""Recordings made from a closed form, as another tool might have saved them."""

import numpy as np

from analysis.frequency.response import OperatingPoint, Response
from analysis.rating import Rating
from analysis.signals.frames import three_phases
from analysis.signals.recording import Recording

RATING = Rating(f0_hz=50, s_base_va=100e3, v_base_v=400)
TONES_HZ = np.array([1.5, 2.5, 3.5, 4.5, 5.5, 7.5, 9.5, 12.5, 15.5, 19.5, 24.5, 31.5, 40.5, 67.5])
POINT = OperatingPoint(1.0, 1.0, 0.0)


def ideal_source(frequency_hz, impedance_pu=0.08 + 0.3j, point=POINT, f0_hz=50.0):
    """A voltage source behind R + jX: equation 6 of the compliance paper."""
    frequency_hz = np.asarray(frequency_hz, float)
    x = np.full(len(frequency_hz), impedance_pu.imag)
    series = impedance_pu.real + 1j * frequency_hz / f0_hz * x
    admittance = np.array([[series, x], [-x, series]]) / (series**2 + x**2)
    return Response(f0_hz, frequency_hz, admittance.transpose(2, 0, 1), point)


def experiment(
    direction,
    tones_hz=TONES_HZ,
    *,
    name=None,
    duration_s=6.0,
    rate_hz=2500.0,
    grid_hz=50.0,
    amplitude_pu=0.003,
    noise_pu=0.0,
    dirty=False,
    transient_pu=0.0,
    playing_s=(0, np.inf),
    skew_s=(0.0,) * 6,
    seed=0,
    device=ideal_source,
    extra=None,
):
    """`direction` is "phase", "magnitude" or (d, q). `extra(time_s)` adds to the (voltage, current) in dq."""
    d, q = {"phase": (0, 1), "magnitude": (1, 0)}.get(direction, direction)
    rng = np.random.default_rng([seed, int(abs(d) * 100), int(abs(q) * 100)])
    response = device(tones_hz)
    waves = amplitude_pu * np.exp(2j * np.pi * rng.random(len(tones_hz)))
    voltage = np.outer(waves, [d, q])
    phasors = np.hstack([voltage, -np.einsum("tij,tj->ti", response.admittance_pu, voltage)])
    start_rad = rng.uniform(0, 2 * np.pi)

    def phases(time_s):
        playing = (time_s >= playing_s[0]) & (time_s < playing_s[1])
        dq = (np.exp(2j * np.pi * np.outer(time_s, tones_hz)) @ phasors).real * playing[:, None]
        v = response.operating_point.v_pu + dq[:, 0] + 1j * dq[:, 1]
        i = response.operating_point.current_pu + dq[:, 2] + 1j * dq[:, 3]
        since_s = np.maximum(time_s - playing_s[0], 0)
        i += transient_pu * (np.exp(-9 * since_s) * np.cos(25 * since_s) + 0.5j * np.exp(-5 * since_s))
        if extra:
            v, i = np.array([v, i]) + extra(time_s)
        turn = np.exp(1j * (2 * np.pi * grid_hz * time_s + start_rad))
        mains = dirty * (0.004 + 0.01 / turn + 0.02 / turn**5 + 0.01 * turn**7)
        return np.hstack([three_phases(v * turn + mains), three_phases(i * turn - 2j * mains)])

    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    if any(skew_s):
        samples = np.column_stack([phases(time_s + late_s)[:, k] for k, late_s in enumerate(skew_s)])
    else:
        samples = phases(time_s)
    samples += noise_pu * rng.standard_normal(samples.shape)
    samples *= np.repeat([RATING.peak_voltage_v, RATING.peak_current_a], 3)
    return Recording(name or f"{direction}.csv", rate_hz, samples, skew_s=skew_s)


def both(tones_hz=TONES_HZ, **options):
    return [experiment(direction, tones_hz, **options) for direction in ("phase", "magnitude")]


def errors(response, truth):
    """At each tone, the Frobenius norm of the Jacobian's error over that of the truth."""
    difference = response.jacobian - truth.jacobian
    return np.linalg.norm(difference, axis=(1, 2)) / np.linalg.norm(truth.jacobian, axis=(1, 2))
