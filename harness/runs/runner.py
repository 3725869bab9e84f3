"""Runs a sequence on a bench, into a run folder."""

import hashlib
import platform
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from harness.assessment import Result, write_results
from harness.assessment.writing import REPORT
from harness.benches.file import BenchDefinition
from harness.benches.opening import OpenBench, open_bench
from harness.runs.plan import plan_steps, within_active_range
from harness.runs.routine import NO_ROUTINE, Routine, calibration_warnings
from harness.runs.sequence_file import Sequence
from harness.runs.simulated_steps import SimulatedSteps
from harness.runs.status import RunStatus, followed
from harness.runs.steps import run_steps
from harness.storage.evidence.lab_record import LabRecord
from harness.storage.journal import now
from harness.storage.json_text import to_json
from harness.storage.run_folder import Manifest, Provenance, RunFolder, refuse_if_used
from harness.system.one_thread import one_thread_for_algebra
from instruments.roles import any_virtual
from sequences.live.power_up import identify, off_if_refused
from sequences.live.run_events import Emit

LIBRARIES = ("gridbench", "numpy", "scipy", "h5py", "nidaqmx", "pyvisa")
# For the journal, the results and the report.
SPARE_BYTES = 4_000_000
# As joblib has it.
EVERY_CORE = -1


@dataclass(frozen=True)
class Run:
    """A finished run. Its folder holds `result.json` and `report.html`."""

    folder: RunFolder
    result: Result

    @property
    def report(self) -> Path:
        return self.folder.path / REPORT

    def _repr_html_(self) -> str:
        return self.result._repr_html_()


@one_thread_for_algebra()
def execute(
    sequence: Sequence,
    definition: BenchDefinition,
    out: Path,
    say: Callable[[str], None],
    resume: bool = False,
    on_event: Emit | None = None,
    jobs: int | None = None,
    routine: Routine = NO_ROUTINE,
) -> Run:
    """What can be refused is refused before the first connection, or else before anything is on."""
    check_jobs(jobs, definition)
    ideal = definition.ideal
    plans = plan_steps(sequence, definition)
    remaining = list(range(len(plans)))
    fingerprints = _fingerprints(sequence, definition)
    folder = None
    if resume:
        folder = RunFolder(out)
        remaining = folder.steps_to_resume()
        for what, digest in fingerprints.items():
            if folder.manifest.fingerprints.get(what) != digest:
                raise InputError(f"the {what} has changed since {out} was started, so it cannot be resumed")
        has_new_record, routine = bool(routine.given), routine.resuming(folder)
        if not remaining and folder.was_shut_down():
            if has_new_record:
                say(f"{out} is finished, so its record stays as it is.")
            return Run(folder, write_results(folder))
    else:
        refuse_if_used(out)
    _require_space(out, sum(plans[index].disk_bytes for index in remaining) + SPARE_BYTES)
    for warning in calibration_warnings(definition):
        say(warning)

    started = False
    try:
        with _opened(definition, f"{sequence.name} into {out}") as opened:
            identities = ideal.identities if ideal else identify(opened.bench, say)
            if opened.controller:
                identities["controller"] = opened.controller.device.identity
            with off_if_refused(opened.bench, say):
                if folder and identities != folder.provenance.identities:
                    raise InputError(f"the instruments are not those that {out} was started with")
                plans = within_active_range(sequence, plans, opened.bench)
                record = routine.record_of(opened, identities)
            to_do = {index: plans[index] for index in remaining if not plans[index].not_tested}
            if folder is None:
                provenance = _provenance(sequence, opened, identities, record)
                entries = tuple(plan.step.entry for plan in plans)
                manifest = Manifest(
                    provenance=provenance,
                    fingerprints=fingerprints,
                    steps=entries,
                    own_kinds=sequence.own_kinds,
                )
                folder = RunFolder.create(out, manifest, definition.inputs | sequence.inputs | routine.inputs)
            folder.begin_session(identities=identities, versions=_versions(), record=record.model_dump())
            started = True
            status = RunStatus(
                title=f"{definition.device_name}: {sequence.name}", virtual=folder.provenance.virtual
            )
            with followed(out, status, on_event, say) as emit:
                if ideal:
                    assessed = SimulatedSteps(ideal, folder, to_do, say, emit).run(jobs or 1)
                else:
                    assessed = run_steps(opened, folder, to_do, say, emit)
    except BaseException:
        if folder and started and folder.journal.exists():
            # What was finished is still worth a report. Nothing that goes wrong here may hide the fault.
            with suppress(Exception):
                write_results(folder)
            with suppress(OSError):
                say(f"The run was cut short. To continue it, add: --out {out} --resume")
        raise
    return Run(folder, write_results(folder, assessed))


def check_jobs(jobs: int | None, definition: BenchDefinition) -> None:
    if jobs is None:
        return
    if not isinstance(jobs, int) or (jobs < 1 and jobs != EVERY_CORE):
        raise InputError(f"jobs is 1 or more, or {EVERY_CORE} for every core, and not {jobs!r}")
    if definition.ideal is None:
        raise InputError(
            f"jobs are for the bench simulation alone: {definition.name} has one device, which takes the "
            "steps in turn. Leave them out"
        )


def _opened(definition: BenchDefinition, purpose: str) -> AbstractContextManager[OpenBench]:
    """A simulation has nothing to open, since each step makes a plant of its own."""
    if definition.ideal:
        return nullcontext(OpenBench(definition, definition.build(), None, {}))
    return open_bench(definition, purpose, guarded=True)


def _require_space(out: Path, needed_bytes: int) -> None:
    existing = next(path for path in (out.resolve(), *out.resolve().parents) if path.exists())
    if (free_bytes := shutil.disk_usage(existing).free) < needed_bytes:
        raise InputError(
            f"the run may need {needed_bytes / 1e6:.0f} MB, and {existing} has {free_bytes / 1e6:.0f} MB free"
        )


def _fingerprints(sequence: Sequence, definition: BenchDefinition) -> dict[str, str]:
    """Of what the files mean, so that a new comment or line ending changes nothing."""

    def digest(meaning: Any, inputs: Mapping[str, bytes]) -> str:
        sources = [
            content.decode("latin-1").splitlines() for name, content in inputs.items() if name.endswith(".py")
        ]
        return hashlib.sha256(to_json([meaning, sources]).encode()).hexdigest()

    steps = [(step.entry.model_dump(), step.on_failure) for step in sequence.steps]
    return {
        "bench": digest(definition.meaning(), definition.inputs),
        "sequence": digest([sequence.is_campaign, steps], sequence.inputs),
    }


def _versions() -> dict[str, str]:
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.release()}"}
    return {name: metadata.version(name) for name in LIBRARIES} | system


def _provenance(
    sequence: Sequence, opened: OpenBench, identities: dict[str, str], record: LabRecord
) -> Provenance:
    definition, notes = opened.definition, opened.bench.report_notes
    if definition.ideal:
        notes = definition.ideal.report_notes
    elif opened.controller:
        notes = notes | {"controller": list(opened.controller.device.remarks)}
    return Provenance(
        started=now(),
        sequence=sequence.name,
        bench=definition.name,
        device=definition.device_name,
        notes=definition.file.notes,
        virtual=any_virtual(*identities.values()),
        rating=definition.file.rating,
        tolerances=definition.file.sensors,
        identities=identities,
        instrument_notes=notes,
        versions=_versions(),
        seeds=opened.seeds,
        record=record,
        simulated=definition.ideal.simulated if definition.ideal else None,
    )
