"""A step that a user writes as a Python function."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from analysis.codes import Requirement
from analysis.errors import InputError
from sequences.procedure import BenchFacts, Plan, Procedure, Rig


class CustomStep(Procedure):
    """Calls `function(rig, **arguments)`. What it returns is kept, and a failed `assert` fails the step."""

    function: Callable[..., Any] = Field(exclude=True)
    arguments: dict[str, Any] = Field(default_factory=dict)
    # For the plan only.
    duration_s: PositiveFloat = 1.0

    def plan(self, facts: BenchFacts, requirement: Requirement | None) -> Plan:
        return Plan(self.duration_s, self.duration_s)

    def run(self, rig: Rig, requirement: Requirement | None) -> Mapping[str, Any]:
        try:
            return {"returned": self.function(rig, **self.arguments)}
        except AssertionError as error:
            return {"failed": str(error) or f"an assertion in {self.function.__name__} failed"}
        except SystemExit as error:
            # Its status would be taken for the run's verdict.
            raise InputError(f"{self.function.__name__} called sys.exit: return, or use assert") from error
