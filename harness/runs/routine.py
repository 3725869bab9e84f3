"""What a lab adds to a run: the particulars of its record, and a baseline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

from analysis.errors import InputError
from harness.assessment.baseline import BASELINE, Baseline
from harness.assessment.tolerance import Tolerances
from harness.benches.file import BenchDefinition
from harness.benches.opening import OpenBench
from harness.benches.record import read_record
from harness.configuration import toml_file
from harness.runs.baseline import load_baseline, refuse_other_world
from harness.runs.sequence_file import Sequence
from harness.storage.evidence.lab_record import LabRecord, Particulars, calibration_remarks
from harness.storage.run_folder import RunFolder
from instruments.roles import any_virtual

# Nobody can assume that these still hold when a run is resumed.
_OF_ONE_SESSION = ("operator", "ambient")


def record_from(pairs: Iterable[str]) -> dict[str, str]:
    """From the KEY=VALUE of a command line."""
    table = {}
    for key, equals, value in (pair.partition("=") for pair in pairs):
        if not equals:
            raise InputError(f"the record: write KEY=VALUE, such as operator=Ada, and not {key!r:.60}")
        if key in table:
            raise InputError(f"the record: {key:.60} is given twice")
        table[key] = value
    return table


def calibration_warnings(definition: BenchDefinition) -> list[str]:
    today = date.today().isoformat()
    return calibration_remarks(definition.file.equipment, today, today)


@dataclass(frozen=True)
class Routine:
    given: Mapping[str, str] = field(default_factory=dict)
    baseline: Baseline | None = None
    test: str = ""

    @classmethod
    def of(
        cls,
        sequence: Sequence,
        definition: BenchDefinition,
        record: Mapping[str, Any] | None = None,
        baseline: str | Path | None = None,
        tolerances: Iterable[str] = (),
        test: str = "",
    ) -> Self:
        """Refuses what it can, with no connection."""
        given = toml_file.validate(Particulars, dict(record or {}), "the record").model_dump(
            exclude_unset=True
        )
        stated = [tolerances] if isinstance(tolerances, str) else list(tolerances)
        if baseline is None and stated:
            raise InputError("a tolerance is for the comparison with a baseline, and there is none")
        loaded = None if baseline is None else load_baseline(Path(baseline), stated, sequence, definition)
        # pytest gives all its tests the same tolerances, and each test has only some of the values.
        if loaded and not test:
            Tolerances(stated).refuse_unknown(loaded.values)
        return cls(given, loaded, test)

    @property
    def inputs(self) -> dict[str, bytes]:
        return {BASELINE: self.baseline.to_bytes()} if self.baseline else {}

    def resuming(self, folder: RunFolder) -> Self:
        """A run keeps its baseline, and what it was given."""
        kept, asked = Baseline.kept_in(folder.path), self.baseline
        if asked and not (kept and (kept.digest, kept.tolerances) == (asked.digest, asked.tolerances)):
            raise InputError(
                f"{folder.path} was not started with this baseline and tolerance. A resumed run keeps its "
                "own: leave them out"
            )
        earlier = folder.sittings()[-1].record
        lasting = {key: value for key, value in earlier.given.items() if key not in _OF_ONE_SESSION}
        return replace(self, given={**lasting, **self.given}, test=earlier.test)

    def record_of(self, opened: OpenBench, identities: Mapping[str, str]) -> LabRecord:
        """Once the instruments have answered, and before anything is on."""
        if self.baseline:
            virtual = bool(opened.definition.simulation) or any_virtual(*identities.values())
            refuse_other_world(self.baseline, virtual)
        return read_record(opened, identities, self.given, self.test)


NO_ROUTINE = Routine()
