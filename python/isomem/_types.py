"""Types of elements and operators of reductions, as the library and the two protocols name them."""

import math
import struct
import sys
from typing import Any, Literal, NamedTuple

# DLPack's kinds of element.
INT, UINT, FLOAT, BFLOAT, COMPLEX, BOOL = 0, 1, 2, 4, 5, 6
E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0FNU = range(10, 15)


class DType(NamedTuple):
    name: str
    itemsize: int
    kind: int
    format: str  # of the buffer protocol, if it has one
    code: int  # shmemx_type_t, or -1 for a type that is only moved


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", 1, BOOL, "?", 4),
        DType("int8", 1, INT, "b", 0),
        DType("int16", 2, INT, "h", 1),
        DType("int32", 4, INT, "i", 2),
        DType("int64", 8, INT, "l", 3),
        DType("uint8", 1, UINT, "B", 4),
        DType("uint16", 2, UINT, "H", 5),
        DType("uint32", 4, UINT, "I", 6),
        DType("uint64", 8, UINT, "L", 7),
        DType("float32", 4, FLOAT, "f", 8),
        DType("float64", 8, FLOAT, "d", 9),
        DType("complex64", 8, COMPLEX, "Zf", 11),
        DType("complex128", 16, COMPLEX, "Zd", 12),
        DType("float16", 2, FLOAT, "e", 13),
        DType("bfloat16", 2, BFLOAT, "", 14),
        DType("float8_e4m3fn", 1, E4M3FN, "", -1),
        DType("float8_e4m3fnuz", 1, E4M3FNUZ, "", -1),
        DType("float8_e5m2", 1, E5M2, "", -1),
        DType("float8_e5m2fnuz", 1, E5M2FNUZ, "", -1),
        DType("float8_e8m0fnu", 1, E8M0FNU, "", -1),
    )
}

# The names that the array interfaces of NumPy and CUDA give to the types that they have.
_LETTERS = {INT: "i", UINT: "u", FLOAT: "f", COMPLEX: "c", BOOL: "b"}
_ORDER = "<" if sys.byteorder == "little" else ">"
TYPE_STRINGS = {
    dtype: f"{_ORDER if dtype.itemsize > 1 else '|'}{_LETTERS[dtype.kind]}{dtype.itemsize}"
    for dtype in DTYPES.values()
    if dtype.kind in _LETTERS
}

Op = Literal["sum", "prod", "min", "max", "and", "or", "xor", "avg"]

_OPS = {"sum": 0, "prod": 1, "min": 2, "max": 3, "and": 4, "or": 5, "xor": 6, "avg": 7}
_INTEGER_OPS = {name: code for name, code in _OPS.items() if name != "avg"}
_REAL_OPS = {name: _OPS[name] for name in ("sum", "prod", "min", "max", "avg")}

# For each kind of element, its operators and their shmemx_op_t.
OPS = {
    INT: _INTEGER_OPS,
    UINT: _INTEGER_OPS,
    BOOL: _INTEGER_OPS | {"sum": _OPS["or"], "prod": _OPS["and"]},
    FLOAT: _REAL_OPS,
    BFLOAT: _REAL_OPS,
    COMPLEX: {name: _OPS[name] for name in ("sum", "prod", "avg")},
}

_ALIASES = {"int": "int64", "float": "float64", "complex": "complex128", "bool_": "bool"}


def dtype_from(given: object) -> DType:
    """Takes a name, a type of NumPy's or torch's, or one of Python's own numbers."""
    name = given.__name__ if isinstance(given, type) else str(given)
    name = name.strip().lower().removeprefix("torch.")
    try:
        return DTYPES[_ALIASES.get(name, name)]
    except KeyError:
        raise TypeError(f"the dtype {given!r} is not one of {', '.join(DTYPES)}") from None


def numbers_of(data: memoryview, dtype: DType) -> list[Any]:
    """Python's numbers for the elements in these bytes."""
    if dtype.kind == BFLOAT:
        # It is the upper half of a float32.
        return [struct.unpack("f", struct.pack("I", bits << 16))[0] for bits in data.cast("H")]
    if dtype.kind == COMPLEX:
        return [complex(*pair) for pair in struct.iter_unpack(2 * dtype.format[1], data)]
    if not dtype.format:
        return [_float8(bits, dtype.kind) for bits in data]
    return [number for (number,) in struct.iter_unpack(dtype.format, data)]


def _float8(bits: int, kind: int) -> float:
    if kind == E5M2:
        # It is the upper half of a float16.
        return float(struct.unpack("e", struct.pack("H", bits << 8))[0])
    if kind == E8M0FNU:
        return math.nan if bits == 0xFF else math.ldexp(1, bits - 127)
    if (bits & 0x7F == 0x7F) if kind == E4M3FN else bits == 0x80:
        return math.nan
    width, bias = {E4M3FN: (3, 7), E4M3FNUZ: (3, 8), E5M2FNUZ: (2, 16)}[kind]
    exponent, fraction = divmod(bits & 0x7F, 1 << width)
    size = math.ldexp(fraction + (bool(exponent) << width), max(exponent, 1) - bias - width)
    return -size if bits & 0x80 else size
