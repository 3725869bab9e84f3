"""A file of events, one JSON object a line, that is only ever added to.

Each line ends with a SHA-256 digest of itself and of the digest before it. So the last digest stands for all.
"""

import hashlib
import json
import os
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.storage.json_text import to_json

_OPENING = b'{"event": "'
_SEAL = re.compile(rb', "digest": "([0-9a-f]{64})"}')
_SEAL_BYTES = len(b', "digest": ""}') + 64
# A writer holds the lock for one line. One that is frozen must not keep a shutdown from being recorded.
_LOCK_WAIT_S = 2.0


@dataclass(frozen=True)
class JournalLine:
    number: int
    # None for a line that is no event.
    event: dict[str, Any] | None
    # None for a line that has none, as in a journal of format 1.
    digest: str | None
    # Whether the digest follows from this line and the digest before it.
    is_chained: bool


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def _link(previous: str, body: bytes) -> str:
    return hashlib.sha256(previous.encode() + body).hexdigest()


def _event_in(text: bytes) -> dict[str, Any] | None:
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and isinstance(event.get("event"), str) else None


def _digest_in(text: bytes) -> str | None:
    seal = _SEAL.fullmatch(text[-_SEAL_BYTES:])
    return seal[1].decode() if seal and _event_in(text) else None


def _last_digest(content: bytes) -> str:
    end = len(content)
    while end > 0:
        start = content.rfind(b"\n", 0, end) + 1
        if digest := _digest_in(content[start:end]):
            return digest
        end = start - 1
    return ""


def _was_cut_short(text: bytes) -> bool:
    """By a kill or a full disk; or by a power cut, which can leave zeros."""
    text = text.rstrip(b"\0")
    opens_well = _OPENING.startswith(text[: len(_OPENING)])
    return opens_well and _event_in(text) is None and not _SEAL.search(text)


def append_event(path: Path, event: str, **facts: Any) -> None:
    """Several processes may add to one journal."""
    body = to_json({"event": event, "time": now(), **facts}).encode().removesuffix(b"}")
    with ExitStack() as held:
        # First, since the lock would make a folder that has been moved away anew.
        file = held.enter_context(path.open("a+b"))
        with suppress(OSError):  # a time-out is one too
            held.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT_S))
        file.seek(0)
        content = file.read()
        line = body + b', "digest": "%s"}\n' % _link(_last_digest(content), body).encode()
        # A writer that was killed may have left its line open.
        file.write(line if content[-1:] in b"\n" else b"\n" + line)
        file.flush()
        os.fsync(file.fileno())


def read_lines(path: Path) -> list[JournalLine]:
    """A line that was cut short never happened."""
    lines, previous = [], ""
    for number, text in enumerate(path.read_bytes().split(b"\n") if path.exists() else (), 1):
        if not _was_cut_short(text):
            digest = _digest_in(text)
            lines.append(
                JournalLine(number, _event_in(text), digest, digest == _link(previous, text[:-_SEAL_BYTES]))
            )
            previous = digest or previous
    return lines


def read_events(path: Path) -> list[dict[str, Any]]:
    """Without the lines that are no event."""
    return [line.event for line in read_lines(path) if line.event]
