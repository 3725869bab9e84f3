"""Finds a user's file that has taken the name of one of gridbench's packages."""

from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("analysis", "controllers", "instruments", "sequences")


def refuse_shadowing() -> None:
    home = Path(__file__).resolve().parents[2]
    for name in PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != home / name:
            raise ImportError(f"{spec.origin} is in the way of gridbench's own {name!r} package: rename it")
