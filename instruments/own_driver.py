"""Drivers that users write: loaded from their file, checked against their roles, and kept to BenchFault."""

import contextlib
import functools
import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.stimuli.repertoire import Repertoire
from instruments import roles
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.optional import repertoire_of

OWN_MODULE_PREFIX = "gridbench_driver_"
PROTOCOLS: dict[roles.Role, type] = {
    "source": roles.Source,
    "waveform": roles.Waveform,
    "acquisition": roles.Acquisition,
    "test_impedance": roles.SwitchedImpedance,
    "contactor": roles.Contactor,
    "device": roles.Device,
    "target": roles.StopsInjection,
    "load": roles.LocalLoad,
    "grid_breaker": roles.Contactor,
}
# A forgotten `return`, or the text "0", must not pass for a state.
_FLAGS = {
    "output_is_on",
    "can_absorb",
    "is_closed",
    "is_running",
    "is_synchronised",
    "is_injecting",
    "is_loaded",
}


class DriverBug(BenchFault):
    """A driver raised something other than BenchFault, or returned what its role does not allow."""


def describe_error(error: BaseException, file: str) -> str:
    """One line, with the last place in the user's file that it passed."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    text = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, text = [error.lineno], error.msg
    place = f"{file}, line {lines[-1]}" if lines else file
    return f"{place}: {type(error).__name__}: {' '.join(text.split())}"


def class_in_file(path: Path, name: str) -> Any:
    try:
        module = run_file(path.resolve(), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path.resolve()}: {error.strerror}") from error
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        own = [key for key, value in classes.items() if value.__module__ == module.__name__]
        raise InputError(f"{path} has no class {name!r}; its classes are {', '.join(own) or 'none'}")
    return classes[name]


@functools.cache
def run_file(path: Path, source: bytes) -> ModuleType:
    """Once, so that the drivers in one file can share a link. Its folder stays off the import path."""
    module = ModuleType(f"{OWN_MODULE_PREFIX}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and settings look their annotations up there.
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        is_beside = isinstance(error, ModuleNotFoundError) and (path.parent / f"{error.name}.py").is_file()
        hint = (
            ". A driver file cannot import the files beside it. Put their code in the driver file, or "
            "install them as a package"
            if is_beside
            else ""
        )
        raise InputError(describe_error(error, str(path)) + hint) from error
    return module


def check_members(driver: Any) -> None:
    """Raises InputError unless it has all that its roles need, callable as the roles call it."""
    name = type(driver).__name__
    claimed = getattr(driver, "roles", None)
    if not (isinstance(claimed, set | frozenset | tuple | list) and claimed and {*claimed} <= {*PROTOCOLS}):
        raise InputError(f"{name}.roles must be a set of some of {', '.join(PROTOCOLS)}, not {claimed!r}")
    for pair in ({"contactor", "grid_breaker"}, {"load", "test_impedance"}):
        if pair <= {*claimed}:
            raise InputError(
                f"{name} cannot be both the {' and the '.join(sorted(pair))}, since those roles share the "
                "name of a method. Write a class for each"
            )
    needs = {"every driver": roles.Instrument} | {
        f"the {role} role": PROTOCOLS[role] for role in sorted(claimed)
    }
    if "waveform" in claimed and "acquisition" not in claimed and not hasattr(driver, "play"):
        needs["the waveform role"] = roles.Output
    if "target" in claimed and hasattr(driver, "inject"):
        needs["a target that injects"] = roles.Target
    for who, protocol in needs.items():
        members = {key: value for key, value in vars(protocol).items() if not key.startswith("_")}
        # A property may need the connection, so it is not read here.
        members = {key: value for key, value in members.items() if not _is_property(driver, key)}
        if missing := [key for key in members if not hasattr(driver, key)]:
            raise InputError(f"{name} lacks {', '.join(missing)}, which {who} needs")
        for key, declared in members.items():
            _check_member(f"{name}.{key}", getattr(driver, key), declared)
    if "waveform" in claimed and not isinstance(repertoire_of(driver), Repertoire):
        raise InputError(f"{name}.repertoire must be a harness.Repertoire")
    resources = driver.resources
    if not (
        isinstance(resources, tuple | list | set | frozenset) and all(isinstance(r, str) for r in resources)
    ):
        raise InputError(f'{name}.resources must be a tuple of names, such as ("relay:COM3",)')


def _is_method(member: Any) -> bool:
    return callable(member) and not isinstance(member, type)


def _is_property(driver: Any, name: str) -> bool:
    return isinstance(getattr(type(driver), name, None), property | functools.cached_property)


def _check_member(name: str, member: Any, declared: Any) -> None:
    if isinstance(declared, property):
        if callable(member):
            raise InputError(f"{name} must be an attribute or a property, not a method")
        if name.endswith(".reactive_kind") and member not in ("voltage", "power"):
            raise InputError(f'{name} must be "voltage" or "power", not {member!r}')
        return
    _, *parameters = inspect.signature(declared).parameters.values()
    by_place = [each.name for each in parameters if each.kind != each.KEYWORD_ONLY]
    by_name = {each.name: None for each in parameters if each.kind == each.KEYWORD_ONLY}
    try:
        inspect.signature(member).bind(*by_place, **by_name)
    except TypeError:
        arguments = ", ".join(["self", *by_place, *by_name])
        raise InputError(f"{name} must be a method that takes ({arguments})") from None
    if inspect.iscoroutinefunction(member) or inspect.isgeneratorfunction(member):
        raise InputError(f"{name} has to be a plain method: calling it would run nothing")


class OwnDriver:
    """Stands for a user's driver, so that no mistake in it can keep a shutdown from going on."""

    settings_type: ClassVar[type[Settings]]
    needs_operator: ClassVar[bool]
    _kind: ClassVar[type]
    _file: ClassVar[str]

    def __init__(self, settings: Settings, rating: Rating, limits: Limits) -> None:
        try:
            self._driver = self._kind(settings, rating, limits)
            check_members(self._driver)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(describe_error(error, self._file)) from error
        # From Python 3.12, `isinstance` with a role does not ask `__getattr__`.
        for name in dir(self._driver):
            if not name.startswith("_") and _is_method(inspect.getattr_static(self._driver, name, None)):
                setattr(self, name, getattr(self, name))

    def __dir__(self) -> list[str]:
        return dir(self._driver)

    def __getattr__(self, name: str) -> Any:
        with self._as_bench_fault(name, passing=(BenchFault, AttributeError)):
            member = getattr(self._driver, name)
        return functools.partial(self._call, name, member) if _is_method(member) else member

    def _call(self, name: str, method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        with self._as_bench_fault(name):
            result = method(*arguments, **keywords)
            is_wrong_flag = name in _FLAGS and result not in (False, True)
        if is_wrong_flag or (name == "connect" and not isinstance(result, str)):
            wanted = "True or False" if is_wrong_flag else "the identity as text"
            raise DriverBug(f"{self._kind.__name__}.{name} returned {result!r:.60}, not {wanted}")
        return bool(result) if name in _FLAGS else result

    @contextlib.contextmanager
    def _as_bench_fault(
        self, name: str, passing: tuple[type[Exception], ...] = (BenchFault,)
    ) -> Iterator[None]:
        try:
            yield
        except passing:
            raise
        except (Exception, SystemExit) as error:
            raise DriverBug(f"{self._kind.__name__}.{name}: {describe_error(error, self._file)}") from error


def own_driver(kind: Any) -> type[roles.Instrument]:
    """The class that stands for this one."""
    settings_type = getattr(kind, "settings_type", None)
    if not (isinstance(settings_type, type) and issubclass(settings_type, Settings)):
        raise InputError(f"{kind.__name__} needs a settings_type: a subclass of harness.Settings")
    if not isinstance(getattr(kind, "needs_operator", None), bool):
        raise InputError(f"{kind.__name__} needs needs_operator = False, or True if it asks a person")
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or kind.__module__
    members = {"settings_type": settings_type, "needs_operator": kind.needs_operator}
    return type(kind.__name__, (OwnDriver,), members | {"_kind": kind, "_file": file})
