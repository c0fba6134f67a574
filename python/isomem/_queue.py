"""A distributed queue, which takes and gives whole arrays."""

import collections
import contextlib
import importlib
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from . import _job, _native
from ._buffers import Memory
from ._collectives import Team, _among, allreduce

# As in <isomem/queue.h>.
_ITEM_MAX = 16384
# One array of popped items has at most so many bytes.
_POPPED_BYTES = 1 << 18


def _address(array: Memory) -> int:
    return int(array.__array_interface__["data"][0])


class Queue:
    """Carries small items from any PE to any PE, in batches and in any order. It needs NumPy.

    All PEs, or those of `team`, make it together. `dtype` is NumPy's type of one item, such as
    "int64", [("vertex", "u4"), ("rank", "f8")] or ("float32", 3). One thread uses it at a time.
    """

    __module__ = "isomem"

    def __init__(self, dtype: object, *, team: Team | None = None) -> None:
        self._numpy = importlib.import_module("numpy")
        self._dtype = self._numpy.dtype(dtype)
        if self._dtype.hasobject:
            raise TypeError("dtype holds Python objects, which mean nothing in another process")
        if not 0 < self._dtype.itemsize <= _ITEM_MAX:
            raise ValueError(f"an item has {self._dtype.itemsize} bytes; give 1 to {_ITEM_MAX}")
        self._job, among, self._npes = _among(team)
        self._check_dtypes(team)
        self._held: collections.deque[Any] = collections.deque()
        self._is_finishing = False
        self._buffer = self._numpy.empty(_POPPED_BYTES // self._dtype.itemsize, self._dtype)
        self._queue = _native.queue_create(among, self._dtype.itemsize)

    def push(self, items: Memory, pes: Memory) -> None:
        """Sends `items`[i] to PE `pes`[i], or all the items to one PE if `pes` is a number.

        While a target is too far behind, it waits, and keeps what arrives for `pop` or `finish`.
        """
        self._check_job()
        items = self._items_from(items)
        pes = self._pes_from(pes, len(items))
        since = time.monotonic()
        with self._failing_the_job("push"):
            while len(items):
                size = self._dtype.itemsize
                count = _native.queue_push(
                    self._queue, _address(items), size, _address(pes), len(items)
                )
                items, pes = items[count:], pes[count:]
                if (len(items) and self._take()) or count:
                    since = time.monotonic()
                elif time.monotonic() - since > self._job.timeout:
                    self._job.give_up("push", f"PE {pes[0]} has not taken the earlier items")

    def pop(self) -> Any:  # noqa: ANN401
        """Returns at once a NumPy array of the items that have arrived, which may be empty."""
        self._check_job()
        self._take()
        return self._give_held()

    def flush(self) -> None:
        """Sends partial batches now. Without it, they leave within some milliseconds."""
        self._check_job()
        _native.queue_flush(self._queue)

    def finish(self, handler: Callable[[Any], object] | None = None) -> Any:  # noqa: ANN401
        """Ends a phase on all PEs together, and returns its items that this PE has not popped.

        With a `handler`, that gets them instead, as arrays. It may push more items to the phase.
        An exception that it raises fails the job, since the other PEs would wait for ever.
        """
        self._check_job()
        if self._is_finishing:
            raise RuntimeError("a handler has called finish; let it return first")
        self._is_finishing = True
        try:
            with self._failing_the_job("finish"):
                self._finish(handler)
        finally:
            self._is_finishing = False
        if self._job.on_hearing:
            self._job.on_hearing()
        return self._give_held()

    def _finish(self, handler: Callable[[Any], object] | None) -> None:
        status: int | None = 1
        since = time.monotonic()
        while status != 0:
            if status:
                self._take()
                while handler and self._held:
                    handler(self._held.popleft())
                since = time.monotonic()
            elif time.monotonic() - since > self._job.timeout:
                self._job.give_up("finish", "some PE has not called this")
            status = _native.queue_finish(self._queue)

    @contextlib.contextmanager
    def _failing_the_job(self, call: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._job.instance.interrupt(f"{type(error).__name__} in {call}")
            raise

    def _check_dtypes(self, team: Team | None) -> None:
        """Two types of one size would pass as each other's bits."""
        mark = zlib.crc32(str(self._dtype).encode())
        most = self._numpy.array([mark, -mark], "int64")
        allreduce(most, op="max", team=team)
        if most[0] != -most[1]:
            raise TypeError(f"dtype is {self._dtype} here and not on all PEs; give all the same")

    def _check_job(self) -> None:
        if not _job.is_running(self._job):
            raise ValueError("the queue is of a job that has been finalized")

    def _take(self) -> int:
        count = _native.queue_pop(self._queue, _address(self._buffer), len(self._buffer))
        if count:
            self._held.append(self._buffer[:count].copy())
        return count

    def _give_held(self) -> Any:  # noqa: ANN401
        held, self._held = self._held, collections.deque()
        # Without a dtype, NumPy would repack a structure that has padding.
        return self._numpy.concatenate([self._buffer[:0], *held], dtype=self._buffer.dtype)

    def _items_from(self, given: Memory) -> Any:  # noqa: ANN401
        base, shape = self._dtype.base, self._dtype.shape
        items = self._numpy.asarray(given, None if hasattr(given, "dtype") else base)
        is_cast = base.kind in "iu" and not hasattr(given, "dtype")
        if is_cast and not self._numpy.array_equal(items, given):
            raise TypeError(f"items has numbers that {base} cannot hold; convert them")
        if items.dtype != base:
            raise TypeError(f"items holds {items.dtype}, and the queue {base}; convert it")
        if not items.size:
            return self._buffer[:0]
        if shape not in (items.shape, items.shape[1:]):
            raise ValueError(f"items has the shape {items.shape}; give rows of the shape {shape}")
        return self._numpy.ascontiguousarray(items.reshape(-1, *shape))

    def _pes_from(self, given: Memory, count: int) -> Any:  # noqa: ANN401
        pes = self._numpy.asarray(given)
        if pes.size and pes.dtype.kind not in "iu":
            raise TypeError(f"pes holds {pes.dtype}, not whole numbers")
        if pes.shape not in ((), (count,)):
            raise ValueError(f"pes has the shape {pes.shape}; give one PE, or {count}")
        for pe in (pes.min(), pes.max()) if pes.size else ():
            if not 0 <= pe < self._npes:
                raise ValueError(f"pes holds {pe}, and the PEs are 0 to {self._npes - 1}")
        return self._numpy.ascontiguousarray(self._numpy.broadcast_to(pes, count), "intc")
