"""What ties result.json and report.html to their run: its digest, and a checksum of their own content."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.storage.json_text import to_json

_REPORT_SEAL = re.compile(rb"(.*<!-- run (\w+)) checksum (\w+) -->\n", re.DOTALL)


@dataclass(frozen=True)
class Seal:
    # None if what it was made from had no digest, or could not be trusted.
    run_digest: str | None
    is_intact: bool


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sealed_result(record: Mapping[str, Any]) -> dict[str, Any]:
    return {**record, "checksum": _checksum(to_json(record).encode())}


def is_intact(stored: Mapping[str, Any]) -> bool:
    """Of a result that was read from its JSON."""
    content = {key: value for key, value in stored.items() if key != "checksum"}
    return stored.get("checksum") == _checksum(json.dumps(content).encode())


def sealed_report(page: str, run_digest: str | None) -> str:
    content = f"{page}\n<!-- run {run_digest or 'none'}"
    return f"{content} checksum {_checksum(content.encode(errors='replace'))} -->\n"


def read_seal(path: Path) -> Seal | None:
    """None for a file with no seal, such as one of format 1."""
    content = path.read_bytes()
    if found := _REPORT_SEAL.fullmatch(content):
        digest = None if found[2] == b"none" else found[2].decode()
        return Seal(digest, _checksum(found[1]) == found[3].decode())
    try:
        record = dict(json.loads(content))
    except (ValueError, TypeError, RecursionError):
        return None
    return Seal(record.get("digest"), is_intact(record)) if "checksum" in record else None
