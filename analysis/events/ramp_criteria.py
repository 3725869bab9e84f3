"""Holds a ramp test against what a code asked for: its set-up, and the droop value of each hold."""

import math
from collections.abc import Iterator
from itertools import pairwise

from analysis.events.ramp_response import SAME_LEVEL_HZ, RampHold, RampResponse
from analysis.events.ramps import Ramp
from analysis.judging.ramp_limits import RampProfile, RampRequirement
from analysis.reading import Reading

# Shares by which a ramp's rate, its change of frequency and its hold may differ from those asked for.
_RATE_SHARE = _LEVEL_SHARE = _HOLD_SHARE = 0.05


def wrong_rates(response: RampResponse, profile: RampProfile) -> Iterator[str]:
    for number, ramp in enumerate(response.ramps, 1):
        found, asked = ramp.rocof_hz_per_s, profile.rocof_hz_per_s
        if abs(abs(found.value) - asked) > _RATE_SHARE * asked:
            yield f"ramp {number} was at {found.value:+z.3g} Hz/s, and the test asks for {asked:g}"
            return


def missing_ramps(response: RampResponse, profile: RampProfile, with_holds: bool) -> Iterator[str]:
    """Those that the recording does not show, from level to level."""
    f0_hz = response.trace.f0_hz
    legs = list(pairwise(f0_hz + each for each in (0.0, *profile.deviations_hz)))
    missing = [
        leg for leg in legs if not any(_is_leg(ramp, *leg, profile, with_holds) for ramp in response.ramps)
    ]
    if missing:
        held = f", held for {profile.hold_s:g} s" if with_holds else ""
        listed = " or ".join(f"from {first:g} to {last:g} Hz" for first, last in missing)
        yield f"the recording has no ramp {listed}{held}"


def holds_as_asked(response: RampResponse, profile: RampProfile) -> list[RampHold]:
    legs = list(pairwise(response.trace.f0_hz + each for each in (0.0, *profile.deviations_hz)))
    return [hold for hold in response.holds if any(_is_leg(hold.ramp, *leg, profile, True) for leg in legs)]


def _is_leg(ramp: Ramp, from_hz: float, to_hz: float, profile: RampProfile, with_hold: bool) -> bool:
    slack_hz = max(SAME_LEVEL_HZ / 2, _LEVEL_SHARE * abs(to_hz - from_hz))
    # The recording's last window ends a little before it does.
    is_held = ramp.hold_s >= (1 - _HOLD_SHARE) * profile.hold_s - 0.02
    return max(abs(ramp.from_hz - from_hz), abs(ramp.to_hz - to_hz)) <= slack_hz and (
        is_held or not with_hold
    )


def too_wide_band_hz(response: RampResponse, requirement: RampRequirement) -> Reading:
    """Zero unless the dead band is surely too wide. The holds alone would show only a weak droop."""
    band = response.dead_band_hz
    return band if band and band.low > requirement.dead_band_hz else Reading(0.0, 0.0, 0.0)


def droop_values_pu(
    response: RampResponse, hold: RampHold, requirement: RampRequirement, own_band_hz: float
) -> tuple[float, float]:
    """The least and the greatest change of P that is right, for any dead band and power limit allowed."""
    f0_hz, moved_hz = response.trace.f0_hz, abs(hold.moved_hz)
    if requirement.droop_pu:
        pu_per_hz = 1 / (requirement.droop_pu * f0_hz)
    else:
        # A limit only ever lowers what a hold shows, so the device's own droop is the steepest of them.
        away = (each for each in response.holds if abs(each.moved_hz) > own_band_hz + SAME_LEVEL_HZ)
        shown = (
            -each.change_pu.value / (each.moved_hz - math.copysign(own_band_hz, each.moved_hz))
            for each in away
        )
        pu_per_hz = max([1 / (requirement.most_droop_pu * f0_hz), *shown])
    sign = -math.copysign(1, hold.moved_hz)
    room_pu = max(0.0, requirement.power_limit_pu - sign * response.power_before_pu.real)
    least_pu = min(pu_per_hz * max(0.0, moved_hz - requirement.dead_band_hz), room_pu)
    low_pu, high_pu = sorted((sign * least_pu, sign * pu_per_hz * moved_hz))
    return low_pu, high_pu


def droop_error_pu(response: RampResponse, holds: list[RampHold], requirement: RampRequirement) -> Reading:
    """The furthest that P ends from its droop value."""
    # A measured droop is as uncertain as the hold that it comes from.
    shared_pu = 0.0 if requirement.droop_pu else max(each.change_pu.uncertainty for each in response.holds)
    band = too_wide_band_hz(response, requirement)

    def error_pu(hold: RampHold, band_hz: float, side: int) -> float:
        low_pu, high_pu = droop_values_pu(response, hold, requirement, band_hz)
        past_pu = max(low_pu - hold.change_pu.value, hold.change_pu.value - high_pu)
        return max(0.0, past_pu + side * max(hold.change_pu.uncertainty, shared_pu))

    def reading(hold: RampHold) -> Reading:
        best = Reading(*(error_pu(hold, band.value, side) for side in (0, -1, 1)))
        return best.including(error_pu(hold, band.low, -1)).including(error_pu(hold, band.high, 1))

    return Reading.largest([reading(hold) for hold in holds])
