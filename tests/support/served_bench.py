"""A virtual bench in this process, with a bench file by which a runner or its guardian can reach it."""

import contextlib
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import tomli_w

from harness.benches.file import load_bench
from harness.benches.serving import serving
from harness.configuration import builtin, toml_file
from harness.system.processes import python_module
from instruments.virtual.bench import VirtualBench

# A short scan that brackets ERCOT's bands.
QUICK_SCAN = {
    "kind": "scan",
    "code": "ercot",
    "element": "Q/V",
    "mode": "fixed",
    "tones_hz": [2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 9.0, 11.0, 14.0, 18.0, 22.0, 26.0],
}


def write_toml(path, table):
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
    return path


def virtual_bench_file(folder, limits=None, **virtual):
    table = toml_file.read_table(builtin.find("benches", "virtual"))
    table["virtual"] |= virtual
    table["limits"] |= limits or {}
    return write_toml(folder / "virtual-bench.toml", table)


@dataclass
class Served:
    bench: VirtualBench
    file: Path

    def state(self):
        return self.bench.state()

    def wait_until_off(self):
        wait_for(lambda: self.state().is_off)


@contextlib.contextmanager
def served_bench(folder, limits=None, **virtual):
    definition = load_bench(virtual_bench_file(folder, limits, **virtual))
    (folder / "bench.toml").unlink(missing_ok=True)
    with serving(definition, folder / "bench.toml") as bench:
        yield Served(bench, folder / "bench.toml")


def start_gridbench(*arguments):
    module = python_module("harness", *map(str, arguments))
    return subprocess.Popen(**module, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(condition, patience_s=200):
    deadline_s = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline_s, "gave up waiting"
        time.sleep(0.005)


def committed_samples(path):
    """By plain h5py. Sensor noise makes every real row differ from the zeros of an unwritten one."""
    with h5py.File(path, "r") as capture:
        samples = capture["samples"][: capture["count"][()]]
        assert np.isfinite(samples).all()
        assert samples.any(axis=1).all()
        return samples, len(capture["samples"])
