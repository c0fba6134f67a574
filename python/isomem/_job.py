"""The process's membership of its job."""

import errno
import math
import os
from datetime import timedelta
from typing import NoReturn

from . import _children, _native
from ._errors import Error


class Job:
    def __init__(self, instance: _native.Instance, timeout: float, cuda_heap_size: int) -> None:
        self.instance = instance
        self.timeout = timeout
        self.world = _native.Team(instance, None)
        # The heap's blocks, oldest first, and for each whether this PE has dropped all its views.
        self.blocks: dict[int, bool] = {}
        self.gpu_blocks: set[int] = set()
        self.cuda_heap_size = cuda_heap_size
        self.gpu: int | None = None  # until the first array there

    def finish(self, request: _native.Request, call: str) -> None:
        try:
            complete = request.wait(self.timeout)
        except BaseException as error:
            self.instance.interrupt(f"{type(error).__name__} in {call}")
            raise
        if not complete:
            self.give_up(call, str(request.missing))

    def give_up(self, call: str, missing: str) -> NoReturn:
        text = f"{call}: gave up after {self.timeout:g} s: {missing}"
        # Otherwise the call could still write to the caller's memory.
        self.instance.interrupt(text)
        raise Error(f"PE {self.instance.pe}: {text}", errno.ETIME)


_job: Job | None = None


def current() -> Job:
    if _job is None:
        raise Error("no job is running; call isomem.init() first", errno.EINVAL)
    return _job


def seconds_from(timeout: float) -> float:
    if not timeout >= 0:
        raise ValueError(f"the timeout {timeout} is not a number of seconds, or math.inf")
    return timeout


def init(*, timeout: float = 1800, heap_size: int = 0, cuda_heap_size: int = 0) -> None:
    """Joins the processes that oshrun, torchrun, mpirun or srun started. Alone, it is one PE.

    Calling it again does nothing.

    timeout: the seconds after which a call gives up waiting for other PEs, or math.inf.
    heap_size: the bytes that each PE's arrays may take; by default more than the machine has.
    cuda_heap_size: the same for arrays in GPU memory, by default 1 GiB. The first takes it all.
    """
    global _job
    if not timeout > 0 or heap_size < 0:
        raise ValueError(f"timeout={timeout} must be above 0, and heap_size={heap_size} 0 or more")
    if cuda_heap_size < 0:
        raise ValueError(f"cuda_heap_size={cuda_heap_size} must be 0 or more")
    if _job is not None:
        return
    if _started_by_torch() and not _children.inherits_torch_rank():
        _job = Job(_start_by_torch(timeout, heap_size), timeout, cuda_heap_size)
    else:
        limit = 0 if math.isinf(timeout) else timeout
        _job = Job(_native.Instance(0, 0, None, heap_size, limit), timeout, cuda_heap_size)
        _children.note_start()


def _started_by_torch() -> bool:
    names = os.environ.keys()
    # srun may have started torchrun, whose processes then inherit one PMIx rank.
    return "TORCHELASTIC_RUN_ID" in names or (
        names >= {"RANK", "WORLD_SIZE", "MASTER_ADDR"} and not names & {"ISOMEM_PE", "PMIX_RANK"}
    )


def _start_by_torch(timeout: float, heap_size: int) -> _native.Instance:
    import torch.distributed as dist

    from . import _rendezvous

    store, pe, npes = next(dist.rendezvous("env://", timeout=timedelta(seconds=min(timeout, 1e6))))
    return _rendezvous.start(dist.PrefixStore("symmetric", store), pe, npes, timeout, heap_size)[0]


def finalize() -> None:
    """Collective. Leaves the job, as the end of the program otherwise does.

    Arrays that are still in use keep their memory, but can no longer be used to communicate.
    If the job has failed and no call has raised for that, this one does.
    """
    global _job
    job, _job = _job, None
    if job is None:
        return
    try:
        job.instance.check()
    finally:
        left = job.instance.leave(job.timeout)
    if not left:
        job.give_up("finalize", "not all PEs have called it")


def my_pe() -> int:
    """This PE's number, from 0."""
    return current().instance.pe


def n_pes() -> int:
    """The number of PEs in the job."""
    return current().instance.npes
