"""Holds a run folder's files against the digests in its journal."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.storage.evidence.layout import (
    CAPTURES,
    INPUTS,
    JOURNAL,
    MANIFEST,
    REPORT,
    RESULT,
    Event,
    is_run_event,
)
from harness.storage.evidence.seals import read_seal
from harness.storage.journal import JournalLine, read_lines

_ATTEMPT_FOLDER = re.compile(r"\d{3,}-[\w-]+(\.\d+)?")


@dataclass(frozen=True)
class Change:
    file: str
    what: str
    # Which steps lose their verdict: all, the one that is judged from this file, or none.
    spoils: Literal["run", "step", "nothing"]

    def __str__(self) -> str:
        return f"{self.file} {self.what}"


def file_digest(path: Path) -> str:
    """Other threads run meanwhile, since neither reading nor hashing holds Python's lock."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Record:
    """What a run's journal says."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lines = read_lines(folder / JOURNAL)
        self.events: list[Event] = [line.event for line in self._lines if line.event and _is_read(line)]
        self.digests: dict[str, str] = {
            name: digest for event in self.events for name, digest in event.get("digests", {}).items()
        }
        # The run's digest, as it stood after each line.
        self.chain = [line.digest for line in self._lines if line.digest]

    @property
    def has_digests(self) -> bool:
        return MANIFEST in self.digests

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def captures_with_no_digest(self) -> list[Path]:
        found = sorted(self.folder.glob(f"{CAPTURES}/*/[!.]*.h5"))
        return [path for path in found if self.name_of(path) not in self.digests]

    def attempts_cut_off(self) -> set[str]:
        """The folders of the steps that began, and whose files have not been given digests."""
        started = {event.get("folder", "") for event in self.events if event["event"] == "step started"}
        return started - {name.rpartition("/")[0] for name in self.digests}

    def changes(self) -> list[Change]:
        """In what the verdicts are made from."""
        found = [*self._changed_lines(), *self._lost_lines()]
        return [*found, *self._changed_files(), *self._added_files()] if self.has_digests else found

    def _changed_lines(self) -> Iterator[Change]:
        if self._lines and (self.folder / JOURNAL).read_bytes().endswith(b"\r\n") and not self.has_digests:
            yield Change(
                JOURNAL, "has other line ends, as from Git or FTP: copy the run again as binary", "nothing"
            )
        for line in self._lines:
            if not _is_read(line):
                yield Change(JOURNAL, f"has a damaged or foreign line {line.number}", "nothing")
            elif self.has_digests and not line.is_chained:
                yield Change(JOURNAL, f"was changed at or before line {line.number}", "run")
                return

    def _lost_lines(self) -> Iterator[Change]:
        """A journal that was cut short is still a chain. But the results remember where it ended."""
        for path in _outputs(self.folder, numbered=True):
            seal = read_seal(path)
            if seal and seal.is_intact and seal.run_digest and seal.run_digest not in self.chain:
                what = (
                    f"does not reach the digest in {path.name}: it was cut short or rewritten, or that file"
                )
                yield Change(JOURNAL, f"{what} is of another run, and has to be moved out", "run")
                return

    def _changed_files(self) -> Iterator[Change]:
        for name, digest in self.digests.items():
            spoils: Literal["run", "step"] = "step" if name.startswith(f"{CAPTURES}/") else "run"
            try:
                if file_digest(self.folder / name) != digest:
                    yield Change(name, "was changed", spoils)
            except FileNotFoundError:
                yield Change(name, "is missing", spoils)
            except (OSError, ValueError):
                yield Change(name, "cannot be read", spoils)

    def _added_files(self) -> Iterator[Change]:
        for path in sorted(self.folder.glob(f"{INPUTS}/[!.]*")):
            if path.is_file() and self.name_of(path) not in self.digests:
                yield Change(self.name_of(path), "was added", "nothing")
        known, cut_off = {event.get("folder") for event in self.events}, self.attempts_cut_off()
        for path in self.captures_with_no_digest():
            attempt = self.name_of(path.parent)
            if attempt not in known and _ATTEMPT_FOLDER.fullmatch(path.parent.name):
                yield Change(
                    JOURNAL, f"has no line for {attempt}: it was cut short, or that was added", "run"
                )
            elif attempt not in cut_off:
                yield Change(self.name_of(path), "was added", "nothing")

    def changed_outputs(self) -> Iterator[Change]:
        """No verdict is read from these, but people read them."""
        for path in _outputs(self.folder):
            seal = read_seal(path)
            if (seal and not seal.is_intact) or (self.has_digests and not seal):
                yield Change(path.name, "was changed: `gridbench report` writes it afresh", "nothing")
            elif seal and self.has_digests and not seal.run_digest:
                yield Change(path.name, "was not made from the run as it was recorded", "nothing")

    def stale_outputs(self) -> list[str]:
        """Those that were written before the journal's last line."""
        seals = {path.name: read_seal(path) for path in _outputs(self.folder)}
        return [name for name, seal in seals.items() if seal and seal.run_digest in self.chain[:-1]]


def _is_read(line: JournalLine) -> bool:
    return line.event is not None and is_run_event(line.event, sealed=line.digest is not None)


def _outputs(folder: Path, numbered: bool = False) -> Iterable[Path]:
    patterns = [RESULT, REPORT]
    patterns += [name.replace(".", ".[0-9]*.") for name in patterns if numbered]
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]
