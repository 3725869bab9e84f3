"""Powers the bench up, takes it through the steps, and decides after each whether to go on."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial

from analysis.errors import InputError
from analysis.judging.checks import overall
from harness.assessment import Assessment, assess_step
from harness.benches.controller_site import ControllerSite, store_monitors
from harness.benches.live import describe, live
from harness.benches.opening import OpenBench
from harness.runs.plan import StepPlan
from harness.runs.time_limit import time_limit
from harness.storage.recorder import FolderRecorder
from harness.storage.run_folder import RunFolder, StepRecord
from instruments.errors import BenchFault, DeviceFailed
from instruments.roles import Block
from sequences.live.dispatch import DispatchNotReached
from sequences.live.low_voltage import check_at_low_voltage
from sequences.live.power_up import connect_device, reconnect_device, wind_down
from sequences.live.rig import LiveRig
from sequences.live.run_events import Emit, Progress, StepEnded, StepStarted
from sequences.live.session import Session
from sequences.procedure import Notes


def run_steps(
    opened: OpenBench,
    folder: RunFolder,
    to_do: Mapping[int, StepPlan],
    say: Callable[[str], None],
    emit: Emit,
) -> list[Assessment]:
    """Returns the assessment of each step that was done."""
    steps = _Steps(opened, folder, to_do, say, emit)
    while True:
        try:
            steps.run_on_live_bench()
        except BenchFault:
            if not (opened.controller and opened.controller.failure):
                raise
            # The bench is simulated, and it was the user's code that failed.
            steps.blame_controller(opened.controller, opened.controller.failure)
            if steps.left:
                opened.controller.restart()
                continue
        return steps.assessed


def _progress(session: Session, done_s: float, step_s: float, total_s: float) -> Callable[[Block], None]:
    """A step may end sooner than planned, so the count is set right at the start of each."""
    started_s, emit = session.bench_time_s, session.supervisor.emit
    return lambda _: emit(Progress(done_s + min(session.bench_time_s - started_s, step_s), total_s))


def _stop_as_asked(plan: StepPlan, ended: StepEnded) -> str | None:
    if plan.step.on_failure == "stop" and ended.verdict not in (None, "pass"):
        return f"{ended.verdict}. The sequence stops here, as on_failure asks."
    return None


class _Steps:
    def __init__(
        self,
        opened: OpenBench,
        folder: RunFolder,
        to_do: Mapping[int, StepPlan],
        say: Callable[[str], None],
        emit: Emit,
    ) -> None:
        self._opened, self._folder, self._say, self._emit = opened, folder, say, emit
        self._recorder, self._total_s = FolderRecorder(), sum(plan.bench_time_s for plan in to_do.values())
        # The steps that have no record yet, and when the first of them began, if it has.
        self.left = dict(to_do)
        self._began_s: float | None = None
        self.assessed: list[Assessment] = []

    def run_on_live_bench(self) -> None:
        controller = self._opened.controller
        with (
            live(self._opened, self._recorder, self._say, self._folder.journal, self._emit) as session,
            session.pump.listening(controller.raise_if_failed) if controller else nullcontext(),
        ):
            check_at_low_voltage(session)
            self._session, self.dispatcher = session, connect_device(session)
            for index, plan in list(self.left.items()):
                done_s = self._total_s - sum(each.bench_time_s for each in self.left.values())
                with session.pump.listening(_progress(session, done_s, plan.bench_time_s, self._total_s)):
                    ended = self.run(index, plan)
                self._end(ended, self.reason_to_stop(plan, ended))
                if not self.left:
                    break
            wind_down(session, self.dispatcher)

    def blame_controller(self, controller: ControllerSite, failure: str) -> None:
        """It fails the step in hand, or else the one that the bench was getting ready for."""
        if not self.left:
            self._say(f"After the last step: {failure}")
            return
        (index, plan), recorder = next(iter(self.left.items())), self._recorder
        took_s = 0.0 if self._began_s is None else self._session.bench_time_s - self._began_s
        if self._began_s is None:
            self._begin(index, plan)
        store_monitors(controller, recorder)
        files = [path for path in recorder.paths if path.exists()]
        record = self._folder.finish_step(index, files, None, took_s, recorder.checks, failure)
        self._strike(index)
        self._say(f"{plan.step.entry.name}: {failure}")
        self.assessed.append(assess_step(self._folder, record))
        ended = StepEnded(index, plan.step.entry.name, "fail", self.assessed[-1].checks)
        self._end(ended, _stop_as_asked(plan, ended))

    def _begin(self, index: int, plan: StepPlan) -> None:
        folder, name = self._folder, plan.step.entry.name
        self._emit(StepStarted(index, name, plan.bench_time_s))
        provenance = {**folder.provenance.model_dump(), "step": name}
        to_journal = partial(folder.note_failure, index), partial(folder.log, step=index)
        self._recorder.begin(folder.begin_step(index), provenance, *to_journal)

    def _strike(self, index: int) -> None:
        del self.left[index]
        self._began_s = None

    def _end(self, ended: StepEnded, reason_to_stop: str | None) -> None:
        self._emit(ended)
        if reason_to_stop and self.left:
            self._say(f"{ended.name}: {reason_to_stop}")
            self.left.clear()

    def run(self, index: int, plan: StepPlan) -> StepEnded:
        """Whatever it raises has set off the shutdown."""
        session, folder, recorder, name = self._session, self._folder, self._recorder, plan.step.entry.name
        controller, self._began_s = self._opened.controller, session.bench_time_s
        self._begin(index, plan)
        try:
            record = self._carry_out(index, plan)
        except (DispatchNotReached, DeviceFailed) as error:
            folder.fail_step(index, recorder.paths, str(error), recorder.checks)
            self._strike(index)
            self._say(f"{name}: {error}")
            return StepEnded(index, name, "inconclusive", error=str(error))
        except BaseException as error:
            session.supervisor.trip(error)
            with suppress(OSError):
                if not (controller and controller.failure):
                    cause = describe(session.supervisor.fault or error)
                    folder.fail_step(index, recorder.paths, cause, recorder.checks)
            raise
        self._strike(index)
        if record.device_failure:
            self._say(f"{name}: {record.device_failure}")
        self.dispatcher.quieten()
        # The analysis of long captures is no hang, as long as it ends in time.
        with (
            session.supervisor.watching(time_limit(session, name, plan.bench_time_s)),
            session.supervisor.working(),
        ):
            self.assessed.append(assess_step(folder, record))
        checks = self.assessed[-1].checks
        return StepEnded(index, name, overall(checks), checks)

    def _carry_out(self, index: int, plan: StepPlan) -> StepRecord:
        session, recorder, step = self._session, self._recorder, plan.step
        started_s = session.bench_time_s
        if not session.watch.device_connected:
            reconnect_device(session, self.dispatcher)
            recorder.note("device reconnected", bench_time_s=session.bench_time_s)
        self.dispatcher.prepare(
            step.entry.p_pu, step.entry.q_pu, step.procedure.impedance_pu(step.requirement)
        )
        rig = LiveRig(session, self.dispatcher, recorder, plan.event)
        try:
            with session.supervisor.watching(time_limit(session, step.entry.name, plan.bench_time_s)):
                details = step.procedure.run(rig, step.requirement)
        except (DispatchNotReached, DeviceFailed):
            if not rig.device_failure:
                raise
            details = None
        rig.finish()
        if not isinstance(details, Mapping | Notes | None):
            raise InputError(f"{step.entry.name}: run returns a dictionary or None, not {details!r:.40}")
        if self._opened.controller:
            store_monitors(self._opened.controller, recorder)
        files, took_s = recorder.whole_files(), session.bench_time_s - started_s
        with session.supervisor.working():  # the digest of a long capture takes a while
            return self._folder.finish_step(
                index, files, details, took_s, recorder.checks, rig.device_failure, rig.device_failure_cause
            )

    def reason_to_stop(self, plan: StepPlan, ended: StepEnded) -> str | None:
        if reason := _stop_as_asked(plan, ended):
            return reason
        if self._session.watch.device_connected:
            return None
        if ended.error:
            return "the sequence stops here, since it has no device."
        # An island ends with the device stopped, though it has not failed.
        record = self.assessed[-1].record
        if record and record.device_failure and plan.step.on_failure != "restart":
            return 'the sequence stops here. With on_failure = "restart", the device would be started again.'
        return None
