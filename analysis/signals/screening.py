"""Checks that a recording is of a healthy, correctly wired three-phase device with the stated rating."""

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError, RatingMisfit
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import CHANNELS, Recording
from analysis.signals.steady_start import steady_start
from analysis.signals.wiring import Miswiring, dead_sensor, diagnose, reversed_sensor, sequences

VOLTAGES, CURRENTS = CHANNELS[:3], CHANNELS[3:]
VOLTAGE_RANGE_PU = (0.85, 1.15)
FREQUENCY_TOLERANCE = 0.05
_CURRENT_RANGE_PU = (0.002, 2.5)
_NO_SIGNAL_PU = 1e-9
_IDLE_CURRENT_PU = 0.05
# Negative over positive sequence.
_MOST_VOLTAGE_UNBALANCE = 0.1
_MOST_CURRENT_UNBALANCE = 0.4
# A stiff device draws some negative sequence from any real grid, which shows most at no load.
_USUAL_NEGATIVE_CURRENT_PU = 0.15
_SAMPLE_CYCLES = 20
_SAMPLE_ROWS = 8192
_READ_ROWS = 200_000
_FULL_SCALE_SHARE = 0.999
_FEWEST_CYCLES = 2
_FEWEST_SAMPLES_PER_CYCLE = 4


class Miswired(InputError):
    def __init__(self, message: str, fault: Miswiring | None = None) -> None:
        super().__init__(message)
        self.fault = fault


class Disturbed(InputError):
    """The wiring and the rating are right, but the grid does not stay healthy."""


def per_unit_scale(rating: Rating) -> Floats:
    """What each channel is multiplied by to make it per unit of the rated peak."""
    scale: Floats = 1 / np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
    return scale


def sample_of(recording: Recording, rating: Rating, rows: range | None = None) -> tuple[Floats, float]:
    """Per unit and thinned out, with their rate. By default some cycles from two thirds of the way in."""
    usual = min(len(recording.samples), round(_SAMPLE_CYCLES / rating.f0_hz * recording.sample_rate_hz))
    start, length = (rows.start, len(rows)) if rows else ((len(recording.samples) - usual) * 2 // 3, usual)
    stride = -(-usual // _SAMPLE_ROWS)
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


def _phasors(phases: Floats, turns: Floats) -> Complexes:
    window = np.hanning(len(phases))
    phasors: Complexes = 2 * window / window.sum() * np.exp(-2j * np.pi * turns) @ phases
    return phasors


def _refuse(recording: Recording, fault: Miswiring | None) -> None:
    if fault is None:
        return
    text = f"{recording.name}: {fault.text}"
    if sources := recording.labels.get("derived", {}).get(fault.channels[0][0]):
        text += f". Or one of {sources}, from which they were worked out, is reversed or dead"
    raise Miswired(text, fault)


def _checked_voltages(recording: Recording, voltage: Floats, rate_hz: float, rating: Rating) -> Floats:
    """Returns the turns that the grid has made at each sample."""
    voltage = voltage - voltage.mean(axis=0)
    frequency_hz = abs(rotation_hz(voltage, rate_hz))
    turns = np.arange(len(voltage)) * frequency_hz / rate_hz
    phasors = _phasors(voltage, turns)
    positive, negative = sequences(phasors)
    if max(positive, negative) < voltage.std(axis=0).mean() / 2 + _NO_SIGNAL_PU:
        text = "the voltage channels are dead, or hold no three-phase voltage"
        _refuse(recording, Miswiring("dead", VOLTAGES, text))
    if abs(frequency_hz / rating.f0_hz - 1) > FREQUENCY_TOLERANCE:
        raise RatingMisfit(
            f"{recording.name}: the voltage is at {frequency_hz:.4g} Hz, which does not fit the rated "
            f"frequency of {rating.f0_hz:g} Hz",
            "f0_hz",
        )
    if negative > _MOST_VOLTAGE_UNBALANCE * positive:
        _refuse(recording, diagnose(phasors, VOLTAGES))
    if not VOLTAGE_RANGE_PU[0] < positive < VOLTAGE_RANGE_PU[1]:
        raise RatingMisfit(
            f"{recording.name}: the voltage is {positive * rating.v_base_v:.4g} V line-to-line rms, or "
            f"{positive:.3g} pu, which does not fit the rated voltage of {rating.v_base_v:g} V",
            "v_base_v",
        )
    return turns


def _size_pu(phases: Floats) -> float:
    return float(np.sqrt(2 * phases.var(axis=0).mean()))


def _check_currents(recording: Recording, current: Floats, turns: Floats, rating: Rating) -> None:
    current, size_pu = current - current.mean(axis=0), _size_pu(current)
    if size_pu < _NO_SIGNAL_PU:
        _refuse(recording, Miswiring("dead", CURRENTS, "the current channels are dead: they carry no signal"))
    # By the samples, since at no load the current is mostly the tones.
    _refuse(recording, dead_sensor(current, CURRENTS) or reversed_sensor(current, CURRENTS))
    if not _CURRENT_RANGE_PU[0] < size_pu < _CURRENT_RANGE_PU[1]:
        raise RatingMisfit(
            f"{recording.name}: the current is {size_pu * rating.peak_current_a / np.sqrt(2):.4g} A rms, or "
            f"{size_pu:.3g} pu, which does not fit the rated power of {rating.s_base_va:g} VA"
            + (", unless the current channels are dead" if size_pu < 1 else ""),
            "s_base_va",
        )
    phasors = _phasors(current, turns)
    positive, negative = sequences(phasors)
    if negative > max(_USUAL_NEGATIVE_CURRENT_PU, _MOST_CURRENT_UNBALANCE * positive):
        _refuse(recording, diagnose(phasors, CURRENTS))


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


def clipped_at_full_scale(recording: Recording) -> tuple[str, ...]:
    """A doubt if any sample reaches the range of its input, where that is known."""
    if not recording.full_scale:
        return ()
    firsts = range(0, len(recording.samples), _READ_ROWS)
    peaks = np.max(
        [abs(recording.samples[first : first + _READ_ROWS]).max(axis=0) for first in firsts], axis=0
    )
    return clipping_doubt(recording, peaks >= _FULL_SCALE_SHARE * np.array(recording.full_scale))


def _checked_sample(recording: Recording, rating: Rating, rows: range | None = None) -> tuple[Floats, float]:
    if recording.sample_rate_hz < _FEWEST_SAMPLES_PER_CYCLE * rating.f0_hz:
        raise RatingMisfit(
            f"{recording.name}: {recording.sample_rate_hz:.4g} samples a second are too few for the rated "
            f"frequency of {rating.f0_hz:g} Hz (is the time in seconds?)",
            "f0_hz",
        )
    if recording.duration_s < _FEWEST_CYCLES / rating.f0_hz:
        raise RatingMisfit(
            f"{recording.name}: it lasts {recording.duration_s:.3g} s, less than {_FEWEST_CYCLES} cycles at "
            f"the rated frequency of {rating.f0_hz:g} Hz",
            "f0_hz",
        )
    sample, rate_hz = sample_of(recording, rating, rows)
    if not np.isfinite(sample).all():
        raise InputError(f"{recording.name}: some samples are not finite numbers")
    return sample, rate_hz


def _clipping(recording: Recording, sample: Floats) -> tuple[str, ...]:
    flat_topped = [_is_flat_topped(channel) or _is_flat_topped(-channel) for channel in sample.T]
    return clipping_doubt(recording, np.array(flat_topped))


def screen(recording: Recording, rating: Rating, whole: Recording | None = None) -> tuple[str, ...]:
    """For a recording on a healthy grid. Raises Miswired, RatingMisfit or Disturbed. Returns lesser doubts.

    `whole` is the recording that this one was cut from.
    """
    sample, rate_hz = _checked_sample(recording, rating)
    try:
        turns = _checked_voltages(recording, sample[:, :3], rate_hz, rating)
    except (Miswired, RatingMisfit) as fault:
        if not _starts_healthy(whole or recording, rating):
            raise
        raise Disturbed(
            f"{recording.name}: the voltage is healthy at first, but later it is unbalanced or far from its "
            "rating. The recording holds a grid event, or a lead came loose. This analysis needs a healthy "
            "grid: use only that part"
        ) from fault
    _check_currents(recording, sample[:, 3:], turns, rating)
    return _clipping(recording, sample)


def _starts_healthy(recording: Recording, rating: Rating) -> bool:
    sample, rate_hz = sample_of(recording, rating, steady_start(recording, rating))
    try:
        _checked_voltages(recording, sample[:, :3], rate_hz, rating)
    except (Miswired, RatingMisfit):
        return False
    return True


def screen_event(recording: Recording, rating: Rating) -> tuple[str, ...]:
    """As `screen`, for a dip or a frequency ramp. Wiring and rating are judged before the event."""
    steady = steady_start(recording, rating)
    before, rate_hz = _checked_sample(recording, rating, steady)
    turns = _checked_voltages(recording, before[:, :3], rate_hz, rating)
    rest, _ = _checked_sample(recording, rating, range(steady.start, len(recording.samples)))
    if _size_pu(before[:, 3:]) > _IDLE_CURRENT_PU or _size_pu(rest[:, 3:]) < _CURRENT_RANGE_PU[0]:
        _check_currents(recording, before[:, 3:], turns, rating)
    else:
        # An idle device shows its sensors only in the event, where any unbalance may be real.
        _refuse(recording, reversed_sensor(rest[:, 3:] - before[:, 3:].mean(axis=0), CURRENTS))
    return _clipping(recording, rest)
