"""Takes an earlier run as the baseline of one that is about to start, or says why it cannot be."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.judging.codes import LABELS
from harness.assessment.baseline import BASELINE, Baseline
from harness.assessment.regression import hold_against
from harness.assessment.run import assess_run, repeatable_values
from harness.assessment.tolerance import Tolerances
from harness.benches.file import BenchDefinition
from harness.runs.sequence_file import Sequence
from harness.storage.evidence.layout import INPUTS, MANIFEST
from harness.storage.evidence.manifest import read_manifest
from harness.storage.run_folder import RunFolder, StepEntry

# These describe a code, and change no figure.
_WORDING = LABELS | {"choices"}


@contextmanager
def _refusing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the baseline {path} cannot be compared with this run: {error}") from error


def load_baseline(
    path: Path, tolerances: Iterable[str], sequence: Sequence, definition: BenchDefinition
) -> Baseline:
    """Its figures are worked out afresh from its captures, so that both runs get the same analysis."""
    allowed = Tolerances(tolerances)
    with _refusing(path):
        folder = RunFolder(path)
        for difference in _differences(
            folder.provenance.rating.model_dump(), definition.file.rating.model_dump()
        ):
            raise InputError(f"it has another rating: {difference}")
        _refuse_other_steps(folder, sequence)
        result = assess_run(folder, with_baseline=False)
        for change in result.changes:
            raise InputError(f"it is not as it was recorded: {change}")
        for step in result.steps:
            if step.record and step.record.status not in ("done", "not tested"):
                raise InputError(f"it is unfinished, at {step.name}: {step.problem}")
        if not result.was_shut_down:
            raise InputError("it is unfinished: its journal has no confirmed shutdown")
        baseline = Baseline(
            folder=path.resolve().name,
            digest=result.digest,
            provenance=folder.provenance,
            values=tuple(repeatable_values(folder, result.steps)),
            in_doubt=tuple(step.name for step in result.steps if step.is_in_doubt),
            tolerances=allowed.texts,
        )
        # Held against itself, it also shows a tolerance in the wrong unit.
        if not hold_against(baseline, baseline.values, (), same_sensors=True).moves:
            raise InputError("it has no margin, figure or check")
    if definition.simulation:
        refuse_other_world(baseline, virtual=True)
    return baseline


def refuse_other_world(baseline: Baseline, virtual: bool) -> None:
    """Stand-ins that another process serves show themselves only once they are connected."""
    worlds = {True: "simulated", False: "measured on hardware"}
    with _refusing(baseline.folder):
        if baseline.provenance.virtual != virtual:
            raise InputError(f"it was {worlds[not virtual]}, and this run is {worlds[virtual]}")


def _refuse_other_steps(folder: RunFolder, sequence: Sequence) -> None:
    """The run may have further steps."""
    planned = {step.entry.name: step.entry for step in sequence.steps}
    for entry in folder.manifest.steps:
        if entry.name not in planned:
            raise InputError(f"it is of another sequence: this run has no step {entry.name!r}")
        for difference in _differences(_set_up(entry), _set_up(planned[entry.name])):
            raise InputError(f"its step {entry.name!r} has another code or set-up: {difference}")


def _set_up(entry: StepEntry) -> dict[str, Any]:
    # A step that has its own requirement is judged by no other part of the code.
    code = {"name": entry.code["name"]} if entry.code and entry.requirement else entry.code
    return entry.model_dump(mode="json", include={"kind", "p_pu", "q_pu", "requirement", "settings"}) | {
        "code": code
    }


def _differences(old: Any, new: Any, where: str = "") -> Iterator[str]:
    """A key that only one of them has comes from another version of gridbench, unless a user named it."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        is_users = "arguments" in where.split(".")
        for key in {**old, **new}:
            if is_users or (key in old and key in new and key not in _WORDING):
                yield from _differences(old.get(key), new.get(key), f"{where}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _differences(*pair, f"{where}[{number}]")
    elif old != new:
        yield f"{where} was {old!r:.60}, and is {new!r:.60}"


def baseline_of_test(path: Path, test: str) -> Path:
    """`path` is one run, or a folder of pytest's runs.

    Runs that had a baseline of their own come last. So a regression does not become the next night's norm.
    """
    if (path / MANIFEST).exists():
        return path
    started: dict[Path, str] = {}
    for run in (manifest.parent for manifest in path.glob(f"*/{MANIFEST}")):
        with suppress(InputError):
            if (provenance := read_manifest(run).provenance).record.test == test:
                started[run] = provenance.started
    if not started:
        raise InputError(
            f"the baseline {path} has no run of {test}. Make one with --bench-out and no --baseline"
        )
    runs = sorted(started, key=lambda run: (datetime.fromisoformat(started[run]), run.name))
    references = [run for run in runs if not (run / INPUTS / BASELINE).exists()]
    return references[-1] if references else runs[0]
