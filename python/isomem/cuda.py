"""Waits on the current CUDA stream, and what kernels from CuPy need in order to communicate.

    kernel = cupy.RawKernel(source, "send", options=isomem.cuda.compile_options())
    kernel((1,), (256,), (isomem.cuda.view(), inbox.cupy()))

The source includes <shmemx_device.cuh>, and the kernel's first parameter is a shmemx_cuda_view_t.
"""

import zlib
from pathlib import Path

from . import _collectives, _job, _native, _rma
from ._buffers import OnGpu
from ._streams import Collective, Streams

__all__ = ["barrier", "compile_options", "view", "wait_until"]


def _streams() -> Streams:
    if not (streams := _job.current().streams):
        raise ValueError('this PE has no GPU yet; make an array with isomem.zeros(device="cuda")')
    return streams


def view() -> int:
    """Returns what kernels know of the job, as an address to pass to them until `finalize`."""
    _streams()
    return _native.cuda_view(_job.current().instance)


def compile_options() -> tuple[str, ...]:
    """Returns the options of NVRTC or nvcc for a kernel that includes <shmemx_device.cuh>."""
    folder = Path(__file__).parent / "include"
    # CuPy's cache knows a kernel by its source and options, so they must change with the headers.
    headers = b"".join(path.read_bytes() for path in sorted(folder.glob("isomem/**/*.*")))
    return "-std=c++17", f"-I{folder}", f"-DISOMEM_HEADERS_CHECKSUM={zlib.crc32(headers)}"


def barrier(*, team: _collectives.Team | None = None) -> None:
    """Queues a barrier: later work on the current stream follows every member's earlier work.

    The members are those of `team`, or else all PEs. The host goes on at once, so a graph can
    capture this call.
    """
    _streams()
    _collectives.queue(Collective.BARRIER, team)


def wait_until(word: object, comparison: _rma.Comparison, value: int) -> None:
    """Holds back the current stream until `word` stands in a `comparison` to `value`.

    `word` is one symmetric uint64 in GPU memory, and the comparison is a string such as ">=". The
    host goes on at once, so a graph can capture this call.
    """
    streams = _streams()
    (address, _, _, owner), dtype = _rma.word_of(word, "word", ("uint64",))
    if type(owner) is not OnGpu:
        raise ValueError("word is on the CPU; a stream waits only for a word in GPU memory")
    test = _rma.test_of(comparison, value, dtype)
    _native.cuda_wait_until(_job.current().instance, address, *test, streams.current().handle)
