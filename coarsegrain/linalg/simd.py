"""Short vectors held in registers (SIMD), for kernels that treat several columns at once.

numba vectorises long loops only. A sparse product has a short inner loop, over the 8 or 16 columns that each
entry multiplies, so it would run one number at a time. This module gives kernels a type for such a row,
`Lanes`, which becomes an LLVM vector. LLVM lowers that to whatever instructions the processor has.

These work inside kernels only. Arrays are read as flat and contiguous, no bound is checked, and a `width`
must be known at compile time.

| Functions | Width and precision |
|---|---|
| `zeros`, `load`, `store`, `add_product` | Any width, in the array's precision |
| `+ - * /`, `spread`, `log`, `exp`, `larger`, `at_least`, `total`, `largest` | `LANES`, in float32 |

The second kind take numbers, or `LANES` lanes of either precision.

Each function is a numba *intrinsic*. It is called at compile time with the types of its arguments, and
returns its signature and a function that emits its instructions.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

CACHE_LINE = 64
"""In bytes, as on most processors. It only aligns arrays, so no result depends on it."""
LANES = 16
"""So many float32 fill one cache line. `_folded` is written for this number."""
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FUSED = ("contract",)
"""Lets a product and a sum become one instruction, and allows no other reordering."""
intrinsic: Any = extending.intrinsic(prefer_literal=True)


class Lanes(types.Type):
    """numba's type for `width` numbers of one `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


_SINGLES = Lanes(types.float32, LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """A pointer to a `kind` at array.flat[at], where the first two arguments are `array` and `at`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), context.get_value_type(kind).as_pointer())


def _as_lanes(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Iterator[Any]:
    """Each argument in the precision of `lanes`, a number being repeated in every lane."""
    vector = context.get_value_type(lanes)
    for value, kind in zip(arguments, signature.args, strict=True):
        if not isinstance(kind, Lanes):
            number = context.cast(builder, value, kind, lanes.dtype)
            first = builder.insert_element(ir.Constant(vector, None), number, ir.IntType(32)(0))
            value = _shuffled(builder, first, [0] * lanes.width)
        elif kind != lanes:
            value = (builder.fpext if kind.dtype == types.float32 else builder.fptrunc)(value, vector)
        yield value


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    )


@intrinsic
def zeros(typing: Any, array: Any, width: Any) -> Any:
    """Zeros of the array's type."""
    lanes = Lanes(array.dtype, width.literal_value)
    return lanes(array, width), lambda context, *_: ir.Constant(context.get_value_type(lanes), None)


@intrinsic
def load(typing: Any, array: Any, at: Any, width: Any) -> Any:
    """array[at : at + width]."""
    lanes = Lanes(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=1)

    return lanes(array, at, width), generate


@intrinsic
def item(typing: Any, array: Any, at: Any) -> Any:
    """array.flat[at]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, array.dtype))

    return array.dtype(array, at), generate


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start to bring array.flat[at] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = _address(context, builder, signature, arguments, types.uint8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, number(0), number(3), number(1)])  # read, all levels, data

    return types.void(array, at), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """array[at : at + width] = lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), align=1)

    return (types.void(array, at, lanes), generate) if array.dtype == lanes.dtype else None


@intrinsic
def add_product(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor · lanes, in the precision of `total`. `factor` is a number, or lanes as well."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, scale, terms = _as_lanes(context, builder, signature, arguments, total)
        return builder.fadd(start, builder.fmul(scale, terms, flags=_FUSED), flags=_FUSED)

    return total(total, factor, lanes), generate


def aligned(rows: int, columns: int, dtype: Any = np.float64) -> np.ndarray:
    """(rows, columns) zeros that start on a cache line, so that a short row takes one line and not two."""
    size = rows * columns * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, columns)


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """(rows, columns) float32 zeros, widened to a multiple of `LANES`, so that lanes fill cache lines."""
    table = aligned(rows, -(-columns // LANES) * LANES, np.float32)
    table.fill(0)  # lazy zeros would fault twice: read, then written
    return table


def _all(value: float, kind: ir.VectorType = _FLOATS) -> ir.Constant:
    return ir.Constant(kind, [value] * LANES)


def _binary(emit: Callable[..., Any]) -> Any:
    """An intrinsic on two float32 vectors, from `emit(builder, first, second)`."""
    return extending.intrinsic(lambda typing, first, second: (_SINGLES(first, second), _lowering(emit)))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_as_lanes(context, builder, signature, arguments, _SINGLES))

    return lower


def _unary(emit: Callable[..., Any], result: Any = _SINGLES) -> Any:
    """An intrinsic on one float32 vector, from `emit(builder, vector)`."""
    return extending.intrinsic(lambda typing, operand: (result(operand), _lowering(emit)))


def _arithmetic(function: Any, instruction: str) -> None:
    """Teach numba an operator on lanes, or on lanes and a number."""

    def result_type(first: Any, second: Any) -> Any:
        return _SINGLES if isinstance(first, Lanes) or isinstance(second, Lanes) else None

    def emit(builder: Any, first: Any, second: Any) -> Any:
        return getattr(builder, instruction)(first, second, flags=_FUSED)

    extending.type_callable(function)(lambda context: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        extending.lower_builtin(function, *operands)(_lowering(emit))


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Combines all lanes into one number: each lane with the one 8 away, then 4, 2 and 1."""

    def emit(builder: Any, vector: Any) -> Any:
        for stride in (8, 4, 2, 1):
            vector = combine(builder, vector, _shuffled(builder, vector, [i ^ stride for i in range(LANES)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _fit(function: Callable[..., Any], low: float, high: float, degree: int) -> list[float]:
    """The coefficients, highest first, of a polynomial that is close to `function` on an interval."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


def _polynomial(builder: Any, coefficients: list[float], argument: Any) -> Any:
    value = _all(coefficients[0])
    for coefficient in coefficients[1:]:
        value = builder.fadd(builder.fmul(value, argument, flags=_FUSED), _all(coefficient), flags=_FUSED)
    return value


def _log(builder: Any, vector: Any) -> Any:
    """log(2ᵉ·(1 + r)) = e·log 2 + log(1 + r), to 2e-6. e and r are read from a positive float's bits."""
    bits = builder.bitcast(vector, _INTEGERS)
    exponent = builder.sub(builder.lshr(bits, _all(23, _INTEGERS)), _all(127, _INTEGERS))
    mantissa = builder.or_(builder.and_(bits, _all(0x7FFFFF, _INTEGERS)), _all(0x3F800000, _INTEGERS))
    rest = builder.fsub(builder.bitcast(mantissa, _FLOATS), _all(1.0))
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _all(np.log(2)), flags=_FUSED)
    return builder.fadd(whole, _polynomial(builder, _fit(np.log1p, 0, 1, 6), rest), flags=_FUSED)


def _exp(builder: Any, vector: Any) -> Any:
    """exp(x) = 2ᵉ·2ʳ, where the whole number e is written into a float's exponent, and 0 ≤ r < 1.

    For arguments from −80 to 0, it is good to 1e-4 in relative terms.
    """
    power = builder.fadd(builder.fmul(vector, _all(1 / np.log(2))), _all(127.0))
    whole = builder.fptosi(power, _INTEGERS)
    rest = _polynomial(builder, _fit(np.exp2, 0, 1, 4), builder.fsub(power, builder.sitofp(whole, _FLOATS)))
    return builder.fmul(builder.bitcast(builder.shl(whole, _all(23, _INTEGERS)), _FLOATS), rest)


def _at_least(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">=", first, second), _all(1.0), _all(0.0))


spread = _unary(lambda builder, vector: vector)
"""A number in every lane."""
log, exp = _unary(_log), _unary(_exp)
total = _unary(_folded(lambda builder, first, second: builder.fadd(first, second)), types.float32)
"""The sum of the lanes."""
largest = _unary(_folded(_larger), types.float32)
"""The largest lane."""
larger = _binary(_larger)
"""The larger of two, lane by lane."""
at_least = _binary(_at_least)
"""1 in the lanes where the first is at least the second, and 0 elsewhere."""
