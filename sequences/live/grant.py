"""Holds what a step plans against what the bench can do, and what its file grants for events."""

import math
from dataclasses import replace

from analysis.errors import InputError
from analysis.stimuli.stages import Playable, Timed
from instruments.errors import BenchCannot, NotGranted
from instruments.limits import WIDENED, EventLimits, Limits, is_wider
from sequences.live.bench import Bench
from sequences.live.session import NOMINAL
from sequences.live.setpoints import check_stimulus
from sequences.procedure import BenchFacts, Plan

_HOW_TO_GRANT = "If the bench and the device can take it, grant it under [limits.events] in the bench file"
_BOUNDLESS = dict.fromkeys(WIDENED, math.inf) | {"least_voltage_pu": 0.0}


def check_plan(bench: Bench, facts: BenchFacts, plan: Plan) -> None:
    """Raises BenchCannot for what another bench could do, and a plain InputError for other mistakes."""
    for impedance_pu in plan.impedances_pu:
        check_impedance(bench, impedance_pu)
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
