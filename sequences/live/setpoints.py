"""Checks what is about to go out against the bench's limits. A setpoint is refused, never clamped."""

import math
from dataclasses import replace

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.stimuli.playback import Playback
from analysis.stimuli.program import Program
from analysis.stimuli.stages import Playable, Stage, kept_angle_rad, stages_of
from analysis.stimuli.stimulus import MAX_TONES, Stimulus, Tones
from instruments.errors import PastLimit
from instruments.limits import Limits
from sequences.live.limit_watch import DC_WINDOWS, LIVE_VOLTAGE_PU, WINDOW_S
from sequences.procedure import LONGEST_CAPTURE_S, BenchFacts

# A tone at f0 has a sideband at zero hertz.
DC_CLEARANCE_HZ = 5.0
# A quicker fade is a jump in all but name.
SHORTEST_FADE_S = 0.02
# A slower change of magnitude is no jump.
MAGNITUDE_RAMP_PERCENT_PER_S = 300.0
# The most by which a return to nominal shifts the frequency.
RETURN_SHIFT_HZ = 0.125
# The share by which a stimulus may outlast the time that was asked for.
MOST_OVERRUN = 0.05


def _require(limits: Limits, limit: str, value: float, what: str, remedy: str = "") -> None:
    allowed = getattr(limits, limit)
    if not value <= allowed * (1 + 1e-9):  # written so that NaN is refused too
        raise PastLimit(f"{what} of {value:.4g} is past the bench's limits.{limit} = {allowed:g}{remedy}")


def check_dispatch(limits: Limits, p_pu: float, q_pu: float) -> None:
    _require(limits, "power_pu", abs(p_pu), "an active power")
    _require(limits, "power_pu", abs(q_pu), "a reactive power")
    _require(limits, "current_pu", math.hypot(p_pu, q_pu), "a current")


def check_stimulus(facts: BenchFacts, stimulus: Playable, before: Stimulus) -> None:
    """The whole of what follows `before`, with the device connected. `facts.limits` are those that apply."""
    f0_hz = facts.rating.f0_hz
    facts.repertoire.check(stimulus, f0_hz)
    (last,), stages = stages_of(before, f0_hz), stages_of(stimulus, f0_hz)
    if isinstance(stimulus, Stimulus):
        _check_stage(facts, stages[0], 0.0, [last])
        if stimulus.fade_s < SHORTEST_FADE_S and (stimulus.tones or before.tones):
            raise InputError(f"a perturbation has to fade in and out over at least {SHORTEST_FADE_S:g} s")
    elif not stimulus.duration_s <= LONGEST_CAPTURE_S:
        raise InputError(f"a program lasts at most {LONGEST_CAPTURE_S:g} s, not {stimulus.duration_s:g} s")
    elif isinstance(stimulus, Program):
        _check_program(facts, [replace(last, start_s=-math.inf), *stages[:-1]], stages[-1].start_s)
    else:
        _check_playback(facts, stimulus, last)


def gentle_return(limits: Limits, before: Stimulus) -> Stimulus:
    """The way back to nominal, as a slow ramp, which even a bench that allows no jump allows."""
    magnitude_s = 100 * abs(before.voltage_pu - 1) / MAGNITUDE_RAMP_PERCENT_PER_S
    # At its steepest, a raised cosine shifts the frequency by angle / (4 fade).
    shift_hz = min(RETURN_SHIFT_HZ, limits.frequency_deviation_hz / 2)
    angle_s = abs(before.angle_rad) / (4 * shift_hz)
    return Stimulus(fade_s=max(Stimulus().fade_s, 2 * SHORTEST_FADE_S + magnitude_s, angle_s))


def check_held(stimulus: Stimulus, asked_s: float, held_s: float) -> None:
    """For a stimulus that the next would end after `held_s`. Tones alone may go on, being small."""
    is_nominal = stimulus.voltage_pu == 1 and not stimulus.angle_rad
    if not (is_nominal or stimulus.may_overrun) and held_s > asked_s * (1 + MOST_OVERRUN):
        raise InputError(
            f"the last stimulus was to last {asked_s:.3g} s and would last {held_s:.3g} s, since the next "
            "waits in the output's queue. Give both as the segments of one Program, which is timed to the "
            "sample. If the extra time does no harm, make the first with may_overrun=True"
        )


def _check_program(facts: BenchFacts, stages: list[Stage], end_s: float) -> None:
    """The first stage is the source as the program finds it."""
    stages = [*stages, Stage(end_s, angle_rad=np.array([kept_angle_rad(stages[-1])]))]
    oldest = 0
    for number, stage in enumerate(stages[1:], 1):
        is_end = number == len(stages) - 1
        duration_s = 0.0 if is_end else stages[number + 1].start_s - stage.start_s
        # Jumps in quick succession count as one.
        while stages[oldest + 1].start_s <= stage.start_s - SHORTEST_FADE_S + 1e-9:
            oldest += 1
        try:
            if not is_end and duration_s * facts.sample_rate_hz < 1 - 1e-6:
                raise InputError(f"{duration_s:g} s is less than one sample")
            _check_stage(facts, stage, duration_s, stages[oldest:number])
        except InputError as error:
            where = "the return to nominal after the program" if is_end else f"segment {number}"
            raise InputError(f"{where}: {error}") from error


def _check_stage(facts: BenchFacts, stage: Stage, duration_s: float, recent: list[Stage]) -> None:
    """`recent` are those that were in force within the shortest fade before it."""
    limits, before = facts.limits, recent[-1]
    if not 0 <= stage.fade_s <= LONGEST_CAPTURE_S:
        raise InputError(f"a fade cannot last {stage.fade_s:g} s")
    slips_hz = stage.slip_at(np.array([0.0, duration_s]))
    if stage.tones:
        _check_tones(facts, stage.tones, facts.rating.f0_hz + slips_hz)
    ripple_pu = _ripple_pu(stage)
    _require(limits, "perturbation_pu", ripple_pu, "a perturbation")
    _check_level(limits, stage.voltage_pu.min() - ripple_pu, stage.voltage_pu.max() + ripple_pu)

    deviation_hz = abs(slips_hz).max()
    if stage.fade_s >= SHORTEST_FADE_S:
        # Over one window, a ripple can at most go from one peak to the other. Earlier tones fade out.
        slip_rad = 2 * max(ripple_pu, _ripple_pu(before))
        slip_rad += abs(stage.angle_rad - before.angle_rad).max() * _steepest_share(stage, WINDOW_S)
        deviation_hz += slip_rad / (2 * math.pi * WINDOW_S)
    _require(limits, "frequency_deviation_hz", deviation_hz, "a frequency deviation")
    _check_jump(limits, stage, before)
    for earlier in recent[:-1]:
        _check_jump(limits, replace(stage, fade_s=0.0) if duration_s < SHORTEST_FADE_S else stage, earlier)


def _ripple_pu(stage: Stage) -> float:
    return stage.tones.peak_pu if stage.tones else 0.0


def _check_tones(facts: BenchFacts, tones: Tones, carrier_hz: Floats) -> None:
    """The carrier has these frequencies, and those between them."""
    frequency_hz, lowest_hz, highest_hz = tones.frequency_hz, carrier_hz.min(), carrier_hz.max()
    if not 1 <= len(frequency_hz) <= MAX_TONES:
        raise InputError(f"a stimulus has from 1 to {MAX_TONES} tones, not {len(frequency_hz)}")
    if not frequency_hz.min() > 0:
        raise InputError(f"a tone at {frequency_hz.min():g} Hz is not above zero")
    _require(facts.limits, "bandwidth_hz", frequency_hz.max(), "a tone")
    if frequency_hz.max() + highest_hz >= facts.sample_rate_hz / 2:
        raise PastLimit(f"{facts.sample_rate_hz:g} samples a second cannot carry {frequency_hz.max():g} Hz")
    for tone_hz in frequency_hz:
        nearest_hz = min(max(tone_hz, lowest_hz), highest_hz)
        if abs(tone_hz - nearest_hz) < DC_CLEARANCE_HZ:
            raise InputError(
                f"a tone at {tone_hz:g} Hz, so near {nearest_hz:g} Hz, would put DC on the output"
            )


def _check_level(limits: Limits, lowest_pu: float, highest_pu: float) -> None:
    for limit in ("voltage_pu", "peak_voltage_pu"):
        _require(limits, limit, highest_pu, "a voltage")
    if lowest_pu < limits.least_voltage_pu:
        raise PastLimit(
            f"a voltage of {lowest_pu:.4g} is under the bench's "
            f"limits.least_voltage_pu = {limits.least_voltage_pu:g}"
        )


def _steepest_share(stage: Stage, span_s: float) -> float:
    """The most of its fade that falls within any span of this length."""
    progress = span_s / max(stage.fade_s, span_s)
    return progress if stage.linear else math.sin(math.pi / 2 * progress)


def _check_jump(limits: Limits, stage: Stage, before: Stage) -> None:
    fade_s = stage.fade_s
    # Tones that start or stop with no fade add to the jump.
    cut_pu = _ripple_pu(stage) + _ripple_pu(before) if fade_s < SHORTEST_FADE_S else 0.0
    turn_deg = math.degrees(abs(stage.angle_rad - before.angle_rad).max() + cut_pu)
    change_percent = 100 * (abs(stage.voltage_pu - before.voltage_pu).max() + cut_pu)
    # A raised cosine is pi/2 times as steep in its middle as on average.
    angle_ramp_deg_per_s = 360 * limits.frequency_deviation_hz / (math.pi / 2)
    remedy = (
        f". The change within any {SHORTEST_FADE_S:g} s of a fade counts as a jump, so use a longer fade"
        if fade_s
        else ""
    )
    for limit, what, change, ramp_per_s in (
        ("phase_jump_deg", "a phase jump", turn_deg, angle_ramp_deg_per_s),
        ("magnitude_jump_percent", "a magnitude jump", change_percent, MAGNITUDE_RAMP_PERCENT_PER_S),
    ):
        # Even a bench that allows no jump allows a slow ramp.
        if not change <= ramp_per_s * (fade_s - SHORTEST_FADE_S):
            _require(limits, limit, change * _steepest_share(stage, SHORTEST_FADE_S), what, remedy)


def _check_playback(facts: BenchFacts, playback: Playback, before: Stage) -> None:
    """By the phasors of its cycles, which have to keep the limits that segments keep."""
    from scipy.ndimage import median_filter

    limits, f0_hz, cycle = facts.limits, facts.rating.f0_hz, playback.cycle
    if playback.f0_hz != f0_hz:
        raise InputError(f"a voltage recorded at {playback.f0_hz:g} Hz cannot be played at {f0_hz:g} Hz")
    _require(limits, "bandwidth_hz", playback.highest_hz - f0_hz, "a playback's highest_hz, less f0,")
    if playback.highest_hz >= facts.sample_rate_hz / 2:
        raise PastLimit(f"{facts.sample_rate_hz:g} samples a second cannot carry {playback.highest_hz:g} Hz")
    # An output's range is known to reach voltage_pu, and no further.
    for limit in ("voltage_pu", "peak_voltage_pu"):
        _require(limits, limit, abs(playback.phases_pu).max(), "a recorded peak")
    last = len(playback.phases_pu) - cycle
    firsts = np.append(np.arange(0, last, cycle), last)
    phasors = playback.phasors(firsts)
    _check_level(limits, abs(phasors).min(), abs(phasors).max())
    # An offset, not a fault's passing DC: over as long as the limit watch takes.
    spans = np.array_split(playback.phases_pu, max(int(playback.duration_s / (DC_WINDOWS * WINDOW_S)), 1))
    _require(limits, "dc_voltage_pu", np.abs([span.mean(axis=0) for span in spans]).max(), "a recorded DC")

    first_turn, last_turn = np.exp(2j * np.pi * np.array(playback.end_turns()))
    found = np.broadcast_to(before.voltage_pu * np.exp(1j * before.angle_rad) * first_turn, (2, 3))
    phasors = np.vstack([found, phasors, np.full((2, 3), last_turn)])
    # Two cycles apart, since a jump spoils the cycle that it falls in.
    earlier, later = phasors[:-2], phasors[2:]
    _require(limits, "magnitude_jump_percent", 100 * abs(abs(later) - abs(earlier)).max(), "a magnitude jump")
    is_live = np.minimum(abs(earlier), abs(later)) > LIVE_VOLTAGE_PU
    turns_rad = np.where(is_live, np.angle(later * earlier.conj()), 0.0)
    # The median over a window leaves a jump out, and is the turn that the frequency makes.
    slips_rad = median_filter(turns_rad, (2 * round(WINDOW_S * f0_hz / 2) + 1, 1), mode="mirror")
    slip_hz = abs(slips_rad).max() / (2 * math.pi) * playback.sample_rate_hz / (2 * cycle)
    _require(limits, "frequency_deviation_hz", slip_hz, "a frequency deviation")
    _require(limits, "phase_jump_deg", math.degrees(abs(turns_rad - slips_rad).max()), "a phase jump")
