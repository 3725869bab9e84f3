"""Plans and checks as lines of text, for a terminal and for pytest."""

from collections.abc import Iterable, Sequence

from analysis.judging.checks import Check
from analysis.reading import readable_unit
from harness.runs.plan import StepPlan


def _margin(check: Check) -> str:
    if check.domain == "frequency" or check.headroom is None:
        return f"{check.margin_db:+.2f} dB"
    factor, unit = readable_unit(check.unit or "", check.headroom)
    return f"{factor * check.headroom:+.3g} {unit} ({check.margin_db:+.2f} dB)"


def check_lines(checks: Iterable[Check]) -> list[str]:
    lines = []
    for check in checks:
        margin = f", margin {_margin(check)}" if check.margin_db is not None else ""
        where = "" if check.worst_hz is None else f" at {check.worst_hz:.3g} Hz"
        heading = f"{check.label} ({check.domain}): {check.verdict.upper()}"
        # The margin says all there is to say of a passed envelope.
        plain = check.domain == "frequency" and check.verdict == "pass"
        lines.append(f"{heading}{margin}{where}" + ("" if plain else f"; {check.reason}"))
    return lines


def plan_remarks(plans: Sequence[StepPlan]) -> list[str]:
    lines = [f"Not tested: {plan.step.entry.name}: {plan.not_tested}." for plan in plans if plan.not_tested]
    if lines:
        lines.append(f"With {len(lines)} of {len(plans)} steps not tested, the verdict cannot be a pass.")
    if any(plan.event and plan.step.on_failure == "stop" for plan in plans):
        lines.append("The run stops at the first event that does not pass.")
    return lines
