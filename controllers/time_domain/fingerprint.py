"""Describes all that compiled code is made from, so that any edit gives another description."""

import hashlib
import inspect
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.extending import _Intrinsic
from numba.core.types import Type

# What these offer changes only with their versions.
_LIBRARIES = {"builtins", "cmath", "llvmlite", "math", "numba", "numpy", "operator", "_operator", "typing"}
# numba compiles a called function once in a process, with the values that it had then.
_first_described = weakref.WeakKeyDictionary[FunctionType, str]()


class Indescribable(Exception):
    """Something might change with no trace in the description."""


def fingerprint(value: Any) -> str:
    return _describe(value, frozenset(), ())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_of_a_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _source(file: str | None) -> str:
    """It also covers what a file registers with numba and no function names. A notebook has no file."""
    try:
        return _digest(Path(file or "").read_bytes())
    except OSError:
        return ""


def _names(code: CodeType) -> Iterator[str]:
    """The globals and the attributes that it may read."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def _describe(value: Any, names: frozenset[str], within: tuple[Any, ...]) -> str:
    """`names` are those that the function in hand uses. `within` is what led here."""

    def each(*parts: Any) -> str:
        return _digest(repr([_describe(part, names, (*within, value)) for part in parts]).encode())

    if any(value is outer for outer in within):
        return f"again {getattr(value, '__name__', '')}"
    if value is None or value is ... or type(value) in (bool, int, float, complex, str, bytes):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return f"{value.dtype!r} {value.shape} {value.strides} {_digest(value.tobytes())}"
    if isinstance(value, tuple):
        return each(type(value), *value)
    if isinstance(value, set | frozenset):
        return each(*sorted(map(each, value)))
    if isinstance(value, dict):
        return each(*value.items())
    if isinstance(value, Type):
        # The name of a named tuple's type leaves out the order of its fields.
        return each(str(value), getattr(value, "fields", None), *getattr(value, "types", ()))
    if isinstance(value, CodeType):
        shape = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
        return each(value.co_code, value.co_consts, value.co_names, shape)
    if isinstance(value, ModuleType):
        read = {name: vars(value)[name] for name in sorted(names & vars(value).keys())}
        if _is_of_a_library(value.__name__):
            return each(value.__name__, {key: at for key, at in read.items() if not key.startswith("_")})
        if "__getattr__" not in vars(value):
            return each(value.__name__, _source(vars(value).get("__file__")), read)
    elif isinstance(value, _Intrinsic):
        return each(value._defn)
    elif inspect.isclass(value) and issubclass(value, tuple) and hasattr(value, "_fields"):
        return each(value.__name__, value._fields, getattr(value, "_field_defaults", None))
    elif callable(value) and _is_of_a_library(getattr(value, "__module__", None)):
        return f"{value.__module__}.{getattr(value, '__qualname__', None) or value!r}"
    elif isinstance(value, FunctionType):
        return _describe_function(value, (*within, value))
    raise Indescribable(repr(value))


def _describe_function(function: FunctionType, within: tuple[Any, ...]) -> str:
    code = function.__code__
    names = frozenset(_names(code))
    parts = (
        _source(code.co_filename),
        code,
        function.__defaults__,
        function.__kwdefaults__,
        tuple(cell.cell_contents for cell in function.__closure__ or ()),
        {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())},
    )
    described = _describe(parts, names, within)
    if _first_described.setdefault(function, described) != described:
        raise Indescribable(f"{function.__name__} has changed since it was first compiled")
    return described
