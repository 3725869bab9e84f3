"""Nyquist against the eigenvalues, for devices of all families on random grids."""

import argparse
import sys
from typing import NamedTuple

import numpy as np

from analysis.stability.margins import weakest_scale
from analysis.stability.nyquist import encirclement
from benchmarks.tally import Tally
from tests.support.population import FAMILIES, HELD_OUT
from tests.support.random_pairs import KINDS, random_pair, unstable_poles

STARTS_HZ = (0.1, 0.25, 0.5, 1.0, 2.0)
LOW_START_HZ = 0.25
# Of the number of pairs: how many more have a device that was held out of tuning.
HELD_OUT_SHARE = 0.15


class Trial(NamedTuple):
    family: str
    kind: str
    start_hz: float
    has_loops: bool
    unstable: bool
    decided: bool
    wrong: bool
    # None where no weakest grid is given.
    past_the_limit: bool | None


def trial(number, seed, families):
    pair, rng = random_pair(number, seed, families), np.random.default_rng([seed, number, 1])
    kind, start_hz = rng.choice(list(KINDS)), rng.choice(STARTS_HZ)
    device, system = pair.scan(start_hz, kind, rng), pair.system()
    stable, unstable = encirclement(device, system.line).stable, unstable_poles(system) > 0
    # As the command searches: on to SCR 1 from a stable grid, or else from SCR 50 to this one.
    start, stop = (1, max(pair.scr, 1)) if stable else (pair.scr / 50, 1)
    limit = weakest_scale(device, system.line, start, stop)
    past = limit and any(unstable_poles(pair.system(scale)) for scale in np.geomspace(start, limit.value, 4))
    decided = stable is not None
    return Trial(pair.model.name, kind, start_hz, pair.has_loops, unstable, decided, stable == unstable, past)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2026)
    options, tally = parser.parse_args(), Tally()
    trials = [trial(number, options.seed, FAMILIES) for number in range(options.pairs)]
    trials += [
        trial(number, options.seed, HELD_OUT) for number in range(round(options.pairs * HELD_OUT_SHARE))
    ]
    tally.share("unstable", [(each.family, each.unstable) for each in trials])
    named = [(f"{each.family}#{number}", each) for number, each in enumerate(trials)]
    tally.none("verdicts that contradict the eigenvalues", [(name, each.wrong) for name, each in named])
    limits = [(name, each.past_the_limit) for name, each in named if each.past_the_limit is not None]
    tally.none("weakest grids past the true limit", limits)
    low = [each for each in trials if each.start_hz <= LOW_START_HZ]
    tally.share(
        f"decided, from {LOW_START_HZ} Hz or below", [(each.family, each.decided) for each in low], 95
    )
    tally.share("the same by kind of scan", [(each.kind, each.decided) for each in low])
    loops = [("outer loops" if each.has_loops else "none", each.decided) for each in low]
    tally.share("the same by outer loops", loops)
    for kind in KINDS:
        starts = sorted((f"{each.start_hz} Hz", each.decided) for each in trials if each.kind == kind)
        tally.share(f"decided by lowest tone, {kind}", starts)
    return int(tally.missed)


if __name__ == "__main__":
    sys.exit(main())
