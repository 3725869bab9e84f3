"""Reads TOML files into settings, with errors that name the file, the key and the remedy."""

import functools
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from analysis.errors import InputError
from analysis.spelling import suggestion as suggestion

SettingsType = TypeVar("SettingsType", bound=BaseModel)

MAX_BYTES = 1_000_000

_SEPARATOR = re.compile(r"[-\s]")
# Slips that TOML forbids, by what their line looks like.
_SYNTAX_HINTS = {
    r"=\s*[-+]?\d+,\d": "Write numbers with a decimal point, and no thousands separator",
    r"[\u2018\u2019\u201c\u201d\u201e]": "Use straight quotes",
    r'=\s*"[^"]*\\': "Put a path with backslashes in single quotes",
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "Write true or false, in lower case",
    r"=\s*[-+]?(\.\d|\d+\.(\s|$))": "Write a digit on both sides of the decimal point",
    r"=\s*[-+]?[\d.]+\s*(%|°|[A-Za-z]{1,3})\s*(#|$)": "Leave the unit out: the key's name gives it",
    r"=\s*[A-Za-z]": "Put text in quotes",
    r"^[^=]*:": "Write key = value",
}
# Slips that TOML allows, and reads as something else.
_TRAPS = {
    r"\s*\[(?=[^]]*\d,\d)(?=[^]]*,\s+[-+]?\d)[-+\d.,\s]*]": "are these decimal commas? Write decimal points, "
    "and a space after every comma",
    r'\s*"[A-Za-z]:\\[^\\]': "put a path with backslashes in single quotes",
}


def read_table(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes for a configuration file")
    # A stray byte does no harm in a comment. No-break spaces come with text pasted from a page.
    lines = re.split(r"\r*\n|\r", content.decode("utf-8-sig", errors="replace").replace("\u00a0", " "))
    not_utf8 = InputError(f"{path}: not UTF-8 text. Save it with the encoding UTF-8")
    if b"\0" in content:
        raise not_utf8
    try:
        table = tomllib.loads("\n".join(lines) + "\n")
        garbled = "\ufffd" in repr(table)
    except ValueError as error:
        raise _syntax_error(path, lines, str(error)) from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    if garbled:
        raise not_utf8
    for number, line in enumerate(lines, 1):
        key, _, value = line.partition("=")
        for trap, remedy in _TRAPS.items():
            if "#" not in key and re.match(trap, value):
                raise InputError(f"{path}, line {number}: {key.strip()}: {remedy}")
    return table


def _syntax_error(path: Path, lines: list[str], message: str) -> InputError:
    where = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", message)
    if not where:
        return InputError(f"{path}: {message}")
    line = "".join(lines[int(where[2]) - 1 : int(where[2])]).strip()[:120]
    hint = next((hint for slip, hint in _SYNTAX_HINTS.items() if re.search(slip, line)), where[1])
    if where[1].startswith(("Cannot overwrite", "Cannot declare")):
        hint = "This is given twice"
    return InputError(f"{path}, line {where[2]}: cannot read {line!r}. {hint}")


def validate(kind: type[SettingsType], table: Any, origin: Path | str, key: str = "") -> SettingsType:
    """`origin` is the file that the table came from, and `key` is where in it. Lists count from 1."""
    try:
        table = _conform(kind, table, key)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        where = _key_path(key, table, first["loc"], first["type"] == "missing")
        raise InputError(": ".join(filter(None, (str(origin), where, _cause(first))))) from error


def refuse_unknown(table: Iterable[str], valid: Iterable[str], origin: Path | str, key: str = "") -> None:
    """For a table whose keys belong to more than one kind of settings."""
    valid = list(valid)
    for name in table:
        if plain_name(name) not in map(plain_name, valid):
            raise InputError(f"{origin}: {_unknown(key, name, valid)}")


def load(kind: type[SettingsType], path: Path) -> SettingsType:
    return validate(kind, read_table(path), path)


def _join(where: str, part: str | int) -> str:
    if isinstance(part, int):
        return f"{where}[{part + 1}]"
    name = part if part.isprintable() else repr(part)
    return f"{where}.{name}" if where else name


def _unknown(where: str, name: str, valid: Iterable[str]) -> str:
    return f"{_join(where, name[:60])}: unknown key. {suggestion(name, valid)}"


def _alternatives(annotation: Any) -> list[Any]:
    """The members of a union, without their constraints."""
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if getattr(get_origin(annotation), "__name__", "") in ("Union", "UnionType"):
        return [member for part in get_args(annotation) for member in _alternatives(part)]
    return [annotation]


@functools.cache
def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def plain_name(name: Any) -> str:
    return _SEPARATOR.sub("_", str(name).strip().lower())


def _conform(annotation: Any, value: Any, where: str) -> Any:
    """Spells keys and choices as the settings do, and refuses unknown ones with the nearest valid name."""
    if value is None or type(value) in (int, float):
        return value
    kinds = _alternatives(annotation)
    if isinstance(value, bool) and (int in kinds or float in kinds) and bool not in kinds:
        raise InputError(f"{where}: should be a number, not {str(value).lower()}")
    if isinstance(value, str):
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        choice = next((choice for choice in choices if plain_name(choice) == plain_name(value)), None)
        if choice is None and choices and all(get_origin(k) is Literal or k is type(None) for k in kinds):
            raise InputError(
                f"{where}: {value[:60]!r} is not a choice. {suggestion(value, map(str, choices))}"
            )
        return value if choice is None else choice
    models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
    containers = [(get_origin(kind), get_args(kind)) for kind in kinds if get_args(kind)]
    if isinstance(value, dict) and models:
        typed = set(map(plain_name, value))
        return _conform_table(max(models, key=lambda model: len(typed & set(_fields(model)))), value, where)
    for container, parts in containers:
        if isinstance(value, dict) and container in (dict, Mapping):
            return {
                _conform(parts[0], name, where): _conform(parts[1], item, _join(where, str(name)))
                for name, item in value.items()
            }
        if isinstance(value, list) and (container is list or parts[1:] == (...,)):
            return [_conform(parts[0], item, _join(where, index)) for index, item in enumerate(value)]
    return value


def _conform_table(model: type[BaseModel], table: dict[str, Any], where: str) -> dict[str, Any]:
    fields = _fields(model)
    conformed = {}
    for typed, value in table.items():
        name = (
            typed
            if typed in fields
            else next((each for each in fields if plain_name(each) == plain_name(typed)), typed)
        )
        if name in conformed:
            raise InputError(f"{_join(where, name)}: given twice")
        if name not in fields and model.model_config.get("extra") == "forbid":
            raise InputError(_unknown(where, name, fields))
        conformed[name] = _conform(fields.get(name), value, _join(where, name))
    return conformed


def _key_path(where: str, value: Any, location: Iterable[Any], missing: bool) -> str:
    """Pydantic also lists which member of a union it tried, which is nothing that the user wrote."""
    parts = list(location)
    for part in parts[: len(parts) - missing]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            where, value = _join(where, part), value[part]
    return _join(where, parts[-1]) if missing else where


def _cause(error: Mapping[str, Any]) -> str:
    given = error["input"]
    if error["type"] == "missing":
        return "required, but missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("tuple_type", "list_type"):
        return "should be a list" + (
            ": write its heading in [[double brackets]]" if isinstance(given, dict) else ""
        )
    if error["type"] in ("model_type", "dict_type"):
        return "should be a table" + (
            ": write its heading in [single brackets]" if isinstance(given, list) else ""
        )
    message = re.sub(r"^Input |, unable to parse.*| after validation", "", error["msg"]).replace("Tuple ", "")
    if isinstance(given, dict | list | tuple):
        return message
    comma = isinstance(given, str) and re.fullmatch(r"[-+]?\d+,\d+", given)
    return f"{message}, not {repr(given)[:60]}" + (". Write a decimal point" if comma else "")
