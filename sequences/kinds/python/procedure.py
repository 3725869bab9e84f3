"""A step that a user writes as a Python function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from pydantic import Field

from analysis.errors import InputError
from analysis.judging.codes import JumpRequirement
from sequences.kinds.python.escapes import watching_for_escapes, work_left_in
from sequences.procedure import LONGEST_CAPTURE_S, BenchFacts, Plan, Procedure, Rig


class CustomStep(Procedure):
    """Calls `function(rig, **arguments)`. What it returns is kept, and a failed `assert` fails the step."""

    function: Callable[..., Any] = Field(exclude=True)
    arguments: dict[str, Any] = Field(default_factory=dict)
    # For the plan only.
    duration_s: float = Field(1.0, gt=0, le=365 * LONGEST_CAPTURE_S)

    def plan(self, facts: BenchFacts, requirement: JumpRequirement | None) -> Plan:
        return Plan(self.duration_s, self.duration_s)

    def run(self, rig: Rig, requirement: JumpRequirement | None) -> Mapping[str, Any]:
        name, details = self.function.__name__, dict[str, Any]()
        source_file = getattr(inspect.unwrap(self.function), "__globals__", {}).get("__file__", "")
        # The working folder is put back, since the run's paths may start from it.
        with chdir(Path.cwd()), watching_for_escapes(source_file) as escapes:
            try:
                details["returned"] = self.function(rig, **self.arguments)
            except AssertionError as error:
                escapes.errors.append(error)
            except SystemExit as error:
                # Its status would be taken for the run's verdict.
                raise InputError(f"{name} called sys.exit: return, or use assert") from error
        for escaped in escapes.errors:
            if not isinstance(escaped, AssertionError):
                raise escaped
            details.setdefault("failed", str(escaped) or f"an assertion in {name} failed")
        if unfinished := [*work_left_in(details.get("returned")), *escapes.unfinished]:
            details["unfinished"] = f"{name} did not finish its work: {unfinished[0]}"
        return details
