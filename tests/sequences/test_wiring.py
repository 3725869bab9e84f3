import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from instruments.errors import BenchFault
from sequences.live.wiring import common_phasor

NAMES = ("va", "vb", "vc")
RIGHT = np.exp(-2j * np.pi / 3 * np.arange(3))
gains = st.builds(
    lambda size, deg: size * np.exp(1j * np.radians(deg)), st.floats(0.05, 2), st.floats(-40, 40)
)


@given(gains)
def test_a_balanced_set_gives_its_phasor(gain):
    assert common_phasor(gain * RIGHT, NAMES) == pytest.approx(gain)


@given(
    gains, st.integers(0, 2), st.sampled_from([(0, "is dead"), (-1, "is reversed"), (1.2, "reads 1.2 times")])
)
def test_the_wrong_channel_is_named(gain, channel, damage):
    phasors = gain * RIGHT
    phasors[channel] *= damage[0]
    with pytest.raises(BenchFault, match=f"{NAMES[channel]} {damage[1]}"):
        common_phasor(phasors, NAMES)


@given(gains, st.sampled_from([([1, 0, 2], "va and vb"), ([0, 2, 1], "vb and vc"), ([2, 1, 0], "va and vc")]))
def test_the_swapped_pair_is_named(gain, swap):
    with pytest.raises(BenchFault, match=swap[1]):
        common_phasor(gain * RIGHT[swap[0]], NAMES)


def test_two_sensors_on_one_phase():
    with pytest.raises(BenchFault, match="not 120 degrees apart"):
        common_phasor(RIGHT[[0, 1, 1]], NAMES)
