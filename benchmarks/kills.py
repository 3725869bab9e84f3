"""Kills the runner at random moments. No committed sample may be lost, and no output left on.

python -m benchmarks.kills [COUNT]
"""

import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
import zlib
from pathlib import Path

import h5py

from harness import capture_file
from harness.assessment import assess_run, writing
from harness.benches.file import load_bench
from harness.benches.lock import locked
from harness.run_folder import MANIFEST, RunFolder
from harness.runs.api import run_sequence
from tests.support.served_bench import QUICK_SCAN, served_bench, wait_for, write_toml

OFF_WITHIN_S = 2.0


def runner(sequence, bench, out, witness):
    """Tells the witness of each commit as soon as it is made."""
    append = capture_file.CaptureWriter.append

    def witnessed(writer, rows):
        first = writer.count
        append(writer, rows)
        witness.send((writer.path, first, writer.count, zlib.crc32(rows.astype("<f4").tobytes())))

    capture_file.CaptureWriter.append = witnessed
    writing.write_report = lambda result, path: None
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the guardian's notices
    run_sequence(sequence, bench=bench, out=out)


def lost_blocks(commits):
    lost = 0
    for path, first, end, checksum in commits:
        with h5py.File(path, "r") as capture:
            lost += (
                capture["count"][()] < end or zlib.crc32(capture["samples"][first:end].tobytes()) != checksum
            )
    return lost


def one_run(context, served, sequence, out, kill_after_s):
    """Returns how long the run lasted, its commits, and how long after the kill the relay opened."""
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=runner, args=(sequence, served.file, out, sender))
    process.start()
    sender.close()
    wait_for((out / MANIFEST).exists)
    started_s = time.monotonic()
    process.join(kill_after_s)
    killed_s = time.monotonic()
    process.kill()
    process.join()
    # The guardian holds these until its work is done.
    with locked(
        (f"the guardian of {name}" for name in load_bench(served.file).build().resources), "kills", 60
    ):
        opened_s = served.state().relay_opened_monotonic_s or 0.0
    commits = []
    try:
        while True:
            commits.append(receiver.recv())
    except EOFError:
        return killed_s - started_s, commits, opened_s - killed_s


def main(count):
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["__main__", "instruments.nidaq", "instruments.ametek", "sequences.scan"])
    moments = random.Random(1)
    left_on = lost = blocks = unopened = wrong_verdicts = 0
    delays_s = []
    with (
        tempfile.TemporaryDirectory() as name,
        served_bench(Path(name), {"heartbeat_s": 10.0}, watchdog=False, one_connection=True) as served,
    ):
        sequence = write_toml(Path(name) / "scans.toml", {"steps": [QUICK_SCAN | {"repeats": 2}]})
        whole_s = one_run(context, served, sequence, Path(name) / "undisturbed", None)[0]
        for number in range(count):
            out = Path(name) / str(number)
            _, commits, delay_s = one_run(context, served, sequence, out, moments.uniform(0, whole_s))
            left_on += not served.state().is_off
            delays_s += [delay_s] * (delay_s > 0)
            blocks, lost = blocks + len(commits), lost + lost_blocks(commits)
            unopened += sum(not h5py.is_hdf5(path) for path in out.rglob("*.h5"))
            for step in assess_run(RunFolder(out)).steps:
                expected = "pass" if step.record.status == "done" else "inconclusive"
                wrong_verdicts += step.checks[0].verdict != expected
            shutil.rmtree(out)
    print(f"{count} kills, {len(delays_s)} of them with the relay closed; {blocks} commits checked")
    print(f"outputs left on: {left_on}; commits lost: {lost} (targets 0)")
    print(f"files that do not open: {unopened}; wrong verdicts: {wrong_verdicts} (targets 0)")
    print(f"from kill to relay open: at most {max(delays_s):.2f} s (target {OFF_WITHIN_S:g} s)")
    return int(bool(left_on or lost or unopened or wrong_verdicts or max(delays_s) > OFF_WITHIN_S))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 200))
