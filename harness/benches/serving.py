"""Runs a virtual bench for other processes, which treat it as real instruments."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import tomli_w

from analysis.errors import InputError
from harness.benches.file import BenchDefinition
from harness.benches.latch import Latch

if TYPE_CHECKING:
    from instruments.virtual.bench import VirtualBench

SERVED = "# Written by `gridbench bench serve`, and valid while that runs.\n"


@contextmanager
def serving(definition: BenchDefinition, path: Path, realtime: bool = False) -> Iterator["VirtualBench"]:
    """Writes the bench file by which the stand-ins are reached."""
    if definition.simulation is None:
        raise InputError(
            f"{definition.path} is not a virtual bench. Give a bench file with a [virtual] table"
        )
    if path.exists() and not path.read_bytes().startswith(SERVED.strip().encode()):
        raise InputError(f"{path} exists and was not written by `bench serve`, so it is not overwritten")
    with definition.simulation.stand_ins(realtime) as stand_ins:
        # A latch lasts as long as its stand-ins do. Others may have had these ports before, or get them next.
        latch = Latch(definition.build(stand_ins.instruments).resources)
        latch.clear()
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(SERVED + tomli_w.dumps(definition.served(stand_ins.instruments)), encoding="utf-8")
        # Whole or not at all: another process may be waiting for it to appear.
        draft.replace(path)
        try:
            yield stand_ins
        finally:
            latch.clear()


def restart_failed_controller(definition: BenchDefinition, stand_ins: "VirtualBench") -> str | None:
    """Returns its failure. To the other processes, the device has stopped as after a trip."""
    controller = definition.controller
    if not (controller and (failure := controller.failure)):
        return None
    with stand_ins.plant.lock:
        for unit in stand_ins.plant.units:
            unit.set_running(False)
        controller.restart()
    return failure
