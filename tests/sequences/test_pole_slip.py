import numpy as np
import pytest

from analysis.signals.frames import three_phases
from sequences.live.pole_slip import SlipWatch

T = np.arange(20_000) / 1e4


def has_slipped(delta_rad, grid_pu, most_pu, source=1.0, e_pu=1.0):
    """A voltage behind 0.2 pu, whose current is cut to `most_pu`."""
    source = source * np.ones_like(T)
    current = (e_pu * np.exp(1j * delta_rad) - source) / (0.02 + 0.2j + grid_pu)
    current /= np.maximum(abs(current) / most_pu, 1)
    carrier = np.exp(2j * np.pi * 60 * T)
    samples = np.hstack([three_phases(part * carrier) for part in (source + grid_pu * current, current)])
    samples += np.random.default_rng(0).normal(0, 0.005, samples.shape)
    watch = SlipWatch(60, 1e4, q_pu=-current[0].imag)
    for block in np.array_split(samples, 23):
        watch.see(block, 1.1 * grid_pu)
    return watch.has_slipped


@pytest.mark.parametrize("most_pu", [1.0, 1.5, 10])
@pytest.mark.parametrize("grid_pu", [0.02j, 0.05 + 0.33j, 0.1 + 0.8j, 0.1 + 1.6j])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_slip_is_seen_and_a_wide_swing_is_not(sign, grid_pu, most_pu):
    assert has_slipped(0.1 + sign * 2 * np.pi * np.clip(2 * T - 1, 0, 1), grid_pu, most_pu)
    swing = 0.1 + sign * np.radians(140) * np.sin(2 * np.pi * 1.5 * T) * np.exp(-T)
    assert not has_slipped(swing, grid_pu, most_pu)
    for level_pu in (0.0, 0.3, 1.25):
        source = np.where((T > 0.2) & (T < 0.8), level_pu, 1.0)
        assert not has_slipped(0.1 + (swing - 0.1) / 3, grid_pu, most_pu, source)
