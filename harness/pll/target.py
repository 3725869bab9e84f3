"""Reaches the DSP of a bench, without powering anything up."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from analysis.errors import InputError
from harness.benches.file import BenchDefinition, load_bench
from harness.benches.opening import open_bench
from instruments.dsp.driver import Dsp
from sequences.live.bench import Bench


@contextmanager
def open_target(bench: str | Path | BenchDefinition, purpose: str) -> Iterator[tuple[Dsp, Bench]]:
    definition = bench if isinstance(bench, BenchDefinition) else load_bench(bench)
    if not isinstance(definition.build().roles.get("target"), Dsp):
        raise InputError(
            f"{definition.path} has no instrument with the driver dsp; the bench virtual-gfl has one"
        )
    with open_bench(definition, purpose) as opened:
        yield opened.bench.roles["target"], opened.bench
