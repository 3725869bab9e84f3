"""Pole slips, counted from the terminals.

A device E behind a reactance X drives I = (E exp(j delta) - Vs) / jX into the source Vs. As delta passes 180
degrees, the active current reverses while the device absorbs its largest reactive current. A current limit
makes both smaller, and keeps their signs.
"""

from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.events.cycles import PhasorTrack, positive
from analysis.events.hidden_slips import is_hidden_by_dip, is_hidden_by_limit
from analysis.events.timing import spells
from analysis.reading import Reading

# With the grid's, it bounds the current of a slip on a weak grid.
DEVICE_REACTANCE_PU = 0.3
# With less voltage there is no angle to compare with.
LEAST_SOURCE_PU = 0.15
# In a swell, a device that is in step absorbs a large current too.
SWELL_PU = 1.05
# Against a lower source, a current that merely lags a little too far also makes the inner voltage turn once.
_FIRM_SOURCE_PU = 0.5
# A slip absorbs clearly more than the dispatch does.
BEYOND_DISPATCH_PU = 0.3


class SlipSigns(NamedTuple):
    """The active current goes from `reversal_pu` one way to as much the other, while this is absorbed."""

    absorbing_pu: float
    reversal_pu: float
    # A jump can throw the current across in less time.
    least_cycles: float


SURE = SlipSigns(absorbing_pu=0.75, reversal_pu=0.5, least_cycles=3)
# What a tight current limit, or a quick slip, leaves of them.
_POSSIBLE = SlipSigns(absorbing_pu=0.6, reversal_pu=0.3, least_cycles=2)


class Terminals(NamedTuple):
    """Positive-sequence phasors through an event, with `lag` of them to a cycle."""

    voltages: Complexes
    currents: Complexes
    # Behind `impedances_pu`, which lie between the source and the sensors.
    sources: Complexes
    impedances_pu: complex | Complexes
    lag: int

    @property
    def currents_against_source(self) -> Complexes:
        """Where the source is dead, it is taken to run on evenly."""
        live = np.flatnonzero(abs(self.sources) > LEAST_SOURCE_PU)
        source_rad = np.interp(np.arange(len(self.sources)), live, np.unwrap(np.angle(self.sources[live])))
        return np.asarray(self.currents * np.exp(-1j * source_rad))


def pole_slips(
    cycles: PhasorTrack, impedance_pu: complex | Complexes, from_s: float, until_s: float = np.inf
) -> Reading:
    """How many. `impedance_pu` lies between the source and the sensors."""
    phases = cycles.voltages, cycles.currents, cycles.behind(impedance_pu).voltages
    terminals = Terminals(
        positive(phases[0]), positive(phases[1]), positive(phases[2]), impedance_pu, cycles.lag
    )
    if not (abs(terminals.sources) > LEAST_SOURCE_PU).any():
        return Reading(0.0, 0.0, np.inf)
    counts = (cycles.time_s >= from_s) & (cycles.time_s <= until_s)
    q_pu = float(cycles.q.value[0])
    sure, possible = slips_among(terminals, q_pu, counts)
    most = max(len(sure), len(possible), _may_hide_one(terminals, q_pu, counts))
    return Reading(float(len(sure)), float(len(sure)), float(most))


def _may_hide_one(terminals: Terminals, q_pu: float, counts: np.ndarray) -> bool:
    currents, is_firm = terminals.currents_against_source, abs(terminals.sources) > _FIRM_SOURCE_PU
    return is_hidden_by_dip(currents, counts & ~is_firm, terminals.lag) or is_hidden_by_limit(
        np.where(counts & is_firm, currents, 0),
        np.abs(terminals.voltages),
        BEYOND_DISPATCH_PU - q_pu,
        terminals.lag,
    )


def slips_among(
    terminals: Terminals, q_pu: float, counts: np.ndarray | bool = True
) -> tuple[list[int], list[int]]:
    """The indices of those that are sure, and of those that are possible. `q_pu` is the dispatch's."""
    voltages, _, sources, impedances_pu, lag = terminals
    if not (abs(sources) > LEAST_SOURCE_PU).any():
        return [], []
    currents = terminals.currents_against_source
    reach_pu = np.abs(impedances_pu) + DEVICE_REACTANCE_PU
    # An error in the impedance can make the source look high, but a slip lowers the terminals.
    counts = counts & ~((abs(sources) > SWELL_PU) & (abs(voltages) > 1))
    # As they would be on a grid that lets 1 pu flow.
    scaled = np.where(counts, currents * np.maximum(reach_pu, 1), 0)
    sure, possible = (
        _reversals(scaled, signs, BEYOND_DISPATCH_PU - q_pu, lag) for signs in (SURE, _POSSIBLE)
    )
    # Only past 180 degrees can the drop across both reactances outweigh the source, however quick the slip.
    turned = _half_turns(np.where(counts, abs(sources) + 1j * reach_pu * currents, 1), np.abs(currents))
    if len(turned) > 1 or (turned and abs(sources[turned[0]]) > _FIRM_SOURCE_PU):
        sure = max(sure, turned, key=len)
    return sure, max(possible, turned, key=len)


def _reversals(currents: Complexes, signs: SlipSigns, dispatched_pu: float, lag: int) -> list[int]:
    found = []
    for spell in spells(currents.imag > max(signs.absorbing_pu, dispatched_pu)):
        active_pu = currents.real[spell]
        # n separate cycles span n - 1.
        is_long = len(active_pu) > (signs.least_cycles - 1) * lag
        if is_long and min(active_pu.max(), -active_pu.min()) > signs.reversal_pu:
            found.append(spell.start + int(currents.imag[spell].argmax()))
    return found


def _half_turns(inner: Complexes, current_pu: Floats) -> list[int]:
    """Where the device's inner voltage goes through 180 degrees from the source, and does not come back."""
    angle_rad = np.unwrap(np.angle(np.where(current_pu > SURE.reversal_pu, inner, 1)))
    turns = abs(np.round(angle_rad / (2 * np.pi)))
    return [int(np.argmax(turns >= turn)) for turn in range(1, int(turns[-1]) + 1)]
