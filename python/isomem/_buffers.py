"""Finds the memory behind whatever a caller passes."""

import re
import sys
from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._array import Array
from ._layout import Copy, Layout, packed
from ._types import DTYPES, TYPE_STRINGS, DType

Memory: TypeAlias = Any
"""An Array, a torch tensor, or an object with the buffer protocol or CUDA's array interface."""

# Address, bytes, type if we know it, and an object that keeps the memory in its place.
Span: TypeAlias = tuple[int, int, DType | None, object]

_FORMATS = {dtype.format: dtype for dtype in DTYPES.values() if dtype.format}
_FORMATS |= {"q": DTYPES["int64"], "Q": DTYPES["uint64"], "c": DTYPES["uint8"]}
_BY_TYPE_STRING = {text: dtype for dtype, text in TYPE_STRINGS.items()}
_torch_dtypes: dict[object, DType | None] = {}


class OnGpu(NamedTuple):
    """The owner in the span of GPU memory."""

    layout: Layout
    memory: object
    gpu: int | None  # if the object tells
    producer: int | None = None  # a stream that may still be writing it


class Scattered:
    """The owner in the span of memory that is not contiguous in C's order."""

    def __init__(self, layout: Layout, owner: object) -> None:
        self.layout, self.owner = layout, owner

    def pack(self, name: str) -> int:
        """Makes a contiguous copy, and gives its address."""
        if type(self.owner) is OnGpu:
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
        owner: object = memory
        if memory._block.gpu is not None:
            if not takes_gpu:
                raise ValueError(f"{name} is on {memory.device}, not on the CPU")
            owner = OnGpu(memory._layout, memory, memory._block.gpu)
        if memory._is_contiguous:
            return memory._layout[0], memory._nbytes, memory._dtype, owner
        dtype: DType | None = memory._dtype
    elif hasattr(memory, "data_ptr"):
        dtype = _dtype_of_tensor(memory, name, takes_gpu)
        owner = memory if memory.is_cpu else OnGpu(layout_of(memory), memory, memory.device.index)
        if memory.is_contiguous():
            return memory.data_ptr(), memory.nbytes, dtype, owner
    elif interface := getattr(memory, "__cuda_array_interface__", None):
        if not takes_gpu:
            raise ValueError(f"{name} is on a GPU, not on the CPU")
        owner, dtype = _from_cuda_interface(memory, interface, name, writable)
        if owner.layout.is_contiguous():
            return owner.layout.address, owner.layout.nbytes, dtype, owner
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
        owner = view
    layout = layout_of(owner)
    if writable and any(n > 1 and not step for n, step in zip(*layout[1:3], strict=True)):
        raise ValueError(f"the elements of {name} share memory, as after expand(); copy it")
    scattered = Scattered(layout, owner)
    return scattered.pack(name) if packs else layout.address, layout.nbytes, dtype, scattered


def layout_of(owner: Memory) -> Layout:
    """`owner` is that of a span."""
    if isinstance(owner, Scattered | OnGpu):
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


def on_gpu(span: Span) -> OnGpu | None:
    """The owner of GPU memory, contiguous or not."""
    owner = span[3].owner if type(span[3]) is Scattered else span[3]
    return owner if type(owner) is OnGpu else None


def _from_cuda_interface(
    memory: Memory, interface: dict[str, Any], name: str, writable: bool
) -> tuple[OnGpu, DType | None]:
    address, is_read_only = interface["data"]
    if writable and is_read_only:
        raise ValueError(f"{name} is read-only")
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask; give its data")
    text = interface["typestr"]
    layout = packed(address, tuple(interface["shape"]), int(text[2:]))
    layout = layout._replace(strides=tuple(interface.get("strides") or layout.strides))
    gpu = getattr(getattr(memory, "device", None), "id", None)
    # The interface has no name for bfloat16.
    dtype = _BY_TYPE_STRING.get(text) or DTYPES.get(str(getattr(memory, "dtype", "")))
    return OnGpu(layout, memory, gpu, interface.get("stream")), dtype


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
