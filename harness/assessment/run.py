"""Works out a run's checks from its folder alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from analysis.errors import InputError
from analysis.judging.checks import Check, overall
from analysis.judging.codes import Code, Requirement
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances
from harness.assessment.baseline import Baseline
from harness.assessment.regression import AgainstBaseline, hold_against
from harness.assessment.result import Result
from harness.assessment.run_record import RunRecord
from harness.assessment.step import Assessment
from harness.assessment.stored_tests import StoredTests, Test
from harness.assessment.tracked import Tracked, with_repeatability
from harness.storage.capture_file import read_log
from harness.storage.run_folder import RunFolder, StepRecord
from sequences.findings import Evidence, Findings

_NOT_JUDGED = {
    "not run": "the step was not run",
    "not tested": "not tested: {}",
    "fault": "the step did not finish: {}",
    "changed": "the step is not as it was recorded: {}",
}


def _sensors(folder: RunFolder) -> SensorTolerances:
    simulated = folder.provenance.simulated
    return simulated.numerical_error if simulated else folder.provenance.tolerances


def _evidence(
    folder: RunFolder, step: StepRecord, test: Test, sensors: SensorTolerances
) -> Evidence[Requirement]:
    return Evidence(
        step.name,
        folder.provenance.rating,
        sensors,
        step.recordings(),
        test.code,
        test.requirement,
        step.settings,
        step.details,
        [read_log(path) for path in step.logs],
        step.device_failure,
        step.device_failure_cause,
    )


def assess_step(
    folder: RunFolder, step: StepRecord, test: Test | None = None, sensors: SensorTolerances | None = None
) -> Assessment:
    """A step that is not done, or whose captures cannot be used, is inconclusive."""
    test = test or StoredTests(folder).of(step)
    findings, problem = None, ""
    if step.status == "done" and step.device_failure and not step.captures:
        problem = "the device failed before anything was recorded"
    elif step.status == "done":
        try:
            findings = test.kind.assess(_evidence(folder, step, test, sensors or _sensors(folder)))
            if not isinstance(findings, Findings):
                raise TypeError(f"assess returned {findings!r:.40}, and not Findings")
            checks = list(findings.checks)
        except (InputError, OSError) as error:
            problem = str(error)
        except (Exception, SystemExit) as error:
            # One step's data must not cost the run its report, or stop a live bench.
            problem = f"the analysis failed: {type(error).__name__}: {error}"
    else:
        problem = _NOT_JUDGED[step.status].format(step.error)
    if problem:
        findings, checks = None, [_undecided(step, test, problem)]
    elif not checks and test.requirement and test.kind.name in test.requirement.tests:
        checks = [_undecided(step, test, f"the {test.kind.title} made no check of the requirement")]
    is_named = findings and findings.names_device_failure and overall(checks) == "fail"
    if step.device_failure and not is_named:
        failed = _undecided(step, test, step.device_failure)
        checks.insert(
            0, replace(failed, element="stays connected", quantity="stays connected", verdict="fail")
        )
    return Assessment(step.name, test.kind, (*_made_on_the_bench(step), *checks), findings, problem, step)


def _undecided(step: StepRecord, test: Test, reason: str) -> Check:
    kind, code, requirement = test
    check = Check(
        code.name if code else step.name, kind.name, kind.domain, "inconclusive", None, None, reason
    )
    if requirement is None:
        return check
    title = requirement.title(kind.name)
    return replace(check, element=requirement.name, requirement=title, clause=requirement.clause)


def _made_on_the_bench(step: StepRecord) -> Iterator[Check]:
    """By `rig.check`."""
    yield from (measurement.judged(step.name) for measurement in step.measurements)
    if step.status == "done":
        # The fault that cut that attempt short may have been the cause, so it is no proof of a fail either.
        for check in (failure.judged(step.name) for failure in step.earlier_failures):
            reason = f"in an attempt that was cut short, {check.reason}"
            yield replace(check, verdict="inconclusive", reason=reason)


def repeatable_values(
    folder: RunFolder, steps: Sequence[Assessment], trust_code: bool = False
) -> Iterator[Tracked]:
    stored, are_exact = StoredTests(folder, trust_code), _sensors(folder) == EXACT_SENSORS

    def exactly(step: Assessment) -> list[Tracked]:
        if step.record and not are_exact:
            step = assess_step(folder, step.record, stored.of(step.record), EXACT_SENSORS)
        return step.tracked()

    for step in steps:
        yield from with_repeatability(step.tracked(), partial(exactly, step))


def _against_baseline(
    folder: RunFolder, steps: Sequence[Assessment], trust_code: bool
) -> AgainstBaseline | None:
    try:
        if (baseline := Baseline.kept_in(folder.path)) is None:
            return None
        return hold_against(
            baseline,
            list(repeatable_values(folder, steps, trust_code)),
            (step.name for step in steps if step.is_in_doubt),
            baseline.shares_sensors_with(folder.provenance),
        )
    except InputError as error:
        return AgainstBaseline(None, doubts=(str(error),))


def assess_run(
    folder: RunFolder,
    code: Code | None = None,
    trust_code: bool = False,
    known: Iterable[Assessment] = (),
    with_baseline: bool = True,
) -> Result:
    """With a code, the steps are judged by it in place of those that the run was made for.

    `trust_code` runs the file of a lab's own kind of test, as the folder keeps it. `known` are
    assessments made during the run. One stands if its step's record is still the same.
    """
    changes = folder.changes()
    steps, stored = folder.steps(changes), StoredTests(folder, trust_code)
    tests = [stored.of(step).under(code) if code else stored.of(step) for step in steps]
    if code and not any(test.code == code for test in tests):
        raise InputError(f"{folder.path} has no test for any requirement of {code.name}")
    made = {
        each.record.index: each for each in known if each.record and each.record == steps[each.record.index]
    }
    codes = {test.code.model_dump_json(): test.code for test in tests if test.code}
    provenance = folder.provenance
    assessed = tuple(
        made.get(step.index) or assess_step(folder, step, test)
        for step, test in zip(steps, tests, strict=True)
    )
    return Result(
        f"{provenance.device}: {provenance.sequence}",
        provenance.rating,
        assessed,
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
        record=RunRecord(folder.sittings()),
        # The baseline's margins are those to the run's own codes.
        baseline=_against_baseline(folder, assessed, trust_code) if with_baseline and not code else None,
    )
