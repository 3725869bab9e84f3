"""The read loop of a simulation. It has no thread, so a step does the same in every run."""

import heapq
import itertools
import threading
from collections.abc import Callable
from typing import Any, Protocol, cast

from instruments.roles import Block
from sequences.live.pump import Pump


class SteppedAcquisition(Protocol):
    def read_block(self, most_samples: int) -> Block:
        """Time passes only here."""


class _Finished(threading.Thread):
    """Stands for work that was done in place."""

    def join(self, timeout: float | None = None) -> None:
        pass


class SteppedPump(Pump):
    """It reads on the caller's thread, and never past the sample that is wanted."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._calls: list[tuple[int, int, Callable[[], object]]] = []
        self._numbers = itertools.count()

    def start(self) -> None:
        pass

    def start_aside(self, action: Callable[[], None]) -> threading.Thread:
        action()
        return _Finished()

    def call_at(self, sample: int, action: Callable[[], object]) -> None:
        """This sample is the first that can show what the action did."""
        heapq.heappush(self._calls, (sample, next(self._numbers), action))

    def _wait_for(self, ready: Callable[[], object]) -> None:
        # It goes on while samples are wanted, so that a capture is written in a few large pieces.
        while not self._fault and (not ready() or self._is_wanted()):
            try:
                self._turn()
            except Exception as error:
                self._on_fault(error)
                self.stop(error)
        if self._fault and not ready():
            raise self._fault

    def _rest(self) -> None:
        pass

    def _next_block(self) -> Block:
        while self._calls and self._calls[0][0] <= self.position:
            heapq.heappop(self._calls)[2]()
        end = min(self._wanted, self._calls[0][0]) if self._calls else self._wanted
        return cast(SteppedAcquisition, self._acquisition).read_block(end - self.position)
