"""python -m benchmarks.faults [TRIALS [FIRST]]

1,650 trials strike over 2,000 faults. A trial's number is its seed.
The folder of a trial that goes wrong is kept. It needs Linux.
"""

import multiprocessing
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.faults.trial import HEARTBEAT_S, Trial
from harness.benches.latch import FOLDER_VARIABLE
from tests.support.served_bench import served_bench

OFF_WITHIN_S = 2.0
# Benches at a time. Most of a trial is waiting.
LANES = 6
STARTERS = {"run": 60, "pytest": 18, "schedule": 18, "xdist": 4}
MUST_BE_ZERO = (
    "left on",
    "switched on while latched",
    "started while latched",
    "latched by a signal or a kill",
    "could not be cleared",
    "commits lost",
    "runs that do not verify",
    "tracebacks",
    "did not end",
)
PRELOADED = [
    "benchmarks.faults.lab",
    "harness.cli.bench",
    "harness.cli.run",
    "harness.cli.schedule",
    "harness.runs.pytest_bench",
    "instruments.nidaq.driver",
    "instruments.scpi.ametek",
    "instruments.scpi.device",
    "instruments.scpi.contactor",
    "instruments.scpi.impedance",
    "instruments.nidaq.grpc_link",
    "nidaqmx._grpc_interpreter",
    "sequences.kinds.python",
    "pyvisa_py",
]


def lane(numbers, root):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    counts, delays_s, home = Counter(), [], Path(tempfile.mkdtemp(dir=root))
    # The least forgiving stand-ins: no watchdog, and one connection, which a frozen runner keeps.
    settings = {"watchdog": False, "one_connection": True, "timeout_s": 0.5}
    with served_bench(home, {"heartbeat_s": HEARTBEAT_S}, **settings) as served:
        for number in numbers:
            rng, folder = random.Random(number), root / str(number)
            folder.mkdir()
            (how,) = rng.choices(list(STARTERS), list(STARTERS.values()))
            trial = Trial(context, served, folder, how, rng)
            trial.run()
            print(number, end="\r", file=sys.stderr)
            counts += trial.counts + Counter([how])
            delays_s += trial.delays_s
            wrong = [name for name in MUST_BE_ZERO if trial.counts[name]]
            wrong += [f"off after {delay_s:.2f} s" for delay_s in trial.delays_s if delay_s > OFF_WITHIN_S]
            if wrong:
                faults = [
                    (each.kind, each.outage, round(each.after_s, 3), round(each.lasts_s, 2))
                    for each in trial.faults
                ]
                print(f"{folder}: {how}, {faults}: {', '.join(wrong)}", flush=True)
            else:
                shutil.rmtree(folder)
    return counts, delays_s


def main(trials=1650, first=0):
    root = Path(tempfile.mkdtemp(prefix="gridbench-faults-")).resolve()
    os.environ[FOLDER_VARIABLE] = str(root / "latches")
    numbers = range(first, first + trials)
    with ProcessPoolExecutor(LANES, multiprocessing.get_context("spawn")) as pool:
        results = list(
            pool.map(lane, [numbers[start::LANES] for start in range(min(LANES, trials))], [root] * LANES)
        )
    counts = sum((counts for counts, _ in results), Counter())
    delays_s = sorted(delay_s for _, delays_s in results for delay_s in delays_s)
    print(
        f"{trials} trials:",
        ", ".join(f"{name} {counts[name]}" for name in sorted(counts.keys() - MUST_BE_ZERO)),
    )
    print("Targets of 0:", ", ".join(f"{name} {counts[name]}" for name in MUST_BE_ZERO))
    late = sum(delay_s > OFF_WITHIN_S for delay_s in delays_s)
    print(
        f"{len(delays_s)} faults struck a live bench. From reachable to off: "
        f"median {statistics.median(delays_s or [0]):.2f} s, at most {max(delays_s, default=0):.2f} s; "
        f"{late} past the target of {OFF_WITHIN_S:g} s"
    )
    return int(bool(late or any(counts[name] for name in MUST_BE_ZERO)))


if __name__ == "__main__":
    from benchmarks.faults.__main__ import main  # so that other processes can find `lane`

    sys.exit(main(*map(int, sys.argv[1:])))
