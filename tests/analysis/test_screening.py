from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError, RatingMisfit
from analysis.frequency.response import OperatingPoint
from analysis.signals.recording import deskewed
from analysis.signals.screening import Disturbed, Miswired, per_unit_scale, screen, screen_event
from tests.support.synthetic import RATING, experiment, ideal_source

GOOD = experiment("phase", duration_s=1, noise_pu=1e-3, dirty=True, name="lab.csv")


def with_samples(samples):
    return replace(GOOD, samples=samples)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x[:, [0, 2, 1, 3, 4, 5]], "two of va, vb and vc are swapped"),
        (lambda x: x[:, [0, 1, 2, 4, 3, 5]], "two of ia, ib and ic are swapped"),
        (lambda x: x[:, [0, 2, 1, 3, 5, 4]], "swapped"),
        (lambda x: x * [1, -1, 1, 1, 1, 1], "sensor of vb is reversed"),
        (lambda x: x * [1, 1, 1, 1, 1, -1], "sensor of ic is reversed"),
        (lambda x: x * [0, 1, 1, 1, 1, 1], "va is dead"),
        (lambda x: x * [1, 1, 1, 1, 0.001, 1] + 3, "ib is dead"),
        (lambda x: x * [1, 1, 1, 0, 0, 0], "current channels are dead"),
        (lambda x: x * 0, "voltage channels are dead"),
        (lambda x: x * [1, 1, 2, 1, 1, 1], "vc reads 1.9. times"),
        (lambda x: x[:, [0, 1, 2, 3, 3, 5]], "two sensors on one phase"),
        (lambda x: np.where(np.arange(len(x))[:, None] == 1500, np.nan, x), "not finite"),
        (lambda x: x[:60], "less than 2 cycles"),
    ],
)
def test_a_wiring_fault_is_named(change, cause):
    with pytest.raises(InputError, match=rf"^lab\.csv: .*{cause}"):
        screen(with_samples(change(GOOD.samples)), RATING)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"f0_hz": 60}, "at 50 Hz, which does not fit the rated frequency of 60 Hz"),
        ({"f0_hz": 5000}, "too few"),
        ({"v_base_v": 231}, "rated voltage"),
        ({"v_base_v": 480}, "rated voltage"),
        ({"s_base_va": 100}, "rated power"),
        ({"s_base_va": 100e6}, "rated power"),
    ],
)
def test_a_rating_that_does_not_fit_is_named(change, cause):
    with pytest.raises(RatingMisfit, match=cause) as caught:
        screen(GOOD, RATING.model_copy(update=change))
    assert [caught.value.key] == list(change)
    assert "--" not in str(caught.value)


def event(sizes=(1, 1, 1), jump_deg=0, hz_per_s=0, load_pu=0.5, onset_s=0.05, start_up_s=0):
    """A fixed source behind 0.5 pu, on three wires. The event lasts to the end."""
    time_s = np.arange(8000) / 4000
    since_s = np.maximum(time_s - onset_s, 0)[:, None]
    carrier = np.exp(2j * np.pi * (50.2 * time_s[:, None] + hz_per_s / 2 * since_s**2 - np.arange(3) / 3))
    carrier *= np.interp(time_s, [-1e-3, start_up_s], [0, 1])[:, None]
    voltage = carrier * np.where(since_s > 0, np.multiply(sizes, np.exp(1j * np.radians(jump_deg))), 1)
    current = (carrier - voltage) / 0.5j + load_pu * carrier
    current -= current.mean(axis=1, keepdims=True)
    samples = np.c_[voltage.real, current.real] + np.random.default_rng(0).normal(0, 1e-3, (8000, 6))
    return replace(GOOD, sample_rate_hz=4000, samples=samples / per_unit_scale(RATING))


EVENTS = [
    {"sizes": (0, 1, 1)},
    {"sizes": (1, 0.3, 0.3), "jump_deg": 30},
    {"sizes": (1, 0.661 * np.exp(-0.333j), 0.661 * np.exp(0.333j)), "load_pu": 0},
    {"sizes": (0.1, 0.1, 0.1)},
    {"sizes": (1.3, 1.3, 1.3)},
    {"sizes": (1, 1, 0.5), "start_up_s": 0.3, "onset_s": 0.5},
    {"hz_per_s": -4},
]


@pytest.mark.parametrize("kind", EVENTS)
def test_a_grid_event_is_not_taken_for_miswiring(kind):
    assert screen_event(event(**kind), RATING) == ()
    with pytest.raises(Disturbed, match="grid event"):
        screen(event(**kind), RATING)


@pytest.mark.parametrize("kind", EVENTS)
@pytest.mark.parametrize(
    ("change", "cause", "channels"),
    [
        (lambda x: x * [1, 0, 1, 1, 1, 1], "dead", ("vb",)),
        (lambda x: x * [1, 1, 1, 1, 1, -1], "reversed", ("ic",)),
        (lambda x: x[:, [0, 2, 1, 3, 5, 4]], "order", ("va", "vb", "vc")),
    ],
)
def test_miswiring_is_still_found_in_an_event(kind, change, cause, channels):
    recording = event(**kind)
    with pytest.raises(Miswired) as caught:
        screen_event(replace(recording, samples=change(recording.samples)), RATING)
    assert caught.value.fault.cause == cause
    assert caught.value.fault.channels == channels


def test_a_fault_in_derived_channels_names_their_sources():
    recording = replace(
        GOOD, samples=GOOD.samples[:, [0, 1, 2, 4, 3, 5]], labels={"derived": {"i": "Ia, Ib"}}
    )
    with pytest.raises(InputError, match="one of Ia, Ib"):
        screen(recording, RATING)


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("p_pu", [0, 1])
def test_healthy_data_raise_no_doubt_however_coarse(bits, p_pu):
    def device(tones_hz):
        return ideal_source(tones_hz, point=OperatingPoint(1, p_pu, 0))

    samples = experiment("phase", duration_s=1, rate_hz=20_000, device=device).samples
    step = 2.5 * abs(samples).max(axis=0) / 2**bits
    assert screen(replace(GOOD, sample_rate_hz=20_000, samples=np.round(samples / step) * step), RATING) == ()


def test_clipping_is_seen_without_knowing_the_range():
    samples = GOOD.samples.copy()
    samples[:, 3] = np.minimum(samples[:, 3], 0.97 * RATING.peak_current_a)
    assert screen(with_samples(samples), RATING) == ("lab.csv: clipping on ia",)


def test_deskewing_restores_simultaneous_samples():
    options = {"duration_s": 0.1, "rate_hz": 10_000}
    skewed = experiment("phase", skew_s=tuple(np.arange(6) * 15e-6), **options)
    assert deskewed(skewed) == pytest.approx(experiment("phase", **options).samples, abs=1e-3)
