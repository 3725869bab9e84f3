"""Loads a grid code by its built-in name or its path."""

from pathlib import Path

from analysis.codes import Code
from harness import builtin, toml_file


def load_code(name: str | Path, beside: Path = Path()) -> Code:
    return toml_file.load(Code, builtin.find("codes", name, beside))
