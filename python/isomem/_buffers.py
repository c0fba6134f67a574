"""Finds the memory behind whatever a caller passes."""

import re
import sys
from typing import Any, TypeAlias

from . import _native
from ._array import Array
from ._types import DTYPES, DType

Memory: TypeAlias = Any
"""An Array, a torch tensor, or an object with the buffer protocol."""

# Address, bytes, type if we know it, and an object that keeps the memory in its place.
Span: TypeAlias = tuple[int, int, DType | None, object]

_FORMATS = {dtype.format: dtype for dtype in DTYPES.values()}
_FORMATS |= {"q": DTYPES["int64"], "Q": DTYPES["uint64"], "c": DTYPES["uint8"]}
_torch_dtypes: dict[object, DType | None] = {}


def span_of(memory: Memory, name: str, writable: bool = False, takes_gpu: bool = False) -> Span:
    if type(memory) is Array:
        if not takes_gpu and memory._block.gpu is not None:
            raise ValueError(f"{name} is on {memory.device}, not on the CPU")
        return memory._address, memory._nbytes, memory._dtype, memory
    if hasattr(memory, "data_ptr"):
        return _span_of_tensor(memory, name, takes_gpu)
    try:
        view = memoryview(memory)
    except TypeError:
        given = type(memory).__name__
        raise TypeError(f"{name} is a {given}, not an array, a tensor or a buffer") from None
    if not view.c_contiguous:
        raise ValueError(f"{name} is not contiguous")
    if writable and view.readonly:
        raise ValueError(f"{name} is read-only")
    dtype = _FORMATS.get(view.format) or _explicit_format(view, name)
    return _native.address_of(view), view.nbytes, dtype, view


def _explicit_format(view: memoryview, name: str) -> DType | None:
    # The names of a structure's fields stand between colons.
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError(f"{name} holds Python objects, which mean nothing in another process")
    dtype = _FORMATS.get(view.format.lstrip("@=<" if sys.byteorder == "little" else "@=>"))
    return dtype if dtype and dtype.itemsize == view.itemsize else None


def _span_of_tensor(tensor: Memory, name: str, takes_gpu: bool) -> Span:
    if not tensor.is_cpu and not (takes_gpu and tensor.is_cuda):
        raise ValueError(f"{name} is on {tensor.device}, not on the CPU")
    if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{name} is not contiguous, or is a lazy conjugate")
    try:
        dtype = _torch_dtypes[tensor.dtype]
    except KeyError:
        dtype = _torch_dtypes[tensor.dtype] = DTYPES.get(str(tensor.dtype).removeprefix("torch."))
    return tensor.data_ptr(), tensor.nbytes, dtype, tensor


def check_pair(dest: Span, source: Span, dest_parts: int = 1, source_parts: int = 1) -> None:
    """The types agree, unless one side is plain bytes, and so do the sizes of the parts."""
    ours, theirs = dest[2], source[2]
    if ours is not theirs and DTYPES["uint8"] not in (ours, theirs):
        names = [dtype.name if dtype else "another type or byte order" for dtype in (ours, theirs)]
        raise TypeError(f"dest holds {names[0]}, and source {names[1]}")
    if dest[1] * source_parts != source[1] * dest_parts:
        sizes = f"dest has {dest[1]} bytes, and source {source[1]}"
        ratio = f"{dest_parts} to {source_parts}"
        raise ValueError(f"{sizes}; they must be {'equal' if ratio == '1 to 1' else 'as ' + ratio}")


def check_apart(one: Span, other: Span, in_place: int | None) -> None:
    """The two do not overlap, unless `one` starts `in_place` bytes into `other`."""
    offset = one[0] - other[0]
    if -one[1] < offset < other[1] and offset != in_place and one[1] and other[1]:
        raise ValueError("dest and source overlap, which would spoil the result; copy the source")
