"""What a journal's events say of checks, faults and shutdowns."""

from collections.abc import Sequence

from analysis.judging.checks import Measurement
from harness.storage.evidence.layout import Event


def measurements_in(event: Event) -> tuple[Measurement, ...]:
    return tuple(Measurement(**stored) for stored in event.get("checks", ()))


def failures_cut_short(events: Sequence[Event]) -> dict[int, list[Measurement]]:
    """By step: the checks that failed in attempts that did not finish."""
    attempts: list[tuple[int, list[Measurement]]] = []
    for event in events:
        if event["event"] == "step started":
            attempts.append((event["step"], []))
        elif attempts and event["event"] == "step done":
            attempts.pop()
        elif attempts and event["event"] in ("check failed", "step fault"):
            attempts[-1][1].extend(
                each for each in measurements_in(event) if each.judged("").verdict == "fail"
            )
    failures: dict[int, list[Measurement]] = {}
    for index, failed in attempts:
        failures[index] = list(dict.fromkeys([*failures.get(index, ()), *failed]))
    return failures


def ended_off(session: Sequence[Event]) -> bool:
    shutdowns = [event for event in session if event["event"] == "shutdown"]
    return bool(shutdowns) and not shutdowns[-1]["problems"]


def faults_in(session: Sequence[Event]) -> list[str]:
    # Another attempt at the step must not hide these.
    faults = [
        f"Step {index + 1} failed its check {check.element}: {check.reason}"
        for index, failed in failures_cut_short(session).items()
        for check in (each.judged("") for each in failed)
    ]
    for event in session:
        if event["event"] == "fault":
            faults.append(event["error"])
        elif event["event"] == "shutdown":
            faults += [f"Shutdown was not confirmed: {problem}" for problem in event["problems"]]
    if not any(event["event"] == "shutdown" for event in session):
        faults.append("The journal records no shutdown")
    elif ended_off(session) and any(event.get("problems") for event in session):
        faults.append("A later attempt confirmed that the bench was off")
    # The guardian repeats itself for as long as it cannot reach the bench.
    return list(dict.fromkeys(faults))
