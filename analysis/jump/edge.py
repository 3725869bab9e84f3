"""Where the voltage jumps: at an edge that was not there a cycle earlier. Positions are in samples."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.jump.transient import moving_average

EDGE_S = 0.001
_SMALLEST_JUMP_PU = 0.002
_LIVE_PU = 0.5
_HEIGHT_OVER_NOISE = 6.0
# Of the tallest edge: the least that counts as the first jump. Of the first jump: as the next one.
_FIRST_SHARE, _NEXT_SHARE = 0.25, 0.6


class Place(NamedTuple):
    onset: float
    # How long the source takes.
    slew: float
    # Where the next jump, or switching off, ends the record.
    end: int


class _Edges:
    """edge[n] = the mean of `width` samples from n on, less the mean of those before n.

    Steady ripple makes the same edges in every cycle, so height[n] = |edge[n] - edge[n - cycle]|. A jump
    makes a triangle of heights, `width` wide at half its own, or wider by the time that the source takes.
    """

    def __init__(self, voltage: Complexes, width: int, cycle: float) -> None:
        self.width, self.cycle, self.index = width, cycle, np.arange(len(voltage))
        self.voltage, mean = voltage, moving_average(voltage, width)
        self.edge = np.zeros_like(voltage)
        self.edge[width : 1 - width] = mean[2 * width - 1 :] - mean[width - 1 : -width]
        # Switching on or off is not a jump.
        live = abs(mean) > _LIVE_PU
        off = np.flatnonzero(~live & np.maximum.accumulate(live))
        self.last = int(off[0]) - 3 * width if len(off) else len(voltage)
        self.valid = live & (self.index > np.argmax(live) + cycle + width) & (self.index < self.last - width)
        earlier = np.interp(self.index - cycle, self.index, self.edge)
        self.height: Floats = np.where(self.valid, abs(self.edge - earlier), 0)

    @cached_property
    def noise(self) -> list[float]:
        """The median height of the whole, and of what precedes the jump: a device may ring to the end."""
        before = self.valid & (self.index < np.argmax(self.height >= _FIRST_SHARE * self.height.max()))
        parts = (part for part in (self.valid, before) if part.sum() > self.cycle / 2)
        return [float(np.median(self.height[part])) for part in parts]

    @property
    def floor(self) -> float:
        return max(_SMALLEST_JUMP_PU, _HEIGHT_OVER_NOISE * min(self.noise, default=np.inf))

    def first_top(self) -> int:
        """Only the first edge times the jump. A taller one soon after it is ringing, or a glitch."""
        least = max(self.floor, _FIRST_SHARE * self.height.max())
        first = int(np.argmax(self.height >= least))
        lobe = self.height[first : first + round(self.cycle / 2)]
        return first + int(np.argmax(lobe * np.minimum.accumulate(lobe > least / 2)))

    def half_heights(self, top: int) -> tuple[int, int]:
        """The nearest samples under half the height, before the top and after it."""
        low = self.height < self.height[top] / 2
        return top - int(np.argmax(low[top::-1])), top + int(np.argmax(low[top:]))

    def is_jump(self, top: int) -> bool:
        """Of the edges here, a cycle earlier and a cycle on, the jump is the one unlike the others."""
        earlier, later = np.interp([top - self.cycle, top + self.cycle], self.index, self.edge)
        return bool(
            self.valid[self.half_heights(top)[0]] and abs(earlier - later) <= abs(self.edge[top] - later)
        )

    def first_calm(self) -> int | None:
        """From where no edge stands out for a cycle."""
        loud = np.flatnonzero(self.height >= self.floor)
        calm = loud[:-1][np.diff(loud) > self.cycle]
        return int(calm[0]) if len(calm) else None

    def place(self, top: int) -> Place:
        rise, fall = self.half_heights(top)
        half_up = float(np.interp(self.height[top] / 2, self.height[rise : rise + 2], [rise, rise + 1]))
        # The next jump comes out of a calm, unlike the ringing that this one sets off, or its own echo.
        least = max(self.floor, _HEIGHT_OVER_NOISE * max(self.noise), _NEXT_SHARE * self.height[top])
        tall = np.flatnonzero(self.height > least)
        later = tall[(np.diff(tall, prepend=0) > self.cycle / 2) & (tall > fall + 1.25 * self.cycle)]
        end = int(later[0]) - self.width if len(later) else self.last
        return Place(half_up + self.width / 2, max(0.0, fall - 1 - half_up - self.width), end)


def locate_jump(voltages: Sequence[Complexes], step_s: float, grid_hz: float) -> Place:
    """The first jump, in whichever of these voltages in the turning frame shows it most clearly."""
    width, cycle = max(3, round(EDGE_S / step_s)), 1 / (grid_hz * step_s)
    edges = max(
        (_Edges(each, width, cycle) for each in voltages), key=lambda each: each.height.max() / each.floor
    )
    if edges.height.max() < edges.floor:
        raise InputError("no jump of the voltage stands out from the noise after the first cycle")
    if edges.is_jump(top := edges.first_top()):
        return edges.place(top)
    # A simulation starts up before its test. Look again from where it has been calm for a cycle.
    if (calm := edges.first_calm()) is not None:
        edges = _Edges(edges.voltage[calm:], width, cycle)
        if edges.height.max() >= edges.floor and edges.is_jump(top := edges.first_top()):
            onset, slew, end = edges.place(top)
            return Place(onset + calm, slew, end + calm)
    raise InputError("the voltage jumps too early; over a cycle of steady state must come first")
