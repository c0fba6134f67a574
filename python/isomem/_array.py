"""Symmetric arrays.

Freeing is collective, but the garbage collector runs at a different time on each PE. So it only
notes that a block has no views left, and the next allocation frees those of which all PEs say so.
"""

import importlib.util
import math
import operator
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

from . import _job, _native
from ._layout import Copy, Layout, packed
from ._streams import Streams, chosen_gpu
from ._types import DTYPES, OPS, TYPE_STRINGS, UINT, DType, dtype_from, numbers_of

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_ANY_GPU = -1


class Block:
    """One allocation. Every view of it, or of a peer's copy, holds a reference to this."""

    def __init__(self, job: _job.Job, address: int, size: int, gpu: int | None) -> None:
        self.job = job
        self.address = address
        self.size = size
        self.gpu = gpu
        self.storages: dict[int, object] = {}  # torch's, by address
        job.blocks[address] = False
        job.sizes[address] = size

    def __del__(self) -> None:
        self.job.blocks[self.address] = True


class _Size(int):
    """NumPy's `size` is the number of elements, and torch's `size()` the shape."""

    shape: tuple[int, ...]

    def __call__(self, dimension: int | None = None) -> int | tuple[int, ...]:
        return self.shape if dimension is None else self.shape[dimension]


class Array(_native.Memory):
    """A view of symmetric memory. `isomem.zeros` makes one. It lasts while any PE has a view.

    The functions of NumPy, torch and CuPy, and Triton's kernels, take it as it is, without a copy.
    It is indexed and assigned to as in NumPy: numbers and slices give a view, and lists and masks a
    copy. Assignments, operators and those copies are NumPy's work, or where NumPy cannot do it,
    torch's or CuPy's.
    """

    __module__ = "isomem"

    def __init__(self, block: Block, origin: int, layout: Layout, dtype: DType) -> None:
        """`origin` is where this PE's copy of the block begins, or a peer's."""
        super().__init__(layout, dtype.format if block.gpu is None else "")
        self._block = block
        self._origin = origin
        self._layout = layout
        self._dtype = dtype
        self._nbytes = layout.nbytes
        self._is_contiguous = layout.is_contiguous()

    def _view(self, layout: Layout) -> "Array":
        return Array(self._block, self._origin, layout, self._dtype)

    def _streams(self) -> Streams:
        return self._block.job.open_gpu(self._block.gpu)

    @property
    def address(self) -> int:
        """Where the first element is, in this process."""
        return self._layout.address

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension."""
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next, in each dimension."""
        return self._layout.strides

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> _Size:
        """The number of elements."""
        size = _Size(math.prod(self.shape))
        size.shape = self.shape
        return size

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

    @property
    def T(self) -> "Array":
        """A view with the dimensions in reverse."""
        return self._view(self._layout.transposed())

    def peer(self, pe: int) -> "Array | None":
        """Returns PE `pe`'s copy, for plain loads and stores, or None if it is not mapped here."""
        block = self._block
        origin = _native.pointer(block.job.instance, block.address, pe, block.gpu is not None)
        if self._origin != block.address:
            raise ValueError("this is a peer's view already; call peer() on the array itself")
        layout = self._layout._replace(address=origin + self.address - block.address)
        return Array(block, origin, layout, self._dtype) if origin else None

    def tolist(self) -> Any:  # noqa: ANN401
        """Returns the elements as nested lists, or with no dimensions the one element."""
        copy = memoryview(bytearray(self._nbytes))
        at, instance = _native.address_of(copy), self._block.job.instance
        if self._block.gpu is None:
            _native.repack(Copy.PACK, self._layout, at)
        else:
            self._streams().wait("tolist")
            _native.transfer(instance, Copy.GET, self._layout, at, instance.pe)
        return _nested(numbers_of(copy, self._dtype), self.shape)

    def numpy(self) -> Any:  # noqa: ANN401
        """Returns the same memory as a NumPy array."""
        return importlib.import_module("numpy").asarray(memoryview(self))

    def tensor(self) -> Any:  # noqa: ANN401
        """Returns the same memory as a torch tensor."""
        return importlib.import_module("torch").from_dlpack(self)

    def cupy(self) -> Any:  # noqa: ANN401
        """Returns the same memory, which is on a GPU, as a CuPy array."""
        return importlib.import_module("cupy").from_dlpack(self)

    # Without these two, Python would read the bytes as digits.

    def __int__(self) -> int:
        return int(self.tolist())

    def __float__(self) -> float:
        return float(self.tolist())

    __hash__ = object.__hash__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length; tolist() gives its value")
        return self.shape[0]

    def __getitem__(self, index: object) -> Any:  # noqa: ANN401
        if layout := self._layout.part(index):
            return self._view(layout)
        ours, theirs = self._lend(index)
        return ours[theirs]

    def __setitem__(self, index: object, value: object) -> None:
        ours, index, value = self._lend(index, value)
        ours[index] = ours.new_tensor(value) if _needs_tensor(ours, value) else value

    def _lend(self, *others: object) -> list[Any]:
        """This array and the Arrays among `others`, all as NumPy's, torch's or CuPy's."""
        leaves: list[Any] = []
        _converted([self, *others], leaves.append, object)
        convert = (
            Array.cupy if self._block.gpu is not None and _suits_cupy(leaves) else Array.tensor
        )
        needs_torch = any(
            not (leaf._dtype.format and leaf.device == "cpu")
            if isinstance(leaf, Array)
            else hasattr(leaf, "data_ptr")
            for leaf in leaves
        )
        has_numpy = not needs_torch and (
            "numpy" in sys.modules or importlib.util.find_spec("numpy")
        )
        lent: list[Any] = _converted([self, *others], Array.numpy if has_numpy else convert)
        return lent

    def __repr__(self) -> str:
        device = "" if self._block.gpu is None else f", device={self.device!r}"
        return f"isomem.Array(shape={self.shape}, dtype={self.dtype!r}{device})"

    # ---- What NumPy, torch, CuPy and Triton ask for ----

    def __array__(self, dtype: object = None, copy: bool | None = None) -> object:
        return sys.modules["numpy"].array(memoryview(self), dtype, copy=copy or False)

    def __array_ufunc__(self, function: Any, method: str, *given: object, **named: object) -> Any:  # noqa: ANN401
        given, named = _converted((given, named), Array.numpy)
        return getattr(function, method)(*given, **named)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        _types: object,
        given: tuple[object, ...] = (),
        named: dict[str, object] | None = None,
    ) -> object:
        return function(*_converted(given, Array.tensor), **_converted(named or {}, Array.tensor))

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self._block.gpu is None or self._dtype not in TYPE_STRINGS:
            raise AttributeError("only an array on a GPU, of one of NumPy's types, has this")
        stream = self._streams().current()
        return {
            "version": 3,
            "data": (self.address if self._nbytes else 0, False),
            "shape": self.shape,
            "strides": None if self._is_contiguous else self.strides,
            "typestr": TYPE_STRINGS[self._dtype],
            # The consumer may wait for this stream, which would end a capture.
            "stream": None if stream.is_capturing else stream.handle,
        }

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
        if min(self.strides, default=0) < 0:
            raise BufferError("torch has no negative steps; take the tensor first, and flip() it")
        if self._block.gpu is not None and _job.is_running(self._block.job):
            self._streams().lend(stream)
        versioned = max_version is not None and max_version[0] >= 1
        return self._dlpack(self._dtype.kind, device, versioned)

    def data_ptr(self) -> int:
        """Returns `address`, under torch's name for it."""
        return self.address

    def stride(self, dimension: int | None = None) -> int | tuple[int, ...]:
        """Returns the `strides` in elements, or only that of one `dimension`, as in torch."""
        strides = tuple(stride // self._dtype.itemsize for stride in self.strides)
        return strides if dimension is None else strides[dimension]

    # Triton's interpreter makes a tensor of the next three.

    def storage_offset(self) -> int:
        """Returns how many elements into its `untyped_storage` the array starts, as in torch."""
        return (self.address - self._origin) // self._dtype.itemsize

    def new_empty(self, *given: object, **named: object) -> object:
        """Returns what torch's Tensor.new_empty does with the `given` and `named` arguments."""
        return self.tensor().new_empty(*given, **named)

    def untyped_storage(self) -> object:
        """Returns the memory as a storage of torch's, for Triton's interpreter.

        It is always the same object, or the interpreter would copy the memory over itself.
        """
        block = self._block
        if self._origin not in block.storages:
            whole = _native.Memory(packed(self._origin, (block.size,), 1), "")
            capsule = whole._dlpack(UINT, self.__dlpack_device__(), False)
            tensor = importlib.import_module("torch").from_dlpack(capsule)
            block.storages[self._origin] = tensor.untyped_storage()
        return block.storages[self._origin]


def _converted(given: Any, convert: Callable[[Any], object], kind: type = Array) -> Any:  # noqa: ANN401
    """Converts what is of that `kind`, also within tuples, lists and dictionaries."""
    if type(given) in (tuple, list):
        return type(given)(_converted(part, convert, kind) for part in given)
    if type(given) is dict:
        return {name: _converted(part, convert, kind) for name, part in given.items()}
    return convert(given) if isinstance(given, kind) else given


def _suits_cupy(operands: list[Any]) -> bool:
    """Whether CuPy, and not torch, is to work on an array in GPU memory."""
    libraries = {type(operand).__module__.partition(".")[0] for operand in operands}
    return "cupy" in libraries or ("cupy" in sys.modules and "torch" not in sys.modules)


def _needs_tensor(ours: object, value: object) -> bool:
    """torch assigns neither lists nor NumPy's arrays."""
    return hasattr(ours, "new_tensor") and not hasattr(value, "new_tensor")


def _add_operator(name: str, function: Callable[..., object]) -> None:
    def method(self: Array, *others: object) -> object:
        operands = self._lend(*others)
        result = function(*(operands[::-1] if name == f"r{function.__name__}" else operands))
        return self if name in _IN_PLACE else result

    setattr(Array, f"__{name.removesuffix('_')}__", method)


_BINARY = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift".split()  # noqa: SIM905
_IN_PLACE = [f"i{name.removesuffix('_')}" for name in _BINARY]
for _name in [*_BINARY, *_IN_PLACE, "eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"]:
    _add_operator(_name, getattr(operator, _name))
for _name in _BINARY:
    _add_operator(f"r{_name}", getattr(operator, _name))


def _nested(numbers: list[Any], shape: tuple[int, ...]) -> object:
    if len(shape) < 2:
        return numbers if shape else numbers[0]
    row = math.prod(shape[1:])
    return [_nested(numbers[i * row : (i + 1) * row], shape[1:]) for i in range(shape[0])]


def zeros(
    shape: SupportsIndex | Sequence[SupportsIndex],
    dtype: object = "float32",
    device: object = "cpu",
    order: Literal["C", "F"] = "C",
) -> Array:
    """Returns an Array of zeros of this `shape`, which is symmetric.

    All PEs call this together, with the same shape and dtype.

    dtype: a name such as "int64" or "bfloat16", or a type of NumPy's or torch's.
    device: "cpu", "cuda" or "cuda:N". A PE uses one GPU. "cuda" is the one that the program has
        chosen in torch or CuPy; if it has chosen none, they are dealt out to the PEs in turn.
    order: "C", or "F" for Fortran's.
    """
    job = _job.current()
    element = dtype_from(dtype)
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    if any(length < 0 for length in lengths):
        raise ValueError(f"the shape {lengths} has a negative length")
    if order not in ("C", "F"):
        raise ValueError(f'the order is {order!r}, not "C" or "F"')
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
    layout = packed(address, lengths if order == "C" else lengths[::-1], element.itemsize)
    return Array(block, address, layout if order == "C" else layout.transposed(), element)


def _gpu_from(device: object) -> int | None:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))
    if not match:
        raise ValueError(f'the device is {device!r}, not "cpu", "cuda" or "cuda:N"')
    return int(match[2] or _ANY_GPU) if match[1] else None


def _open_gpu(job: _job.Job, wanted: int) -> int:
    gpu = job.open_gpu(chosen_gpu() if wanted == _ANY_GPU else wanted).gpu
    if wanted not in (_ANY_GPU, gpu):
        raise ValueError(f"this PE's arrays are on cuda:{gpu}, and cannot be on cuda:{wanted} too")
    return gpu


def free_unused() -> None:
    """Frees the arrays that no PE has a view of any more. All PEs call this together.

    `zeros` does this too.
    """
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
        del job.blocks[address], job.sizes[address]
        _native.free(job.instance, address, address in job.gpu_blocks)
        job.gpu_blocks.discard(address)
