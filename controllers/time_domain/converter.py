"""A converter in the time domain, as a simulated bench drives it."""

from typing import Literal, Protocol

from analysis.arrays import Complexes


class Converter(Protocol):
    """Space vectors are per unit, in the stationary frame, one every `step_s`."""

    @property
    def step_s(self) -> float: ...

    @property
    def reactive_kind(self) -> Literal["voltage", "power"]: ...

    def set_references(self, p_pu: float, reactive_pu: float) -> None: ...

    def set_running(self, running: bool) -> None:
        """News of a start or a stop. `advance` is called only while it runs and is connected."""

    def synchronise(self, bus_pu: complex) -> None:
        """Restarts at no load, in step with the bus voltage that the next sample will have."""

    def advance(self, source_pu: Complexes, grid_pu: complex | None) -> tuple[Complexes, Complexes]:
        """Terminal voltage and current at each sample of a source behind R + jX. None is an open circuit."""
