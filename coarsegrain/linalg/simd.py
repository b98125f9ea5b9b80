"""Short vectors held in registers, for kernels that treat several columns at once.

numba vectorises long loops only. `width` must be a constant, and arrays are read as flat and contiguous.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

CACHE_LINE = 64
intrinsic: Any = extending.intrinsic(prefer_literal=True)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@extending.register_model(Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), context.get_value_type(kind).as_pointer())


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
        vector = context.get_value_type(total)
        start, scale, terms = arguments
        if not isinstance(factor, Lanes):
            scalar = context.cast(builder, scale, factor, total.dtype)
            first = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
            everywhere = ir.Constant(ir.VectorType(ir.IntType(32), total.width), None)
            scale = builder.shuffle_vector(first, first, everywhere)
        if lanes.dtype != total.dtype:
            terms = builder.fpext(terms, vector)
        return builder.fadd(start, builder.fmul(scale, terms, flags=["contract"]), flags=["contract"])

    return total(total, factor, lanes), generate


def aligned(rows: int, columns: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that fetching a short row takes one line and not two."""
    size = rows * columns * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(rows, columns)
