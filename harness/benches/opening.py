"""Takes possession of a bench, without connecting to it or switching anything on."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from harness.benches.file import BenchDefinition
from harness.benches.guardian import Guardian
from harness.benches.lock import locked
from sequences.bench import Bench


@dataclass(frozen=True)
class OpenBench:
    definition: BenchDefinition
    bench: Bench
    guardian: Guardian | None
    seeds: dict[str, int]


@contextmanager
def open_bench(definition: BenchDefinition, purpose: str, guarded: bool = False) -> Iterator[OpenBench]:
    """`purpose` tells whoever finds the bench locked what it is doing."""
    with ExitStack() as held:
        guardian, seeds = None, {}
        if definition.simulation:
            # These stand-ins are this process's own and die with it, so they need no lock and no guardian.
            stand_ins = held.enter_context(definition.simulation.stand_ins())
            bench, seeds = definition.build(stand_ins.instruments), stand_ins.seeds
        else:
            bench = definition.build()
            held.enter_context(locked(bench.resources, purpose))
            if guarded:
                guardian = held.enter_context(Guardian(definition))
        with closing(bench):
            yield OpenBench(definition, bench, guardian, seeds)
