"""Recordings of frequency ramps from closed forms, which share nothing with the product's models."""

import numpy as np
from scipy.integrate import odeint

from analysis.rating import Rating
from analysis.signals.recording import Recording


def rating_at(f0_hz):
    return Rating(f0_hz=f0_hz, s_base_va=1e5, v_base_v=400)


def swing_response(time_s, rate_pu, inertia_s, droop_pu, reactance_pu, f0_hz, damping_pu=0.0, filter_s=0.0):
    """The power of 2 H dw/dt = -P - (w - 1) / droop - damping (w - grid), dP/dt = w0 (w - grid) / X.

    The grid ramps from time zero. P is a straight line, plus the modes that start it from rest.
    The first equation sees P through a filter of `filter_s`.
    """
    stiffness, spring = 1 / droop_pu, 2 * np.pi * f0_hz / reactance_pu
    slope = -stiffness * rate_pu
    offset = -2 * inertia_s * rate_pu - (stiffness + damping_pu) * slope / spring + filter_s * slope
    characteristic = np.polyadd(np.polymul([2 * inertia_s, stiffness + damping_pu, 0], [filter_s, 1]), spring)
    modes = np.roots(characteristic).astype(complex)
    at_start = [-offset, -slope, -spring * rate_pu][: len(modes)]
    sizes = np.linalg.solve(np.vander(modes, increasing=True).T, at_start)
    time_s = np.maximum(time_s, 0)
    return offset + slope * time_s + (np.exp(np.outer(time_s, modes)) @ sizes).real


def dead_band_power(time_s, grid_pu, band_pu, inertia_s, droop_pu, reactance_pu, f0_hz, damping_pu):
    """The same equations with a dead band in the droop, which have no closed form. `grid_pu` is its slip."""

    def rates(state, now_s):
        power, speed = state
        ahead = speed - np.interp(now_s, time_s, grid_pu)
        droop = (speed - min(max(speed, -band_pu), band_pu)) / droop_pu
        return 2 * np.pi * f0_hz * ahead / reactance_pu, -(power + droop + damping_pu * ahead) / (
            2 * inertia_s
        )

    return odeint(rates, [0, 0], time_s, hmax=0.01)[:, 0]


def ramp_recording(
    f0_hz=60.0,
    rocof=-0.5,
    ramp_s=1.0,
    hold_s=2.0,
    before_s=0.5,
    inertia_s=4.0,
    droop_pu=0.02,
    damping_pu=0.0,
    filter_s=0.0,
    dead_band_hz=0.0,
    device_pu=0.25,
    grid_pu=0.0,
    p_pu=0.1,
    limit_pu=np.inf,
    rate_hz=5000.0,
    noise_pu=0.001,
    harmonics_pu=0.0,
    wander_hz=0.0,
    seed=0,
):
    """`grid_pu` lies between the sensors and the source. The wander is slow, and the droop follows it."""
    time_s = np.arange(round((before_s + ramp_s + hold_s) * rate_hz)) / rate_hz
    since_s = [time_s - before_s, time_s - before_s - ramp_s]
    device = (rocof / f0_hz, inertia_s, droop_pu, device_pu + grid_pu, f0_hz, damping_pu, filter_s)
    power = p_pu + swing_response(since_s[0], *device) - swing_response(since_s[1], *device)
    if dead_band_hz:
        slip_pu = rocof / f0_hz * since_s[0].clip(0, ramp_s)
        power = p_pu + dead_band_power(time_s, slip_pu, dead_band_hz / f0_hz, *device[1:-1])
    turns = f0_hz * time_s + rocof / 2 * (since_s[0].clip(0) ** 2 - since_s[1].clip(0) ** 2)
    turns += wander_hz * np.sin(0.6 * time_s) / 0.6
    power = (power - wander_hz * np.cos(0.6 * time_s) / f0_hz / droop_pu).clip(-limit_pu, limit_pu)
    angles = (2 * np.pi * turns + grid_pu * power)[:, None] - 2 * np.pi / 3 * np.arange(3)
    voltage = np.cos(angles) + harmonics_pu * (np.cos(5 * angles) + 0.6 * np.cos(7 * angles + 1))
    samples = np.hstack([voltage, power[:, None] * np.cos(angles)])
    samples += noise_pu * np.random.default_rng(seed).standard_normal(samples.shape)
    rating = rating_at(f0_hz)
    return Recording("ramp", rate_hz, samples * np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3))
