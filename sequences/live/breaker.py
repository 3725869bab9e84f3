"""The grid breaker closes only onto a dead bus, so never onto an island that is out of phase."""

import numpy as np

from instruments.errors import BenchFault, Tripped
from sequences.live.limit_watch import WINDOW_S
from sequences.live.session import Session
from sequences.live.shutdown import DEAD_VOLTAGE_PU


def require_dead_bus(session: Session, occasion: str) -> None:
    """By the rms of the latest block, since an island need not be at the nominal frequency."""
    level_pu = float(np.sqrt(2 * np.mean(session.watch.block_pu[:, :3] ** 2, axis=0)).max())
    if not level_pu < DEAD_VOLTAGE_PU:
        raise Tripped(f"the bus still measures {level_pu:.2f} pu {occasion}")


def close_breaker(session: Session) -> None:
    """Does nothing on a bench that has none."""
    bench, supervisor = session.bench, session.supervisor
    if (breaker := bench.roles.get("grid_breaker")) is None:
        return
    session.wait(WINDOW_S)
    with supervisor.working():
        # Dead sensors would show a dead bus too, so all that could feed it is asked as well.
        second = bench.roles.get("second_unit")
        if bench.contactor.is_closed() or (second and second.is_running()):
            raise Tripped(
                "a unit is on the bus, and so the grid breaker stays open. Open the contactor and stop the "
                "second unit"
            )
    require_dead_bus(session, "with no unit on it, and so the grid breaker stays open")
    supervisor.switch_on("grid_breaker", breaker.set_closed)
    with supervisor.working():
        if not breaker.is_closed():
            raise BenchFault(
                "the grid breaker reads back as open after the command to close it. Check it and its "
                "auxiliary contact"
            )
    supervisor.breaker_is_closed = True
