"""Works out a run's checks from its folder alone."""

import pkgutil
from dataclasses import replace

from analysis.errors import InputError
from analysis.judging.checks import Check
from analysis.judging.codes import Code
from harness.assessment.kinds import KINDS, PLAIN
from harness.assessment.result import Assessment, Result
from harness.configuration.code_file import marked_if_edited
from harness.storage.run_folder import RunFolder, StepRecord

_NOT_JUDGED = {
    "not run": "the step was not run",
    "fault": "the step did not finish: {}",
    "changed": "the step is not as it was recorded: {}",
}


def assess_step(folder: RunFolder, step: StepRecord) -> Assessment:
    """A step that is not done, or whose captures cannot be used, is inconclusive."""
    kind = KINDS.get(step.kind, PLAIN)
    if step.status == "done":
        try:
            findings = pkgutil.resolve_name(kind.assess)(folder, step)
            return Assessment(step.name, step.kind, findings.checks, findings, record=step)
        except (InputError, OSError) as error:
            problem = str(error)
        except Exception as error:
            # One step's data must not cost the run its report, or stop a live bench.
            problem = f"the analysis failed: {type(error).__name__}: {error}"
    else:
        problem = _NOT_JUDGED[step.status].format(step.error)
    code = step.code.name if step.code else step.name
    element = step.requirement.element if step.requirement else step.kind
    check = Check(code, element, kind.domain, "inconclusive", None, None, problem)
    return Assessment(step.name, step.kind, (check,), None, problem, step)


def assess_run(folder: RunFolder, code: Code | None = None) -> Result:
    """With a code, the scans and steps are judged by it in place of those that the run was made for."""
    changes = folder.changes()
    recorded = folder.steps(changes)
    if folder.manifest.format_version == 1:  # It took an edited code's name on trust.
        recorded = [replace(step, code=step.code and marked_if_edited(step.code)) for step in recorded]
    steps = [_under(code, step) if code and step.kind in ("scan", "step") else step for step in recorded]
    if code and not any(step.code == code for step in steps):
        raise InputError(f"{folder.path} has no scan or step test for any requirement of {code.name}")
    codes = {step.code.model_dump_json(): step.code for step in steps if step.code}
    provenance = folder.provenance
    return Result(
        f"{provenance.device}: {provenance.sequence}",
        provenance.rating,
        tuple(assess_step(folder, step) for step in steps),
        tuple(codes.values()),
        provenance.tolerances,
        provenance=provenance,
        virtual=provenance.virtual,
        faults=(
            *(f"Before the run was resumed: {fault}" for fault in folder.earlier_faults()),
            *folder.faults(),
        ),
        digest=None if any(change.spoils == "run" for change in changes) else folder.digest(),
        changes=tuple(map(str, changes)),
        was_shut_down=folder.was_shut_down(),
    )


def _under(code: Code, step: StepRecord) -> StepRecord:
    if step.requirement is None:
        return replace(step, code=code)
    requirement = code.requirement(step.requirement.element)
    return replace(step, code=code if requirement else None, requirement=requirement)
