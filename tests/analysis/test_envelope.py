import numpy as np
import pytest
from scipy import signal

from analysis.errors import InputError
from analysis.judging.envelope import envelope_of
from harness.configuration.code_file import load_code

FREQUENCY_HZ = np.geomspace(0.5, 50, 40)
S = 2j * np.pi * FREQUENCY_HZ


def requirement(code, element):
    return load_code(code).requirement(element)


@pytest.mark.parametrize(
    ("code", "element", "gain", "lowpass_hz", "highpass_hz", "crossover_hz", "band_hz"),
    [
        ("aemo", "P/theta", 1.1459, 35.88, None, None, (4.95, 23.09)),
        ("miso", "P/theta", 1.1459, 35.88, None, None, (4.95, 23.09)),
        ("ercot", "P/theta", 1.1459, 32.30, 3.183, 10.14, (4.946, 20.79)),
        ("ercot", "Q/V", 1, 32.30, 1.592, 7.169, (2.473, 20.79)),
    ],
)
def test_the_published_envelopes(code, element, gain, lowpass_hz, highpass_hz, crossover_hz, band_hz):
    found = envelope_of(requirement(code, element))
    assert (found.gain, found.lowpass_hz, *found.band_hz) == pytest.approx(
        (gain, lowpass_hz, *band_hz), rel=4e-4
    )
    assert (found.highpass_hz, found.crossover_hz) == pytest.approx((highpass_hz, crossover_hz), abs=0.002)


def test_equation_18_of_the_paper():
    expected = abs(5.825e4 / (S**2 + 450.9 * S + 5.084e4))
    assert envelope_of(requirement("aemo", "P/theta")).magnitude(FREQUENCY_HZ) == pytest.approx(
        expected, rel=5e-4
    )


def test_equations_19_and_20_of_the_paper():
    lowpass, highpass = abs(4.118e4 / (S**2 + 405.8 * S + 4.118e4)), abs(S**2 / (S**2 + 20 * S + 100))
    expected = np.where(FREQUENCY_HZ < 7.17, highpass, lowpass)
    assert envelope_of(requirement("ercot", "Q/V")).magnitude(FREQUENCY_HZ) == pytest.approx(
        expected, rel=5e-4
    )


@pytest.mark.parametrize("damping", [0.4, 0.7, 1.0])
def test_the_boundary_device_just_meets_the_step_limits(damping):
    limits = requirement("ercot", "Q/V").model_copy(update={"damping_ratio": damping})
    envelope, time_s = envelope_of(limits), np.linspace(0, 0.15, 3001)
    low, high = 2 * np.pi * envelope.lowpass_hz, 2 * np.pi * envelope.highpass_hz
    rise = signal.step(([low**2], [1, 2 * damping * low, low**2]), T=time_s)[1]
    decay = signal.step(([1, 0, 0], [1, 2 * damping * high, high**2]), T=time_s)[1]
    rise_s = time_s[np.argmax(rise > 0.9)] - time_s[np.argmax(rise > 0.1)]
    assert rise_s == pytest.approx(limits.rise_s, rel=0.015)
    assert time_s[np.argmax(decay < 0)] == pytest.approx(limits.hold_s, rel=0.002)
    assert envelope.magnitude(np.array(envelope.band_hz)) == pytest.approx(envelope.gain / np.sqrt(2))


def test_a_code_with_no_peak_has_no_envelope():
    assert envelope_of(requirement("entsoe", "P/theta")) is None


def test_limits_that_leave_no_band_are_refused():
    with pytest.raises(InputError, match="no band"):
        envelope_of(requirement("ercot", "Q/V").model_copy(update={"rise_s": 0.3}))
