"""MISO's three cases in turn, with an island of 3 s."""

import functools

from analysis.events.island_limits import IslandingRequirement
from tests.support.island_trials import CASES, island_findings, simulate_island
from tests.support.population import ALL_FAMILIES


@functools.lru_cache(maxsize=1)
def _simulated(model, seed):
    # The families come in turn, and each has to meet every case.
    case = CASES[seed // len(ALL_FAMILIES) % len(CASES)]
    requirement = IslandingRequirement(**case, hold_s=3.0, settling_s=2.5)
    return simulate_island(model, requirement), requirement


def trial(model, seed, noisy):
    return island_findings(*_simulated(model, seed), seed if noisy else None)
