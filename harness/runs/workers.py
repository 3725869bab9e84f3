"""Simulates, assesses and draws steps in other processes, which need share no disk with this one."""

import atexit
import gc
import io
import pickle
import sys
import tempfile
import traceback
import warnings
from collections.abc import Generator, Iterable
from concurrent.futures import BrokenExecutor
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle

from harness.assessment import Assessment, assess_step
from harness.assessment.stored_tests import Test
from harness.benches.ideal import IdealBench
from harness.reports.plots import drawn_ahead
from harness.runs.plan import StepPlan
from harness.runs.simulated_step import simulate_step
from harness.storage.evidence.layout import CAPTURES, Event
from harness.storage.journal import read_events
from harness.storage.run_folder import Manifest, RunFolder, StepRecord
from harness.system.one_thread import one_thread_for_algebra
from instruments.errors import BenchFault
from instruments.own_driver import OWN_MODULE_PREFIX

# The command waits for its workers to exit, and each would first search all its libraries for garbage.
atexit.register(gc.freeze)


@dataclass(frozen=True)
class StepOrder:
    """All that a worker needs."""

    index: int
    bench: IdealBench
    plan: StepPlan
    test: Test
    # Of a run with this one step.
    manifest: Manifest


@dataclass(frozen=True)
class StepDelivery:
    index: int
    events: list[Event]
    files: dict[str, bytes]
    # Its assessment, or the error that ends the run.
    pickled: bytes

    def put_into(self, folder: RunFolder) -> Assessment:
        """As if the step had been simulated there."""
        record, home = folder.adopt_step(self.index, self.events, self.files)
        outcome = _Unpickler(self.pickled, home).load()
        if isinstance(outcome, Exception):
            raise outcome
        assessment: Assessment = replace(outcome, record=record)
        return assessment


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Findings read their captures when they need them, so their paths have to move with the files."""

    def __init__(self, file: io.BytesIO, home: Path) -> None:
        super().__init__(file)
        self._home = home

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Exception) and type(value).__module__ != "builtins":
            # Without its __init__, which may take other arguments than it passes on.
            return type(value).__new__, (type(value), *value.args), vars(value)
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> str | None:
        return value.name if isinstance(value, Path) and value.parent == self._home else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, home: Path) -> None:
        super().__init__(io.BytesIO(pickled))
        self._home = home

    def persistent_load(self, name: str) -> Path:
        return self._home / name


def _assess_and_draw(folder: RunFolder, record: StepRecord, order: StepOrder) -> Assessment:
    assessment = assess_step(folder, record, order.test)
    # The report meets any error of a lab's own kind again, and says so in its place.
    with suppress(Exception):
        assessment.findings_dict()
        if (findings := assessment.findings) and not order.plan.step.entry.parameters:
            shown = list(findings.section([findings]))
            findings.plots = [drawn_ahead(plot) if plot in shown else plot for plot in findings.plots]
    return assessment


def _work(pickled_order: bytes) -> StepDelivery:
    order: StepOrder = pickle.loads(pickled_order)
    with (
        tempfile.TemporaryDirectory(prefix="gridbench-") as scratch,
        one_thread_for_algebra(),
        redirect_stdout(sys.stderr),  # What a step prints would spoil the command's JSON.
    ):
        folder = RunFolder.create(Path(scratch), order.manifest, {})
        outcome: Assessment | Exception
        try:
            outcome = _assess_and_draw(folder, simulate_step(order.bench, folder, 0, order.plan), order)
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            outcome = error
        (home,) = (folder.path / CAPTURES).iterdir()
        _Pickler(pickled := io.BytesIO(), home).dump(outcome)
        files = {path.name: path.read_bytes() for path in home.iterdir()}
        return StepDelivery(order.index, read_events(folder.journal), files, pickled.getvalue())


def delivered(orders: Iterable[StepOrder], jobs: int) -> Generator[StepDelivery, None, None]:
    """In the order of the steps, through the backend that joblib has been given."""
    from joblib import Parallel, delayed

    # No worker could import a lab's own kinds of test.
    for name in [name for name in sys.modules if name.startswith(OWN_MODULE_PREFIX)]:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    tasks = (delayed(_work)(cloudpickle.dumps(order)) for order in orders)
    deliveries = Parallel(jobs, return_as="generator", batch_size=1)(tasks)
    try:
        for delivery in deliveries:  # noqa: UP028
            yield delivery
    except BrokenExecutor as error:
        raise BenchFault("a worker's process was killed or crashed, perhaps for lack of memory") from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # It would remark on the steps that are dropped.
            deliveries.close()
