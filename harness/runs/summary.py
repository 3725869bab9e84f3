"""Checks as lines of text, for a terminal and for pytest."""

from collections.abc import Iterable

from analysis.judging.checks import Check


def check_lines(checks: Iterable[Check]) -> list[str]:
    lines = []
    for check in checks:
        margin = "" if check.margin_db is None else f", margin {check.margin_db:+.2f} dB"
        where = "" if check.worst_hz is None else f" at {check.worst_hz:.3g} Hz"
        heading = f"{check.label} ({check.domain}): {check.verdict.upper()}"
        # The margin says all there is to say of a passed envelope.
        plain = check.domain == "frequency" and check.verdict == "pass"
        lines.append(f"{heading}{margin}{where}" + ("" if plain else f"; {check.reason}"))
    return lines
