"""What a simulated bench steps, block by block: the device, and all that shares its bus.

source -- grid_pu -- grid breaker -- bus -- contactor -- device
                                      |---- second unit
                                      '---- load

Space vectors are in the stationary frame, one every `step_s`. Values are per unit on the device's rating,
except that the second unit's references and current are on its own.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from analysis.arrays import Complexes

# When the grid or the load opens, its current dies away with this time constant, as in an arc. The other
# branches take that current over, so none of theirs has to jump. A unit that stops has no current at once.
ARC_S = 2e-3

# "apart": not on the bus. "blocked": on the bus with its filter, but its bridge is blocked.
UnitState = Literal["apart", "blocked", "running"]


class SiteCircuit(NamedTuple):
    """How the site is switched for one block."""

    # R + jX from the source to the bus, which may be zero. None if the breaker or the source is open.
    grid_pu: complex | None
    # One for each of the site's units. One that turns to "running" starts at no load, in step with the bus.
    units: tuple[UnitState, ...] = ("running",)
    # R + jX in series, from the bus to a floating star point, with X above zero. None is no load.
    load_pu: complex | None = None


class SiteBlock(NamedTuple):
    bus_pu: Complexes
    # Out of each unit, on its own rating.
    currents_pu: tuple[Complexes, ...]
    # From the bus into the source.
    grid_current_pu: Complexes


class SiteUnit(Protocol):
    @property
    def reactive_kind(self) -> Literal["voltage", "power"]: ...

    def set_references(self, p_pu: float, reactive_pu: float) -> None: ...

    def set_running(self, running: bool) -> None:
        """News of a start or a stop command. The bridge follows `SiteCircuit.units`."""


@runtime_checkable
class SelfProtected(Protocol):
    """A `SiteUnit` whose own control can delay its start, and trip it."""

    @property
    def is_starting(self) -> bool: ...

    @property
    def has_tripped(self) -> bool: ...


@runtime_checkable
class Site(Protocol):
    @property
    def step_s(self) -> float: ...

    @property
    def units(self) -> Sequence[SiteUnit]:
        """The device, and then any second unit: a copy of it at another rating."""

    def advance(self, source_pu: Complexes, circuit: SiteCircuit) -> SiteBlock:
        """Called for every block, of any length, whatever is running. Gives a sample for each one taken."""
