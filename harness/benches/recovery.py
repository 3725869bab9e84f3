"""What becomes of a latched bench: every start is refused, and it is switched off until it is cleared."""

import time
from contextlib import ExitStack, suppress

from harness.benches.custody import Custody, new_record
from harness.benches.file import BenchDefinition
from harness.benches.guardian import guardian_lock
from harness.benches.latch import Latch, LatchRecord
from harness.benches.lock import BenchBusy
from instruments.errors import BenchFault
from sequences.live.bench import Bench
from sequences.live.shutdown import Shutdown, ShutdownFailed

# How long the guardian of a run that has just died gets: from a new run, and from a person in a hurry.
GUARDIAN_S = 30.0
HURRIED_GUARDIAN_S = 3.0
# A guardian sees within this time that it has been relieved.
RELIEF_S = 1.0
POLL_S = 0.05


class Latched(BenchFault):
    """A person has to look at the bench. Nothing was switched on."""

    def __init__(self, definition: BenchDefinition, record: LatchRecord) -> None:
        state = "It is confirmed off" if record.state == "off" else "IT MAY STILL BE LIVE"
        super().__init__(f"{definition.name} had {record.describe()}. {state}. {definition.how_to_clear}")
        self.record = record


def latch_remarks(definition: BenchDefinition) -> list[str]:
    """For a dry run, which looks up no address. So it finds only a latch that this bench file left."""
    record = Latch(()).left_by(definition.path)
    return [str(Latched(definition, record))] if record and record.reasons else []


class Recovery:
    """For a bench whose lock the caller holds."""

    def __init__(self, definition: BenchDefinition, bench: Bench) -> None:
        self._definition, self._bench = definition, bench
        self._resources = definition.resources(bench)
        self.latch = Latch(self._resources)

    def refuse_if_latched(self, tolerant_schedule: str | None = None) -> None:
        """A bench that may be on, with no guardian at work, is switched off first."""
        record = self._settled_record(GUARDIAN_S)
        if record is None or record.lets_pass(tolerant_schedule):
            return
        if record.state == "in use" or (record.state == "unconfirmed" and not self._has_guardian()):
            with suppress(ShutdownFailed):
                self._switch_off(record)
        raise Latched(self._definition, self.latch.read() or record)

    def make_safe(self) -> LatchRecord | None:
        """Returns the record, if the bench is latched. Raises ShutdownFailed if it may still be on."""
        record = self._switch_off(self._settled_record(HURRIED_GUARDIAN_S))
        self._refuse_to_vouch_for_others(record, "are off")
        return record

    def clear(self) -> LatchRecord | None:
        """As `make_safe`, after which the bench is no longer latched."""
        record = self._switch_off(self._settled_record(HURRIED_GUARDIAN_S))
        self.latch.clear()
        self._refuse_to_vouch_for_others(record, "are off, and no longer latched")
        return record

    def _refuse_to_vouch_for_others(self, record: LatchRecord | None, state: str) -> None:
        if record and (others := self.latch.left_out_of(record)):
            raise ShutdownFailed(
                [f"{', '.join(others)} was part of that bench, and this file does not name it"],
                f"The instruments in {self._definition.path.name} {state}. They had {record.describe()}",
            )

    def _switch_off(self, record: LatchRecord | None) -> LatchRecord | None:
        if record:
            record = (record.abandoned() if record.state == "in use" else record).taken_over()
        with ExitStack() as held:
            custody = held.enter_context(
                Custody(self._definition, self.latch, record or new_record("bench safe"))
            )
            if record:
                if self._has_guardian():
                    held.enter_context(custody.standing_by())
                with suppress(OSError):
                    self.latch.write(record)
                self._has_guardian(RELIEF_S)
            problems = held.enter_context(Shutdown(self._bench)).run()
            if problems and self._definition.simulation is None:
                custody.raise_alarm(problems)
        if problems:
            raise ShutdownFailed(problems)
        if record:
            if record.state != "off" and not self.latch.left_out_of(record):
                record.log("shutdown", by="recovery", problems=[])
            with suppress(OSError):
                self.latch.write(record.confirmed_off())
        return record

    def _settled_record(self, patience_s: float) -> LatchRecord | None:
        deadline_s = time.monotonic() + patience_s
        while (record := self.latch.read()) and record.state == "in use":
            if not self._has_guardian(POLL_S) or time.monotonic() > deadline_s:
                return self.latch.read()
        return record

    def _has_guardian(self, wait_s: float = 0.0) -> bool:
        """Waits this long for one to end."""
        with suppress(BenchBusy), guardian_lock(self._resources, wait_s):
            return False
        return True
