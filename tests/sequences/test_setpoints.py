import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.judging.codes import JumpRequirement
from analysis.rating import Rating
from analysis.signals.recording import SensorTolerances
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.stimulus import Stimulus, Tones
from instruments.limits import Limits
from sequences.live.setpoints import check_dispatch, check_stimulus
from sequences.procedure import BenchFacts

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
        (Stimulus(angle_rad=math.radians(70), fade_s=0.02), "phase jump of 70"),
        (Stimulus(angle_rad=math.radians(70), fade_s=0.1), "phase_jump_deg"),
        (Stimulus(angle_rad=math.nan, fade_s=0), "phase_jump_deg"),
        (Stimulus(0.55, fade_s=0.03), "magnitude_jump_percent"),
        (Stimulus(fade_s=-1), "cannot last"),
        (Stimulus(fade_s=1e300), "cannot last"),
        (Stimulus(tones=Tones([1, 3, 5], [0.01], 0)), "perturbation of 0.03"),
        (Stimulus(tones=Tones([1, 3, 5], [0.01, 0], 0)), "one magnitude and one angle for each"),
        (Stimulus(tones=Tones([5 - 1j], [0.01], [0])), "real frequencies"),
        (Stimulus(tones=tones([5], math.nan)), "perturbation_pu"),
    ],
)
def test_a_stimulus_past_a_limit_is_refused(stimulus, message):
    with pytest.raises(InputError, match=message):
        check_stimulus(FACTS, stimulus.snapshot(), Stimulus())


@given(st.floats(-120, 120), st.floats(0.5, 1.15), st.floats(0, 0.3))
def test_what_is_admitted_moves_no_further_than_a_jump_within_20_ms(angle_deg, voltage_pu, fade_s):
    stimulus, carrier = Stimulus(voltage_pu, math.radians(angle_deg), fade_s=fade_s + 1e-9), Carrier(0, 2000)
    try:
        check_stimulus(FACTS, stimulus, Stimulus())
    except InputError:
        assert abs(angle_deg) > 15 or abs(voltage_pu - 1) > 0.1
        return
    carrier.play(Stimulus(fade_s=0))
    before = carrier.next(40)
    carrier.play(stimulus)
    played = np.append(before, carrier.next(700))
    assert abs(np.angle(played[40:] / played[:-40], deg=True)).max() < 15 + 1e-6
    assert abs(abs(played[40:]) - abs(played[:-40])).max() < 0.1 + 1e-6


def test_the_default_fade_undoes_a_dip_on_a_bench_that_allows_no_jump():
    facts = replace(FACTS, limits=Limits(phase_jump_deg=0, magnitude_jump_percent=0))
    check_stimulus(facts, Stimulus(), Stimulus(0.5, math.radians(60)))
    with pytest.raises(InputError, match="magnitude jump"):
        check_stimulus(facts, Stimulus(0.99, fade_s=0.02), Stimulus())


@pytest.mark.parametrize(
    "good",
    [
        Limits(),
        SensorTolerances(),
        FACTS.rating,
        JumpRequirement(element="Q/V", jump=-3, peak_pu=0.03, rise_s=0.01, hold_s=0.1, p_pu=1),
    ],
    ids=lambda good: type(good).__name__,
)
@pytest.mark.parametrize("value", [1e300, -1e300, math.inf, math.nan])
def test_every_limit_and_tolerance_has_a_range(good, value):
    for name in type(good).model_fields:
        with pytest.raises(ValidationError, match=name):
            type(good)(**good.model_dump() | {name: value})


@pytest.mark.parametrize("name", [name for name in Limits.model_fields if name.endswith("_pu")])
def test_per_cent_typed_for_per_unit_is_refused(name):
    with pytest.raises(ValidationError, match=name):
        Limits(**{name: 100 * getattr(Limits(), name)})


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
