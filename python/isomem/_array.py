"""Symmetric arrays.

Freeing is collective, but the garbage collector runs at a different time on each PE. So it only
notes that a block has no views left, and the next allocation frees those of which all PEs say so.
"""

import math
import operator
import re
import struct
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex

from . import _job, _native
from ._types import BFLOAT, COMPLEX, DTYPES, OPS, UINT, DType, dtype_from

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_ANY_GPU = -1


class Block:
    """One allocation. Every view of it, or of a peer's copy, holds a reference to this."""

    def __init__(self, job: _job.Job, address: int, size: int, gpu: int | None) -> None:
        self.job = job
        self.address = address
        self.size = size
        self.gpu = gpu
        job.blocks[address] = False

    def __del__(self) -> None:
        self.job.blocks[self.address] = True


class Array(_native.Memory):
    """A C-contiguous view of symmetric memory. `isomem.zeros` makes one.

    `numpy.asarray`, `torch.from_dlpack` and `memoryview` use it without a copy. An index or a
    slice of the first dimension gives a part of it. The memory lasts while any PE has a view.
    Only DLPack lends an array in GPU memory.
    """

    __module__ = "isomem"

    def __init__(self, block: Block, address: int, shape: tuple[int, ...], dtype: DType) -> None:
        super().__init__(address, shape, dtype.itemsize, dtype.format if block.gpu is None else "")
        self._block = block
        self._address = address
        self._shape = shape
        self._dtype = dtype
        self._nbytes = math.prod(shape) * dtype.itemsize

    @property
    def address(self) -> int:
        """Where the first element is, in this process."""
        return self._address

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self._shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return self._dtype.name

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._nbytes

    @property
    def device(self) -> str:
        """Where it lies: "cpu", or a GPU such as "cuda:0"."""
        return "cpu" if self._block.gpu is None else f"cuda:{self._block.gpu}"

    def peer(self, pe: int) -> "Array | None":
        """Another PE's copy, for plain loads and stores. None if that is not mapped here."""
        block = self._block
        start = _native.pointer(block.job.instance, block.address, pe, block.gpu is not None)
        ours = self._address - block.address
        if not 0 <= ours <= block.size:
            raise ValueError("this is a peer's view already; call peer() on the array itself")
        return Array(block, start + ours, self._shape, self._dtype) if start else None

    def tolist(self) -> Any:  # noqa: ANN401
        """The elements as nested lists, or with no dimensions the one element."""
        copy = memoryview(bytearray(self._nbytes))
        if self._block.gpu is None:
            copy[:] = _native.Memory(self._address, (self._nbytes,), 1, "B")
        else:
            at, instance = _native.address_of(copy), self._block.job.instance
            _native.get(instance, at, self._address, self._nbytes, instance.pe)
        return _nested(_numbers(copy, self._dtype), self._shape)

    # Without the next four, Python or NumPy would give a wrong answer and no error.

    def __int__(self) -> int:
        return int(self.tolist())

    def __float__(self) -> float:
        return float(self.tolist())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | complex):
            raise TypeError("an array is not a number; compare its tolist(), or use wait_until()")
        return NotImplemented

    def __array__(self, dtype: object = None, copy: bool | None = None) -> object:
        return sys.modules["numpy"].array(memoryview(self), dtype, copy=copy or False)

    __hash__ = object.__hash__

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array of no dimensions has no length; tolist() gives its value")
        return self._shape[0]

    def __getitem__(self, index: SupportsIndex | slice) -> "Array":
        rows, row_shape = len(self), self._shape[1:]
        if isinstance(index, slice):
            first, end, step = index.indices(rows)
            if step != 1:
                raise ValueError(f"a step of {step} is not contiguous; use numpy.asarray() first")
            first, shape = min(first, end), (max(end - first, 0), *row_shape)
        else:
            first, shape = operator.index(index), row_shape
            if not -rows <= first < rows:
                raise IndexError(f"index {first} is out of range for a length of {rows}")
            first %= rows
        offset = first * math.prod(row_shape) * self._dtype.itemsize
        return Array(self._block, self._address + offset, shape, self._dtype)

    def __repr__(self) -> str:
        device = "" if self._block.gpu is None else f", device={self.device!r}"
        return f"isomem.Array(shape={self._shape}, dtype={self.dtype!r}{device})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0) if self._block.gpu is None else (_DLPACK_CUDA, self._block.gpu)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("a symmetric array is only lent where it is; copy the result")
        versioned = max_version is not None and max_version[0] >= 1
        return self._dlpack(self._dtype.kind, device, versioned)


def _numbers(data: memoryview, dtype: DType) -> list[Any]:
    if dtype.kind == BFLOAT:
        # It is the upper half of a float32.
        return [struct.unpack("f", struct.pack("I", bits << 16))[0] for bits in data.cast("H")]
    if dtype.kind == COMPLEX:
        return [complex(*pair) for pair in struct.iter_unpack(2 * dtype.format[1], data)]
    return [number for (number,) in struct.iter_unpack(dtype.format, data)]


def _nested(numbers: list[Any], shape: tuple[int, ...]) -> object:
    if len(shape) < 2:
        return numbers if shape else numbers[0]
    row = math.prod(shape[1:])
    return [_nested(numbers[i * row : (i + 1) * row], shape[1:]) for i in range(shape[0])]


def zeros(
    shape: SupportsIndex | Sequence[SupportsIndex],
    dtype: object = "float32",
    device: object = "cpu",
) -> Array:
    """Collective. Allocates an array on every PE. All give the same shape and dtype.

    dtype: a name such as "int64" or "bfloat16", or a type of NumPy's or torch's.
    device: "cpu", "cuda" or "cuda:N". A PE uses one GPU; "cuda" deals them out to the PEs in turn.
    """
    job = _job.current()
    element = dtype_from(dtype)
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {lengths} has a negative length")
    size = math.prod(lengths) * element.itemsize
    wanted = _gpu_from(device)
    _free_unused(job, "zeros")
    gpu = None if wanted is None else _open_gpu(job, wanted)
    address = size <= sys.maxsize and _native.allocate(job.instance, max(size, 1), gpu is not None)
    if not address:
        limit = "heap_size" if gpu is None else "cuda_heap_size"
        raise MemoryError(f"the symmetric heap has no room for {size} bytes; see init's {limit}")
    block = Block(job, address, size, gpu)
    if gpu is not None:
        job.gpu_blocks.add(address)
    return Array(block, address, lengths, element)


def _gpu_from(device: object) -> int | None:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))
    if not match:
        raise ValueError(f'the device is {device!r}, not "cpu", "cuda" or "cuda:N"')
    return int(match[2] or _ANY_GPU) if match[1] else None


def _open_gpu(job: _job.Job, wanted: int) -> int:
    if job.gpu is None:
        job.gpu = _native.open_gpu(job.instance, wanted, job.cuda_heap_size)
    elif wanted not in (_ANY_GPU, job.gpu):
        raise ValueError(
            f"this PE's arrays are on cuda:{job.gpu}, and cannot be on cuda:{wanted} too"
        )
    return job.gpu


def free_unused() -> None:
    """Collective. Frees the arrays that no PE has a view of any more. `zeros` does this too."""
    _free_unused(_job.current(), "free_unused")


def _free_unused(job: _job.Job, call: str) -> None:
    # This is also where the PEs meet. Unlike the heap's own calls, it can be interrupted.
    unused = memoryview(bytearray([*job.blocks.values(), True]))
    at = _native.address_of(unused)
    request = job.world.allreduce(
        unused, at, at, len(unused), DTYPES["uint8"].code, OPS[UINT]["and"]
    )
    job.finish(request, call)
    for address in [address for address, free in zip(job.blocks, unused, strict=False) if free]:
        del job.blocks[address]
        _native.free(job.instance, address, address in job.gpu_blocks)
        job.gpu_blocks.discard(address)
