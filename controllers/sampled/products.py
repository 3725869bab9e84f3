"""A real matrix times complex numbers, four rows at a time, in the processor's vector instructions.

numba makes one instruction for each weight, and the loop would then take longer than a controller does.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from analysis.arrays import Floats
from controllers.sampled.circuit import GROUP
from controllers.sampled.memory import inlined, instruction

# A group's weights for one column: each twice, for the real and the imaginary part.
_LANES = 2 * GROUP
_FREEDOMS = ("contract", "nsz")
_LANES_BYTES = 8 * _LANES


def packed(matrices: Floats) -> Floats:
    """From (..., row, column) to (..., group, column, lane). Rows of zeros fill the last group."""
    *others, rows, columns = matrices.shape
    filled = np.zeros((*others, -(-rows // GROUP), GROUP, columns))
    filled.reshape(*others, -1, columns)[..., :rows, :] = matrices
    return aligned(filled.swapaxes(-1, -2).repeat(2, axis=-1))


def aligned(values: NDArray[Any]) -> NDArray[Any]:
    """A copy in which no group lies across two lines of the cache."""
    room = np.empty(values.nbytes + _LANES_BYTES, np.uint8)
    copy = room[-room.ctypes.data % _LANES_BYTES :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def whole_lines(fields: list[Any]) -> np.dtype[Any]:
    """A record that is padded, so that each one of an aligned array starts on a line of the cache."""
    size = np.dtype(fields, align=True).itemsize
    return np.dtype([*fields, ("padding", "u1", _LANES_BYTES - size % _LANES_BYTES)], align=True)


@instruction
def _one_group(typing_context: Any, weights: Any, numbers: Any, columns: Any, products: Any) -> Any:
    """All but `columns`, which is a whole number of groups, are addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        weights, numbers, columns, products = arguments
        lanes, pair = ir.VectorType(ir.DoubleType(), _LANES), ir.VectorType(ir.DoubleType(), 2)
        in_turn = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), [0, 1] * GROUP)
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, [-0.0] * _LANES))

        def at(address: Any, kind: Any, index: Any) -> Any:
            return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [index]), align=8)

        def term(column: Any) -> Any:
            number = at(numbers, pair, column)
            spread = builder.shuffle_vector(number, number, in_turn)
            return builder.fmul(at(weights, lanes, column), spread, flags=_FREEDOMS)

        def add(one: Any, other: Any) -> Any:
            return builder.fadd(one, other, flags=_FREEDOMS)

        with cgutils.for_range_slice(builder, columns.type(0), columns, columns.type(GROUP)) as (first, _):
            a, b, c, d = (term(builder.add(first, first.type(k))) for k in range(GROUP))
            # In pairs, since each sum of a chain would wait for the one before.
            builder.store(add(builder.load(total), add(add(a, b), add(c, d))), total)
        builder.store(builder.load(total), builder.inttoptr(products, lanes.as_pointer()), align=8)

    return numba.void(*[numba.int64] * 4), generate


@inlined
def multiply(matrices: Any, group: int, numbers: Any, columns: int, products: Any, used: int) -> None:
    """Fills the first four of `products` from the first `used` columns of one group.

    Groups are counted through all the packed matrices. `products` may overlap `numbers`.
    """
    weights = matrices.ctypes.data + group * columns * _LANES_BYTES
    _one_group(weights, numbers.ctypes.data, used, products.ctypes.data)


@instruction
def put(typing_context: Any, numbers: Any, index: Any, value: Any) -> Any:
    """`numbers[index] = value` in one instruction. A product that reads two halves has to wait for them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.Constant(ir.VectorType(ir.DoubleType(), 2), None)
        for k in range(2):
            pair = builder.insert_element(pair, builder.extract_value(arguments[2], k), ir.IntType(32)(k))
        first = context.make_array(numbers)(context, builder, arguments[0]).data
        builder.store(
            pair, builder.bitcast(builder.gep(first, [arguments[1]]), pair.type.as_pointer()), align=8
        )

    return numba.void(numbers, numba.int64, numba.complex128), generate
