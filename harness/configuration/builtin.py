"""Finds a configuration file by its built-in name or its path."""

import difflib
from pathlib import Path

from analysis.errors import InputError

_IN_WHEEL = Path(__file__).parents[1] / "builtin_config"
_IN_CHECKOUT = Path(__file__).parents[2] / "config"
CONFIG = _IN_CHECKOUT if (_IN_CHECKOUT.parent / "bootstrap.py").is_file() else _IN_WHEEL


def names(folder: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG / folder).glob("*.toml"))


def find(folder: str, name: str | Path, beside: Path = Path()) -> Path:
    """A built-in of `config/<folder>`, or else a file, whose relative path starts from `beside`."""
    built_in = names(folder)
    if isinstance(name, str) and name.strip().lower() in built_in:
        return CONFIG / folder / f"{name.strip().lower()}.toml"
    path = beside / name
    if path.is_file():
        return path
    near = difflib.get_close_matches(str(name).lower(), built_in, n=1)
    if Path(f"{path}.toml").is_file():
        near = [f"{name}.toml"]
    hint = f". Did you mean {near[0]}?" if near else ""
    raise InputError(
        f"{name}: no such file, and not one of the built-in {folder} ({', '.join(built_in)}){hint}"
    )
