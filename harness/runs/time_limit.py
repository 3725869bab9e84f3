"""Ends a step that goes on for much longer than it was planned to."""

import time

from instruments.errors import BenchFault
from sequences.live.session import Session
from sequences.live.supervisor import Watch

PLAN_FACTOR = 3
EXTRA_S = 300.0


def time_limit_s(planned_s: float) -> float:
    return PLAN_FACTOR * planned_s + EXTRA_S


def time_limit(session: Session, name: str, planned_s: float) -> Watch:
    """Counts from now, on the bench's clock and on the PC's, since a simulated bench may run at any speed."""
    limit_s, bench_start_s, wall_start_s = time_limit_s(planned_s), session.bench_time_s, time.monotonic()

    def watch() -> BenchFault | None:
        if max(session.bench_time_s - bench_start_s, time.monotonic() - wall_start_s) <= limit_s:
            return None
        return BenchFault(
            f"the step {name} has run past its time limit of {limit_s:.0f} s. "
            "If a step of your own needs longer, give its length as duration_s"
        )

    return watch
