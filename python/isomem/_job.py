"""The process's membership of its job."""

import atexit
import contextlib
import errno
import math
import os
import sys
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NoReturn

from . import _children, _native
from ._errors import Error
from ._streams import Streams

# Beyond this many, transfers that were not waited for are completed, which lets go of their memory.
_IN_FLIGHT_MOST = 1 << 14


class Job:
    def __init__(self, instance: _native.Instance, timeout: float, cuda_heap_size: int) -> None:
        self.instance = instance
        self.timeout = timeout
        self.world = _native.Team(instance, None)
        # The heap's blocks, oldest first, and for each whether this PE has dropped all its views.
        self.blocks: dict[int, bool] = {}
        self.sizes: dict[int, int] = {}
        self.gpu_blocks: set[int] = set()
        self.cuda_heap_size = cuda_heap_size
        self.streams: Streams | None = None  # until the GPU is first used
        # For each transfer that was not waited for: its memory, and what is left to do after it.
        self.in_flight: list[tuple[object, Callable[[], None] | None]] = []
        # The checker of Triton kernels has this called after each call that may hear from a PE.
        self.on_hearing: Callable[[], None] | None = None

    def keep(self, memory: object, then: Callable[[], None] | None) -> None:
        self.in_flight.append((memory, then))
        if len(self.in_flight) >= _IN_FLIGHT_MOST:
            self.quiet()

    def open_gpu(self, wanted: int | None) -> Streams:
        """Collective at its first call. With None, the library deals the GPUs out."""
        if not self.streams:
            gpu = -1 if wanted is None else wanted
            gpu = _native.open_gpu(self.instance, gpu, self.cuda_heap_size)
            self.streams = Streams(self.instance, gpu)
        return self.streams

    def quiet(self, call: str = "quiet") -> None:
        if self.streams:
            self.streams.complete(call)
        transfers, self.in_flight = self.in_flight, []
        _native.quiet(self.instance)
        for _, then in transfers:
            if then:
                then()

    def finish(self, request: _native.Request, call: str) -> None:
        try:
            complete = request.wait(self.timeout, _native.ENDLESS)
        except BaseException as error:
            self.instance.interrupt(f"{type(error).__name__} in {call}")
            raise
        if not complete:
            self.give_up(call, str(request.missing))
        if self.on_hearing:
            self.on_hearing()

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


def is_running(job: Job) -> bool:
    return job is _job


def seconds_from(timeout: float) -> float:
    if not timeout >= 0:
        raise ValueError(f"the timeout {timeout} is not a number of seconds, or math.inf")
    return timeout


def init(
    *,
    group: object = None,
    address: str | None = None,
    pe: int | None = None,
    npes: int | None = None,
    timeout: float = 1800,
    heap_size: int = 0,
    cuda_heap_size: int = 0,
) -> None:
    """Joins a job. Calling it again with no group or address does nothing.

    By default the job is the first of these that there is: the one of ISOMEM_ADDRESS=tcp://...,
    torch's running process group, or the processes of torchrun, oshrun, mpirun or srun. Otherwise
    the process is a job of one PE, with a warning unless `npes=1` asks for that.

    group: a process group of torch's, with any backend. Its ranks become the PEs.
    address: "tcp://HOST:PORT", where PE 0 listens. It needs `pe` and `npes`.
    timeout: the seconds after which a call gives up waiting for other PEs, or math.inf.
    heap_size: the bytes that each PE's arrays may take; by default more than the machine has.
    cuda_heap_size: the same for arrays in GPU memory, by default 1 GiB. The first takes it all.
    """
    global _job
    if not timeout > 0 or heap_size < 0:
        raise ValueError(f"timeout={timeout} must be above 0, and heap_size={heap_size} 0 or more")
    if cuda_heap_size < 0:
        raise ValueError(f"cuda_heap_size={cuda_heap_size} must be 0 or more")
    place = address, pe, npes
    is_alone = place in ((None, None, 1), (None, 0, 1))
    if place != (None, None, None) and (group is not None or (None in place and not is_alone)):
        raise ValueError("give a group, or an address with pe and npes, or only npes=1")
    if _job is not None:
        if group is not None or address:
            raise Error("this process is in a job already; call finalize() first", errno.EBUSY)
        return
    limit = 0 if math.isinf(timeout) else timeout
    if npes is not None:
        where = address or _native.unique_id(None)
        instance = _native.Instance(pe or 0, npes, where, heap_size, limit, False)
    elif meeting := _meeting_by_torch(group, timeout):
        with meeting:
            instance = meeting.start(heap_size)
    else:
        is_launched = _children.is_launched()
        instance = _native.Instance(0, 0, None, heap_size, limit, False)
        if instance.npes == 1 and not is_launched:
            warnings.warn(
                "isomem.init() has found no launcher and no process group, so this process is a "
                "job of one PE; give it a group or an address, or npes=1 if that is meant",
                RuntimeWarning,
                stacklevel=2,
            )
    _job = Job(instance, timeout, cuda_heap_size)
    _children.note_start()


def _meeting_by_torch(group: object, timeout: float) -> Any:  # noqa: ANN401
    """None if the library is to find the job."""
    names = os.environ.keys()
    # srun may have started torchrun, whose processes then inherit one PMIx rank.
    by_torchrun = "TORCHELASTIC_RUN_ID" in names or (
        names >= {"RANK", "WORLD_SIZE", "MASTER_ADDR"} and not names & {"ISOMEM_PE", "PMIX_RANK"}
    )
    dist = sys.modules.get("torch.distributed")
    is_running = dist and dist.is_available() and dist.is_initialized()
    if group is None:
        by_hand = os.environ.get("ISOMEM_ADDRESS", "").startswith("tcp://")
        if (by_hand and _children.is_launched()) or _children.inherits_torch_rank():
            return None
        # PEs of a launcher may each have a group of one rank, for a library that insists on it.
        if dist and is_running and (dist.get_world_size() > 1 or not _children.is_launched()):
            group = dist.group.WORLD
        elif not by_torchrun:
            return None
    return _meeting(group, timeout)


def _meeting(group: Any, timeout: float) -> object:  # noqa: ANN401
    import torch.distributed as dist

    from ._rendezvous import Meeting

    if group is None:
        limit = timedelta(seconds=min(timeout, 1e6))
        store, pe, npes = next(dist.rendezvous("env://", timeout=limit))
    elif isinstance(group, dist.ProcessGroup):
        store = dist.distributed_c10d._get_process_group_store(group)
        pe, npes = group.rank(), group.size()
    else:
        raise TypeError(f"group is {group!r}, not a process group of which this rank is a member")
    return Meeting(dist.PrefixStore("symmetric", store), pe, npes, timeout)


@atexit.register
def _complete_transfers() -> None:
    """The interpreter is about to free their memory."""
    if _job and (_job.in_flight or _job.streams):
        with contextlib.suppress(Error):
            _job.quiet()


def finalize() -> None:
    """Leaves the job, as the end of the program otherwise does. All PEs call this together.

    Arrays that are still in use keep their memory, but can no longer be used to communicate.
    If the job has failed and no call has raised for that, this one does.
    """
    global _job
    job, _job = _job, None
    if job is None:
        return
    try:
        if job.in_flight or job.streams:
            job.quiet("finalize")
        job.instance.check()
    finally:
        left = job.instance.finish(job.timeout)
    if not left:
        job.give_up("finalize", "not all PEs have called it")


def my_pe() -> int:
    """Returns this PE's number, counted from 0."""
    return current().instance.pe


def n_pes() -> int:
    """Returns the number of PEs in the job."""
    return current().instance.npes
