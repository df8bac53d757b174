"""Sixteen float32 lanes as one numba value, and the small matrix product built on them.

BLAS spends most of a 32-row product packing its operands, and numba does not keep a sum in
registers across a loop. With explicit vectors, LLVM picks the instructions for any processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fedfair.base.arrays import Array
from fedfair.base.compiled import compiled

WIDTH = 16

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)


class Lanes(types.Type):
    """The numba type of a vector of `WIDTH` float32 numbers, which has +, - and *."""

    pass


_LANES = Lanes("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    cell = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(cell, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH], unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write `value` to matrix[row, column : column + WIDTH], unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _LANES), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring that cell from memory, and go on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell, word = _address(context, builder, signature, arguments), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        how = word(0), word(3), word(1)  # to read, into the nearest cache, as data
        builder.call(fetch, [builder.bitcast(cell, cgutils.voidptr_t), *how])

    return types.void(matrix, types.intp, types.intp), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_ZEROS, arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, _ZEROS, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _LANES(types.float32), emit


@intrinsic
def if_positive(_: Any, test: Any, value: Any) -> Any:
    """`value`, but 0 in the lanes where `test` is at most 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered("<=", arguments[0], _ZEROS), _ZEROS, arguments[1]
        )

    return _LANES(_LANES, _LANES), emit


@intrinsic
def add_product(_: Any, value: Any, left: Any, right: Any) -> Any:
    """value + left * right, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{WIDTH}f32"
        fused = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(fused, [*arguments[1:], arguments[0]])

    return _LANES(_LANES, _LANES, _LANES), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, by folding them in half."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        while half := lanes.type.count // 2:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, at) for at in (low, high)))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(_LANES), emit


def _define_operator(python: Any, instruction: str) -> None:
    @type_callable(python)
    def result_type(_: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    @lower_builtin(python, Lanes, Lanes)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@compiled
def matmul(left: Array, right: Array, out: Array) -> None:
    """out[:m] = left @ right[:k], for `left` shaped (m, k) and widths that are whole lanes."""
    last = len(left) - 1
    for r0 in range(0, len(left), 4):
        # Four rows at once hide the latency of each sum. Past the end, the last row repeats.
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        u0, u1, u2, u3 = types.uintp(r0), types.uintp(r1), types.uintp(r2), types.uintp(r3)
        for column in range(0, right.shape[1], WIDTH):
            s0 = s1 = s2 = s3 = splat(0)
            for k in range(left.shape[1]):
                lanes = load(right, k, column)
                s0 = add_product(s0, splat(left[u0, k]), lanes)
                s1 = add_product(s1, splat(left[u1, k]), lanes)
                s2 = add_product(s2, splat(left[u2, k]), lanes)
                s3 = add_product(s3, splat(left[u3, k]), lanes)
            store(out, r0, column, s0)
            store(out, r1, column, s1)
            store(out, r2, column, s2)
            store(out, r3, column, s3)
