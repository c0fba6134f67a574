"""Orders calls on GPU memory with the current CUDA stream, which torch or CuPy has chosen."""

import sys
from enum import IntEnum
from typing import NamedTuple

from . import _native

# These two handles name CUDA's default streams, as 0 does.
LEGACY, _PER_THREAD = 1, 2
# Beyond this many streams with transfers under way, the oldest is awaited.
_BUSY_MOST = 64


class Collective(IntEnum):
    BARRIER, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, BROADCAST = range(6)


class Stream(NamedTuple):
    handle: int
    owner: object = None  # keeps the handle valid
    is_capturing: bool = False


def chosen_gpu() -> int | None:
    """The current GPU of torch or CuPy, if the program has chosen one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    return (cupy and cupy.cuda.runtime.getDevice()) or None


def current_stream(gpu: int) -> Stream:
    """The stream of whichever library has left its default one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    stream = Stream(LEGACY)
    if cupy and (owner := cupy.cuda.get_current_stream(gpu)).ptr > LEGACY:
        stream = Stream(owner.ptr, owner, owner.is_capturing())
    if torch and torch.cuda.is_initialized():
        owner = torch.cuda.current_stream(gpu)
        if owner.cuda_stream > LEGACY and owner.cuda_stream != stream.handle:
            if stream.handle > _PER_THREAD:
                raise ValueError(
                    "torch and CuPy have different current streams; leave one of them, or give "
                    "both the same with cupy.cuda.ExternalStream"
                )
            stream = Stream(owner.cuda_stream, owner, torch.cuda.is_current_stream_capturing())
    return stream


class Streams:
    """What a PE has queued on the streams of its GPU."""

    def __init__(self, instance: _native.Instance, gpu: int) -> None:
        self._instance = instance
        self.gpu = gpu
        self._busy: dict[int, Stream] = {}  # those with transfers that no quiet has completed
        self._of_collective: Stream | None = None

    def current(self) -> Stream:
        return current_stream(self.gpu)

    def _synchronize(self, handle: int) -> None:
        _native.cuda_synchronize(self._instance, handle)

    def admit(self, gpu: int | None, producer: int | None) -> None:
        """For an argument on `gpu` that the stream `producer` may still write. None is unknown."""
        if gpu not in (None, self.gpu):
            raise ValueError(f"this PE uses cuda:{self.gpu}, and an argument is on cuda:{gpu}")
        if producer and producer != (stream := self.current()).handle and not stream.is_capturing:
            self._synchronize(producer)

    def for_transfer(self) -> int:
        """The handle on which to queue a put, a get or a signal, which `complete` then awaits."""
        stream = self.current()
        if not stream.is_capturing:
            self._busy[stream.handle] = stream
            if len(self._busy) > _BUSY_MOST:
                self._finish(next(iter(self._busy.copy())))
        return stream.handle

    def for_collective(self) -> int:
        """A GPU is in one collective at a time, so a change of stream waits for the last one."""
        stream, last = self.current(), self._of_collective
        if not stream.is_capturing:
            if last and last.handle != stream.handle:
                self._synchronize(last.handle)
            self._of_collective = stream
        return stream.handle

    def _finish(self, handle: int) -> None:
        if stream := self._busy.pop(handle, None):
            self._synchronize(stream.handle)

    def wait(self, call: str) -> None:
        """Waits for the current stream, before a call that the host carries out."""
        stream = self.current()
        if stream.is_capturing:
            raise ValueError(
                f"{call} waits for the current stream, which is capturing a graph; capture only "
                "calls on contiguous GPU memory, and the barrier and wait_until of isomem.cuda"
            )
        self._busy.pop(stream.handle, None)
        self._synchronize(stream.handle)

    def complete(self, call: str) -> None:
        """Also waits for the transfers on other streams."""
        self.wait(call)
        for handle in self._busy.copy():
            self._finish(handle)

    def lend(self, consumer: object) -> None:
        """DLPack's rule: the current stream's work comes before that of the consumer's stream."""
        stream = self.current()
        if consumer != -1 and (consumer or LEGACY) != stream.handle and not stream.is_capturing:
            self._synchronize(stream.handle)
