"""Arithmetic on sixteen float32 numbers at once inside a kernel, so that sixteen groups are scored together.

`+ - * /` and the functions here take `Lanes` of either precision, or a number, and work in float32.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from coarsegrain.linalg.simd import Lanes, aligned

LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)
_lanes = Lanes(types.float32, LANES)


def _fit(function: Callable[..., Any], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """float32 zeros, widened to whole lanes. Each set of lanes fills one cache line."""
    table = aligned(rows, -(-columns // LANES) * LANES, np.float32)
    table.fill(0)  # lazy zeros would fault twice: read, then written
    return table


def _all(value: float, kind: ir.VectorType = _FLOATS) -> ir.Constant:
    return ir.Constant(kind, [value] * LANES)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, order))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, Lanes):
        return value if kind == _lanes else builder.fptrunc(value, _FLOATS)
    number = context.cast(builder, value, kind, types.float32)
    return _shuffled(builder, builder.insert_element(_all(0.0), number, ir.IntType(32)(0)), [0] * LANES)


def _binary(emit: Callable[..., Any]) -> Any:
    return extending.intrinsic(lambda typing, first, second: (_lanes(first, second), _lowering(emit)))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    return lower


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return extending.intrinsic(lambda typing, operand: (result(operand), _lowering(emit)))


def _arithmetic(function: Any, instruction: str) -> None:
    extending.type_callable(function)(
        lambda context: lambda first, second: _lanes if Lanes in (type(first), type(second)) else None
    )
    lower = _lowering(
        lambda builder, first, second: getattr(builder, instruction)(first, second, flags=_FUSED)
    )
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        extending.lower_builtin(function, *operands)(lower)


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
larger, at_least = _binary(_larger), _binary(_at_least)
