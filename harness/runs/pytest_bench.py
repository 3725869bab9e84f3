"""What the `bench` fixture gives a test."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pytest
from filelock import FileLock

from analysis.errors import InputError
from harness.assessment import Result
from harness.benches.file import BenchDefinition, load_bench
from harness.benches.owner import OWNER_PID
from harness.runs.baseline import baseline_of_test
from harness.runs.routine import Routine, record_from
from harness.runs.runner import Run, execute
from harness.runs.sequence_file import Sequence, load_sequence, sequence_from
from harness.runs.summary import check_lines
from harness.storage.run_folder import new_run_path
from instruments.errors import BenchCannot, BenchFault
from instruments.roles import Role


class BenchUnderTest:
    """Each call fails the test unless its verdict is `pass`. With `check=False` it only returns the run.

    A regression fails the test in either case. `record` starts as --bench-record, and a test may change it.
    """

    def __init__(self, definition: BenchDefinition, test: pytest.Item, out: Path, shared: Path) -> None:
        self.definition = definition
        self._test, self._out, self._shared = test, out, shared
        self.record = record_from(test.config.getoption("bench_record"))
        self._calls = 0

    def run(self, sequence: str | Path, *, check: bool = True) -> Run:
        """A built-in sequence, or a file whose path starts from the test's folder."""
        __tracebackhide__ = True
        return self._execute(lambda: load_sequence(sequence, self._test.path.parent), check)

    def scan(self, *, check: bool = True, **keys: Any) -> Run:
        """One scan, with the keys of a step in a sequence file."""
        __tracebackhide__ = True
        return self._one_step({"kind": "scan", **keys}, check)

    def step(self, *, check: bool = True, **keys: Any) -> Run:
        """One jump test, likewise."""
        __tracebackhide__ = True
        return self._one_step({"kind": "step", **keys}, check)

    def call(self, function: Callable[..., Any], *, check: bool = True, **keys: Any) -> Run:
        """One step of your own, `function(rig)`, likewise. The run keeps a copy of the test's file."""
        __tracebackhide__ = True

        def load() -> Sequence:
            step = {"kind": "python", "function": function, **keys}
            sequence = sequence_from({"steps": [step]}, self._test.path)
            sequence.keep(self._test.path, "test-")
            return sequence

        return self._execute(load, check)

    def _one_step(self, keys: dict[str, Any], check: bool) -> Run:
        __tracebackhide__ = True
        return self._execute(lambda: sequence_from({"steps": [keys]}, self._test.path), check)

    def _routine(self, sequence: Sequence) -> Routine:
        config, call = self._test.config, self._test.nodeid + f" #{self._calls}" * (self._calls > 1)
        if (baseline := config.getoption("bench_baseline")) is not None:
            baseline = baseline_of_test(config.invocation_params.dir / baseline, call)
        tolerances = config.getoption("bench_tolerances")
        return Routine.of(sequence, self.definition, self.record, baseline, tolerances, call)

    def _execute(self, load: Callable[[], Sequence], check: bool) -> Run:
        __tracebackhide__ = True
        note = self._test.user_properties.append
        self._calls += 1
        # Two workers may start tests with like names in the same second.
        out = new_run_path(self._out, f"{os.environ.get('PYTEST_XDIST_WORKER', '')} {self._test.name}")
        # What pytest captures is lost when it is stopped or killed, and an alarm must not be.
        capture = self._test.config.pluginmanager.getplugin("capturemanager")
        try:
            with (
                capture.global_and_fixture_disabled()
                if capture and self.definition.file.instruments
                else nullcontext()
            ):
                sequence, say = load(), partial(print, file=sys.stderr)
                run = execute(sequence, self.definition, out, say, routine=self._routine(sequence))
        except BenchCannot as error:
            pytest.skip(str(error))
        except (InputError, BenchFault) as error:
            raise pytest.fail.Exception(f"{type(error).__name__}: {error}", pytrace=False) from None
        finally:
            if out.exists():
                note(("gridbench.folder", str(out)))

        verdict, checks, virtual = run.result.verdict, run.result.checks, run.folder.provenance.virtual
        note(("gridbench.report", str(run.report)))
        note(("gridbench.virtual", virtual))
        note(("gridbench.verdict", verdict or "none"))
        for line in check_lines(checks):
            note(("gridbench.check", line))
        self._test.user_properties.extend(_properties(run.result, self._calls))
        if remarks := run.result.record and run.result.record.remarks:
            (self._shared / "record.txt").write_text(" ".join(remarks), encoding="utf-8")
        if virtual:
            (self._shared / "virtual.txt").write_text("the bench was VIRTUAL", encoding="utf-8")
        reasons = list(run.result.baseline.findings) if run.result.baseline else []
        if check and verdict != "pass":
            lines = check_lines(each for each in checks if each.verdict != "pass")
            reasons += lines or ["nothing was judged: give a code, call rig.check, or use check=False"]
        if reasons:
            pytest.fail("\n".join([*reasons, f"Report: {run.report}"]), pytrace=False)
        return run


def _properties(result: Result, call: int) -> Iterator[tuple[str, object]]:
    """For JUnit: the record, the baseline's verdict, and each number under a name of its own."""
    for key, text in result.record.particulars.items() if result.record else ():
        if text:
            yield f"gridbench.record.{key}", text
    if result.baseline:
        yield "gridbench.baseline", result.baseline.verdict
    for each in (each for step in result.steps for each in step.tracked()):
        name = f"{each.step}{f' #{call}' * (call > 1)}.{each.name}"
        for part in ("value", "low", "high"):
            if (number := getattr(each, part)) is not None and (part == "value" or each.low != each.high):
                yield f"gridbench.{part}.{name}", number


@contextmanager
def bench_for(request: pytest.FixtureRequest, shared: Path) -> Iterator[BenchUnderTest]:
    config, started_in = request.config, request.config.invocation_params.dir
    try:
        definition = load_bench(config.getoption("bench"), config.getoption("bench_device"), started_in)
        bench = definition.build()
        record_from(config.getoption("bench_record"))
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    for role in (role for marker in request.node.iter_markers("bench_roles") for role in marker.args):
        if role not in get_args(Role):
            pytest.fail(f"{role!r} is not a role: they are {', '.join(get_args(Role))}", pytrace=False)
        if role not in bench.roles:
            pytest.skip(f"needs a {role}, and the bench {definition.name} has none")
    if bench.manual_instruments and config.getoption("capture") != "no":
        pytest.fail("this bench prompts its operator: run pytest with -s", pytrace=False)

    if hasattr(config, "workerinput"):
        os.environ[OWNER_PID] = config.workerinput["gridbench_pid"]
    under_test = BenchUnderTest(definition, request.node, started_in / config.getoption("bench_out"), shared)
    # Workers take turns at real instruments. A virtual bench is each worker's own.
    with nullcontext() if definition.simulation else FileLock(shared / "turn.lock"):
        yield under_test
