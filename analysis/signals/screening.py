"""Checks that a recording is of a healthy, correctly wired three-phase device with the stated rating."""

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import CHANNELS, Recording

VOLTAGE_RANGE_PU = (0.85, 1.15)
FREQUENCY_TOLERANCE = 0.05
_CURRENT_RANGE_PU = (0.002, 2.5)
_SAMPLE_CYCLES = 20
_SAMPLE_ROWS = 8192
_FEWEST_CYCLES = 2
_FEWEST_SAMPLES_PER_CYCLE = 4


def per_unit_scale(rating: Rating) -> Floats:
    """What each channel is multiplied by to make it per unit of the rated peak."""
    scale: Floats = 1 / np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
    return scale


def sample_of(recording: Recording, rating: Rating) -> tuple[Floats, float]:
    """Some cycles from two thirds of the way in, clear of any start-up: per unit, with their sample rate."""
    length = min(len(recording.samples), round(_SAMPLE_CYCLES / rating.f0_hz * recording.sample_rate_hz))
    start = (len(recording.samples) - length) * 2 // 3
    stride = -(-length // _SAMPLE_ROWS)
    block = stride * 1024
    parts = [
        np.array(recording.samples[first : min(first + block, start + length)][::stride])
        for first in range(start, start + length, block)
    ]
    return np.concatenate(parts) * per_unit_scale(rating), recording.sample_rate_hz / stride


def rotation_hz(phases: Floats, sample_rate_hz: float) -> float:
    """The frequency of the space vector's strongest line. It is negative for the order a, c, b."""
    vector = space_vector(phases)
    size = 1 << (4 * len(vector)).bit_length()
    spectrum = np.log(abs(np.fft.fft((vector - vector.mean()) * np.hanning(len(vector)), size)) + 1e-30)
    peak = int(spectrum.argmax())
    below, top, above = spectrum.take([peak - 1, peak, peak + 1], mode="wrap")
    position = peak + (above - below) / (2 * (2 * top - below - above) + 1e-30)
    return float((position / size + 0.5) % 1 - 0.5) * sample_rate_hz


def _channel_fault(phases: Floats, names: tuple[str, ...]) -> str | None:
    """A fault that makes one of three channels unlike the others."""
    covariance = np.cov(phases.T)
    sizes = np.sqrt(covariance.diagonal())
    if sizes.min() < 0.05 * sizes.max():
        dead = [name for name, size in zip(names, sizes, strict=True) if size < 0.05 * sizes.max()]
        if len(dead) == 1:
            return f"channel {dead[0]} is dead: it carries almost no signal"
        return f"channels {' and '.join(dead)} are dead, or {names[sizes.argmax()]} is scaled wrongly"
    # Three phases add up to nothing.
    signs = 1 - 2 * np.eye(3)
    flipped = np.einsum("ki,ij,kj->k", signs, covariance, signs)
    if covariance.sum() > covariance.trace() / 3 and flipped.min() < covariance.sum() / 10:
        return f"the sensor of {names[flipped.argmin()]} is reversed against the other two"
    return None


def _sequences(phases: Floats, turns: Floats) -> tuple[float, float]:
    """The sizes of the positive and the negative sequence."""
    vector, window = space_vector(phases), np.hanning(len(phases))
    forward = window / window.sum() * np.exp(2j * np.pi * turns)
    return abs(vector @ forward.conj()), abs(vector @ forward)


def _voltage_fault(voltage: Floats, rate_hz: float, rating: Rating) -> str | None:
    if voltage.std(axis=0).max() < 1e-9:
        return "the voltage channels are dead: they carry no signal"
    if fault := _channel_fault(voltage, CHANNELS[:3]):
        return fault
    frequency_hz = rotation_hz(voltage, rate_hz)
    positive, negative = _sequences(voltage, np.arange(len(voltage)) * abs(frequency_hz) / rate_hz)
    if max(positive, negative) < voltage.std(axis=0).mean() / 2:
        return "the voltage channels are dead, or hold no three-phase voltage"
    if abs(abs(frequency_hz) / rating.f0_hz - 1) > FREQUENCY_TOLERANCE:
        return f"the voltage is at {abs(frequency_hz):.4g} Hz, which does not fit --f0 {rating.f0_hz:g}"
    if negative > 2 * positive:
        return "two phases are swapped: the voltages turn in the order a, c, b"
    if negative > 0.1 * positive:
        return (
            f"the voltages are {negative / positive:.0%} unbalanced: "
            "a channel is repeated, reversed or scaled unlike the others"
        )
    if not VOLTAGE_RANGE_PU[0] < positive < VOLTAGE_RANGE_PU[1]:
        return (
            f"the voltage is {positive * rating.v_base_v:.4g} V line-to-line rms, or {positive:.3g} pu, "
            f"which does not fit --v-base {rating.v_base_v:g}"
        )
    return None


def _current_fault(current: Floats, turns: Floats, rating: Rating) -> str | None:
    positive, negative = _sequences(current, turns)
    size_pu = float(np.sqrt(2 * current.var(axis=0).mean()))
    if size_pu < 1e-9:
        return "the current channels are dead: they carry no signal"
    if fault := _channel_fault(current, CHANNELS[3:]):
        return fault
    if not _CURRENT_RANGE_PU[0] < size_pu < _CURRENT_RANGE_PU[1]:
        return (
            f"the current is {size_pu * rating.peak_current_a / np.sqrt(2):.4g} A rms, or {size_pu:.3g} pu, "
            f"which does not fit --s-base {rating.s_base_va:g}"
            + (", unless the current channels are dead" if size_pu < 1 else "")
        )
    # A stiff device draws some negative sequence from any real grid, which shows most at no load.
    if negative > max(0.15, 2 * positive):
        return "two phases are swapped: the currents turn in the order a, c, b, against the voltages"
    if negative > max(0.15, 0.4 * positive):
        return (
            f"the currents are {negative / positive:.0%} unbalanced: "
            "a sensor is reversed, repeated or scaled unlike the others"
        )
    return None


def _is_flat_topped(channel: Floats) -> bool:
    """Whether far more samples sit at the highest value than a sine puts there, however it is rounded."""
    top = channel.max()
    below = channel[channel < top]
    if not below.size:
        return False
    band = max(4 * (top - below.max()), 0.001 * (top - below.min()))
    return bool(len(channel) - len(below) > max(8, 3 * int(np.count_nonzero(below > top - band))))


def clipping_doubt(recording: Recording, clipped: np.ndarray) -> tuple[str, ...]:
    names = [name for name, hit in zip(CHANNELS, clipped, strict=True) if hit]
    return (f"{recording.name}: clipping on {', '.join(names)}",) if names else ()


def screen(recording: Recording, rating: Rating) -> tuple[str, ...]:
    """Raises InputError for wiring or a rating that does not fit the data. Returns lesser doubts."""
    if recording.sample_rate_hz < _FEWEST_SAMPLES_PER_CYCLE * rating.f0_hz:
        raise InputError(
            f"{recording.name}: {recording.sample_rate_hz:.4g} samples a second are too few for "
            f"--f0 {rating.f0_hz:g} (is the time in seconds?)"
        )
    if recording.duration_s < _FEWEST_CYCLES / rating.f0_hz:
        raise InputError(
            f"{recording.name}: it lasts {recording.duration_s:.3g} s, less than {_FEWEST_CYCLES} cycles of "
            f"--f0 {rating.f0_hz:g}"
        )
    sample, rate_hz = sample_of(recording, rating)
    if not np.isfinite(sample).all():
        raise InputError(f"{recording.name}: some samples are not finite numbers")
    voltage, current = sample[:, :3], sample[:, 3:]
    turns = np.arange(len(sample)) * rotation_hz(voltage, rate_hz) / rate_hz
    kind, fault = "v", _voltage_fault(voltage, rate_hz, rating)
    if not fault:
        kind, fault = "i", _current_fault(current, turns, rating)
    if fault:
        sources = recording.labels.get("derived", {}).get(kind)
        if sources and "does not fit" not in fault:
            fault += f"; or one of {sources}, from which they were worked out, is reversed or dead"
        raise InputError(f"{recording.name}: {fault}")
    flat_topped = [_is_flat_topped(channel) or _is_flat_topped(-channel) for channel in sample.T]
    return clipping_doubt(recording, np.array(flat_topped))
