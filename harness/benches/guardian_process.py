"""The guardian: a process that makes the bench safe when the runner dies, hangs or cannot."""

import json
import os
import queue
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from analysis.settings import Settings
from harness.benches.alarm import sound_alarm
from harness.benches.awake import staying_awake
from harness.benches.file import BenchDefinition, BenchFile
from harness.benches.guardian import BEATS_PER_TIMEOUT, READY, START_S, TAKEN_OVER, guardian_lock
from harness.benches.latch import Latch, LatchRecord
from harness.system.stop_signals import STOP_SIGNALS
from sequences.live.bench import Bench
from sequences.live.shutdown import Shutdown, alarm
from sequences.live.supervisor import trip_of

RUNNER_EXIT_S = 0.5
# How long a runner that has handed over gets to finish its journal, and one that Windows ends to shut down.
RUNNER_FINISH_S = 5.0
POLL_S = 0.1


class Orders(Settings):
    """The runner's first line gives these, and each later line changes some."""

    runner: int
    path: Path
    table: BenchFile
    # On Windows, the processes on the runner's console.
    console: tuple[int, ...]
    armed: bool = False
    take_over: bool = False
    record: LatchRecord | None = None


class Runner:
    """The runner as the guardian sees it."""

    def __init__(self) -> None:
        self.has_left = threading.Event()
        # Out of the reach of `print`, which a user's driver may call.
        self._replies, self._terminal = os.dup(1), os.dup(2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        self._said = json.loads(sys.stdin.buffer.readline())
        self._messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._process = None
        with suppress(psutil.Error):
            self._process = psutil.Process(self.orders.runner)

    @property
    def orders(self) -> Orders:
        return Orders.model_validate(self._said)

    def watch(self) -> str | None:
        """Returns what became of it, or None if it left or handed over in good order."""
        os.dup2(1, 2)
        threading.Thread(target=self._listen, daemon=True).start()
        self.reply(READY)
        heartbeat_s, missed = self.orders.table.limits.heartbeat_s, 0
        while not self._said.get("take_over"):
            try:
                message = self._messages.get(timeout=heartbeat_s / BEATS_PER_TIMEOUT)
            except queue.Empty:
                missed += 1
                if missed >= BEATS_PER_TIMEOUT and self._said.get("armed"):
                    return f"hung for {heartbeat_s:g} s, and was ended"
                continue
            if message is None:
                return "died" if self._said.get("armed") else None
            self._said, missed = self._said | message, 0
            self.reply(b"")
        return None

    def give_up_on(self) -> None:
        self._messages.put(None)

    def end(self) -> None:
        """It still holds the DAQ and the ports. psutil refuses if the id has passed to another process."""
        deadline_s = time.monotonic() + RUNNER_EXIT_S
        with suppress(psutil.Error):
            if self._process:
                self._process.kill()
                while self._process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline_s:
                    time.sleep(0.01)

    def reply(self, line: bytes) -> None:
        with suppress(OSError):
            os.write(self._replies, line + b"\n")

    def say(self, message: str) -> None:
        line = f"gridbench guardian: {message}"
        with suppress(OSError):  # the terminal may have gone with the runner
            os.write(self._terminal, f"{line}\n".encode(errors="replace"))
            if sys.platform == "win32":
                from harness.system.windows.desktop import write_to_console

                write_to_console(self.orders.console, line)

    def let_go_of_pipes(self) -> None:
        """Or a program that reads the runner's output would wait for this process too."""
        if not os.isatty(self._terminal):
            os.dup2(1, self._terminal)

    def _listen(self) -> None:
        with suppress(ValueError):  # a line cut short by the runner's death
            for line in sys.stdin.buffer:
                self._messages.put(json.loads(line))
        self._messages.put(None)
        self.has_left.set()


class Rescue:
    """Switches the bench off, for as long as that takes."""

    def __init__(
        self, runner: Runner, definition: BenchDefinition, bench: Bench, locks: dict[str, ExitStack]
    ) -> None:
        """`locks` has the guardian's lock on each instrument in its care."""
        self._runner, self._definition, self._bench, self._locks = runner, definition, bench, locks
        self._latch, self._has_let_some_go = Latch(locks), False
        orders = runner.orders
        assert orders.record is not None
        self._record = orders.record

    def after_runner(self, fate: str) -> None:
        if self._is_relieved():
            return
        self._runner.end()
        with Shutdown(self._bench) as shutdown:
            problems = shutdown.run()
            self._record.log("fault", error=f"The runner {fate}; the guardian took over")
            self._record.log("shutdown", by="guardian", problems=problems)
            if not problems:
                self._settle(f"the runner {fate}. The bench is off.")
                return
            self._store(self._record.unconfirmed(problems))
            message = f"the runner {fate}. {alarm(problems)}"
            sound_alarm(self._definition, message, self._runner.say)
            self._runner.say(message)
            self._persist(shutdown)

    def in_place_of_runner(self) -> None:
        """The runner has sounded the alarm."""
        self._runner.say("it stays, and keeps trying to switch off each instrument that has an interface.")
        self._runner.let_go_of_pipes()
        self._runner.reply(TAKEN_OVER)
        with Shutdown(self._bench) as shutdown:
            first_attempts = threading.Thread(target=shutdown.run, daemon=True)
            first_attempts.start()
            while first_attempts.is_alive() and self._keep_what_is_ours(shutdown):
                first_attempts.join(POLL_S)
            self._persist(shutdown)

    def _persist(self, shutdown: Shutdown) -> None:
        self._runner.let_go_of_pipes()
        while self._keep_what_is_ours(shutdown):
            if not shutdown.problems and self._has_let_some_go:
                # Whether the whole bench is off is for the other to say.
                self._bench.close()
                self._store(self._record.confirmed_off())
            elif not shutdown.problems:
                self._runner.has_left.wait(RUNNER_FINISH_S)
                self._record.log("shutdown", by="guardian", problems=[])
                self._settle("the bench is now confirmed off.")
            if not shutdown.is_trying:
                return
            time.sleep(POLL_S)

    def _keep_what_is_ours(self, shutdown: Shutdown) -> bool:
        """Lets go of each instrument that someone else has taken over. Returns whether any is left."""
        ours = self._latch.held_by(self._record.session)
        if ours and (taken := self._locks.keys() - ours):
            for role, instrument in self._bench.roles.items():
                if taken.intersection(instrument.resources):
                    shutdown.leave(role)
            for name in taken:
                self._locks.pop(name).close()
            self._latch, self._has_let_some_go = Latch(ours), True
        return bool(ours)

    def _is_relieved(self) -> bool:
        """Whether someone else has taken the bench over, as `bench safe` does."""
        found = self._latch.read()
        return found is not None and found.session not in (self._record.session, "")

    def _settle(self, message: str) -> None:
        if trip := trip_of(self._bench.source):
            self._record = self._record.tripped(str(trip))
        # First, so that whoever finds the record settled can have the instruments.
        self._bench.close()
        self._store(self._record.confirmed_off())
        self._runner.say(f"{message} {self._definition.how_to_clear}" if self._record.reasons else message)

    def _store(self, record: LatchRecord) -> None:
        self._record = record
        with suppress(OSError):  # the record that is there keeps the bench latched
            if not self._is_relieved():
                self._latch.write(record)


def main() -> None:
    # A service manager signals every process of the service. This one goes when the bench is off.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    runner = Runner()
    definition = BenchDefinition(runner.orders.path, runner.orders.table)
    bench = definition.build()
    with ExitStack() as held:
        locks = {name: held.enter_context(ExitStack()) for name in definition.resources(bench)}
        for name, lock in locks.items():
            lock.enter_context(guardian_lock([name], START_S))
        held.enter_context(staying_awake(runner.say))
        if sys.platform == "win32":
            from harness.system.windows.session_end import LAST, delaying_session_end

            def hold_windows_up(cause: str) -> None:
                runner.has_left.wait(RUNNER_FINISH_S)
                runner.give_up_on()
                threading.main_thread().join()

            held.enter_context(delaying_session_end(hold_windows_up, LAST))
        if fate := runner.watch():
            Rescue(runner, definition, bench, locks).after_runner(fate)
        elif runner.orders.take_over:
            Rescue(runner, definition, bench, locks).in_place_of_runner()


if __name__ == "__main__":
    main()
    # A thread may be stuck on standard input or on an instrument.
    os._exit(0)
