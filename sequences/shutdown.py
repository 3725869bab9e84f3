"""Makes a bench safe from any state. The runner, the guardian and `bench safe` all end here."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.recording import CHANNELS
from instruments.errors import BenchFault
from instruments.roles import Role
from sequences.bench import Bench
from sequences.limit_watch import per_unit, window_samples

# How long a step that has not finished holds up the next, and how long it gets in all.
TURN_S = 0.3
PATIENCE_S = 5.0
DEAD_VOLTAGE_PU = 0.05
# On the bench's clock.
DECAY_S = 1.0


class ShutdownFailed(BenchFault):
    """The bench may still be live."""


@dataclass
class Step:
    """Runs on a thread of its own, so that an instrument that hangs cannot keep the others on."""

    worry: str
    action: Callable[[], None]
    patience_s: float | None
    problem: str | None = "no answer"

    def start(self) -> None:
        self._thread = threading.Thread(target=self._run, name="gridbench shutdown step", daemon=True)
        self._thread.start()

    def wait(self, seconds: float | None) -> bool:
        self._thread.join(seconds)
        return self.problem is None

    def _run(self) -> None:
        try:
            self.action()
            self.problem = None
        except Exception as error:
            self.problem = str(error) or type(error).__name__


def _switch_off(switch: Callable[[bool], None], is_on: Callable[[], bool]) -> Callable[[], None]:
    def action() -> None:
        try:
            switch(False)
        except BenchFault:
            # The command may have acted although its reply was lost or an old error was queued.
            if is_on():
                raise
        if is_on():
            raise BenchFault("it reads back as on")

    return action


def confirm_dead(bench: Bench) -> None:
    """Measures until the voltage is gone. The stream must be stopped."""
    stream = bench.acquisition.start_stream(with_waveform=False)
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
                return
            if block.first > DECAY_S * stream.sample_rate_hz:
                raise BenchFault(f"{CHANNELS[level_pu.argmax()]} still measures {level_pu.max():.2f} pu")
    finally:
        bench.acquisition.stop_stream()


def shut_down(bench: Bench, leave_stream: Callable[[], None] = lambda: None) -> list[str]:
    """Returns what could not be confirmed. `leave_stream` ends the read loop, if there is one."""
    steps: list[Step] = []

    def begin(role: Role, worry: str, action: Callable[[], None]) -> Step:
        steps.append(Step(worry, action, None if bench.roles[role].needs_operator else PATIENCE_S))
        steps[-1].start()
        return steps[-1]

    def zero_waveform() -> None:
        leave_stream()
        try:
            bench.acquisition.stop_stream()
        finally:
            bench.waveform.zero_output()

    switches: dict[Role, tuple[str, Callable[[], None]]] = {
        "device": (
            "the device may be running",
            _switch_off(bench.device.set_running, bench.device.is_running),
        ),
        "source": ("the source may be on", _switch_off(bench.source.set_output, bench.source.output_is_on)),
        "contactor": (
            "the contactor may be closed",
            _switch_off(bench.contactor.set_closed, bench.contactor.is_closed),
        ),
    }

    def switch_off(role: Role) -> bool:
        """Now, unless that has been done or would mean waiting for a person."""
        if role not in switches or bench.roles[role].needs_operator:
            return False
        return begin(role, *switches.pop(role)).wait(TURN_S)

    if not all([switch_off("device"), switch_off("source")]):
        # Something may be feeding the other side, and the carrier is about to stop.
        switch_off("contactor")
    if "target" in bench.roles:
        begin("target", "the DSP may be injecting", bench.roles["target"].stop_injection).wait(TURN_S)
    zeroed = begin("waveform", "the waveform output may not be zero", zero_waveform)
    for role in ("device", "source"):
        if role in switches:
            begin(role, *switches.pop(role)).wait(None)
    # With the contactor still closed, the sensors see the device's terminals as well as the source's.
    measured = begin("acquisition", "the voltage may not be gone", lambda: _after(zeroed, bench))
    measured.wait(PATIENCE_S)
    if "contactor" in switches:
        begin("contactor", *switches.pop("contactor"))
    return [f"{step.worry} ({step.problem})" for step in steps if not step.wait(step.patience_s)]


def _after(zeroed: Step, bench: Bench) -> None:
    zeroed.wait(PATIENCE_S)
    confirm_dead(bench)


def alarm(problems: list[str]) -> str:
    return f"THE BENCH MAY STILL BE LIVE. Switch it off by hand: {'; '.join(problems)}"
