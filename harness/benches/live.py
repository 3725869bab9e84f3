"""The only way to a live bench. However the block ends, the bench is shut down."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from analysis.errors import InputError
from harness.benches.forks import tying_forks_to_this_process
from harness.benches.opening import OpenBench
from harness.benches.owner import owner_wants_a_stop
from harness.benches.signals import aborting_on_signals
from harness.storage.held_journal import HeldJournal
from instruments.errors import BenchFault, Tripped
from sequences.live.power_up import start_safe
from sequences.live.run_events import Emit, ShutDown, unheard
from sequences.live.session import Recorder, Session
from sequences.live.shutdown import ShutdownFailed
from sequences.live.supervisor import SourceTripped, Supervisor, trip_of


@contextmanager
def live(
    opened: OpenBench,
    recorder: Recorder,
    warn: Callable[[str], None],
    journal: Path | None = None,
    emit: Emit = unheard,
) -> Iterator[Session]:
    """Yields a session whose stream is running, with the source still off."""
    custody = opened.custody
    supervisor = Supervisor(opened.bench, warn, custody, emit)
    session = None
    with (
        closing(HeldJournal(journal)) if journal else nullcontext() as held,
        _prompt_threads(),
        tying_forks_to_this_process(),
        aborting_on_signals(supervisor) as signals,
    ):
        supervisor.arm()
        try:
            if custody:
                custody.begin(journal, supervisor.trip)
            with supervisor.watching(owner_wants_a_stop):
                with supervisor.working():
                    start_safe(opened.bench, warn)
                    session = Session(opened.bench, supervisor, opened.definition.file.sensors, recorder)
                yield session
        except BaseException as error:
            supervisor.trip(error)
        finally:
            # The first fault is the cause. Whatever the sequence ran into afterwards is its effect.
            fault = supervisor.fault
            problems = supervisor.finish()
        if fault and not problems and (trip := trip_of(opened.bench.source)):
            if custody and supervisor.has_switched_on:
                custody.note_trip(trip)
            # The sensors often see what a trip does before the source is asked about it.
            if isinstance(fault, BenchFault) and not isinstance(fault, SourceTripped):
                fault = Tripped(f"{fault}; and {trip}")
        if held:
            if (moved := held.moved_to()) and (fault is None or isinstance(fault, Exception)):
                cause = f" ({describe(fault)})" if fault else ""
                fault = BenchFault(
                    f"the run's folder was moved while it was in use{cause}. "
                    f"To continue the run, add: --out {moved.parent} --resume"
                )
            with suppress(OSError):  # a full disk must not hide the fault
                if fault:
                    held.append("fault", error=describe(fault))
                bench_time_s = session.bench_time_s if session else 0.0
                held.append("shutdown", by="runner", problems=problems, bench_time_s=bench_time_s)
        emit(ShutDown(describe(fault) if fault else None, tuple(problems)))
        if custody and custody.end():
            with suppress(OSError):
                warn(opened.definition.how_to_clear)
        if problems:
            raise ShutdownFailed(problems, describe(fault) if fault else "") from fault
        if signals and isinstance(fault, Exception):
            # The signal is raised in its place, or pytest would go on to power up for the next test.
            with suppress(OSError):
                warn(describe(fault))
        elif isinstance(fault, OSError | InputError):
            # Once the bench has been live, these are no longer mere bad input.
            raise BenchFault(describe(fault)) from fault
        elif fault:
            raise fault


@contextmanager
def _prompt_threads() -> Iterator[None]:
    """The output's queue lasts a fraction of a second, so the read loop cannot wait long for its turn."""
    usual_s = sys.getswitchinterval()
    # It waits this long after every call that it makes, whenever the main thread is computing.
    sys.setswitchinterval(2e-4)
    # Collecting the libraries' objects would stop every thread.
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual_s)


def describe(fault: BaseException) -> str:
    """Python's own errors make sense only with their kind, as in KeyError: 'x'."""
    kind, text = type(fault).__name__, str(fault)
    speaks_for_itself = isinstance(fault, BenchFault | InputError | OSError | KeyboardInterrupt)
    return (text if speaks_for_itself else text and f"{kind}: {text}") or kind
