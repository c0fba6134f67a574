"""Symmetric memory for Python, and the torch.distributed backend "isomem".

    isomem.init()
    inbox = isomem.zeros(4, "float32")  # every PE has one
    isomem.put(inbox, numpy.ones(4, "float32"), (isomem.my_pe() + 1) % isomem.n_pes())
    isomem.barrier()
    print(inbox.numpy())

Wherever a call takes memory, that may be an Array, a torch tensor, or anything with the buffer
protocol, such as a NumPy array. It may have any strides; its elements count in C's order.

Calls on GPU memory, which may also be CuPy's, are ordered with the current stream of torch or CuPy.
If all of its memory is contiguous and on the GPU, a put, get, signal or collective is only queued
there. Any other call on GPU memory, and `quiet`, `fence` and `barrier`, first waits for the stream.
"""

import _isomem_autoload

from . import _native, cuda
from ._array import Array, free_unused, zeros
from ._collectives import (
    Request,
    Team,
    allgather,
    allreduce,
    alltoall,
    barrier,
    broadcast,
    gather,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    send,
)
from ._endpoint import Endpoint, Notification, Peer, Region, StateDictRegions, Transfer
from ._errors import Error
from ._job import finalize, init, my_pe, n_pes
from ._queue import Queue
from ._rma import (
    atomic_add,
    atomic_compare_swap,
    atomic_fetch,
    atomic_fetch_add,
    atomic_fetch_and,
    atomic_fetch_max,
    atomic_fetch_min,
    atomic_fetch_or,
    atomic_fetch_xor,
    atomic_max,
    atomic_min,
    atomic_swap,
    fence,
    get,
    get_rows,
    put,
    put_rows,
    put_signal,
    quiet,
    signal,
    wait_until,
)

__version__ = _native.VERSION

__all__ = [
    "Array",
    "Endpoint",
    "Error",
    "Notification",
    "Peer",
    "Queue",
    "Region",
    "Request",
    "StateDictRegions",
    "Team",
    "Transfer",
    "allgather",
    "allreduce",
    "alltoall",
    "atomic_add",
    "atomic_compare_swap",
    "atomic_fetch",
    "atomic_fetch_add",
    "atomic_fetch_and",
    "atomic_fetch_max",
    "atomic_fetch_min",
    "atomic_fetch_or",
    "atomic_fetch_xor",
    "atomic_max",
    "atomic_min",
    "atomic_swap",
    "barrier",
    "broadcast",
    "cuda",
    "fence",
    "finalize",
    "free_unused",
    "gather",
    "get",
    "get_rows",
    "init",
    "my_pe",
    "n_pes",
    "put",
    "put_rows",
    "put_signal",
    "quiet",
    "recv",
    "reduce",
    "reduce_scatter",
    "register_torch_backend",
    "scatter",
    "send",
    "signal",
    "wait_until",
    "zeros",
]


def register_torch_backend() -> None:
    """Makes "isomem" known to torch.distributed, as `import torch` does by itself."""
    _isomem_autoload.register()
