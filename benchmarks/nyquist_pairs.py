"""Nyquist on the stability sequence's tones against the eigenvalues, for random devices on random grids."""

import argparse
import sys
from collections import Counter

import numpy as np

from analysis.stability.nyquist import encirclement
from tests.support.random_pairs import random_pairs, sequence_tones_hz

LEAST_DECIDED = 0.9
# About what the sequence leaves on the virtual bench, as a share of the admittance at each tone.
NOISE = 0.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    pairs = list(random_pairs(options.pairs, options.seed))
    rng = np.random.default_rng(options.seed)
    models = Counter(pair.system.name for pair in pairs)
    print(f"{len(pairs)} pairs, {sum(pair.unstable_poles > 0 for pair in pairs)} unstable: {dict(models)}")
    missed = False
    for noise in 0, NOISE:
        decided = wrong = 0
        for pair in pairs:
            line = pair.system.line
            stable = encirclement(pair.scan(sequence_tones_hz(line.f0_hz), noise, rng), line).stable
            decided += stable is not None
            wrong += stable is not None and stable != (pair.unstable_poles == 0)
        share = decided / len(pairs)
        print(
            f"noise {noise:.0%}: {wrong} wrong (target 0), {share:.1%} decided (target {LEAST_DECIDED:.0%})"
        )
        missed |= wrong > 0 or share < LEAST_DECIDED
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
