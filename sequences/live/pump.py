"""The read loop. It keeps the stream going on a thread of its own, whatever the sequence is doing."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np

from analysis.arrays import Floats
from analysis.stimuli.stages import Playable
from instruments.errors import BenchFault
from instruments.roles import Acquisition, Block

POLL_S = 0.02
# Past this many waiting blocks the loop reads only what is due, and past the second it gives up.
READ_AHEAD_BLOCKS = 200
MOST_WAITING_BLOCKS = 400


class Pump:
    """Reads a block when one is due or the sequence is waiting for it, and shows each to `inspect`."""

    def __init__(
        self,
        acquisition: Acquisition,
        play: Callable[[Playable], range],
        inspect: Callable[[Floats], None],
        on_fault: Callable[[BaseException], None],
    ) -> None:
        self.position = 0
        self.last_turn_s = time.monotonic()
        self._acquisition, self._play = acquisition, play
        self._inspect, self._on_fault = inspect, on_fault
        self._changed = threading.Condition()
        self._wanted = self._holds = 0
        self._listeners: tuple[Callable[[Block], None], ...] = ()
        self._kept: deque[Block] | None = None
        self._to_play: deque[tuple[Playable, Future[range]]] = deque()
        self._fault: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="gridbench pump", daemon=True)

    def start(self) -> None:
        self.last_turn_s = time.monotonic()
        self._thread.start()

    def stop(self, fault: BaseException, wait_s: float = 0.0) -> None:
        """Ends the loop. Whoever waits on it, now or later, gets the first fault."""
        with self._changed:
            self._fault = self._fault or fault
            self._changed.notify_all()
        if self._thread.is_alive() and wait_s:
            self._thread.join(wait_s)

    def play(self, stimulus: Playable) -> range:
        started: Future[range] = Future()
        with self._changed:
            self._to_play.append((stimulus, started))
            self._wait_for(started.done)
        return started.result()

    def wait_until(self, index: int) -> None:
        with self._changed:
            self._wanted = index
            self._wait_for(lambda: self.position >= index)

    @contextmanager
    def listening(self, listener: Callable[[Block], None]) -> Iterator[None]:
        """It gets each block that is within the limits, on the loop's thread. So it must not wait."""
        self._listeners = (*self._listeners, listener)
        try:
            yield
        finally:
            self._listeners = tuple(each for each in self._listeners if each is not listener)

    def start_aside(self, action: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=action, name="gridbench aside", daemon=True)
        thread.start()
        return thread

    def hold(self) -> None:
        """Until `release`, only the blocks that are due are read."""
        with self._changed:
            self._holds += 1

    def release(self) -> None:
        with self._changed:
            self._holds -= 1
            self._changed.notify_all()

    @contextmanager
    def keeping(self) -> Iterator[int]:
        """Holds on to the samples from the index that it yields, for `take`."""
        with self._changed:
            self._kept = deque()
            first = self.position
        try:
            yield first
        finally:
            self._kept = None

    def take(self, first: int, end: int) -> Iterator[Floats]:
        """The samples in this range, as they arrive. Those from before a fault come before it is raised."""
        while first < end:
            with self._changed:
                kept = self._kept
                assert kept is not None
                self._wanted = end
                self._wait_for(kept.__len__)
                blocks = [kept.popleft() for _ in range(len(kept))]
                # What lies past the end stays, for the next call.
                kept.extend(block for block in blocks if block.first + len(block.raw) > end)
                self._changed.notify_all()
            offset = blocks[0].first
            rows = np.concatenate([block.raw for block in blocks])[max(first - offset, 0) : end - offset]
            if len(rows):
                first += len(rows)
                yield rows

    def _wait_for(self, ready: Callable[[], object]) -> None:
        self._changed.notify_all()
        while not ready():
            if self._fault:
                raise self._fault
            # In slices, since Windows delivers Ctrl-C only between waits.
            self._changed.wait(0.1)

    def _run(self) -> None:
        try:
            while not self._fault:
                self._turn()
                self.last_turn_s = time.monotonic()
        except BaseException as error:
            self._on_fault(error)
            self.stop(error)

    def _is_wanted(self) -> bool:
        return not self._holds and self.position < self._wanted and len(self._kept or ()) < READ_AHEAD_BLOCKS

    def _turn(self) -> None:
        if self._to_play:
            stimulus, started = self._to_play.popleft()
            started.set_result(self._play(stimulus))
            with self._changed:
                self._changed.notify_all()
        elif self._is_wanted():
            self._read()
            # The sequence mostly wants more within a poll, which spares the instrument a question.
            self._rest()
        elif self._acquisition.block_is_due():
            self._read()
        else:
            self._rest()

    def _rest(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._to_play or self._is_wanted() or self._fault, POLL_S)

    def _next_block(self) -> Block:
        return self._acquisition.read_block()

    def _read(self) -> None:
        block = self._next_block()
        if block.first != self.position:
            raise BenchFault(f"samples were lost: sample {block.first} came in place of {self.position}")
        try:
            self._inspect(block.raw)
            for listener in self._listeners:
                listener(block)
        except BenchFault as fault:
            # Trip first, but hand the block on: it is the evidence.
            self._hand_on(block, fault)
            raise
        self._hand_on(block)

    def _hand_on(self, block: Block, fault: BenchFault | None = None) -> None:
        with self._changed:
            if fault:
                self._on_fault(fault)
            self.position += len(block.raw)
            if (kept := self._kept) is not None:
                kept.append(block)
                if len(kept) > MOST_WAITING_BLOCKS:
                    raise BenchFault(
                        "the disk does not keep up with the samples: record to a faster, local disk"
                    )
            self._changed.notify_all()
