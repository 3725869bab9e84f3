"""Holds what a step plans against what the bench can do, and what its file grants for events."""

import itertools
import math
from dataclasses import replace

from analysis.errors import InputError
from analysis.stimuli.stages import Playable, Timed
from instruments.errors import BenchCannot, NotGranted
from instruments.limits import WIDENED, EventLimits, Limits, is_wider
from instruments.load_settings import no_such_load
from instruments.optional import active_range_pu
from sequences.live.bench import Bench
from sequences.live.session import NOMINAL
from sequences.live.setpoints import check_dispatch, check_stimulus
from sequences.procedure import BenchFacts, IslandSetUp, Plan

_HOW_TO_GRANT = "If the bench and the device can take it, grant it under [limits.events] in the bench file"
# An operator has this long to open a grid breaker by hand.
OPERATOR_S = 20.0
SHARE_TOLERANCE = 0.1
_BOUNDLESS = dict.fromkeys(WIDENED, math.inf) | {"least_voltage_pu": 0.0}


def check_plan(bench: Bench, facts: BenchFacts, plan: Plan) -> None:
    """Raises BenchCannot or PastLimit for what another bench could do, and else a plain InputError."""
    for impedance_pu in plan.impedances_pu:
        check_impedance(bench, impedance_pu)
    for set_up in plan.islands:
        check_island(bench, set_up, plan.event)
    if plan.event:
        _check_event(bench, plan.event)
    for stimulus in plan.stimuli:
        try:
            facts.repertoire.check(stimulus, facts.rating.f0_hz)
        except InputError as error:
            raise BenchCannot(str(error)) from error
        if plan.event:
            _check_in_event(facts, stimulus, plan.event)
        else:
            check_stimulus(facts, stimulus, NOMINAL)


def check_impedance(bench: Bench, impedance_pu: complex) -> None:
    bench.require("test_impedance")
    if not bench.roles["test_impedance"].offers(impedance_pu):
        raise BenchCannot(f"the bench's test impedance has no step near {impedance_pu:.3f} pu")


def island_capture_s(bench: Bench, set_up: IslandSetUp) -> float:
    return set_up.before_s + set_up.hold_s + (OPERATOR_S if bench.roles["grid_breaker"].needs_operator else 0)


def check_island(bench: Bench, set_up: IslandSetUp, declared: EventLimits | None) -> None:
    if not (declared and declared.islanding):
        raise InputError("the grid breaker opens only in a step whose event declares islanding = true")
    bench.require("load", "grid_breaker", "second_unit")
    limits, second, second_p_pu = bench.limits, bench.roles["second_unit"], set_up.second_p_pu
    if not (limits.events and limits.events.islanding):
        raise NotGranted(f"the event needs islanding = true. {_HOW_TO_GRANT}")
    _require("duration_s", island_capture_s(bench, set_up), declared.times(limits).duration_s)
    if not bench.roles["load"].offers(set_up.load_pu):
        raise BenchCannot(f"the bench's load {no_such_load(set_up.load_pu)}")
    if abs(second.share / set_up.second_share - 1) > SHARE_TOLERANCE:
        raise BenchCannot(
            f"it needs a second unit of {set_up.second_share:g} times the device's rating, and the bench's "
            f"has {second.share:.3g} times"
        )
    if second.reactive_kind != bench.device.reactive_kind:
        raise BenchCannot("the second unit has to be a copy of the device, but its reactive_kind differs")
    check_dispatch(limits, second_p_pu, 0.0)
    # The device is taken to that dispatch too, to find the references for it.
    for name, unit in (("second unit", second), ("device", bench.device)):
        lowest_pu, highest_pu = active_range_pu(unit)
        if not lowest_pu <= second_p_pu <= highest_pu:
            raise BenchCannot(f"a dispatch of {second_p_pu:g} pu is outside the {name}'s active_range_pu")
    # Until the breaker opens, the source makes up the balance. Its current limit is the widest one.
    given_pu = itertools.product((set_up.dispatch_pu, second_p_pu), (0, second.share * second_p_pu))
    _require(
        "current_pu", max(abs(set_up.load_pu - sum(each)) for each in given_pu), limits.in_event.current_pu
    )


def check_length(stimulus: Playable, allowed_s: float) -> None:
    if isinstance(stimulus, Timed) and stimulus.duration_s > allowed_s:
        raise NotGranted(
            f"a program of {stimulus.duration_s:g} s is longer than the {allowed_s:.3g} s that the event's "
            "duration_s leaves"
        )


def _check_event(bench: Bench, needed: EventLimits) -> None:
    limits = bench.limits
    for name, value in needed.widened.items():
        _require(name, value, getattr(limits.in_event, name))
    if granted := limits.events:
        # With no grant, nothing is wider, and so no time needs a bound.
        wanted, allowed = needed.times(limits), granted.times(limits)
        _require("duration_s", wanted.duration_s, allowed.duration_s)
        _require("recovery_s", wanted.recovery_s, allowed.recovery_s)
    if bench.roles["contactor"].needs_operator:
        raise BenchCannot(
            "an event needs a contactor that opens without an operator, for a device that fails"
        )
    if needed.switch_under_load:
        bench.require("test_impedance")
        if bench.roles["test_impedance"].needs_operator:
            raise BenchCannot(
                "the event switches the test impedance under load, and this one needs an operator"
            )
        if not (granted and granted.switch_under_load):
            raise NotGranted(f"the event needs switch_under_load = true. {_HOW_TO_GRANT}")


def _require(name: str, needed: float, allowed: float) -> None:
    if is_wider(name, needed, allowed):
        raise NotGranted(
            f"the event needs {name} = {needed:g}, and the bench allows {allowed:g}. {_HOW_TO_GRANT}"
        )


def _check_in_event(facts: BenchFacts, stimulus: Playable, needed: EventLimits) -> None:
    def check_within(limits: Limits) -> None:
        check_stimulus(replace(facts, limits=limits), stimulus, NOMINAL)

    # What no grant could allow is the step's own mistake.
    check_within(facts.limits.model_copy(update=_BOUNDLESS))
    try:
        check_within(facts.limits.in_event)
    except InputError as error:
        raise NotGranted(f"{error}. {_HOW_TO_GRANT}") from error
    check_length(stimulus, needed.times(facts.limits).duration_s)
