"""What a test procedure is, and what it may ask of the bench."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, overload

from pydantic import BaseModel, ConfigDict

from analysis.arrays import Floats
from analysis.judging.codes import AnyRequirement
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import Recording, SensorTolerances
from analysis.stimuli.repertoire import STIMULI_ONLY, Repertoire
from analysis.stimuli.stages import Playable
from instruments.limits import EventLimits, Limits
from instruments.roles import (
    Acquisition,
    Contactor,
    Device,
    Output,
    Role,
    Source,
    SwitchedImpedance,
    Target,
    Waveform,
)

LONGEST_CAPTURE_S = 24 * 3600.0
# What comes before a stimulus waits in memory until the stimulus has a start.
LONGEST_LEAD_IN_S = 2.0


@dataclass(frozen=True)
class BenchFacts:
    """In a plan the sample rate is the bench file's. In a run it is the one that the instrument reports."""

    rating: Rating
    limits: Limits
    tolerances: SensorTolerances
    sample_rate_hz: float
    repertoire: Repertoire = STIMULI_ONLY


class Capture(NamedTuple):
    name: str
    duration_s: float
    labels: Mapping[str, Any]


class IslandSetUp(NamedTuple):
    # P + jQ at 1 pu, on the device's rating.
    load_pu: complex
    # The second unit's dispatch, on its own rating; and that rating over the device's.
    second_p_pu: float
    second_share: float
    # What the capture holds before the breaker opens, and after.
    before_s: float
    hold_s: float
    # The device's own dispatch, where the plan knows it.
    dispatch_pu: complex = 0j


class Rig(Protocol):
    """A powered bench, with the device connected and dispatched. Time passes by counting samples."""

    @property
    def facts(self) -> BenchFacts: ...

    @property
    def bench_time_s(self) -> float: ...

    def play(self, stimulus: Playable) -> None:
        """Queues a stimulus, which starts a fraction of a second later and lasts until the next."""

    def wait(self, duration_s: float) -> None:
        """Counts from the start of the last stimulus, if that is still to come."""

    def record(
        self,
        name: str,
        duration_s: float,
        *,
        stimulus: Playable | None = None,
        before_s: float = 0.0,
        labels: Mapping[str, Any] | None = None,
        impedances_pu: Mapping[float, complex] | None = None,
    ) -> Recording:
        """Stores a capture. With a stimulus, it has at least `before_s` before it and `duration_s` after.

        In an event, it switches to each of `impedances_pu`, that many seconds after the stimulus starts.
        """

    def record_in_turn(self, captures: Sequence[Capture], stimulus: Playable) -> list[Recording]:
        """Stores captures that follow each other with no gap, from the start of the stimulus."""

    def record_island(self, name: str, set_up: IslandSetUp) -> Recording:
        """Stores a capture in which the grid breaker opens. It is an event, which the plan declares.

        Afterwards the load is off and both units are stopped. `reconnect` starts the device again.
        """

    def log(
        self, name: str, channels: Sequence[str], rate_hz: float, most_rows: int
    ) -> AbstractContextManager[Callable[[Floats], None]]:
        """Yields a function that stores rows of other values, such as telemetry, beside the captures."""

    def check(
        self,
        name: str,
        value: float,
        at_least: float | None = None,
        at_most: float | None = None,
        unit: str = "",
    ) -> bool:
        """Stores a value with its limits, towards the step's verdict. Returns whether it is within them."""

    def grid_impedance_pu(self) -> complex | None:
        """Measures what lies between the source and the terminals. None if too little current flows."""

    def event(self) -> AbstractContextManager[None]:
        """Around one event that the plan declares. Leaving it waits for the device to recover or fail."""

    @property
    def device_failure(self) -> str | None:
        """Why the device was first disconnected in this step, which has then failed.

        Captures go on without it. A call that needs it raises DeviceFailed, which ends the step.
        """

    def reconnect(self) -> None:
        """Starts a device that has failed, and brings back its dispatch and the test impedance."""

    def dispatch(self, p_pu: float, q_pu: float) -> None:
        """Trims to this measured power, as before a step."""

    @property
    def references_pu(self) -> tuple[float, float]:
        """The device's power reference, and its voltage or reactive power reference."""

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        """At once, with no trim."""

    def switch_impedance(self, impedance_pu: complex) -> None:
        """In an event, at once. Otherwise at no load, after which the dispatch is trimmed again."""

    @overload
    def instrument(self, role: Literal["source"]) -> Source: ...
    @overload
    def instrument(self, role: Literal["waveform"]) -> Waveform | Output: ...
    @overload
    def instrument(self, role: Literal["acquisition"]) -> Acquisition: ...
    @overload
    def instrument(self, role: Literal["test_impedance"]) -> SwitchedImpedance: ...
    @overload
    def instrument(self, role: Literal["contactor"]) -> Contactor: ...
    @overload
    def instrument(self, role: Literal["device"]) -> Device: ...
    @overload
    def instrument(self, role: Literal["target"]) -> Target: ...


class Notes(BaseModel):
    """What a procedure stores for its assessment: as a capture's labels, or as what `run` returns."""

    model_config = ConfigDict(frozen=True)


class IslandLabels(Notes):
    """Of the capture of an island."""

    # The bench's own.
    second_share: float
    # When the breaker was told to open, from the capture's start.
    commanded_s: float
    by_hand: bool


@dataclass(frozen=True)
class Plan:
    """The most that a procedure will ask for, so that it can be refused before anything is on."""

    bench_time_s: float
    recorded_s: float
    stimuli: tuple[Playable, ...] = ()
    # With one, the step may use `rig.event()`, and its stimuli are held against the limits for events.
    event: EventLimits | None = None
    # Those that it switches to while it runs.
    impedances_pu: tuple[complex, ...] = ()
    islands: tuple[IslandSetUp, ...] = ()


class Procedure(Settings, ABC, Generic[AnyRequirement]):
    """What a kind of test does on the bench. Its fields are the step's own keys in a sequence file."""

    # Beyond those that power the bench up.
    roles: ClassVar[frozenset[Role]] = frozenset()

    @classmethod
    def with_files_read(cls, keys: Mapping[str, Any], beside: Path) -> tuple[Mapping[str, Any], list[Path]]:
        """The keys, with what a file holds in place of its name; and the files for the run to keep."""
        return keys, []

    @property
    def default_name(self) -> str:
        """Of a step that is given none. Empty names it after its kind."""
        return ""

    def impedance_pu(self, requirement: AnyRequirement | None) -> complex:
        """The test impedance to switch in first, if the bench has it."""
        return requirement.impedance_pu if requirement else 0j

    def obstacles(self, plan: Plan, requirement: AnyRequirement) -> Iterable[str]:
        """Why no device could pass with these settings."""
        return ()

    @abstractmethod
    def plan(self, facts: BenchFacts, requirement: AnyRequirement | None) -> Plan:
        """Needs no bench. Raises InputError for what the bench cannot do."""

    @abstractmethod
    def run(self, rig: Rig, requirement: AnyRequirement | None) -> Mapping[str, Any] | Notes | None:
        """Takes the captures, and returns JSON values for the journal. Verdicts come from the captures."""
