"""The speed of the bench `simulation` and of its jobs, and of a second run on the bench `virtual`.

Each is timed from the command to its report, in a process of its own. It needs two idle cores, Git and Dask.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import psutil

from benchmarks.controller_loop import EXAMPLE, built
from harness import run_sequence
from harness.storage.run_folder import RunFolder
from tests.support.served_bench import write_toml

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "e9d28fa"
CAMPAIGN = "miso-campaign"
MAP = {"sequence": CAMPAIGN, "parameters": {"rc_pu": [0.01, 0.02]}}
ROUNDS = 3


class Took(NamedTuple):
    wall_s: float
    # With that of its workers. Windows does not tell it.
    cpu_s: float

    def __str__(self):
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} s of CPU)"


def timed(*arguments, out, tree=ROOT):
    def children_s():
        times = psutil.Process().cpu_times()
        return times.children_user + times.children_system

    wall_s, cpu_s = time.perf_counter(), children_s()
    command = [sys.executable, "-m", "harness", "run", *map(str, arguments), "--out", out]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False)
    if not (out / "report.html").exists() or done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    return Took(time.perf_counter() - wall_s, children_s() - cpu_s)


def outcome(out):
    """Every sample and every figure, without the time at which they were made."""
    result = json.loads((out / "result.json").read_bytes())
    del result["digest"], result["checksum"], result["record"], result["provenance"]["started"]
    steps = RunFolder(out).steps()
    return result, [each.samples[:].tobytes() for step in steps for each in step.recordings()]


def say(text, is_met):
    print(f"{'ok  ' if is_met else 'MISS'} {text}", flush=True)
    return is_met


def bits(is_same):
    return "The results are the same" if is_same else "The results DIFFER"


def quickest(scratch, **runs):
    """Each run's best of several rounds. They take turns, since a PC's speed drifts."""
    rounds = [
        [run(out=scratch / f"{name}-{number}") for name, run in runs.items()] for number in range(ROUNDS)
    ]
    return [min(each) for each in zip(*rounds, strict=True)]


def second_run(scratch):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(old := scratch / "release", filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", old], check=True)
    run = partial(timed, "ercot", "--bench", "virtual")
    first = run(out=scratch / "first")
    before, second = quickest(scratch, before=partial(run, tree=old), second=run)
    share = second.wall_s / before.wall_s
    yield say(
        f"run ercot --bench virtual: {FIRST_RELEASE} takes {before}. With both directions of each jump, a "
        f"first run now takes {first}, and a second {second}: {share:.2f} of it (at most 0.5)",
        share <= 0.5,
    )


def with_jobs(scratch, title, *arguments):
    """The first round also compiles."""
    run = partial(timed, *arguments, "--bench", "simulation", "--jobs")
    alone, both = quickest(scratch, alone=partial(run, 1), both=partial(run, 2))
    bench_s = RunFolder(scratch / "alone-0").bench_time_s()
    speed, gain = bench_s / alone.wall_s, alone.wall_s / both.wall_s
    yield say(f"{title}: {bench_s:.0f} s in {alone}, {speed:.1f} times real time (at least 10)", speed >= 10)
    is_same = outcome(scratch / "alone-0") == outcome(scratch / "both-0")
    yield say(
        f"With two jobs: {both}, {gain:.2f} times quicker (at least 1.6). {bits(is_same)}",
        gain >= 1.6 and is_same,
    )


def campaign(scratch):
    from distributed import Client, LocalCluster

    yield from with_jobs(scratch, CAMPAIGN, CAMPAIGN)
    with (
        LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        run_sequence(CAMPAIGN, bench="simulation", out=scratch / "dask", jobs=-1)
        tasks = cluster.scheduler.n_tasks
    is_same = outcome(scratch / "alone-0") == outcome(scratch / "dask")
    yield say(f"On a Dask cluster on loopback, in {tasks} tasks. {bits(is_same)}", is_same and tasks > 1)


def controller(scratch):
    built(scratch, "example", EXAMPLE / "inverter.c")
    device = "--device", scratch / "example.toml"
    yield from with_jobs(scratch, f"{CAMPAIGN} with the example in C", CAMPAIGN, *device)


def mapped(scratch):
    yield from with_jobs(scratch, f"{CAMPAIGN} at two points of a map", write_toml(scratch / "map.toml", MAP))


def main():
    parts = {part.__name__: part for part in (second_run, campaign, controller, mapped)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["GRIDBENCH_CACHE_DIR"] = str(Path(scratch, "cache"))
        wanted = [part for name, part in parts.items() if only in (None, name)]
        met = [each for part in wanted for each in part(Path(tempfile.mkdtemp(dir=scratch)))]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
