"""Folders that every account on this PC can use, with one file for each instrument."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path


def system_folder(name: str, on_linux: str) -> Path:
    """Not the temporary folder, which differs between users and between a service and a terminal."""
    return Path(os.environ["PROGRAMDATA"] if sys.platform == "win32" else on_linux) / name


def make_shared(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Only its owner may change this, and has done so before.
    with suppress(PermissionError):
        if sys.platform == "win32":
            from harness.system.windows.files import share

            share(folder)
        else:
            folder.chmod(0o777)


def file_stem(resource: str) -> str:
    return hashlib.sha256(resource.encode()).hexdigest()[:32]
