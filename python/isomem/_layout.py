"""Where the elements of an array are, and NumPy's basic indexing on that."""

import math
import operator
from enum import IntEnum
from typing import Any, NamedTuple


class Copy(IntEnum):
    UNPACK, PACK, PUT, GET, PUT_LATER, GET_LATER = range(6)


class Layout(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def is_contiguous(self) -> bool:
        """In C's order."""
        run = self.itemsize
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if stride != run and length != 1:
                return 0 in self.shape
            run *= length
        return True

    def transposed(self) -> "Layout":
        return Layout(self.address, self.shape[::-1], self.strides[::-1], self.itemsize)

    def part(self, index: Any) -> "Layout | None":  # noqa: ANN401
        """None if the index has a list, an array or a mask, and so gives no view."""
        keys = list(map(_basic, index if isinstance(index, tuple) else [index]))
        if NotImplemented in keys:
            return None
        used = len(keys) - keys.count(None) - keys.count(...)
        if used > len(self.shape) or keys.count(...) > 1:
            raise IndexError(f"the index {index} does not fit the shape {self.shape}")
        rest = keys.index(...) if ... in keys else len(keys)
        keys[rest : rest + 1] = [slice(None)] * (len(self.shape) - used)
        address, kept = self.address, []
        dimensions = zip(self.shape, self.strides, strict=True)
        for key in keys:
            length, stride = (1, 0) if key is None else next(dimensions)
            if isinstance(key, int):
                if not -length <= key < length:
                    raise IndexError(f"index {key} is out of range for a length of {length}")
                address += key % length * stride
            else:
                chosen = range(length)[key or slice(None)]
                address += chosen.start * stride if chosen else 0
                kept.append((len(chosen), chosen.step * stride))
        shape, strides = zip(*kept, strict=True) if kept else ((), ())
        return Layout(address, shape, strides, self.itemsize)


def _basic(key: Any) -> Any:  # noqa: ANN401
    if key is None or key is ... or isinstance(key, slice):
        return key
    is_mask = isinstance(key, bool) or str(getattr(key, "dtype", "")).endswith("bool")
    if is_mask or isinstance(key, list | tuple | range) or len(getattr(key, "shape", ())):
        return NotImplemented
    return operator.index(key)


def packed(address: int, shape: tuple[int, ...], itemsize: int) -> Layout:
    """In C's order, with no gaps."""
    strides = tuple(math.prod(shape[i + 1 :]) * itemsize for i in range(len(shape)))
    return Layout(address, shape, strides, itemsize)
