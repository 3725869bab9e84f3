"""Loads a grid code by its built-in name or its path."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from analysis.errors import InputError
from analysis.judging.codes import LABELS, Code, Requirement
from analysis.judging.envelope import envelope_of
from analysis.judging.jump_limits import JumpRequirement
from analysis.settings import Settings
from harness.configuration import builtin, toml_file
from sequences.kind import Kind, find_kind

MAX_REQUIREMENTS = 1000
FindKind = Callable[[str], Kind]


class _CodeFile(Settings):
    name: str = Field(min_length=1)
    source: str = Field(min_length=1)
    choices: tuple[str, ...] = ()
    requirements: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_REQUIREMENTS)


class _OfKind(Settings):
    model_config = ConfigDict(extra="allow")
    kind: str = "step"


def load_code(name: str | Path, beside: Path = Path(), find: FindKind | None = None) -> Code:
    path = builtin.find("codes", name, beside)
    code = read_code(path, find)
    try:
        for requirement in code.of_type(JumpRequirement):
            envelope_of(requirement)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return marked_if_edited(code)


def read_code(path: Path, find: FindKind | None = None) -> Code:
    return code_from(
        toml_file.read_table(path), path, find or (lambda kind: find_kind(kind, path.parent).kind)
    )


def code_from(table: Mapping[str, Any], origin: Path, find: FindKind) -> Code:
    """From a code file's table, or from a code as a run stored it."""
    file = toml_file.validate(_CodeFile, table, origin)
    requirements: list[Requirement] = []
    for number, keys in enumerate(file.requirements, 1):
        requirements += requirements_from(keys, origin, find, f"requirements[{number}]")
        if len(requirements) > MAX_REQUIREMENTS:
            raise InputError(f"{origin}: a code has at most {MAX_REQUIREMENTS} requirements")
    return toml_file.validate(Code, dict(file) | {"requirements": tuple(requirements)}, origin)


def requirements_from(
    table: Mapping[str, Any], origin: Path, find: FindKind, where: str = "requirement"
) -> Iterator[Requirement]:
    """One for each combination of the values that the table lists."""
    keys = toml_file.validate(_OfKind, table, origin, where)
    try:
        kind = find(keys.kind)
    except InputError as error:
        raise InputError(f"{origin}: {where}.kind: {error}") from error
    if kind.limits is None:
        raise InputError(f"{origin}: {where}.kind: a code cannot set limits for a {kind.title}")
    # A scan is judged by a jump's limits.
    own = {**(keys.model_extra or {}), "kind": "step" if kind.limits is JumpRequirement else kind.name}
    lists = {
        key: values
        for key, values in own.items()
        if isinstance(values, list) and toml_file.plain_name(key) in kind.limits.listable
    }
    if not 0 < math.prod(map(len, lists.values())) <= MAX_REQUIREMENTS:
        raise InputError(
            f"{origin}: {where}: its lists have to make from 1 to {MAX_REQUIREMENTS} requirements"
        )
    if varied := kind.limits.what_varies({toml_file.plain_name(key): lists[key] for key in lists}):
        own["varied"] = varied
    for values in itertools.product(*lists.values()):
        yield toml_file.validate(kind.limits, own | dict(zip(lists, values, strict=True)), origin, where)


def marked_if_edited(code: Code, of_format_1: bool = False) -> Code:
    """An edited copy must not pass for the built-in, whatever the case, spaces or dots in its name.

    In runs of format 1, the built-in codes have their falling jumps only.
    """
    built_in = {_letters(name): name for name in builtin.names("codes")}
    if name := built_in.get(_letters(code.name)):
        original = read_code(builtin.find("codes", name))
        falling = [each for each in original.of_type(JumpRequirement) if each.jump < 0]
        if _asked(code.requirements) == _asked(original.requirements):
            return code
        if of_format_1 and _asked(code.requirements) == _asked(falling):
            note = f"This run has falling jumps only. The built-in {name} asks for both directions."
            return code.model_copy(update={"choices": (*code.choices, note)})
        return code.model_copy(update={"name": f"{code.name} (edited)"})
    return code


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _asked(requirements: Iterable[Requirement]) -> list[dict[str, Any]]:
    """A copy that calls a limit confirmed differs too."""
    return [requirement.model_dump(exclude=set(LABELS - {"confirmed"})) for requirement in requirements]
