"""The guardian: a process that makes the bench safe when the runner dies or hangs."""

import json
import os
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from harness.benches.file import BenchDefinition, BenchFile
from harness.benches.lock import locked
from harness.benches.signals import STOP_SIGNALS
from harness.journal import append_event
from sequences.bench import Bench
from sequences.shutdown import alarm, shut_down

# The guardian of an earlier run may still be at work.
HANDOVER_S = 60.0
RUNNER_EXIT_S = 0.5


def listen(messages: queue.SimpleQueue[dict[str, Any] | None]) -> None:
    with suppress(ValueError):  # a line cut short by the runner's death
        for line in sys.stdin.buffer:
            messages.put(json.loads(line))
    messages.put(None)


def watch(heartbeat_s: float) -> tuple[str | None, Path | None]:
    """Returns what became of an armed runner, or None if it left in good order, and its journal."""
    messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
    threading.Thread(target=listen, args=[messages], daemon=True).start()
    state: dict[str, Any] = {"armed": False, "journal": None}
    try:
        while (message := messages.get(timeout=heartbeat_s if state["armed"] else None)) is not None:
            state.update(message)
        fate = "died" if state["armed"] else None
    except queue.Empty:
        fate = f"hung for {heartbeat_s:g} s, and was ended"
    return fate, state["journal"] and Path(state["journal"])


def end(runner: psutil.Process) -> None:
    """It still holds the DAQ and the ports. psutil refuses if the id has passed to another process."""
    deadline_s = time.monotonic() + RUNNER_EXIT_S
    with suppress(psutil.Error):
        runner.kill()
        while runner.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline_s:
            time.sleep(0.01)


def rescue(bench: Bench, fate: str, journal: Path | None) -> None:
    problems = shut_down(bench)
    bench.close()
    if journal:
        with suppress(OSError):
            append_event(journal, "fault", error=f"The runner {fate}; the guardian took over")
            append_event(journal, "shutdown", by="guardian", problems=problems)
    outcome = alarm(problems) if problems else "The bench is off."
    with suppress(OSError):  # the terminal may have gone with the runner
        print(f"gridbench guardian: the runner {fate}. {outcome}", file=sys.stderr, flush=True)


def main() -> None:
    # A service manager signals every process of the service. This one goes when the runner has.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    orders = json.loads(sys.stdin.buffer.readline())
    runner = psutil.Process(orders["runner"])
    bench = BenchDefinition(Path(orders["path"]), BenchFile.model_validate(orders["table"])).build()
    with locked((f"the guardian of {name}" for name in bench.resources), "guardian", HANDOVER_S):
        print("ready", flush=True)
        fate, journal = watch(bench.limits.heartbeat_s)
        if fate:
            end(runner)
            rescue(bench, fate, journal)


if __name__ == "__main__":
    main()
    # A thread may be stuck on standard input or on an instrument.
    os._exit(0)
