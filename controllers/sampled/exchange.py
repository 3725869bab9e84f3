"""The memory that a site's process shares with its parent, since a pipe would be slower than the loop."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from controllers.sampled.device import ControllerDevice

# A longer block goes in parts.
MOST_STEPS = 16_384
# The source between two samples is a cubic through the newest four.
HISTORY = 3
MONITOR_RATE_HZ = 1000.0
_CLOCK_WORDS = 32


def monitor_every(device: ControllerDevice) -> int:
    return max(1, round(1 / (MONITOR_RATE_HZ * device.sample_time_s)))


class Exchange:
    """Both processes make one on the same file. What a crash leaves in it can still be read."""

    def __init__(self, folder: Path, device: ControllerDevice, step_s: float) -> None:
        rows = math.ceil(MOST_STEPS * step_s / (monitor_every(device) * device.sample_time_s)) + 1
        layout = np.dtype(
            [
                # The loop's own clock, whose first word counts its ticks.
                ("clock", "i8", _CLOCK_WORDS),
                # The bus, the grid's current, and each unit's. Each row fills one line of the cache.
                ("results", "c16", (MOST_STEPS, 4)),
                ("tick_s", "f8", 2),
                # For each unit: whether its bridge has run in this block.
                ("has_switched", "i8", 2),
                ("source", "c16", HISTORY + MOST_STEPS),
                ("monitors", "f8", (rows, 1 + len(device.wiring.monitors))),
            ]
        )
        path = folder / "exchange"
        shared: Any = np.asarray(np.memmap(path, layout, "r+" if path.exists() else "w+", shape=1))
        self.clock, self.results, self.tick_s, self.has_switched, self.source, self.monitors = (
            shared[name][0] for name in layout.names or ()
        )

    @property
    def time_s(self) -> float:
        return float(self.clock[0] * self.tick_s[0])
