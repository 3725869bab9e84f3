"""Takes possession of a bench, without switching anything on."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from harness.benches.controller_site import ControllerSite
from harness.benches.custody import Custody, new_record
from harness.benches.file import BenchDefinition
from harness.benches.lock import locked
from harness.benches.owner import TOLERANT_SCHEDULE
from harness.benches.recovery import Recovery
from sequences.live.bench import Bench
from sequences.live.shutdown import ShutdownFailed


@dataclass(frozen=True)
class OpenBench:
    definition: BenchDefinition
    bench: Bench
    custody: Custody | None
    seeds: dict[str, int]
    # A user's controller behind the stand-ins.
    controller: ControllerSite | None = None


@contextmanager
def open_bench(definition: BenchDefinition, purpose: str, guarded: bool = False) -> Iterator[OpenBench]:
    """`purpose` tells whoever finds the bench locked what it is doing. To go live, it has to be `guarded`."""
    with ExitStack() as held:
        custody, seeds, controller = None, {}, None
        if definition.simulation:
            # These stand-ins are this process's own and die with it: they need no lock, latch or guardian.
            stand_ins = held.enter_context(definition.simulation.stand_ins())
            bench, seeds = definition.build(stand_ins.instruments), stand_ins.seeds
            controller = definition.controller
        else:
            bench = definition.build()
            held.enter_context(locked(definition.resources(bench), purpose))
        held.enter_context(closing(bench))
        if guarded and not definition.simulation:
            recovery = Recovery(definition, bench)
            recovery.refuse_if_latched(os.environ.get(TOLERANT_SCHEDULE))
            custody = held.enter_context(Custody(definition, recovery.latch, new_record(purpose)))
            custody.start_guardian()
        try:
            yield OpenBench(definition, bench, custody, seeds, controller)
        except ShutdownFailed as failed:
            # Of a bench that was found on.
            if custody:
                custody.raise_alarm(failed.problems)
            raise


@contextmanager
def open_recovery(definition: BenchDefinition, purpose: str) -> Iterator[Recovery]:
    with open_bench(definition, purpose) as opened:
        yield Recovery(definition, opened.bench)
