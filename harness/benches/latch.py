"""The record that keeps a bench off after a fault, until a person has looked.

It is written before anything is switched on, and removed after a clean shutdown. So whatever goes wrong in
between, a power cut included, leaves the bench latched.
"""

import os
import stat
import sys
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from analysis.settings import Settings
from harness.benches.shared_folder import file_stem, make_shared, system_folder
from harness.storage.evidence.layout import JOURNAL
from harness.storage.journal import append_event, now

FOLDER_VARIABLE = "GRIDBENCH_LATCH_FOLDER"
# Windows refuses to replace or remove a file while another process reads it.
_ATTEMPTS = 20 if sys.platform == "win32" else 1
_PAUSE_S = 0.01


class LatchRecord(Settings):
    format_version: Literal[1] = 1
    # Tells a guardian whether the bench is still in its care.
    session: str = Field(default_factory=lambda: uuid.uuid4().hex)
    # What was being done, by whom, and since when.
    activity: str
    time: str = Field(default_factory=now)
    # A run has the bench; or it may be on with no run; or it is confirmed off, and waits for a person.
    state: Literal["in use", "unconfirmed", "off"] = "in use"
    reasons: tuple[str, ...] = ()
    # Whether there was ever a doubt that it was off.
    was_unconfirmed: bool = False
    # The schedule whose `on_fault = "continue"` lets its own next job pass.
    tolerated_by: str | None = None
    # Every instrument that it has been filed under. Another bench file may name only some of them.
    resources: tuple[str, ...] = ()
    bench_file: Path | None = None
    # The run's, to which whoever switches the bench off has to add that.
    journal: Path | None = None

    def tripped(self, reason: str) -> Self:
        return self._with(reason)

    def unconfirmed(self, problems: Sequence[str]) -> Self:
        reason = f"the shutdown was not confirmed: {'; '.join(problems)}"
        return self._with(reason, state="unconfirmed", was_unconfirmed=True)

    def abandoned(self) -> Self:
        reason = "it ended with no shutdown, as after a power cut or a crash of the PC"
        return self._with(reason, state="unconfirmed", was_unconfirmed=True)

    def confirmed_off(self) -> Self:
        return self.model_copy(update={"state": "off"})

    def taken_over(self) -> Self:
        return self.model_copy(update={"session": uuid.uuid4().hex})

    def lets_pass(self, tolerant_schedule: str | None) -> bool:
        is_its_own = tolerant_schedule is not None and tolerant_schedule == self.tolerated_by
        return is_its_own and self.state == "off" and not self.was_unconfirmed

    def describe(self) -> str:
        return f"a fault in the run of {self.time} by {self.activity}: {'; then '.join(self.reasons)}"

    def log(self, event: str, **facts: Any) -> None:
        """Adds to the run's journal. Anyone can write a record, so no other file is touched."""
        with suppress(OSError):
            if self.journal and self.journal.name == JOURNAL and self.journal.is_file():
                append_event(self.journal, event, **facts)

    def _with(self, reason: str, **changes: Any) -> Self:
        return self.model_copy(update={"reasons": tuple(dict.fromkeys([*self.reasons, reason])), **changes})


class Latch:
    """A copy of the record is filed under each instrument, so it holds for any bench file that names one."""

    def __init__(self, resources: Iterable[str]) -> None:
        # Unlike /tmp, this survives a reboot.
        self.folder = Path(os.environ.get(FOLDER_VARIABLE) or system_folder("gridbench", on_linux="/var/tmp"))
        self._paths = {name: self.folder / f"{file_stem(name)}.json" for name in sorted(resources)}

    def read(self) -> LatchRecord | None:
        """If the copies differ, the one that is the most cause for worry."""
        records = filter(None, map(_read_copy, self._paths.values()))
        return min(records, key=_reassurance, default=None)

    def left_by(self, bench_file: Path) -> LatchRecord | None:
        """From every record in the folder, whatever its instruments."""
        records = filter(None, map(_read_copy, self.folder.glob("*.json")))
        own = (record for record in records if record.bench_file == bench_file.resolve())
        return min(own, key=_reassurance, default=None)

    def held_by(self, session: str) -> set[str]:
        """The instruments that are in the care of this session."""
        copies = {name: _read_copy(path) for name, path in self._paths.items()}
        return {name for name, record in copies.items() if record and record.session == session}

    def left_out_of(self, record: LatchRecord) -> list[str]:
        """The record's other instruments, if they have not been confirmed off since."""
        copies = {name: Latch([name]).read() for name in record.resources if name not in self._paths}
        return [
            name
            for name, copy in copies.items()
            if copy and copy.state != "off" and (copy.activity, copy.time) == (record.activity, record.time)
        ]

    def write(self, record: LatchRecord) -> None:
        """A bench that is off, with no reason to stay off, has no record."""
        if record.state == "off" and not record.reasons:
            return self.clear()
        make_shared(self.folder)
        record = record.model_copy(update={"resources": tuple(sorted({*record.resources, *self._paths}))})
        for path in self._paths.values():
            draft = path.with_suffix(f".{os.getpid()}.part")
            try:
                with draft.open("w", encoding="utf-8") as file:
                    file.write(record.model_dump_json(indent=1))
                    file.flush()
                    os.fsync(file.fileno())
                # Readable by all. The sticky bit keeps systemd from removing it as an old file.
                draft.chmod(0o666 | stat.S_ISVTX)
                _patiently(draft.replace, path)
            finally:
                draft.unlink(missing_ok=True)
        _sync_names(self.folder)

    def clear(self) -> None:
        for path in self._paths.values():
            _patiently(path.unlink, True)


def _reassurance(record: LatchRecord) -> tuple[bool, ...]:
    return record.state == "off", not record.was_unconfirmed, record.tolerated_by is not None


def _read_copy(path: Path) -> LatchRecord | None:
    try:
        return LatchRecord.model_validate_json(_patiently(path.read_bytes))
    except FileNotFoundError:
        return None
    except (OSError, ValidationError):
        return LatchRecord(session="", activity="an unknown run").unconfirmed([f"{path} cannot be read"])


def _patiently(action: Any, *arguments: Any) -> Any:
    for _ in range(_ATTEMPTS - 1):
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(_PAUSE_S)
    return action(*arguments)


def _sync_names(folder: Path) -> None:
    """Or a power cut could lose a new file's name. NTFS keeps names in its own journal."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
