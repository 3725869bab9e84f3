"""Calls a user's function, and notes how it ended."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from analysis.errors import InputError
from analysis.judging.codes import Requirement
from instruments.limits import EventLimits
from sequences.kinds.python.escapes import watching_for_escapes, work_left_in
from sequences.kinds.python.loading import check_call, load_function
from sequences.procedure import LONGEST_CAPTURE_S, BenchFacts, Notes, Plan, Procedure, Rig


class Ending(Notes):
    returned: Any = None
    # The message of an assert that failed.
    failed: str | None = None
    # What the function left running.
    unfinished: str | None = None


class CustomStep(Procedure[Requirement]):
    """Calls `function(rig, **arguments)`. What it returns is kept, and a failed `assert` fails the step."""

    function: Callable[..., Any] = Field(exclude=True)
    arguments: dict[str, Any] = Field(default_factory=dict)
    # For the plan only.
    duration_s: float = Field(1.0, gt=0, le=365 * LONGEST_CAPTURE_S)
    event: EventLimits | None = None

    @classmethod
    def with_files_read(cls, keys: Mapping[str, Any], beside: Path) -> tuple[Mapping[str, Any], list[Path]]:
        if not isinstance(keys.get("function"), str):
            return keys, []
        try:
            function, source = load_function(keys["function"], beside)
        except InputError as error:
            raise InputError(f"function: {error}") from error
        return {**keys, "function": function}, [source]

    @model_validator(mode="after")
    def _can_be_called(self) -> Self:
        check_call(self.function, self.arguments)
        return self

    @property
    def default_name(self) -> str:
        return self.function.__name__

    def plan(self, facts: BenchFacts, requirement: Requirement | None) -> Plan:
        return Plan(self.duration_s, self.duration_s, event=self.event)

    def run(self, rig: Rig, requirement: Requirement | None) -> Ending:
        name, returned, failed = self.function.__name__, None, None
        source_file = getattr(inspect.unwrap(self.function), "__globals__", {}).get("__file__", "")
        # The working folder is put back, since the run's paths may start from it.
        with chdir(Path.cwd()), watching_for_escapes(source_file) as escapes:
            try:
                returned = self.function(rig, **self.arguments)
            except AssertionError as error:
                escapes.errors.append(error)
            except SystemExit as error:
                # Its status would be taken for the run's verdict.
                raise InputError(f"{name} called sys.exit: return, or use assert") from error
        for escaped in escapes.errors:
            if not isinstance(escaped, AssertionError):
                raise escaped
            failed = failed or str(escaped) or f"an assertion in {name} failed"
        left = [*work_left_in(returned), *escapes.unfinished]
        unfinished = f"{name} did not finish its work: {left[0]}" if left else None
        return Ending(returned=returned, failed=failed, unfinished=unfinished)
