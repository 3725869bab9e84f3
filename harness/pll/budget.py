"""The firmware's worst-case time and its memory, against the budget in the bench file."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from analysis.errors import InputError
from analysis.judging.checks import Verdict
from controllers.pll.protocol import Counter, Status
from harness.benches.file import BenchDefinition
from harness.pll.target import open_target
from instruments.dsp.driver import Dsp
from instruments.errors import BenchFault
from instruments.roles import any_virtual
from instruments.rt_box.driver import RtBox
from sequences.live.bench import Bench

NOT_CYCLES = (
    "An emulator counts instructions, not cycles. The bounds come from the Cortex-M4's published timings, "
    "and hold for this build only."
)
_LOAD_SETTLING_S = 0.5


@dataclass(frozen=True)
class Budget:
    """`step`, `update` and `sample` are the worst over the test vectors, in the target's `unit`.

    A sample has a PLL step, the injection, a part of an update and the records. `cycles_low` and
    `cycles_high` bound the worst sample with its interrupt's entry and exit. On a real target they are equal.
    """

    unit: Literal["instructions", "cycles"]
    step: int
    update: int
    sample: int
    flash_bytes: int
    ram_bytes: int
    cycles_low: int
    cycles_high: int
    allowed_cycles: int
    # By the name of the figure that each one limits, and in that figure's unit.
    limits: dict[str, int]

    @property
    def overruns(self) -> list[str]:
        units = {name: "bytes" if name.endswith("_bytes") else self.unit for name in self.limits}
        counted = [
            f"{name.removesuffix('_bytes')} takes {getattr(self, name)} {units[name]}, "
            f"and the budget is {limit}"
            for name, limit in self.limits.items()
            if not getattr(self, name) <= limit  # so that a NaN is not met
        ]
        return counted + ([self.sample_against_budget] if self.cycles_low > self.allowed_cycles else [])

    @property
    def cycles(self) -> str:
        low, high = self.cycles_low, self.cycles_high
        return f"{low} cycles" if low == high else f"{low} to {high} cycles"

    @property
    def sample_against_budget(self) -> str:
        return f"the whole interrupt takes {self.cycles}, and the budget is {self.allowed_cycles}"

    @property
    def verdict(self) -> Verdict:
        if self.overruns:
            return "fail"
        return "pass" if self.cycles_high <= self.allowed_cycles else "inconclusive"

    @property
    def conclusion(self) -> str:
        return {
            "pass": "Within budget.",
            "fail": f"OVER BUDGET: {'; '.join(self.overruns)}.",
            "inconclusive": f"INCONCLUSIVE: {self.sample_against_budget}. Measure it on a real target.",
        }[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        counts = {"step": self.step, "update": self.update, "worst_sample": self.sample}
        return {
            "unit": self.unit,
            **{
                f"{name}_{unit}": count if unit == self.unit else None
                for unit in ("instructions", "cycles")
                for name, count in counts.items()
            },
            "worst_sample_cycles_low": self.cycles_low,
            "worst_sample_cycles_high": self.cycles_high,
            "flash_bytes": self.flash_bytes,
            "ram_bytes": self.ram_bytes,
            "limits": self.limits | {"sample": self.allowed_cycles},
            "overruns": self.overruns,
            "verdict": self.verdict,
            "note": NOT_CYCLES if self.unit == "instructions" else None,
        }


def _bounds(dsp: Dsp, status: Status) -> tuple[int, int]:
    settings = dsp.settings
    if status.counter == Counter.CYCLES:
        counted = status.replay_sample + settings.interrupt_cycles
        return counted, counted

    from controllers.pll import timing, toolchain

    toolchain.require_tools()
    if status.flash_bytes != len(toolchain.emulator_image().flash):
        raise BenchFault(
            "the emulated DSP runs another build than this gridbench makes: start `gridbench bench serve` "
            "again from this installation"
        )
    return timing.worst_sample(dsp.live_set(), settings.flash_wait_states, settings.interrupt_cycles)


def measure_budget(
    dsp: Dsp, progress: Callable[[float, float], None] = lambda *_: None, **limits: int
) -> Budget:
    """Replays the test vectors with the set that the target is running."""
    status, settings = dsp.status(), dsp.settings
    if status.counter == Counter.NOTHING:
        raise InputError(
            "this virtual DSP is the twin, a Python copy that counts no instructions: "
            'set dsp = "emulator" under [virtual], after pip install ".[firmware]" in the gridbench folder'
        )
    if status.running:
        raise BenchFault(
            "the converter is running, and the test vectors would delay its interrupt; stop it first"
        )
    period_s = settings.period_s or 1 / dsp.sample_hz
    if period_s * dsp.sample_hz > 1.01:
        raise InputError(
            f"period_s is {period_s:g} s, and the DSP takes a sample every {1 / dsp.sample_hz:g} s: "
            "leave it out"
        )
    dsp.verify(dsp.live_set(), progress)
    status = dsp.status()
    if not status.replay_step:
        raise BenchFault(
            "the target's cycle counter stands still: start it, and return it from gb_port_cycles"
        )
    return Budget(
        "cycles" if status.counter == Counter.CYCLES else "instructions",
        *(status.replay_step, status.replay_update, status.replay_sample),
        *(status.flash_bytes, status.ram_bytes),
        *_bounds(dsp, status),
        math.floor(settings.clock_hz * period_s * settings.share + 1e-6),
        {"flash_bytes": settings.flash_bytes, "ram_bytes": settings.ram_bytes} | limits,
    )


def assert_budget(
    bench: str | Path | BenchDefinition,
    *,
    step: int | None = None,
    update: int | None = None,
    sample: int | None = None,
) -> Budget:
    """For pytest: fails unless the firmware is known to be within the bench file's budget and these counts.

    The counts are in the target's own unit: instructions on the emulator, and cycles on a real one.
    """
    __tracebackhide__ = True
    given = {"step": step, "update": update, "sample": sample}
    limits = {name: limit for name, limit in given.items() if limit is not None}
    with open_target(bench, "a test of the PLL's budget") as (dsp, _):
        budget = measure_budget(dsp, lambda *_: None, **limits)
    if budget.overruns:
        raise AssertionError(f"over budget: {'; '.join(budget.overruns)}")
    if budget.verdict != "pass":
        raise AssertionError(budget.conclusion)
    return budget


@dataclass(frozen=True)
class RtBoxLoad:
    """Of the busiest core, in per cent of its period. None is not measured."""

    stand_in: bool
    present_percent: float | None = None
    without_tuner_percent: float | None = None
    with_tuner_percent: float | None = None


def rt_box_load(bench: Bench, models: Sequence[Path]) -> RtBoxLoad | None:
    """`models` are the builds without and with the tuner. Each is run, then stopped."""
    box = bench.acquisition
    if not isinstance(box, RtBox):
        if models:
            raise InputError("--rt-box-models needs a bench with an RT Box")
        return None
    stand_in = any_virtual(box.connect())
    if not models:
        running = box.link.model_state() == "running"
        return RtBoxLoad(stand_in, max(box.cpu_load_percent(), default=None) if running else None)
    if box.output_is_on() or box.is_running():
        raise BenchFault(
            "the RT Box's source or converter is on; run gridbench bench safe before loading a model"
        )
    loads = []
    for model in models:
        box.link.load(model)
        try:
            box.link.start()
            time.sleep(_LOAD_SETTLING_S)
            loads.append(max(box.cpu_load_percent(), default=None))
        finally:
            box.link.stop()
    return RtBoxLoad(stand_in, None, *loads)
