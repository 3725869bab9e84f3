"""The one record from which result.json, the report and the command's output are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, Literal

from analysis.frequency.response import Response
from analysis.judging.checks import Check, Outcome, Verdict, overall, worst_of
from analysis.judging.codes import Code
from analysis.rating import Rating
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances
from harness.assessment.coverage import Covered, coverage, gap, resting_on
from harness.assessment.parameter_map import ParameterMap
from harness.assessment.regression import AgainstBaseline
from harness.assessment.run_record import RunRecord
from harness.assessment.step import Assessment
from harness.storage.evidence.seals import sealed_result
from harness.storage.json_text import CONVENTIONS, plain
from harness.storage.run_folder import Provenance

FORMAT_VERSION = 2
_MOST_CHANGES = 10


@dataclass(frozen=True, eq=False)
class Result:
    title: str
    rating: Rating
    steps: tuple[Assessment, ...]
    codes: tuple[Code, ...]
    # As they were stated. None for an exported scan, whose uncertainty includes them.
    tolerances: SensorTolerances | None
    # Of a run; or else the files that were read.
    provenance: Provenance | None = None
    files: tuple[str, ...] = ()
    # For each file, the channel that was used in each role.
    channels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    virtual: bool = False
    faults: tuple[str, ...] = ()
    digest: str | None = None
    # How the run folder differs from what was recorded.
    changes: tuple[str, ...] = ()
    was_shut_down: bool = True
    record: RunRecord | None = None
    baseline: AgainstBaseline | None = None

    def __repr__(self) -> str:
        return f"<Result of {self.title}: {self.verdict or 'not judged'}>"

    def _repr_html_(self) -> str:
        from harness.assessment.report import notebook_html

        return notebook_html(self)

    def to_control(
        self, scan: str | None = None, quantity: Literal["jacobian", "admittance"] = "jacobian"
    ) -> Any:
        """A scan as python-control's frequency response data."""
        from harness.assessment.to_control import to_control

        return to_control(self.responses, scan, quantity)

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for step in self.steps for check in step.checks)

    @property
    def verdict(self) -> Verdict | None:
        return overall(self.checks)

    @property
    def qualification(self) -> str:
        """What has to follow the verdict wherever that stands alone, in brackets. Mostly nothing."""
        if count := sum(bool(step.not_tested) for step in self.steps):
            return f" ({count} of {len(self.steps)} steps not tested)"
        if self.verdict != "pass":
            return ""
        grounds = []
        if names := dict.fromkeys(each.code.name for each in self.coverage if not any(each.checks.values())):
            grounds.append(f"on part of {' and '.join(names)}")
        if resting_on("no", self.coverage):
            grounds.append("on unconfirmed limits")
        elif resting_on("second-hand", self.coverage):
            grounds.append("on limits known at second hand")
        return f" ({', '.join(grounds)})" if grounds else ""

    @property
    def baseline_note(self) -> str:
        """To follow the verdict on a terminal's last line."""
        return f", {self.baseline.word}" if self.baseline else ""

    @property
    def headline(self) -> str:
        return f"{self.verdict or 'not judged'}{self.qualification}"

    @property
    def unconfirmed(self) -> list[str]:
        if not (titles := resting_on("no", self.coverage)):
            return []
        return [f"Not confirmed from any source, so compare them with the code itself: {'; '.join(titles)}."]

    @property
    def outcome(self) -> Outcome | None:
        """What sets the exit status: the verdict, unless the shutdown or the baseline shows worse."""
        if not self.was_shut_down:
            return "unsafe"
        return worst_of([self.verdict, self.baseline.verdict if self.baseline else None])

    @property
    def responses(self) -> dict[str, Response]:
        """At the device's terminals, by the step's name."""
        return {
            step.name: step.findings.response
            for step in self.steps
            if step.findings and step.findings.response
        }

    @cached_property
    def coverage(self) -> list[Covered]:
        return list(coverage(self.codes, self.steps))

    @cached_property
    def map(self) -> ParameterMap | None:
        return ParameterMap.of(self.steps)

    @property
    def disagreements(self) -> list[str]:
        if self.map:
            return []  # The checks are of different devices.
        return list(filter(None, (each.disagreement for each in self.coverage)))

    @property
    def gaps(self) -> list[str]:
        return list(filter(None, (gap(code, self.coverage) for code in self.codes)))

    @property
    def sensors_assumed(self) -> bool:
        return self.tolerances is not None and self.tolerances.assumed != EXACT_SENSORS

    @property
    def assumptions(self) -> list[str]:
        if not (self.tolerances and self.sensors_assumed and self.checks):
            return []
        return [
            "The sensors' tolerances were not given, so a pass or a fail has to hold for ordinary sensors: "
            f"{self.tolerances.or_ordinary}. Give your own with --tolerances, or 0,0,0,0 for a simulation."
        ]

    @property
    def integrity(self) -> list[str]:
        if self.provenance and not self.digest and not self.changes:
            return [
                "This run has no digests, since it is of format 1. Only its provenance was cross-checked."
            ]
        listed = [f"The run is not as it was recorded: {change}." for change in self.changes[:_MOST_CHANGES]]
        more = len(self.changes) - len(listed)
        return [*listed, f"`gridbench verify` lists {more} more changes."] if more else listed

    @property
    def channels_used(self) -> list[str]:
        listed = {
            file: ", ".join(f"{role} = {name!r}" for role, name in used.items())
            for file, used in self.channels.items()
        }
        if len(set(listed.values())) == 1:
            return [f"Channels used: {listed.popitem()[1]}."]
        return [f"Channels used in {file}: {text}." for file, text in listed.items()]

    @property
    def simulation_remarks(self) -> list[str]:
        if not (simulated := self.provenance and self.provenance.simulated):
            return []
        return [f"These results are SIMULATED, on an ideal bench. The device is {simulated.device}."]

    @property
    def remarks(self) -> list[str]:
        """What a reader of the verdict must also know."""
        virtual = ["The bench was VIRTUAL: these results are simulated."] if self.virtual else []
        virtual = self.simulation_remarks or virtual
        return [
            *(f"Fault: {fault}" for fault in self.faults),
            *self.channels_used,
            *self.integrity,
            *virtual,
            *self.disagreements,
            *self.gaps,
            *self.unconfirmed,
            *self.assumptions,
            *(self.record.remarks if self.record else ()),
            *(self.baseline.lines if self.baseline else ()),
        ]

    def _leading(self, found: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The first step with a response, or else a lone step, also stands at the top level."""
        for step, keys in zip(self.steps, found, strict=True):
            if (findings := step.findings) and (findings.response or len(self.steps) == 1):
                named = findings.as_whole_result(step.name, step.kind)
                return {} if named is None else keys | named
        return {}

    def to_dict(self) -> dict[str, Any]:
        """JSON values."""
        found = [step.findings_dict() for step in self.steps]
        whole = {
            "format_version": FORMAT_VERSION,
            "gridbench": version("gridbench"),
            "conventions": CONVENTIONS,
            "verdict": self.verdict,
            "headline": self.headline,
            "digest": self.digest,
            "changes": self.changes,
            "integrity": self.integrity,
            "was_shut_down": self.was_shut_down,
            "virtual": self.virtual,
            "faults": self.faults,
            "disagreements": self.disagreements,
            "gaps": self.gaps,
            "assumptions": self.assumptions,
            "requirements": [each.to_dict() for each in self.coverage],
            "checks": self.checks,
            "rating": self.rating.model_dump(),
            "tolerances": self.tolerances.or_ordinary.model_dump() if self.tolerances else None,
            "codes": [code.model_dump() for code in self.codes],
            "provenance": self.provenance.model_dump(exclude_unset=True) if self.provenance else None,
            "record": self.record and self.record.to_dict(),
            "baseline": self.baseline and self.baseline.to_dict(),
            "files": self.files,
            "channels": self.channels,
            "map": self.map.to_dict() if self.map else None,
            "steps": [keys | step.heading_dict() for step, keys in zip(self.steps, found, strict=True)],
        }
        leading = {"scan": None} | ({} if self.map else self._leading(found))
        # No kind of test can overwrite the verdict, whatever keys it gives.
        return sealed_result(
            plain(whole | {key: value for key, value in leading.items() if key not in whole})
        )
