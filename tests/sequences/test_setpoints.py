import math

import numpy as np
import pytest

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.recording import SensorTolerances
from analysis.stimulus import Stimulus, Tones
from instruments.limits import Limits
from sequences.procedure import BenchFacts
from sequences.setpoints import check_dispatch, check_stimulus

FACTS = BenchFacts(Rating(f0_hz=60, s_base_va=3e4, v_base_v=400), Limits(), SensorTolerances(), 2000.0)


def tones(frequency_hz, magnitude=0.0, angle=0.01):
    ones = np.ones(len(frequency_hz), complex)
    return Tones(np.array(frequency_hz, float), magnitude * ones, angle * ones)


@pytest.mark.parametrize(
    ("stimulus", "message"),
    [
        (Stimulus(1.16), "limits.voltage_pu"),
        (Stimulus(1.14, tones=tones([5], 0.02, 0)), "limits.voltage_pu"),
        (Stimulus(math.nan), "limits.voltage_pu"),
        (Stimulus(0.0), "least_voltage_pu"),
        (Stimulus(tones=tones([1, 3, 5])), "perturbation of 0.03"),
        (Stimulus(tones=tones([57])), "DC on the output"),
        (Stimulus(tones=tones([1001])), "bandwidth_hz"),
        (Stimulus(tones=tones([950])), "cannot carry"),
        (Stimulus(tones=tones([0])), "above zero"),
        (Stimulus(tones=tones([5]), fade_s=0), "has to fade"),
        (Stimulus(angle_rad=math.radians(16), fade_s=0), "phase_jump_deg"),
        (Stimulus(angle_rad=math.radians(16), fade_s=1e-4), "phase_jump_deg"),
        (Stimulus(angle_rad=math.nan), "frequency_deviation_hz"),
        (Stimulus(0.89, fade_s=0), "magnitude_jump_percent"),
        (Stimulus(angle_rad=math.pi, fade_s=0.1), "frequency deviation of 5"),
        (Stimulus(fade_s=-1), "cannot last"),
    ],
)
def test_a_stimulus_past_a_limit_is_refused(stimulus, message):
    with pytest.raises(InputError, match=message):
        check_stimulus(FACTS, stimulus, Stimulus())


def test_a_jump_counts_from_where_the_source_is():
    minus_ten, plus_ten = (Stimulus(angle_rad=math.radians(deg), fade_s=0) for deg in (-10, 10))
    check_stimulus(FACTS, plus_ten, Stimulus())
    with pytest.raises(InputError, match="phase jump of 20"):
        check_stimulus(FACTS, plus_ten, minus_ten)


@pytest.mark.parametrize(
    ("p_pu", "q_pu", "what"), [(-1.2, 0, "active"), (0, 1.2, "reactive"), (1, 1, "current")]
)
def test_a_dispatch_past_a_limit_is_refused(p_pu, q_pu, what):
    with pytest.raises(InputError, match=what):
        check_dispatch(Limits(), p_pu, q_pu)
