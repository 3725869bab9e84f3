"""One step on the simulation bench, from a dead bus to its record. It shares nothing with another step."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from analysis.errors import InputError
from controllers.sampled.description import ControllerFailed
from harness.benches.ideal import NUMERICAL_ERROR, RECOVERY_S, IdealBench
from harness.benches.live import describe
from harness.runs.plan import StepPlan
from harness.runs.time_limit import time_limit_s
from harness.storage.recorder import FolderRecorder
from harness.storage.run_folder import RunFolder, StepRecord
from instruments.errors import BenchFault, DeviceFailed, Tripped
from instruments.roles import Block
from sequences.live.rig import LiveRig
from sequences.live.run_events import Emit, unheard
from sequences.live.session import Session
from sequences.live.simulated_start import start_simulated_device
from sequences.live.stepped_pump import SteppedPump
from sequences.live.supervisor import Supervisor
from sequences.procedure import Notes


@dataclass
class _Attempt:
    """How far a step has come."""

    session: Session | None = None
    rig: LiveRig | None = None

    @property
    def bench_time_s(self) -> float:
        return self.session.bench_time_s if self.session else 0.0

    def device_failure(self, error: Exception) -> str | None:
        """The cause, if this error proves that the device has failed."""
        if self.rig and self.rig.device_failure:
            return self.rig.device_failure
        if isinstance(error, ControllerFailed):
            return str(error)
        if not (self.session and isinstance(error, Tripped)):
            return None
        # Outside an event a step may ask for more than any device could take, so a trip there is no proof.
        if self.rig and not self.session.watch.in_event:
            return None
        occasion = "in the event" if self.rig else "before the test began"
        return f"the device was out of control {occasion}, at {self.bench_time_s:.2f} s: {error}"


def simulate_step(
    bench: IdealBench, folder: RunFolder, index: int, plan: StepPlan, emit: Emit = unheard
) -> StepRecord:
    """What the device does ends only this step. A mistake in the step's own code is raised."""
    recorder, attempt = FolderRecorder(), _Attempt()
    provenance = {**folder.provenance.model_dump(), "step": plan.step.entry.name}
    to_journal = partial(folder.note_failure, index), partial(folder.log, step=index)
    recorder.begin(folder.begin_step(index), provenance, *to_journal)
    try:
        with np.errstate(all="ignore"):
            details = _carry_out(bench, plan, recorder, attempt, emit)
        files, failure = recorder.whole_files(), attempt.rig.device_failure if attempt.rig else None
    except (BenchFault, DeviceFailed, ControllerFailed) as error:
        details, files = None, [path for path in recorder.paths if path.exists()]
        if (failure := attempt.device_failure(error)) is None:
            return folder.fail_step(index, files, str(error), recorder.checks, attempt.bench_time_s)
    except BaseException as error:
        with suppress(OSError):
            record = folder.fail_step(index, recorder.paths, describe(error), recorder.checks)
            if isinstance(error, InputError) and plan.step.entry.parameters and not attempt.session:
                return record  # Other points of the map may give a device that can be simulated.
        raise
    cause = attempt.rig.device_failure_cause if attempt.rig else None
    return folder.finish_step(index, files, details, attempt.bench_time_s, recorder.checks, failure, cause)


def _carry_out(
    ideal: IdealBench, plan: StepPlan, recorder: FolderRecorder, attempt: _Attempt, emit: Emit
) -> Mapping[str, Any] | Notes | None:
    step = plan.step
    impedance_pu = step.procedure.impedance_pu(step.requirement)
    event = plan.event and plan.event.model_copy(update={"recovery_s": plan.event.recovery_s or RECOVERY_S})
    # A second unit doubles the work, and only an island can use it.
    with_second_unit = bool(event and event.islanding)
    with ideal.running(step.entry.parameters, with_second_unit, recorder) as bench:
        supervisor = Supervisor(bench, lambda warning: None, emit=emit)
        session = attempt.session = Session(bench, supervisor, NUMERICAL_ERROR, recorder, SteppedPump)
        dispatcher = start_simulated_device(session, impedance_pu)
        dispatcher.prepare(step.entry.p_pu, step.entry.q_pu, impedance_pu)
        rig = attempt.rig = LiveRig(session, dispatcher, recorder, event)
        with session.pump.listening(partial(_keep_time, session, session.bench_time_s, plan)):
            details = step.procedure.run(rig, step.requirement)
        rig.finish()
    if not isinstance(details, Mapping | Notes | None):
        raise InputError(f"{step.entry.name}: run returns a dictionary or None, not {details!r:.40}")
    return details


def _keep_time(session: Session, started_s: float, plan: StepPlan, block: Block) -> None:
    """By the simulation's clock alone, or a slow PC would change the result."""
    if session.bench_time_s - started_s > (limit_s := time_limit_s(plan.bench_time_s)):
        raise BenchFault(
            f"the step has run past its time limit of {limit_s:.0f} s. "
            "If a step of your own needs longer, give its length as duration_s"
        )
