"""Simulated devices, recorded as a lab might: other signals, a grid that wanders, switching ripple."""

import cmath
import math

import numpy as np
from scipy.signal import max_len_seq

from analysis.rating import Rating
from analysis.signals.frames import space_vector, three_phases
from analysis.signals.recording import Recording
from controllers.linear.small_signal import dispatch
from controllers.time_domain.simulation import ModelConverter

ODD_TONES_HZ = np.array([3, 5, 7, 9, 11, 13, 15, 19, 23, 27, 31, 35, 41, 47, 55, 65, 77, 89]) / 2
GRID_PU = 0.002 + 0.02j
_DIRECTIONS = {"phase": 1j, "magnitude": 1}


def rating_of(model):
    return Rating(f0_hz=model.parameters.f0_hz, s_base_va=10_000, v_base_v=400)


def multisine(tones_hz, rms_pu, rng):
    """Like every signal here, a function of time."""
    waves = rms_pu * math.sqrt(2 / len(tones_hz)) * np.exp(2j * np.pi * rng.random(len(tones_hz)))
    return lambda time_s: sum(
        abs(wave) * np.cos(2 * np.pi * tone_hz * time_s + cmath.phase(wave))
        for tone_hz, wave in zip(tones_hz, waves, strict=True)
    )


def held(levels, clock_hz, edge_s=0.002):
    """These levels over and over, with the edges of a real source."""
    starts_s = np.arange(len(levels)) / clock_hz
    corners_s = np.column_stack([starts_s + edge_s, starts_s + 1 / clock_hz - 1e-9]).ravel()
    return lambda time_s: np.interp(time_s, corners_s, np.repeat(levels, 2), period=len(levels) / clock_hz)


def square_wave(frequency_hz, amplitude_pu=0.01):
    return held([amplitude_pu, -amplitude_pu], 2 * frequency_hz)


def prbs(bits, clock_hz, amplitude_pu=0.01):
    return held(amplitude_pu * (2.0 * max_len_seq(bits)[0] - 1), clock_hz, edge_s=0.001)


def wander(shape, hz_in_10_s, rng):
    """The angle of a grid whose frequency covers this range in 10 s: a "ramp", a "swing" or a "walk"."""
    time_s = np.arange(-10, 70, 0.005)
    if shape == "ramp":
        frequency = time_s * rng.choice([-1, 1])
    elif shape == "swing":
        frequency = np.sin(2 * np.pi * (time_s / rng.uniform(8, 30) + rng.random()))
    else:
        frequency = np.cumsum(rng.standard_normal(len(time_s)))
    first = frequency[(time_s >= 0) & (time_s < 10)]
    # The device starts at rest, so the grid leaves its nominal frequency gently.
    frequency_hz = (frequency - first.mean()) * hz_in_10_s / np.ptp(first) * np.clip(1 + time_s / 8, 0, 1)
    angle_rad = 2 * np.pi * np.cumsum(frequency_hz) * 0.005
    return lambda at_s: np.interp(at_s, time_s, angle_rad)


def switching_ripple(bridge_pu, time_s, switching_hz, dc_pu=1.25):
    """What sine-triangle modulation adds to the bridge's voltage, in the stationary frame.

    This is its Fourier series in the carrier, up to the twelfth group. It is sampled with no filter.
    """
    duty = three_phases(bridge_pu) / dc_pu
    ripple = sum(
        4
        / (np.pi * m)
        * np.sin(m * np.pi * (1 + duty) / 2)
        * np.cos(2 * np.pi * m * switching_hz * time_s)[:, None]
        for m in range(1, 13)
    )
    return dc_pu * space_vector(ripple)


def record(
    model,
    change,
    duration_s,
    *,
    rng,
    name="record",
    rate_hz=2500.0,
    lead_s=3.0,
    p_pu=0.5,
    grid_pu=GRID_PU,
    noise_pu=3e-4,
    grid_angle=np.zeros_like,
    distortion_pu=0.0,
    switching_hz=None,
    gains=1.0,
):
    """`change(time_s)` is the source's change of magnitude + j angle. It starts `lead_s` early."""
    parameters, rating = model.parameters, rating_of(model)
    time_s = np.arange(-round(8 * rate_hz), round(duration_s * rate_hz)) / rate_hz
    moved = np.zeros(len(time_s), complex)
    moved[time_s >= -lead_s] = change(time_s[time_s >= -lead_s])
    turn = np.exp(1j * (2 * np.pi * parameters.f0_hz * (time_s - time_s[0]) + grid_angle(time_s)))
    source = abs(1 - grid_pu * p_pu) * (1 + moved.real) * np.exp(1j * moved.imag) * turn
    if distortion_pu:
        source += distortion_pu * (0.5 / turn + turn**-5 + 0.5 * turn**7)
    point = dispatch(model, 1.0, p_pu, 0.0)
    converter = ModelConverter(point.model, 1 / rate_hz)
    converter.start_at(point, grid_pu)
    voltage, current = (each[time_s >= 0] for each in converter.advance(source, grid_pu))
    if switching_hz:
        filter_pu = complex(parameters.rc_pu, parameters.xc_pu)
        ripple = switching_ripple(
            voltage + filter_pu * current, time_s[time_s >= 0] + rng.random(), switching_hz
        )
        voltage = voltage + ripple * grid_pu.imag / (grid_pu + filter_pu).imag
    samples = gains * np.hstack([three_phases(voltage), three_phases(current)])
    samples += noise_pu * rng.standard_normal(samples.shape)
    return Recording(name, rate_hz, samples * np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3))


def experiments(model, signal, duration_s, *, rng, wandering=None, **options):
    """The signal on the phase, and then on the magnitude. `wandering` is the shape and size of a wander."""
    return [
        record(
            model,
            lambda time_s, direction=direction: direction * signal(time_s),
            duration_s,
            rng=rng,
            name=name,
            grid_angle=wander(*wandering, rng) if wandering else np.zeros_like,
            **options,
        )
        for name, direction in _DIRECTIONS.items()
    ]


def sequence_sweep(model, tones_hz, duration_s, *, rng, **options):
    """One voltage at a time, at f0 + f and then at f0 - f."""
    return [
        record(
            model, lambda time_s, f=f: 0.01 * np.exp(2j * np.pi * f * time_s), duration_s, rng=rng, **options
        )
        for tone_hz in tones_hz
        for f in (tone_hz, -tone_hz)
    ]
