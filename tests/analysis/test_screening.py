from dataclasses import replace

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.frequency.response import OperatingPoint
from analysis.signals.recording import deskewed
from analysis.signals.screening import screen
from tests.support.synthetic import RATING, experiment, ideal_source

GOOD = experiment("phase", duration_s=1, noise_pu=1e-3, dirty=True, name="lab.csv")


def with_samples(samples):
    return replace(GOOD, samples=samples)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x[:, [0, 2, 1, 3, 4, 5]], "swapped: the voltages"),
        (lambda x: x[:, [0, 1, 2, 4, 3, 5]], "swapped: the currents"),
        (lambda x: x[:, [0, 2, 1, 3, 5, 4]], "swapped"),
        (lambda x: x * [1, -1, 1, 1, 1, 1], "sensor of vb is reversed"),
        (lambda x: x * [1, 1, 1, 1, 1, -1], "sensor of ic is reversed"),
        (lambda x: x * [0, 1, 1, 1, 1, 1], "va is dead"),
        (lambda x: x * [1, 1, 1, 1, 0.001, 1] + 3, "ib is dead"),
        (lambda x: x * [1, 1, 1, 0, 0, 0], "current channels are dead"),
        (lambda x: x * 0, "voltage channels are dead"),
        (lambda x: x * [1, 1, 2, 1, 1, 1], "scaled unlike"),
        (lambda x: x[:, [0, 1, 2, 3, 3, 5]], "repeated"),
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
        ({"f0_hz": 60}, "at 50 Hz, which does not fit --f0 60"),
        ({"f0_hz": 5000}, "too few"),
        ({"v_base_v": 231}, "--v-base"),
        ({"v_base_v": 480}, "--v-base"),
        ({"s_base_va": 100}, "--s-base"),
        ({"s_base_va": 100e6}, "--s-base"),
    ],
)
def test_a_rating_that_does_not_fit_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        screen(GOOD, RATING.model_copy(update=change))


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
