"""Finds the memory behind whatever a caller passes."""

import re
import sys
from typing import Any, TypeAlias

from . import _native
from ._array import Array
from ._layout import Copy, Layout
from ._types import DTYPES, DType

Memory: TypeAlias = Any
"""An Array, a torch tensor, or an object with the buffer protocol."""

# Address, bytes, type if we know it, and an object that keeps the memory in its place.
Span: TypeAlias = tuple[int, int, DType | None, object]

_FORMATS = {dtype.format: dtype for dtype in DTYPES.values() if dtype.format}
_FORMATS |= {"q": DTYPES["int64"], "Q": DTYPES["uint64"], "c": DTYPES["uint8"]}
_torch_dtypes: dict[object, DType | None] = {}


class Scattered:
    """The owner in the span of memory that is not contiguous in C's order."""

    def __init__(self, layout: Layout, owner: object, is_on_gpu: bool) -> None:
        self.layout, self._owner, self._is_on_gpu = layout, owner, is_on_gpu

    def pack(self, name: str) -> int:
        """Makes a contiguous copy, and gives its address."""
        if self._is_on_gpu:
            raise ValueError(f"{name} is on a GPU and not contiguous; copy it")
        self._copy = memoryview(bytearray(self.layout.nbytes))
        _native.repack(Copy.PACK, self.layout, at := _native.address_of(self._copy))
        return at

    def unpack(self) -> None:
        _native.repack(Copy.UNPACK, self.layout, _native.address_of(self._copy))


def span_of(
    memory: Memory, name: str, writable: bool = False, takes_gpu: bool = False, packs: bool = True
) -> Span:
    """With `packs`, scattered memory gives the span of a copy, which a writer then unpacks."""
    if type(memory) is Array:
        is_on_gpu = memory._block.gpu is not None
        if is_on_gpu and not takes_gpu:
            raise ValueError(f"{name} is on {memory.device}, not on the CPU")
        if memory._is_contiguous:
            return memory._layout[0], memory._nbytes, memory._dtype, memory
        dtype: DType | None = memory._dtype
        owner: object = memory
    elif hasattr(memory, "data_ptr"):
        dtype = _dtype_of_tensor(memory, name, takes_gpu)
        if memory.is_contiguous():
            return memory.data_ptr(), memory.nbytes, dtype, memory
        owner, is_on_gpu = memory, not memory.is_cpu
    else:
        try:
            view = memoryview(memory)
        except TypeError:
            given = type(memory).__name__
            raise TypeError(f"{name} is a {given}, not an array, a tensor or a buffer") from None
        if writable and view.readonly:
            raise ValueError(f"{name} is read-only")
        dtype = _FORMATS.get(view.format) or _explicit_format(view, name)
        if view.c_contiguous:
            return _native.address_of(view), view.nbytes, dtype, view
        owner, is_on_gpu = view, False
    layout = layout_of(owner)
    if writable and any(n > 1 and not step for n, step in zip(*layout[1:3], strict=True)):
        raise ValueError(f"the elements of {name} share memory, as after expand(); copy it")
    scattered = Scattered(layout, owner, is_on_gpu)
    return scattered.pack(name) if packs else layout.address, layout.nbytes, dtype, scattered


def layout_of(owner: Memory) -> Layout:
    """`owner` is that of a span."""
    if isinstance(owner, Scattered):
        return owner.layout
    if isinstance(owner, Array):
        return owner._layout
    if isinstance(owner, memoryview):
        at = _native.address_of(owner)
        return Layout(at, owner.shape or (), owner.strides or (), owner.itemsize)
    strides = tuple(stride * owner.itemsize for stride in owner.stride())
    return Layout(owner.data_ptr(), tuple(owner.shape), strides, owner.itemsize)


def unpack(owner: object) -> None:
    """For the owner of a span that has been written."""
    if type(owner) is Scattered:
        owner.unpack()


def _explicit_format(view: memoryview, name: str) -> DType | None:
    # The names of a structure's fields stand between colons.
    if "O" in re.sub(":[^:]*:", "", view.format):
        raise TypeError(f"{name} holds Python objects, which mean nothing in another process")
    dtype = _FORMATS.get(view.format.lstrip("@=<" if sys.byteorder == "little" else "@=>"))
    return dtype if dtype and dtype.itemsize == view.itemsize else None


def _dtype_of_tensor(tensor: Memory, name: str, takes_gpu: bool) -> DType | None:
    if not tensor.is_cpu and not (takes_gpu and tensor.is_cuda):
        raise ValueError(f"{name} is on {tensor.device}, not on the CPU")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{name} is a lazy conjugate; call resolve_conj() and resolve_neg()")
    try:
        return _torch_dtypes[tensor.dtype]
    except KeyError:
        dtype = _torch_dtypes[tensor.dtype] = DTYPES.get(str(tensor.dtype).removeprefix("torch."))
        return dtype


def check_pair(dest: Span, source: Span, dest_parts: int = 1, source_parts: int = 1) -> None:
    """The types agree, unless one side is plain bytes, and so do the sizes of any parts."""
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
