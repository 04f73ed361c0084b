"""Explicit vector arithmetic for compiled loops.

A `Lanes` value holds a few registers' worth of floats and supports + - * / and comparisons, also
with scalars. LLVM splits it into whatever registers the processor has, and the independent parts
hide each other's latency. Unlike automatic vectorisation, this cannot silently turn scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64
WIDE_BYTES = 128


class Lanes(types.Type):
    """The numba type of a vector of floats, or of the booleans that comparing them gives."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _lanes_among(*kinds: Any) -> Lanes | None:
    return next((k for k in kinds if isinstance(k, Lanes) and k.dtype != types.boolean), None)


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    return _repeat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    lanes: Any = _lanes_among(*signature.args)
    pairs = zip(values, signature.args, strict=True)
    return [_as_lanes(context, builder, value, kind, lanes) for value, kind in pairs]


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    vector = values[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, values, **options)


def _define_operator(symbol: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Lanes | None:
        lanes = _lanes_among(left, right)
        return Lanes(types.boolean, lanes.count) if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature, values))

    type_callable(symbol)(lambda _: result)
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(symbol, *kinds)(lower)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.lt, lambda build, a, b: build.fcmp_ordered("<", a, b), True)
_define_operator(operator.le, lambda build, a, b: build.fcmp_ordered("<=", a, b), True)
_define_operator(operator.eq, lambda build, a, b: build.fcmp_ordered("==", a, b), True)
_define_operator(operator.ne, lambda build, a, b: build.fcmp_unordered("!=", a, b), True)


def _elementwise(name: str) -> Any:
    def typed(_: Any, lanes: Any) -> Any:
        return lanes(lanes), lambda _c, build, _s, v: _call(build, name, v[0].type, v[0])

    return intrinsic(typed)


absolute, sqrt, floor = _elementwise("fabs"), _elementwise("sqrt"), _elementwise("floor")
slow_sin, slow_cos = _elementwise("sin"), _elementwise("cos")  # the C library, lane by lane


def _bitwise(emit: Callable[..., Any]) -> Any:
    """Make an operation on the bit patterns of floats; its second operand may be an integer."""

    def typed(_: Any, lanes: Any, other: Any) -> Any:
        def lower(context: Any, builder: Any, _s: Any, values: Any) -> Any:
            integers = Lanes(types.Integer.from_bitwidth(lanes.dtype.bitwidth), lanes.count)
            target = lanes if isinstance(other, types.Float) else integers
            pair = values[0], _as_lanes(context, builder, values[1], other, target)
            bits = [builder.bitcast(value, context.get_value_type(integers)) for value in pair]
            return builder.bitcast(emit(builder, *bits), values[0].type)

        return lanes(lanes, other), lower

    return intrinsic(typed)


add_bits, sub_bits = _bitwise(ir.IRBuilder.add), _bitwise(ir.IRBuilder.sub)
and_bits, xor_bits = _bitwise(ir.IRBuilder.and_), _bitwise(ir.IRBuilder.xor)
shift_left, shift_right = _bitwise(ir.IRBuilder.shl), _bitwise(ir.IRBuilder.lshr)


def _loader(size: int) -> Any:
    """Make a function that reads `size` bytes of lanes at `offset` elements past a pointer."""

    def typed(_: Any, source: Any, offset: Any) -> Any:
        lanes = Lanes(source.dtype, size * 8 // source.dtype.bitwidth)

        def lower(context: Any, builder: Any, _s: Any, values: Any) -> Any:
            place = builder.gep(values[0], [values[1]])
            vector = context.get_value_type(lanes).as_pointer()
            return builder.load(builder.bitcast(place, vector), align=1)

        return lanes(source, types.intp), lower

    return intrinsic(typed)


load, load_wide = _loader(VECTOR_BYTES), _loader(WIDE_BYTES)


@intrinsic(prefer_literal=True)
def scratch(_: Any, lanes: Any, count: Any) -> Any:
    """Return a pointer to a constant `count` of vectors on the stack."""

    def lower(context: Any, builder: Any, _s: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, values[0].type, count.literal_value)
        return builder.bitcast(room, values[0].type.element.as_pointer())

    return types.CPointer(lanes.dtype)(lanes, count), lower


@intrinsic
def store(_: Any, target: Any, offset: Any, lanes: Any) -> Any:
    """Write `lanes` at `offset` elements past the pointer `target`."""

    def lower(_c: Any, builder: Any, _s: Any, values: Any) -> None:
        place = builder.gep(values[0], [values[1]])
        builder.store(values[2], builder.bitcast(place, values[2].type.as_pointer()), align=1)

    return types.void(target, types.intp, lanes), lower


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """Return a pointer to the start of a contiguous array, which the caller must keep alive.

    numba frees a local array after its last mention, however long the pointer is used.
    """

    def lower(context: Any, builder: Any, _s: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), lower


@intrinsic
def advance(_: Any, start: Any, offset: Any) -> Any:
    """Return the pointer `offset` elements past `start`."""
    return start(start, types.intp), lambda _c, build, _s, v: build.gep(v[0], [v[1]])


@intrinsic
def full_like(_: Any, lanes: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane."""
    return lanes(lanes, scalar), lambda c, build, s, v: _operands(c, build, s, v)[1]


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Return `chosen` where `mask` holds and `other` elsewhere; one may be a scalar."""
    lanes: Any = _lanes_among(chosen, other)
    return lanes(mask, chosen, other), lambda c, b, s, v: b.select(*_operands(c, b, s, v))


@intrinsic
def all_lanes(_: Any, mask: Any) -> Any:
    """Return whether `mask` holds in every lane."""

    def lower(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.and", ir.IntType(1), values[0])

    return types.boolean(mask), lower


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def lower(_c: Any, builder: Any, _s: Any, values: Any) -> Any:
        zero = values[0].type.element(-0.0)
        return _call(builder, "vector.reduce.fadd", zero.type, zero, *values, fastmath=["reassoc"])

    return lanes.dtype(lanes), lower


@intrinsic
def lane_count(_: Any, lanes: Any) -> Any:
    """Return the number of lanes, as a constant."""
    return types.intp(lanes), lambda *_: cgutils.intp_t(lanes.count)


@intrinsic
def by_precision(_: Any, lanes: Any, for_double: Any, for_single: Any) -> Any:
    """Choose between two values, at compile time, by the precision of `lanes`."""
    place = 1 if lanes.dtype == types.float64 else 2
    kinds = (lanes, for_double, for_single)
    return kinds[place](*kinds), lambda _c, _b, _s, values: values[place]


@intrinsic
def call_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` on a tuple of pointers and integers."""

    def lower(_c: Any, builder: Any, _s: Any, values: Any) -> None:
        operands = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), operands)

    return types.void(address, arguments), lower
