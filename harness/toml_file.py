"""Reads TOML files into settings, with errors that name the file and the key."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from analysis.errors import InputError

SettingsType = TypeVar("SettingsType", bound=BaseModel)


def read_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def validate(kind: type[SettingsType], table: Any, origin: Path | str, key: str = "") -> SettingsType:
    """`origin` is the file that the table came from, and `key` is where in it."""
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in (key, *first["loc"]) if part != "")
        raise InputError(f"{origin}: {where}: {first['msg']}") from error


def load(kind: type[SettingsType], path: Path) -> SettingsType:
    return validate(kind, read_table(path), path)
