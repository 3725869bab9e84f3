"""Loads a grid code by its built-in name or its path."""

from pathlib import Path

from analysis.codes import Code
from analysis.envelope import envelope_of
from analysis.errors import InputError
from harness import builtin, toml_file


def load_code(name: str | Path, beside: Path = Path()) -> Code:
    path = builtin.find("codes", name, beside)
    code = toml_file.load(Code, path)
    try:
        for requirement in code.requirements:
            envelope_of(requirement)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    # An edited copy must not pass for the built-in.
    if code.name.lower() in builtin.names("codes"):
        original = toml_file.load(Code, builtin.find("codes", code.name))
        if code.requirements != original.requirements:
            return code.model_copy(update={"name": f"{code.name} (edited)"})
    return code
