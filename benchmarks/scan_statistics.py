"""Whether a scan's uncertainty is right, and its verdicts safe, on random droop designs.

An argument scales every count: `python -m benchmarks.scan_statistics 0.1` is a quick look.
"""

import sys

import numpy as np

from analysis.envelope import envelope_of
from analysis.excitation import choose_tones
from analysis.verdict import judge_response
from controllers.droop import DROOP
from sequences.scan import Scan
from tests.support.random_designs import random_designs
from tests.support.scan_trials import (
    MAGNITUDE,
    PHASE,
    TOLERANCES,
    coverage,
    notched,
    scanned,
    verdict_at_margin,
)


def trials(count, seed):
    """Seeds and designs, against each of ERCOT's checks in turn."""
    for number, model in enumerate(random_designs(count, seed)):
        yield 10_000 * seed + number, model, (PHASE, MAGNITUDE)[number % 2]


def covered_percent(count, tolerances):
    return 100 * np.mean(
        [coverage(model, check, seed, tolerances) for seed, model, check in trials(count, 1)]
    )


def verdicts(margins_db, seed):
    found = [
        verdict_at_margin(model, check, margin_db, rig_seed)
        for margin_db, (rig_seed, model, check) in zip(margins_db, trials(len(margins_db), seed), strict=True)
    ]
    print(
        f"  ({len(found)} scans, {np.mean([time_s for _, time_s in found]):.1f} s of bench time on average)"
    )
    return np.array([verdict for verdict, _ in found])


def notch_verdicts():
    """A notch midway between each two starting tones in the band, in both multi-sine modes."""
    tones_hz = choose_tones(1, 100, 30, 60)
    middles_hz = np.sqrt(tones_hz[1:] * tones_hz[:-1])
    for check in (PHASE, MAGNITUDE):
        start_hz, stop_hz = envelope_of(check).band_hz
        for notch_hz in middles_hz[(middles_hz > start_hz) & (middles_hz < stop_hz)]:
            for mode in ("adaptive", "fixed"):
                *_, response = scanned(DROOP, check, Scan(mode=mode), wrap=notched(notch_hz))
                yield judge_response(response, "ercot", check).verdict


def main():
    scale = float(sys.argv[1]) if sys.argv[1:] else 1.0
    missed = False

    def show(name, percent, least, most):
        nonlocal missed
        missed |= not least <= percent <= most
        print(f"{name}: {percent:.1f} % (target: {least:g} to {most:g} %)", flush=True)

    count = round(500 * scale)
    show(f"95 % regions that hold the truth, {count} scans", covered_percent(count, TOLERANCES), 92, 98)
    show(f"the same with exact sensors, {count // 2} scans", covered_percent(count // 2, None), 92, 98)

    margins_db = np.random.default_rng(0).uniform(-1, 1, round(1000 * scale))
    found = verdicts(margins_db, 2)
    show(
        "wrong passes within 1 dB of the envelope",
        100 * np.mean((found == "pass") & (margins_db < 0)),
        0,
        0.5,
    )
    show("wrong fails", 100 * np.mean((found == "fail") & (margins_db > 0)), 0, 0.5)
    print(f"inconclusive: {100 * np.mean(found == 'inconclusive'):.1f} %")

    margins_db = np.resize([1.0, 1.0, -1.0, -1.0], round(200 * scale))
    right = verdicts(margins_db, 3) == np.where(margins_db > 0, "pass", "fail")
    show("decided rightly, 1 dB clear of it", 100 * right.mean(), 95, 100)

    found = np.array(list(notch_verdicts()))
    show(f"passes of {len(found)} devices with a notch", 100 * np.mean(found == "pass"), 0, 0)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
