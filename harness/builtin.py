"""Finds a configuration file by its built-in name or its path."""

from pathlib import Path

from analysis.errors import InputError

_IN_WHEEL = Path(__file__).parent / "builtin_config"
_IN_CHECKOUT = Path(__file__).parent.parent / "config"
CONFIG = _IN_CHECKOUT if (_IN_CHECKOUT.parent / "bootstrap.py").is_file() else _IN_WHEEL


def names(folder: str) -> list[str]:
    return sorted(path.stem for path in (CONFIG / folder).glob("*.toml"))


def find(folder: str, name: str | Path, beside: Path = Path()) -> Path:
    """A built-in of `config/<folder>`, or else a file, whose relative path starts from `beside`."""
    if isinstance(name, str) and name.lower() in names(folder):
        return CONFIG / folder / f"{name.lower()}.toml"
    if (beside / name).is_file():
        return beside / name
    raise InputError(
        f"{name}: no such file, and not one of the built-in {folder} ({', '.join(names(folder))})"
    )
