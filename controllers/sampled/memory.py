"""Lets compiled code read, write and call at plain addresses."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

# With no reference counts, which would take longer than the arithmetic. So no array can be made.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "arcp", "nsz"}, "_nrt": False}
_Function = TypeVar("_Function", bound=Callable[..., Any])
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic

DOUBLE, FLOAT = -8, -4
# Where a number of the controller's lies. `bytes` is one of those two, or the size of a whole number.
PLACE = [("address", "i8"), ("bytes", "i8"), ("lowest", "f8"), ("highest", "f8")]
_EXACT_UP_TO = 2**53


def inlined(function: _Function) -> _Function:
    """Lets compiled code call it."""
    register_jitable(forceinline=True, **OPTIONS)(function)
    return function


def place_of(numbers: NDArray[Any], position: int) -> tuple[int, int, float, float]:
    address = numbers[position:].ctypes.data
    if numbers.dtype.kind == "f":
        return address, -numbers.itemsize, -np.inf, np.inf
    whole = np.iinfo(numbers.dtype)
    return address, numbers.itemsize, whole.min, min(whole.max, _EXACT_UP_TO)


@instruction
def load(typing_context: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer))

    return kind.instance_type(address, kind), generate


@instruction
def store(typing_context: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))

    return numba.void(address, value), generate


@instruction
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """A C function that returns 32 bits. On 64-bit systems it may take fewer arguments than it is given."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = [builder.extract_value(given[1], k) for k in range(len(arguments))]
        function = ir.FunctionType(ir.IntType(32), [value.type for value in values])
        return builder.call(builder.inttoptr(given[0], function.as_pointer()), values)

    return numba.int32(address, arguments), generate


@inlined
def _is_double(place: Any) -> Any:
    """With ==, the compiler would reach even this usual case through a table of jumps."""
    return place.bytes <= DOUBLE


@inlined
def read_number(place: Any) -> Any:
    if _is_double(place):
        return load(place.address, np.float64)
    if place.bytes == FLOAT:
        return np.float64(load(place.address, np.float32))
    if place.bytes == 8:
        return np.float64(load(place.address, np.int64))
    if place.bytes == 4:
        whole = np.float64(load(place.address, np.uint32))
    else:
        whole = np.float64(
            load(place.address, np.uint16) if place.bytes == 2 else load(place.address, np.uint8)
        )
    return whole + 2 * place.lowest if whole > place.highest else whole  # two's complement


@inlined
def write_number(place: Any, value: float) -> None:
    """A whole number is rounded, and stops at the ends of its type, as the count of a converter does."""
    if _is_double(place):
        store(place.address, value)
    elif place.bytes == FLOAT:
        store(place.address, np.float32(value))
    else:
        whole = np.int64(np.rint(min(max(value, place.lowest), place.highest)))
        if place.bytes == 8:
            store(place.address, whole)
        elif place.bytes == 4:
            store(place.address, np.uint32(whole))
        elif place.bytes == 2:
            store(place.address, np.uint16(whole))
        else:
            store(place.address, np.uint8(whole))
