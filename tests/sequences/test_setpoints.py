import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from analysis.errors import InputError
from analysis.judging.jump_limits import JumpRequirement
from analysis.rating import Rating
from analysis.signals.recording import SensorTolerances
from analysis.stimuli.carrier import Carrier
from analysis.stimuli.program import Program, Segment
from analysis.stimuli.repertoire import EVERYTHING, STIMULI_ONLY, Repertoire
from analysis.stimuli.stimulus import Stimulus, Tones
from instruments.limits import Limits
from instruments.rt_box.model import REPERTOIRES
from sequences.live.setpoints import check_dispatch, check_stimulus, gentle_return
from sequences.procedure import BenchFacts

FACTS = BenchFacts(
    Rating(f0_hz=60, s_base_va=3e4, v_base_v=400), Limits(), SensorTolerances(), 2000.0, EVERYTHING
)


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


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([Segment(1), Segment(1, (1, 1.2, 1), fade_s=1)], "segment 2: a voltage of 1.2"),
        ([Segment(1, (1, 1, 0.4), fade_s=1)], "least_voltage_pu"),
        ([Segment(0.15, (0.5, 1, 1))], "segment 1: a magnitude jump of 50"),
        ([Segment(1, angle_rad=(0, 0.3, 0))], "phase jump of 17"),
        (
            [Segment(1, 0.6, fade_s=1, linear=True)],
            "return to nominal after the program: a magnitude jump of 40",
        ),
        ([Segment(0.1, 0.3 + 0.3, fade_s=0.05, linear=True)], "magnitude jump of 16"),
        ([Segment(1, frequency_hz=50)], "frequency deviation of 10"),
        ([Segment(0.3, rocof_hz_per_s=4)] * 2, "segment 2: a frequency deviation of 2.4"),
        ([Segment(1, angle_rad=2, frequency_hz=61.8, fade_s=1)], "frequency deviation"),
        ([Segment(1, frequency_hz=58.5, tones=tones([54]), fade_s=0.1)], "so near 58.5 Hz"),
        ([Segment(1, 0.9, tones=tones([5], 0.01, 0))], "magnitude jump of 11"),
        ([Segment(0.005, level) for level in (0.93, 0.86, 0.79)], "segment 2: a magnitude jump of 14"),
        ([Segment(1e-4, 0.95)], "less than one sample"),
        ([Segment(1e5)], "at most 86400 s"),
    ],
)
def test_a_program_is_checked_whole(segments, message):
    with pytest.raises(InputError, match=message):
        check_stimulus(FACTS, Program(segments), Stimulus())


@pytest.mark.parametrize(
    "segments",
    [
        [Segment(0.15, (0.9, 1, 1))],
        [Segment(0.02, level) for level in (0.9, 0.8, 0.7, 0.8, 0.9)],
        [Segment(30, 0.5, fade_s=30, linear=True), Segment(30, fade_s=30, linear=True)],
        [Segment(0.5, rocof_hz_per_s=4), Segment(1, rocof_hz_per_s=0), Segment(1, rocof_hz_per_s=-4)],
        [Segment(2, angle_rad=2, fade_s=2)],  # the angle stays, so its end is no jump
        [Segment(1, tones=tones([5]))],
    ],
)
def test_a_program_within_the_limits_is_admitted(segments):
    check_stimulus(FACTS, Program(segments), Stimulus())


@pytest.mark.parametrize(
    ("repertoire", "segments", "message"),
    [
        (STIMULI_ONLY, [Segment(1)], "a Program. A driver says"),
        (REPERTOIRES[1], [Segment(1)], "set model_format = 2"),
        (Repertoire(programs=True), [Segment(1), Segment(1, angle_rad=(0, 0.1, 0))], "an unbalanced voltage"),
        (Repertoire(programs=True), [Segment(1, rocof_hz_per_s=1)], "another frequency"),
        (REPERTOIRES[2], [Segment(1)] * 65, "65 segments in one program, only 64"),
        (REPERTOIRES[2], [Segment(1, tones=tones(range(1, 51), angle=1e-4))] * 3, "150 tones"),
    ],
)
def test_what_the_output_cannot_play_is_refused(repertoire, segments, message):
    with pytest.raises(InputError, match=message):
        check_stimulus(replace(FACTS, repertoire=repertoire), Program(segments), Stimulus())


@given(st.floats(0, 1.15), st.floats(-10, 10), st.floats(0.01, 10))
def test_the_return_to_nominal_is_never_refused(voltage_pu, angle_rad, deviation_hz):
    limits = Limits(phase_jump_deg=0, magnitude_jump_percent=0, frequency_deviation_hz=deviation_hz)
    facts = BenchFacts(Rating(f0_hz=60, s_base_va=3e4, v_base_v=400), limits, SensorTolerances(), 1e4)
    before = Stimulus(voltage_pu, angle_rad)
    check_stimulus(facts, gentle_return(limits, before), before)
