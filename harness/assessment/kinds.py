"""How each kind of step is assessed and shown."""

from dataclasses import dataclass
from typing import Any, Protocol

from analysis.judging.checks import Check, Domain


class Findings(Protocol):
    """What the captures of one step show."""

    @property
    def checks(self) -> tuple[Check, ...]: ...

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Kind:
    """The functions are named as `module:function`, and are imported when first needed."""

    domain: Domain
    # (RunFolder, StepRecord) -> Findings. It makes no plots, and raises InputError for unusable captures.
    assess: str
    # (Findings, Result) -> the HTML under the step's heading.
    section: str


KINDS = {
    "scan": Kind("frequency", "harness.assessment.scan:assess", "harness.reports.scan_section:section"),
    "step": Kind("time", "harness.assessment.jump:assess", "harness.reports.step_section:section"),
    "impedance-sweep": Kind(
        "frequency",
        "harness.assessment.injection:assess_sweep",
        "harness.reports.injection_section:sweep_section",
    ),
    "pll-trial": Kind(
        "time", "harness.assessment.injection:assess_trial", "harness.reports.injection_section:trial_section"
    ),
}
# Any other step is shown by its own checks, what it returned, and its captures.
PLAIN = Kind("time", "harness.assessment.plain:assess", "harness.reports.plain_section:section")
