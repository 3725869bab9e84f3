"""The firmware's worst-case time and its memory, against the budget in the bench file."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from analysis.errors import InputError
from controllers.pll.protocol import Counter
from harness.benches.file import BenchDefinition
from harness.pll.target import open_target
from instruments.dsp.driver import Dsp
from instruments.errors import BenchFault
from instruments.roles import any_virtual
from instruments.rt_box.driver import RtBox
from sequences.bench import Bench

NOT_CYCLES = (
    "These are instructions of an emulated Cortex-M4, not cycles. A processor needs more cycles than that, "
    "so only a real target can confirm the budget."
)
_LOAD_SETTLING_S = 0.5


@dataclass(frozen=True)
class Budget:
    """The worst over the test vectors. A sample has a PLL step, the injection and a part of an update."""

    unit: Literal["instructions", "cycles"]
    step: int
    update: int
    sample: int
    flash_bytes: int
    ram_bytes: int
    # By the name of the figure that each one limits.
    limits: dict[str, int]

    @property
    def overruns(self) -> list[str]:
        units = {name: "bytes" if name.endswith("_bytes") else self.unit for name in self.limits}
        return [
            f"{name.removesuffix('_bytes')} takes {getattr(self, name)} {units[name]}, and may take {limit}"
            for name, limit in self.limits.items()
            if getattr(self, name) > limit
        ]

    def to_dict(self) -> dict[str, Any]:
        counts = {"step": self.step, "update": self.update, "worst_sample": self.sample}
        return {
            "unit": self.unit,
            **{
                f"{name}_{unit}": count if unit == self.unit else None
                for unit in ("instructions", "cycles")
                for name, count in counts.items()
            },
            "flash_bytes": self.flash_bytes,
            "ram_bytes": self.ram_bytes,
            "limits": self.limits,
            "overruns": self.overruns,
            "note": NOT_CYCLES if self.unit == "instructions" else None,
        }


def measure_budget(
    dsp: Dsp, progress: Callable[[float, float], None] = lambda *_: None, **limits: int
) -> Budget:
    """Replays the test vectors with the set that the target is running."""
    status, settings = dsp.status(), dsp.settings
    if status.counter == Counter.NOTHING:
        raise InputError(
            'this virtual DSP is the twin, which counts nothing: set dsp = "emulator" under [virtual], '
            'after pip install ".[firmware]" in the gridbench folder'
        )
    if status.running:
        raise BenchFault(
            "the converter is running, and the test vectors would delay its interrupt; stop it first"
        )
    dsp.verify(dsp.live_set(), progress)
    status = dsp.status()
    if not status.replay_step:
        raise BenchFault(
            "the target's cycle counter stands still: start it, and return it from gb_port_cycles"
        )
    allowed = {
        "sample": math.floor(settings.clock_hz * settings.period_s * settings.share + 1e-6),
        "flash_bytes": settings.flash_bytes,
        "ram_bytes": settings.ram_bytes,
    }
    return Budget(
        "cycles" if status.counter == Counter.CYCLES else "instructions",
        *(
            status.replay_step,
            status.replay_update,
            status.replay_sample,
            status.flash_bytes,
            status.ram_bytes,
        ),
        allowed | {name: min(limit, allowed.get(name, limit)) for name, limit in limits.items()},
    )


def assert_budget(
    bench: str | Path | BenchDefinition,
    *,
    step: int | None = None,
    update: int | None = None,
    sample: int | None = None,
) -> Budget:
    """For pytest: fails if the firmware is over the bench file's budget, or over one of these counts."""
    __tracebackhide__ = True
    given = {"step": step, "update": update, "sample": sample}
    limits = {name: limit for name, limit in given.items() if limit is not None}
    with open_target(bench, "a test of the PLL's budget") as (dsp, _):
        budget = measure_budget(dsp, lambda *_: None, **limits)
    if budget.overruns:
        raise AssertionError(f"over budget: {'; '.join(budget.overruns)}")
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
