"""Answers for real instruments from before they are switched on, with the latch, a guardian and the alarm."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from harness.benches.alarm import sound_alarm
from harness.benches.file import BenchDefinition
from harness.benches.guardian import Guardian
from harness.benches.latch import Latch, LatchRecord
from harness.benches.lock import this_process
from harness.benches.owner import TOLERANT_SCHEDULE
from instruments.errors import BenchFault, Tripped
from sequences.live.shutdown import alarm


def new_record(purpose: str) -> LatchRecord:
    return LatchRecord(
        activity=f"{this_process()} ({purpose})", tolerated_by=os.environ.get(TOLERANT_SCHEDULE) or None
    )


class Custody:
    def __init__(self, definition: BenchDefinition, latch: Latch, record: LatchRecord) -> None:
        self._definition, self._latch = definition, latch
        self._record = record.model_copy(update={"bench_file": definition.path.resolve()})
        self._on_lost: Callable[[BenchFault], None] = lambda fault: None
        self._guardian: Guardian | None = None
        self._held = ExitStack()
        self._has_handed_over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def start_guardian(self) -> None:
        self._own_guardian().wait_until_ready()

    def _own_guardian(self) -> Guardian:
        if self._guardian is None:
            guardian = Guardian(self._definition, lambda fault: self._on_lost(fault))
            self._guardian = self._held.enter_context(guardian)
        return self._guardian

    def begin(self, journal: Path | None, on_lost: Callable[[BenchFault], None]) -> None:
        """Comes before anything is switched on. `on_lost` is called if the guardian dies or hangs."""
        self._on_lost = on_lost
        self.start_guardian()
        self._record = self._record.model_copy(update={"journal": journal and journal.resolve()})
        self._arm()
        try:
            self._latch.write(self._record)
        except OSError as error:
            raise BenchFault(
                f"the latch cannot be written in {self._latch.folder}, so nothing is switched on: {error}"
            ) from error

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """For whoever relieves a guardian, and could be killed before the bench is off."""
        with suppress(OSError):  # switching off is worth trying without one too
            self._arm()
        yield
        if self._guardian and not self._has_handed_over:
            self._guardian.tell(armed=False)

    def _arm(self) -> None:
        self._own_guardian().tell(armed=True, record=self._record.model_dump())

    def note_trip(self, fault: Tripped) -> None:
        """The guardian is told rather than the disk, which could hold up the shutdown."""
        self._record = self._record.tripped(str(fault))
        self._own_guardian().tell(record=self._record.model_dump())

    def raise_alarm(self, problems: Sequence[str]) -> None:
        """Latches the bench and leaves it to the guardian, which stays until it is off."""
        if self._has_handed_over:
            return
        self._has_handed_over = True
        self._record = self._record.unconfirmed(problems)
        with suppress(OSError):  # on a full disk, the record that is there keeps the bench latched
            self._latch.write(self._record)
        sound_alarm(self._definition, alarm(problems))
        with suppress(BenchFault, OSError):  # the alarm stands without a guardian too
            guardian = self._own_guardian()
            guardian.tell(record=self._record.model_dump())
            guardian.hand_over()

    def end(self) -> bool:
        """Comes after the shutdown. Returns whether the bench is latched."""
        if not self._has_handed_over:
            with suppress(OSError):
                self._latch.write(self._record.confirmed_off())
            self._own_guardian().tell(armed=False)
        return bool(self._record.reasons)
