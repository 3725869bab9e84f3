"""Loads a grid code by its built-in name or its path."""

import re
from pathlib import Path

from analysis.errors import InputError
from analysis.judging.codes import Code
from analysis.judging.envelope import envelope_of
from harness.configuration import builtin, toml_file


def load_code(name: str | Path, beside: Path = Path()) -> Code:
    path = builtin.find("codes", name, beside)
    code = toml_file.load(Code, path)
    try:
        for requirement in code.requirements:
            envelope_of(requirement)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return marked_if_edited(code)


def marked_if_edited(code: Code) -> Code:
    """An edited copy must not pass for the built-in, whatever the case, spaces or dots in its name."""
    name = re.sub(r"[\W_]", "", code.name.lower())
    if name in builtin.names("codes"):
        original = toml_file.load(Code, builtin.find("codes", name))
        if code.requirements != original.requirements:
            return code.model_copy(update={"name": f"{code.name} (edited)"})
    return code
