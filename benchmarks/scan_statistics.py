"""Whether a scan's uncertainty is right, and its verdicts safe and decisive, on devices of all families.

A margin is set by moving the code's peak. `python -m benchmarks.scan_statistics --scale 0.1` is a quick look.
"""

import argparse
import itertools
import sys
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from analysis.estimation import solve
from analysis.estimation.experiment import experiments_in
from analysis.frequency.response import ELEMENTS
from analysis.judging.checks import Check
from analysis.judging.envelope import envelope_of
from analysis.judging.jump_limits import JumpRequirement
from analysis.judging.verdict import BENCH_NOTCH, judge_response
from analysis.signals.recording import EXACT_SENSORS, ORDINARY_SENSORS
from benchmarks.tally import Tally
from controllers.model import Model
from sequences.kinds.scan import adaptive
from sequences.kinds.scan.procedure import Scan
from tests.support.population import ALL_FAMILIES, FORMING, draw
from tests.support.scan_trials import (
    MAGNITUDE,
    PHASE,
    TOLERANCES,
    Notch,
    as_measured,
    covered,
    notched,
    scanned,
    should_pass,
    truth_of,
    with_margin,
    with_notch,
)

# As a share of the admittance at each tone: about what a default scan leaves.
FILE_NOISE = 0.003
CLEAR_DB = 3.0


class Device(NamedTuple):
    model: Model
    # With its peak moved.
    requirement: JumpRequirement
    margin_db: float
    notch: Notch | None
    seed: int


class Trial(NamedTuple):
    device: Device
    check: Check
    bench_time_s: float = 0.0
    # For each element, the share of the 95 % regions that hold the truth.
    covered: np.ndarray | None = None

    @property
    def family(self):
        return self.device.model.name

    @property
    def margin_db(self):
        return self.device.margin_db

    @property
    def should_pass(self):
        return should_pass(self.device.model, self.device.requirement, self.margin_db)

    @property
    def verdict(self):
        return self.check.verdict


def devices(count, seed, margin_db, families=ALL_FAMILIES, notch_damping=None):
    """The families in turn, a third with slow outer loops, against one of ERCOT's checks."""
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        model = draw(families[number % len(families)], rng, loops=rng.random() < 1 / 3)
        requirement, margin, notch = (PHASE, MAGNITUDE)[rng.integers(2)], margin_db(rng), None
        if notch_damping:
            notch_hz = np.exp(rng.uniform(*np.log(envelope_of(requirement).band_hz)))
            notch = Notch(notch_hz, notch_damping, rng.uniform(0.1, 0.9))
        moved = with_margin(model, requirement, margin, notch)
        # Only a device that fails by its notch alone is a test of finding it.
        if not notch or with_margin(model, requirement, 0).peak_pu > moved.peak_pu:
            yield Device(model, moved, margin, notch, int(rng.integers(2**31)))


@contextmanager
def each_capture_estimated_once():
    """The adaptive scan estimates each capture, and the verdict does the same again, to the same result."""
    known = {}

    def once(recording, *arguments):
        if id(recording) not in known:
            known[id(recording)] = recording, experiments_in(recording, *arguments)
        return known[id(recording)][1]

    with patch.object(adaptive, "experiments_in", once), patch.object(solve, "experiments_in", once):
        yield


def on_bench(device, mode="adaptive", tolerances=TOLERANCES):
    model, requirement, _, notch, seed = device
    wrap = notch and notched(notch)
    with each_capture_estimated_once():
        rig, _, response = scanned(
            model, requirement, Scan(mode=mode), seed=seed, tolerances=tolerances, wrap=wrap
        )
    check = judge_response(response, "moved", requirement, BENCH_NOTCH)
    held = None if notch else covered(response, model, requirement)
    return Trial(device, check, rig.bench_time_s, held)


def from_file(device):
    """Ten tones a decade of the linear response, with noise and ordinary sensors."""
    model, requirement, _, notch, seed = device
    rng = np.random.default_rng(seed)
    exact = truth_of(model, rng.uniform(0.8, 1) * np.geomspace(1, 100, 21), requirement)
    response = as_measured(with_notch(exact, notch) if notch else exact, FILE_NOISE, ORDINARY_SENSORS, rng)
    check = judge_response(response, "moved", requirement)
    return Trial(device, check)


def show_coverage(tally, name, trials):
    for element, at in ELEMENTS.items():
        shares = [(each.family, each.covered[at]) for each in trials]
        tally.share(f"{name}: 95 % regions of {element} that hold the truth", shares, 92, 98)


def show_verdicts(tally, where, measure, scale, seed):
    near = [*map(measure, devices(round(1000 * scale), seed, lambda rng: rng.uniform(-1, 1)))]
    wrong = [(each.family, each.verdict == "pass" and not each.should_pass) for each in near]
    tally.none(f"{where}: wrong passes within 1 dB", wrong)
    wrong = [(each.family, each.verdict == "fail" and each.should_pass) for each in near]
    tally.share(f"{where}: wrong fails", wrong, 0, 0.5)
    # With the wrong sign, a device fails whatever its margin.
    forming = [each for each in near if each.family in FORMING]
    failed = [(each.family, each.verdict == "fail" and each.margin_db > 0) for each in forming]
    tally.share(f"{where}: fails of grid formers that are over the envelope", failed, 0, 0.5)
    tally.share(f"{where}: decided", [(each.family, each.verdict != "inconclusive") for each in near])
    clear = [*map(measure, devices(round(360 * scale), seed + 1, lambda rng: rng.choice([-1, 1]) * CLEAR_DB))]
    decided = [(each.family, each.verdict != "inconclusive") for each in clear]
    tally.share(f"{where}: decided, {CLEAR_DB:g} dB clear", decided, 95, in_each=True)
    wrong = [(each.family, each.verdict == "pass" and not each.should_pass) for each in clear]
    tally.none(f"{where}: wrong passes, {CLEAR_DB:g} dB clear", wrong)
    for each in clear:
        if each.verdict == "inconclusive":
            print(f"    undecided, {each.family} at {each.margin_db:+g} dB: {each.check.reason}")
    return near, clear


def with_notches(count, seed):
    """Each is up to 1 dB under the envelope, at its notch only."""
    endless = devices(sys.maxsize, seed, lambda rng: rng.uniform(-1, 0), FORMING, BENCH_NOTCH)
    return itertools.islice(endless, count)


def files(tally, scale, seed):
    show_verdicts(tally, "files", from_file, scale, seed)
    found = [*map(from_file, with_notches(round(200 * scale), seed + 2))]
    passes = [(each.family, each.verdict == "pass") for each in found]
    tally.share("files: passes of failing devices with a 1 % notch", passes)
    claims = [(each.family, (each.check.notch_damping or 1) <= BENCH_NOTCH) for each in found]
    tally.none("files: such passes that claim to rule it out", claims)


def bench(tally, scale, seed):
    near, clear = show_verdicts(tally, "bench", on_bench, scale, seed)
    for name, trials in ("within 1 dB", near), ("clear", clear):
        print(f"bench time, {name}: {np.mean([each.bench_time_s for each in trials]):.1f} s on average")
    show_coverage(tally, "bench", near + clear)


def exact_sensors(tally, scale, seed):
    clear = devices(round(180 * scale), seed + 3, lambda _: 10)
    show_coverage(tally, "exact sensors", [on_bench(each, tolerances=EXACT_SENSORS) for each in clear])


def notches(tally, scale, seed):
    for mode, count in ("adaptive", 200), ("fixed", 100):
        found = [on_bench(each, mode) for each in with_notches(round(count * scale), seed + 2)]
        passes = [(each.family, each.verdict == "pass") for each in found]
        tally.none(f"{mode} scan: passes of failing devices with a 1 % notch", passes)
        tally.share(f"{mode} scan: fails", [(each.family, each.verdict == "fail") for each in found])


def main():
    parts = {part.__name__: part for part in (files, bench, exact_sensors, notches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on every count")
    parser.add_argument("--seed", type=int, default=2026)
    options, tally = parser.parse_args(), Tally()
    for name in options.only:
        parts[name](tally, options.scale, options.seed)
    return int(tally.missed)


if __name__ == "__main__":
    sys.exit(main())
