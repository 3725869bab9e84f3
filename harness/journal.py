"""A file of events, one JSON object a line, that is only ever added to."""

import json
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from harness.json_text import to_json


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def append_event(path: Path, event: str, **facts: Any) -> None:
    line = to_json({"event": event, "time": now(), **facts}).encode() + b"\n"
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        # A writer that was killed may have left its line open.
        file.write(line if file.read(1) in b"\n" else b"\n" + line)
        file.flush()
        os.fsync(file.fileno())


def read_events(path: Path) -> list[dict[str, Any]]:
    """A line that was cut short never happened."""
    events = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            events.append(json.loads(line))
    return events
