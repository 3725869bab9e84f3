"""The one record from which result.json, the report and the command's output are made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Literal

from analysis.frequency.response import Response
from analysis.judging.checks import Check, Outcome, Verdict, overall
from analysis.judging.codes import Code, JumpRequirement
from analysis.judging.verdict import DISPATCH_TOLERANCE_PU
from analysis.jump.prediction import FEWEST_TONES, PredictedJump, predict_jump
from analysis.rating import Rating
from analysis.signals.recording import EXACT_SENSORS, SensorTolerances
from harness.assessment.jump import JumpFindings
from harness.assessment.kinds import Findings
from harness.assessment.scan import ScanFindings
from harness.storage.evidence.seals import sealed_result
from harness.storage.json_text import CONVENTIONS, plain
from harness.storage.run_folder import Provenance, StepRecord

FORMAT_VERSION = 2
_MOST_CHANGES = 10
_TESTS = {"frequency": "scan", "time": "step test"}


@dataclass(frozen=True, eq=False)
class Assessment:
    """Of one step of a run, or of one set of files. It has findings or a problem."""

    name: str
    kind: str
    checks: tuple[Check, ...]
    findings: Findings | None
    problem: str = ""
    record: StepRecord | None = None

    @property
    def verdict(self) -> Verdict | None:
        return overall(self.checks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "status": self.record.status if self.record else "done",
            "problem": self.problem or None,
            "checks": self.checks,
            **(self.findings.to_dict() if self.findings else {}),
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """One requirement in both domains."""

    code: Code
    requirement: JumpRequirement
    frequency: tuple[Check, ...]
    time: tuple[Check, ...]
    predicted: PredictedJump | None

    @property
    def disagrees(self) -> bool:
        return {overall(self.frequency), overall(self.time)} == {"pass", "fail"}

    @property
    def missing(self) -> list[str]:
        """The tests that the requirement has, and that were not part of this run."""
        absent = {"frequency": self.requirement.has_envelope and not self.frequency, "time": not self.time}
        return [_TESTS[domain] for domain in _TESTS if absent[domain]]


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

    def __repr__(self) -> str:
        return f"<Result of {self.title}: {self.verdict or 'not judged'}>"

    def _repr_html_(self) -> str:
        from harness.reports.notebook import notebook_html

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
    def outcome(self) -> Outcome | None:
        return self.verdict if self.was_shut_down else "unsafe"

    @property
    def scans(self) -> list[ScanFindings]:
        return [step.findings for step in self.steps if isinstance(step.findings, ScanFindings)]

    @property
    def jumps(self) -> list[JumpFindings]:
        return [step.findings for step in self.steps if isinstance(step.findings, JumpFindings)]

    def prediction_for(self, findings: JumpFindings) -> PredictedJump | None:
        """Of that very jump and impedance, from a scan at the same dispatch."""
        step = findings.step
        before = step.terminals.operating_point
        for scan in self.scans:
            point = scan.response.operating_point
            alike = max(abs(point.p_pu - before.p_pu), abs(point.q_pu - before.q_pu)) <= DISPATCH_TOLERANCE_PU
            if alike and step.impedance_pu is not None and len(scan.response.frequency_hz) >= FEWEST_TONES:
                return predict_jump(scan.judged, step.jump, step.impedance_pu, step.method)
        return None

    @property
    def responses(self) -> dict[str, Response]:
        """At the device's terminals, by the step's name."""
        return {scan.name: scan.response for scan in self.scans}

    @property
    def comparisons(self) -> list[Comparison]:
        return [self._compare(code, each) for code in self.codes for each in code.requirements]

    def _compare(self, code: Code, requirement: JumpRequirement) -> Comparison:
        element = requirement.element
        # A user's own check never stands in for a code's test, whatever its name.
        tests = (check for step in self.steps if step.kind != "python" for check in step.checks)
        checks = [check for check in tests if (check.code, check.element) == (code.name, element)]
        frequency, time = (tuple(check for check in checks if check.domain == domain) for domain in _TESTS)
        predictions = (scan.predictions.get(element) for scan in self.scans if scan.code == code)
        return Comparison(code, requirement, frequency, time, next(filter(None, predictions), None))

    @property
    def disagreements(self) -> list[str]:
        return [
            f"The domains disagree on {each.code.name} {each.requirement.element}: the scan gives "
            f"{overall(each.frequency)} and the step test gives {overall(each.time)}. "
            "The code's own limits are those of the step test."
            for each in self.comparisons
            if each.disagrees
        ]

    @property
    def gaps(self) -> list[str]:
        gaps = []
        for code in self.codes:
            missing = [
                f"{' or '.join(each.missing)} of {each.requirement.element}"
                for each in self.comparisons
                if each.code == code and each.missing
            ]
            if missing:
                gaps.append(f"This covers only part of {code.name}: there is no {', and no '.join(missing)}.")
        return gaps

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
    def remarks(self) -> list[str]:
        """What a reader of the verdict must also know."""
        virtual = ["The bench was VIRTUAL: these results are simulated."] if self.virtual else []
        return [
            *(f"Fault: {fault}" for fault in self.faults),
            *self.channels_used,
            *self.integrity,
            *virtual,
            *self.disagreements,
            *self.gaps,
            *self.assumptions,
        ]

    def to_dict(self) -> dict[str, Any]:
        """JSON values. The first scan, or else a lone step test, also stands at the top level."""
        steps = [step.to_dict() for step in self.steps]
        scans = (step for step in steps if "jacobian" in step)
        main = next(scans, steps[0] if len(steps) == 1 and self.steps[0].kind == "step" else {})
        own = ("name", "kind", "status", "problem", "checks")
        whole = {
            "format_version": FORMAT_VERSION,
            "gridbench": version("gridbench"),
            "conventions": CONVENTIONS,
            "verdict": self.verdict,
            "digest": self.digest,
            "changes": self.changes,
            "integrity": self.integrity,
            "was_shut_down": self.was_shut_down,
            "virtual": self.virtual,
            "faults": self.faults,
            "disagreements": self.disagreements,
            "gaps": self.gaps,
            "assumptions": self.assumptions,
            "checks": self.checks,
            "rating": self.rating.model_dump(),
            "tolerances": self.tolerances.or_ordinary.model_dump() if self.tolerances else None,
            "codes": [code.model_dump() for code in self.codes],
            "provenance": self.provenance.model_dump(exclude_unset=True) if self.provenance else None,
            "files": self.files,
            "channels": self.channels,
            "scan": main["name"] if "jacobian" in main else None,
            **{key: value for key, value in main.items() if key not in own},
            **({"kind": main["jump_kind"]} if "jump_kind" in main else {}),
            "steps": steps,
        }
        return sealed_result(plain(whole))
