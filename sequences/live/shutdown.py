"""Makes a bench safe from any state. The runner, the guardian and `bench safe` all end here."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from analysis.signals.recording import CHANNELS
from instruments.errors import BenchFault, NothingRunning
from instruments.optional import patience_s
from instruments.roles import Role
from sequences.live.bench import Bench
from sequences.live.limit_watch import per_unit, window_samples

# How long an action that has not finished holds up the next, and how long its first attempt may take.
TURN_S = 0.3
PATIENCE_S = 5.0
# The pause before another attempt, and how long further attempts have before there is an alarm.
RETRY_S = 0.1
GRACE_S = 0.4
DEAD_VOLTAGE_PU = 0.05
# On the bench's clock.
DECAY_S = 1.0
_VOLTAGE_WORRY = "the voltage may not be gone"
WORRIES: dict[Role, str] = {
    "device": "the device may be running",
    "second_unit": "the second unit may be running",
    "source": "the source may be on",
    "contactor": "the contactor may be closed",
    "grid_breaker": "the grid breaker may be closed",
    "load": "the load may be on",
}


def alarm(problems: Sequence[str]) -> str:
    return f"THE BENCH MAY STILL BE LIVE. Switch it off by hand: {'; '.join(problems)}"


class ShutdownFailed(BenchFault):
    """The bench may still be live."""

    def __init__(self, problems: Sequence[str], cause: str = "") -> None:
        message = alarm(problems)
        # The cause may be an earlier shutdown that failed in the same way.
        super().__init__(message if cause in ("", message) else f"{cause}. {message}")
        self.problems = list(problems)


@dataclass
class _Action:
    """One part of a shutdown, and how far it has come."""

    worry: str
    is_manual: bool
    patience_s: float
    problem: str = "no answer"
    began_s: float = field(default_factory=time.monotonic)
    tried: threading.Event = field(default_factory=threading.Event)
    confirmed: threading.Event = field(default_factory=threading.Event)

    def wait(self, patience_s: float) -> bool:
        """For the first attempt. An operator has as long as it takes."""
        self.tried.wait(None if self.is_manual else patience_s)
        return self.confirmed.is_set()


class Shutdown:
    """Each action is repeated on a thread of its own, until it is confirmed or the `with` block ends.

    So an instrument that hangs keeps no other on, and one that comes back is switched off at once.
    """

    def __init__(self, bench: Bench, leave_stream: Callable[[], None] = lambda: None) -> None:
        """`leave_stream` ends the read loop, if there is one."""
        self._bench, self._leave_stream = bench, leave_stream
        self._actions: dict[Role, _Action] = {}
        self._abandoned = threading.Event()
        self._left: set[Role] = set()
        # These stand, since the sensors no longer see the device once the contactor is open.
        self._voltages_seen: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned.set()

    @property
    def problems(self) -> list[str]:
        """What is not confirmed yet."""
        return [f"{action.worry} ({action.problem})" for action in self._unconfirmed()]

    @property
    def is_trying(self) -> bool:
        """An operator is asked only once."""
        return any(not action.is_manual for action in self._unconfirmed())

    def leave(self, role: Role) -> None:
        """Someone else answers for this role from now on, and needs its instrument."""
        self._left.add(role)
        self._bench.release(role)

    def run(self) -> list[str]:
        """Starts every action in the safe order, and returns the problems once each has been tried."""
        bench = self._bench
        # Either unit alone keeps an island live, so neither waits for the other.
        second = self._switch_off("second_unit") if "second_unit" in bench.roles else None
        if not all([self._switch_off_now("device"), self._switch_off_now("source")]):
            # Something may be feeding the other side, and the carrier is about to stop.
            self._switch_off_now("contactor")
        if second and not second.wait(second.began_s + TURN_S - time.monotonic()):
            for role in self._having("grid_breaker", "contactor"):
                self._switch_off_now(role)
        if "target" in bench.roles:
            self._begin("target", "the DSP may be injecting", bench.roles["target"].stop_injection).wait(
                TURN_S
            )
        zeroed = self._begin("waveform", "the waveform output may not be zero", self._zero_waveform)
        self._switch_off("device").wait(0)
        self._switch_off("source").wait(0)
        # With the contactor still closed, the sensors see the device's terminals as well as the source's.
        zeroed.wait(zeroed.patience_s)
        self._begin("acquisition", _VOLTAGE_WORRY, self._measure, zeroed).wait(PATIENCE_S)
        # Until now the load has helped to discharge the bus. No shutdown ever closes the breaker.
        switches = self._having("contactor", "grid_breaker", "load")
        for role in sorted(switches, key=lambda role: bench.roles[role].needs_operator):
            action = self._switch_off(role)
            if action.is_manual:
                action.wait(0)  # One prompt at a time.
        for action in self._actions.values():
            action.wait(action.began_s + action.patience_s - time.monotonic())
        deadline_s = time.monotonic() + GRACE_S
        for action in self._unconfirmed():
            action.confirmed.wait(deadline_s - time.monotonic())
        return list(dict.fromkeys([*self.problems, *self._voltages_seen[:1]]))

    def _having(self, *roles: Role) -> list[Role]:
        return [role for role in roles if role in self._bench.roles]

    def _unconfirmed(self) -> list[_Action]:
        own = [action for role, action in list(self._actions.items()) if role not in self._left]
        return [action for action in own if not action.confirmed.is_set()]

    def _switch_off_now(self, role: Role) -> bool:
        """Nothing automatic waits for a person."""
        return not self._bench.roles[role].needs_operator and self._switch_off(role).wait(TURN_S)

    def _switch_off(self, role: Role) -> _Action:
        """Begins it, unless that has been done."""
        switch, is_on = switch_of(self._bench, role)
        return self._actions.get(role) or self._begin(role, WORRIES[role], lambda: open_switch(switch, is_on))

    def _zero_waveform(self) -> None:
        self._leave_stream()
        try:
            self._bench.acquisition.stop_stream()
        finally:
            self._bench.waveform.zero_output()

    def _measure(self) -> None:
        if voltage := remaining_voltage(self._bench):
            self._voltages_seen.append(f"{_VOLTAGE_WORRY} ({voltage})")
            raise BenchFault(voltage)

    def _begin(
        self, role: Role, worry: str, attempt: Callable[[], None], after: _Action | None = None
    ) -> _Action:
        driver = self._bench.roles[role]
        allowed_s = max(PATIENCE_S, patience_s(driver))
        action = self._actions[role] = _Action(worry, driver.needs_operator, allowed_s)
        if after and not after.confirmed.is_set():
            action.problem = "it is measured once the waveform output is zero"
            action.tried.set()

        def persist() -> None:
            while not (self._abandoned.is_set() or role in self._left):
                if after is None or after.confirmed.is_set():
                    self._try(role, action, attempt)
                    if action.confirmed.is_set() or action.is_manual:
                        return
                self._abandoned.wait(RETRY_S)

        threading.Thread(target=persist, name="gridbench shutdown action", daemon=True).start()
        return action

    def _try(self, role: Role, action: _Action, attempt: Callable[[], None]) -> None:
        try:
            with self._bench.reaching(role):
                attempt()
            action.confirmed.set()
        except Exception as error:
            action.problem = str(error) or type(error).__name__
        finally:
            action.tried.set()
            if role in self._left:  # this attempt may have connected again
                self._bench.release(role)


def shut_down(bench: Bench) -> list[str]:
    """Returns what could not be confirmed, and then tries no more."""
    with Shutdown(bench) as shutdown:
        return shutdown.run()


def switch_of(bench: Bench, role: Role) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    """For each role in WORRIES: what switches it off, and what says whether it is on."""
    driver = bench.roles[role]
    match role:
        case "source":
            return driver.set_output, driver.output_is_on
        case "device" | "second_unit":
            return driver.set_running, driver.is_running
        case "load":
            return lambda _: driver.set_load(0j), driver.is_loaded
    return driver.set_closed, driver.is_closed


def open_switch(switch: Callable[[bool], None], is_on: Callable[[], bool]) -> None:
    try:
        switch(False)
    except BenchFault:
        # The command may have acted although its reply was lost or an old error was queued.
        if is_on():
            raise
    if is_on():
        raise BenchFault("it reads back as on")


def remaining_voltage(bench: Bench) -> str | None:
    """Measures until the voltage is gone, or says what is left. The stream must be stopped."""
    try:
        stream = bench.acquisition.start_stream(with_waveform=False)
    except NothingRunning:
        if bench.roles["acquisition"] is not bench.roles["source"]:
            raise
        return None  # The circuit exists only in the simulator's model.
    try:
        window = window_samples(bench.rating, stream.sample_rate_hz)
        recent_pu = np.empty((0, 3))
        while True:
            block = bench.acquisition.read_block()
            recent_pu = np.concatenate([recent_pu, per_unit(block.raw, stream, bench.rating)[:, :3]])[
                -window:
            ]
            level_pu = np.sqrt(2 * np.mean(recent_pu**2, axis=0))
            if len(recent_pu) == window and level_pu.max() < DEAD_VOLTAGE_PU:
                return None
            if block.first > DECAY_S * stream.sample_rate_hz:
                return f"{CHANNELS[level_pu.argmax()]} still measures {level_pu.max():.2f} pu"
    finally:
        bench.acquisition.stop_stream()
