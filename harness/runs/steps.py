"""Powers the bench up, takes it through the steps, and decides after each whether to go on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from analysis.errors import InputError
from analysis.judging.checks import overall
from harness.assessment import Assessment, assess_step
from harness.benches.live import describe, live
from harness.benches.opening import OpenBench
from harness.runs.plan import StepPlan
from harness.runs.time_limit import time_limit
from harness.storage.recorder import FolderRecorder
from harness.storage.run_folder import RunFolder, StepRecord
from instruments.errors import DeviceFailed
from instruments.roles import Block
from sequences.live.dispatch import Dispatcher, DispatchNotReached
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
    recorder = FolderRecorder()
    done_s, total_s = 0.0, sum(plan.bench_time_s for plan in to_do.values())
    with live(opened, recorder, say, folder.journal, emit) as session:
        check_at_low_voltage(session)
        steps = _Steps(session, connect_device(session), folder, recorder, say)
        for index, plan in to_do.items():
            emit(StepStarted(index, plan.step.entry.name, plan.bench_time_s))
            with session.pump.listening(_progress(session, done_s, plan.bench_time_s, total_s)):
                ended = steps.run(index, plan)
            emit(ended)
            done_s += plan.bench_time_s
            if reason := steps.reason_to_stop(plan, ended):
                if index != max(to_do):
                    say(f"{ended.name}: {reason}")
                break
        wind_down(session, steps.dispatcher)
    return steps.assessed


def _progress(session: Session, done_s: float, step_s: float, total_s: float) -> Callable[[Block], None]:
    """A step may end sooner than planned, so the count is set right at the start of each."""
    started_s, emit = session.bench_time_s, session.supervisor.emit
    return lambda _: emit(Progress(done_s + min(session.bench_time_s - started_s, step_s), total_s))


class _Steps:
    def __init__(
        self,
        session: Session,
        dispatcher: Dispatcher,
        folder: RunFolder,
        recorder: FolderRecorder,
        say: Callable[[str], None],
    ) -> None:
        self._session, self.dispatcher = session, dispatcher
        self._folder, self._recorder, self._say = folder, recorder, say
        self.assessed: list[Assessment] = []

    def run(self, index: int, plan: StepPlan) -> StepEnded:
        """Whatever it raises has set off the shutdown."""
        session, folder, recorder, name = self._session, self._folder, self._recorder, plan.step.entry.name
        provenance = {**folder.provenance.model_dump(), "step": name}
        to_journal = partial(folder.note_failure, index), partial(folder.log, step=index)
        recorder.begin(folder.begin_step(index), provenance, *to_journal)
        try:
            record = self._carry_out(index, plan)
        except (DispatchNotReached, DeviceFailed) as error:
            folder.fail_step(index, recorder.paths, str(error), recorder.checks)
            self._say(f"{name}: {error}")
            return StepEnded(index, name, "inconclusive", error=str(error))
        except BaseException as error:
            session.supervisor.trip(error)
            with suppress(OSError):
                cause = describe(session.supervisor.fault or error)
                folder.fail_step(index, recorder.paths, cause, recorder.checks)
            raise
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
        files, took_s = recorder.whole_files(), session.bench_time_s - started_s
        with session.supervisor.working():  # the digest of a long capture takes a while
            return self._folder.finish_step(
                index, files, details, took_s, recorder.checks, rig.device_failure
            )

    def reason_to_stop(self, plan: StepPlan, ended: StepEnded) -> str | None:
        if plan.step.on_failure == "stop" and ended.verdict not in (None, "pass"):
            return f"{ended.verdict}. The sequence stops here, as on_failure asks."
        if self._session.watch.device_connected:
            return None
        if ended.error:
            return "the sequence stops here, since it has no device."
        if plan.step.on_failure != "restart":
            return 'the sequence stops here. With on_failure = "restart", the device would be started again.'
        return None
