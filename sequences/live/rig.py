"""The live bench as one step gets it: each change is checked, journalled and told to the run's readers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.judging.checks import Measurement
from analysis.signals.recording import Recording
from analysis.stimuli.stages import Playable
from instruments.errors import BenchFault, DeviceFailed, FailureCause
from instruments.limits import EventLimits
from instruments.roles import Role
from sequences.live.aside import TimedSwitches, join
from sequences.live.dispatch import Dispatcher
from sequences.live.event import LiveEvent
from sequences.live.grant import check_impedance, check_island, island_capture_s
from sequences.live.island import IslandEvent, island_set_up
from sequences.live.power_up import reconnect_device
from sequences.live.run_events import Checked, DeviceDisconnected
from sequences.live.session import Session
from sequences.live.supervisor import Supervisor
from sequences.procedure import BenchFacts, Capture, IslandLabels, IslandSetUp

AnyEvent = TypeVar("AnyEvent", bound=LiveEvent)


class StepRecorder(Protocol):
    """What a step stores besides its captures."""

    def check(self, measurement: Measurement) -> None: ...

    def log(
        self, name: str, channels: Sequence[str], rate_hz: float, most_rows: int
    ) -> AbstractContextManager[Callable[[Floats], None]]: ...

    def note(self, action: str, **facts: Any) -> None:
        """A line in the journal."""

    def note_device_failure(self, cause: str) -> None: ...


class LentDriver:
    """A driver in a step's hands, with which the step cannot undo a shutdown."""

    def __init__(self, driver: Any, supervisor: Supervisor) -> None:
        self._driver, self._supervisor = driver, supervisor

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._driver, name)
        return partial(self._supervisor.operate, member) if callable(member) else member


class LiveRig:
    """`sequences.procedure.Rig` says what each method does. `declared` is the event in the step's plan."""

    def __init__(
        self, session: Session, dispatcher: Dispatcher, recorder: StepRecorder, declared: EventLimits | None
    ) -> None:
        self._session, self._dispatcher, self._recorder = session, dispatcher, recorder
        self._declared = declared
        self._event: LiveEvent | None = None
        self._failure: str | None = None
        self.device_failure_cause: FailureCause | None = None
        self.log, self.wait, self.grid_impedance_pu = recorder.log, session.wait, session.grid_impedance_pu

    @property
    def facts(self) -> BenchFacts:
        return self._session.facts

    @property
    def bench_time_s(self) -> float:
        return self._session.bench_time_s

    @property
    def device_failure(self) -> str | None:
        return self._failure

    @property
    def references_pu(self) -> tuple[float, float]:
        references = self._dispatcher.steering.references
        return references.real, references.imag

    def play(self, stimulus: Playable) -> None:
        if self._event:
            self._event.admit(stimulus)
        self._session.play(stimulus)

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
        for after_s, impedance_pu in (impedances_pu or {}).items():
            self._check_switch_under_load(impedance_pu)
            if not 0 <= after_s < duration_s:
                raise InputError(f"a switch after {after_s:g} s is outside the capture of {duration_s:g} s")
        capture = Capture(name, duration_s, labels or {})
        return self._record([capture], stimulus, before_s, self._switch_now, impedances_pu or {})[0]

    def record_in_turn(self, captures: Sequence[Capture], stimulus: Playable) -> list[Recording]:
        return self._record(captures, stimulus, 0.0, self._switch_now, {})

    def _record(
        self,
        captures: Sequence[Capture],
        stimulus: Playable | None,
        before_s: float,
        switch: Callable[[complex], None],
        impedances_pu: Mapping[float, complex],
    ) -> list[Recording]:
        session = self._session
        if self._event and stimulus:
            self._event.admit(stimulus)
        switches = TimedSwitches(session, switch, impedances_pu)
        with session.pump.listening(switches.see):
            recordings = session.record_in_turn(captures, stimulus, before_s, switches.start_at)
        join(session, switches.last)
        if self._event:
            self._event.look()
        return recordings

    def record_island(self, name: str, set_up: IslandSetUp) -> Recording:
        session, dispatcher = self._session, self._dispatcher
        self._require_no_event("island the device")
        self._require_device()
        check_island(session.bench, set_up._replace(dispatch_pu=dispatcher.dispatch_pu), self._declared)
        with island_set_up(session, dispatcher, set_up), self._in_event(IslandEvent) as event:

            def open_breaker(_: complex) -> None:
                if event.open_breaker():
                    self._note("grid breaker opened", load_pu=set_up.load_pu, second_p_pu=set_up.second_p_pu)

            bench = session.bench
            labels = IslandLabels(
                second_share=bench.roles["second_unit"].share,
                commanded_s=set_up.before_s,
                by_hand=bench.roles["grid_breaker"].needs_operator,
            )
            capture = Capture(name, island_capture_s(bench, set_up), labels.model_dump())
            (recording,) = self._record([capture], None, 0.0, open_breaker, {set_up.before_s: 0j})
        return recording

    def check(
        self,
        name: str,
        value: float,
        at_least: float | None = None,
        at_most: float | None = None,
        unit: str = "",
    ) -> bool:
        measurement = Measurement.given(name, value, at_least, at_most, unit)
        self._recorder.check(measurement)
        self._session.supervisor.emit(Checked(measurement))
        return measurement.outcome()[0] == "pass"

    def instrument(self, role: Role) -> Any:
        bench, supervisor = self._session.bench, self._session.supervisor
        if role not in bench.roles:
            raise InputError(f"this bench has no {role}")
        if role in ("load", "grid_breaker", "second_unit"):
            raise InputError(f"only rig.record_island switches the {role}, since it keeps the safe order")
        with supervisor.working():
            driver = bench.roles[role]
        # A stopped converter cannot inject, and its telemetry is wanted after a fault.
        return driver if role == "target" else LentDriver(driver, supervisor)

    @contextmanager
    def event(self) -> Iterator[None]:
        with self._in_event(LiveEvent):
            yield

    @contextmanager
    def _in_event(self, kind: type[AnyEvent]) -> Iterator[AnyEvent]:
        if self._declared is None:
            raise InputError("the step has not declared an event: give it the key `event`")
        self._require_no_event("begin another")
        self._require_device()
        # What has gone wrong before the event is not its doing.
        self._session.finish_fade()
        self._session.verify()
        self._event = event = kind(self._session, self._dispatcher, self._declared, self._fail)
        self._note("event began")
        try:
            with event.running():
                yield event
        finally:
            self._event = None
            if not self._session.supervisor.fault:
                self._note("event ended")

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self._require_device()
        self._dispatcher.jump_to(complex(p_pu, reactive_pu))
        self._note("references set", p_pu=p_pu, reactive_pu=reactive_pu)

    def dispatch(self, p_pu: float, q_pu: float) -> None:
        self._require_no_event("trim the dispatch")
        self._prepare(complex(p_pu, q_pu), self._dispatcher.impedance_pu)
        self._note("dispatched", p_pu=p_pu, q_pu=q_pu)

    def switch_impedance(self, impedance_pu: complex) -> None:
        if self._event:
            self._check_switch_under_load(impedance_pu)
            with self._session.supervisor.working():
                self._switch_now(impedance_pu)
        else:
            check_impedance(self._session.bench, impedance_pu)
            self._prepare(self._dispatcher.dispatch_pu, complex(impedance_pu))
            self._note("impedance switched", impedance_pu=complex(impedance_pu), under_load=False)

    def reconnect(self) -> None:
        self._require_no_event("reconnect the device")
        if not self._session.watch.device_connected:
            impedance_pu = self._dispatcher.impedance_pu
            reconnect_device(self._session, self._dispatcher)
            self._note("device reconnected")
            self._prepare(self._dispatcher.dispatch_pu, impedance_pu)

    def finish(self) -> None:
        """After the step. Raises if its captures cannot be trusted."""
        if self._event:
            raise BenchFault("the step ended within its event: use `with rig.event():`")
        self._session.verify()

    def _prepare(self, dispatch_pu: complex, impedance_pu: complex) -> None:
        self._require_device()
        self._dispatcher.prepare(dispatch_pu.real, dispatch_pu.imag, impedance_pu)

    def _check_switch_under_load(self, impedance_pu: complex) -> None:
        if not (self._event and self._declared and self._declared.switch_under_load):
            raise InputError(
                "the test impedance is switched under load only within an event that declares "
                "switch_under_load = true"
            )
        check_impedance(self._session.bench, impedance_pu)

    def _switch_now(self, impedance_pu: complex) -> None:
        self._dispatcher.switch_impedance(complex(impedance_pu))
        self._note("impedance switched", impedance_pu=complex(impedance_pu), under_load=True)

    def _require_no_event(self, wish: str) -> None:
        if self._event:
            raise InputError(f"a step cannot {wish} within an event")

    def _require_device(self) -> None:
        if not self._session.watch.device_connected:
            raise DeviceFailed(self._failure or "the device is not connected")

    def _fail(self, cause: str, named: FailureCause | None) -> None:
        if self._failure is None:
            self._failure, self.device_failure_cause = cause, named
        self._session.supervisor.emit(DeviceDisconnected(cause))
        self._note("device disconnected", cause=cause)
        self._recorder.note_device_failure(cause)

    def _note(self, action: str, **facts: Any) -> None:
        self._recorder.note(action, bench_time_s=self.bench_time_s, **facts)
