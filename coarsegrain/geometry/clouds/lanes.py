"""Sixteen float32 numbers as one value inside a kernel, so that sixteen groups are scored at once.

numba does not vectorise loops as short as these. LLVM lowers its vector type to whatever the processor has.
`+ - * /` work on lanes, and on lanes with a number. Offsets count the elements of a C-contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)


def _fit(function: Callable[..., Any], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """float32 zeros, widened to whole lanes. Each set of lanes fills one cache line."""
    width = -(-columns // LANES) * LANES
    spare = np.full(rows * width + LANES, 0, np.float32)  # lazy zeros would fault twice: read, then written
    first = -spare.ctypes.data % (4 * LANES) // 4
    return spare[first : first + rows * width].reshape(rows, width)


def _all(value: float, kind: ir.VectorType = _FLOATS) -> ir.Constant:
    return ir.Constant(kind, [value] * LANES)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, order))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _shuffled(builder, builder.insert_element(_all(0.0), number, ir.IntType(32)(0)), [0] * LANES)


def _lanewise(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    """An operation on two operands, each lanes or a number."""

    def operation(typing: Any, first: Any, second: Any) -> Any:
        return result(first, second), _lowering(emit)

    return intrinsic(operation)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    return lower


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return intrinsic(lambda typing, operand: (result(operand), _lowering(emit)))


def _arithmetic(function: Any, instruction: str) -> None:
    type_callable(function)(
        lambda context: lambda first, second: _lanes if _lanes in (first, second) else None
    )
    lower = _lowering(
        lambda builder, first, second: getattr(builder, instruction)(first, second, flags=_FUSED)
    )
    for operands in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
        lower_builtin(function, *operands)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _arithmetic(getattr(operator, _name), _instruction)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for stride in (8, 4, 2, 1):
            vector = combine(builder, vector, _shuffled(builder, vector, [i ^ stride for i in range(LANES)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _polynomial(builder: Any, coefficients: list[float], argument: Any) -> Any:
    value = _all(coefficients[0])
    for coefficient in coefficients[1:]:
        value = builder.fadd(builder.fmul(value, argument, flags=_FUSED), _all(coefficient), flags=_FUSED)
    return value


def _log(builder: Any, vector: Any) -> Any:
    """log(2ᵉ·(1 + r)) = e·log 2 + log(1 + r), to 2e-6."""
    bits = builder.bitcast(vector, _INTEGERS)
    exponent = builder.sub(builder.lshr(bits, _all(23, _INTEGERS)), _all(127, _INTEGERS))
    mantissa = builder.or_(builder.and_(bits, _all(0x7FFFFF, _INTEGERS)), _all(0x3F800000, _INTEGERS))
    rest = builder.fsub(builder.bitcast(mantissa, _FLOATS), _all(1.0))
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _all(np.log(2)), flags=_FUSED)
    return builder.fadd(whole, _polynomial(builder, _fit(np.log1p, 0, 1, 6), rest), flags=_FUSED)


def _exp(builder: Any, vector: Any) -> Any:
    """For arguments from -80 to 0, to 1e-4 in relative terms."""
    power = builder.fadd(builder.fmul(vector, _all(1 / np.log(2))), _all(127.0))
    whole = builder.fptosi(power, _INTEGERS)
    rest = _polynomial(builder, _fit(np.exp2, 0, 1, 4), builder.fsub(power, builder.sitofp(whole, _FLOATS)))
    return builder.fmul(builder.bitcast(builder.shl(whole, _all(23, _INTEGERS)), _FLOATS), rest)


def _at_least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">=", first, second), _all(1.0), _all(0.0))


spread = _unary(lambda builder, vector: vector)
log, exp = _unary(_log), _unary(_exp)
total = _unary(_folded(lambda builder, first, second: builder.fadd(first, second)), types.float32)
largest = _unary(_folded(_larger), types.float32)
larger = _lanewise(_larger)
at_least = _lanewise(_at_least)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    element = builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(element, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_pointer(context, builder, signature, values), align=4)
        return vector if array.dtype == types.float32 else builder.fptrunc(vector, _FLOATS)

    return _lanes(array, types.int64), lower


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=4)

    return types.void(array, types.int64, _lanes), lower


@intrinsic
def add_to(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Adds in the array's own precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature, values)
        before = builder.load(pointer, align=4)
        term = values[2] if array.dtype == types.float32 else builder.fpext(values[2], before.type)
        builder.store(builder.fadd(before, term, flags=_FUSED), pointer, align=4)

    return types.void(array, types.int64, _lanes), lower


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_pointer(context, builder, signature, values), byte)
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), lower
