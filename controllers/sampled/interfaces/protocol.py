"""What every interface comes down to: memory for the signals, and C functions to call at each sample."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from controllers.sampled.description import Description, Value

ANY_STATUS = 2**31 - 1


class NativeCall(NamedTuple):
    address: int
    # Pointers and integers.
    arguments: tuple[int, ...]
    # The highest result that is no error. One below zero is an error, unless this is ANY_STATUS.
    worst_status: int = 0
    # Whether the time and the sample time follow the first argument, as doubles.
    takes_time: bool = False


class Hooks(NamedTuple):
    # For each port, a view of the controller's own memory, in its own type.
    inputs: Mapping[str, NDArray[Any]]
    outputs: Mapping[str, NDArray[Any]]
    # Made in this order.
    calls: Sequence[NativeCall]
    # Of a double that is set to the time before the calls. Zero is none.
    time_address: int = 0
    # Of 64 bits that are zero until the controller asks to stop. Zero is none.
    alarm_address: int = 0


class Controller(Protocol):
    """One instance. Its methods raise ControllerFailed with the controller's own message."""

    @property
    def description(self) -> Description: ...

    def prepare(self, parameters: Mapping[str, Value], sample_time_s: float) -> Hooks:
        """`parameters` are those that differ from the defaults."""

    def initialise(self) -> None:
        """At time zero, once the inputs are filled in."""

    def error(self) -> str:
        """Its own words, after a call that failed."""

    def remarks(self) -> list[str]:
        """What it has to say that is no error."""

    def terminate(self) -> None: ...
