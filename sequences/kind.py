"""A kind of test, and how one is found by the name that a sequence or a code gives it."""

import hashlib
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.judging.checks import Domain
from analysis.judging.codes import Requirement
from instruments.own_driver import describe_error, run_file
from sequences import kinds
from sequences.findings import Evidence, Findings
from sequences.procedure import Procedure

ENTRY_POINT_GROUP = "gridbench.kinds"
# In code, a step is any entry of a sequence.
_NAME_OF_FOLDER = {"jump": "step"}


@dataclass(frozen=True)
class Kind:
    name: str
    procedure: type[Procedure[Any]]
    # It makes the checks, and raises InputError for captures that cannot be used.
    assess: Callable[[Evidence[Any]], Findings]
    # What a code may ask of it. None if it takes no code.
    limits: type[Requirement] | None = None
    _: KW_ONLY
    # What a sentence calls it, if not by its name.
    noun: str = ""
    domain: Domain = "time"
    # Of each verdict, so that a sweep of thousands of steps still gives a report that opens.
    most_drawn: int | None = None

    @property
    def title(self) -> str:
        return self.noun or f"{self.name} test"


@dataclass(frozen=True)
class Found:
    kind: Kind
    # Of a lab's own kind: its file, and its name in that file.
    file: Path | None = None
    attribute: str = ""


# By the digest of their file and their name in it: the kinds whose code this process has been told to run.
_loaded: dict[tuple[bytes, str], Kind] = {}


def _built_in_folders() -> dict[str, str]:
    folders = (module.name for module in pkgutil.iter_modules(kinds.__path__) if module.ispkg)
    return {_NAME_OF_FOLDER.get(folder, folder.replace("_", "-")): folder for folder in folders}


def is_known(name: str) -> bool:
    """Searching the installed packages is slow, so the built-in kinds come first."""
    return name in _built_in_folders() or name in kind_names()


def kind_names() -> list[str]:
    return sorted({*_built_in_folders(), *entry_points(group=ENTRY_POINT_GROUP).names})


def find_kind(reference: str, beside: Path = Path()) -> Found:
    """A built-in name, a name that an installed package offers, or FILE.py:NAME."""
    file, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if file.lower().endswith(".py"):
        return Found(kind_in_file(beside / file, attribute), beside / file, attribute)
    name = "-".join(reference.lower().replace("_", " ").split())
    if folder := _built_in_folders().get(name):
        return Found(importlib.import_module(f"{kinds.__name__}.{folder}").KIND)
    offers = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not offers:
        raise InputError(
            f"there is no kind of test {reference[:60]!r}. The kinds are {', '.join(kind_names())}, "
            "or one of your own as FILE.py:NAME"
        )
    if len(offers) > 1:
        raise InputError(f"several packages offer the kind of test {name!r}: {', '.join(sorted(offers))}")
    home, entry = offers.popitem()
    try:
        kind = entry.load()
    except Exception as error:
        raise InputError(f"the kind of test {name!r} does not load: {describe_error(error, home)}") from error
    if not isinstance(kind, Kind) or kind.name != name:
        raise InputError(f"{home} is not a Kind with the name {name!r}")
    return Found(kind)


def kind_in_file(path: Path, attribute: str) -> Kind:
    """This runs the file."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path.resolve()}: {error.strerror}") from error
    if kind := loaded_kind(source, attribute):
        return kind
    offered = {
        key: each for key, each in vars(run_file(path.resolve(), source)).items() if isinstance(each, Kind)
    }
    if attribute not in offered:
        raise InputError(f"{path} has no Kind called {attribute!r}. It has: {', '.join(offered) or 'none'}")
    if is_known((kind := offered[attribute]).name):
        raise InputError(f"{path}: there is already a kind of test {kind.name!r}. Give yours another name")
    _loaded[hashlib.sha256(source).digest(), attribute] = kind
    return kind


def loaded_kind(source: bytes, attribute: str) -> Kind | None:
    return _loaded.get((hashlib.sha256(source).digest(), attribute))
