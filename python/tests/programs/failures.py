"""Jobs of 3 ranks that go wrong. They are forked from one process, which imports torch once."""

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from checks import raises
from torch.nn.parallel import DistributedDataParallel

Failure = dist.DistBackendError
scenarios = []


def scenario(*statuses):
    """Gives the exit status of each rank, if any is not 0."""
    return lambda function: scenarios.append((function, list(statuses) or [0, 0, 0]))


def init(rank, seconds=100, backend="isomem"):
    timeout = timedelta(seconds=seconds)
    dist.init_process_group(backend, store=store, rank=rank, world_size=3, timeout=timeout)


def meet(rank, name="met", ranks=3):
    """A barrier that needs no process group."""
    store.set(f"{name}{rank}", "")
    store.wait([f"{name}{other}" for other in range(ranks)])


def total(group=None):
    dist.all_reduce(ours := torch.ones(4), group=group)
    return ours[0]


def die(rank, victim):
    meet(rank)
    if rank == victim:
        os.kill(os.getpid(), signal.SIGKILL)


@scenario(0, 0, -signal.SIGKILL)
def a_dead_rank(rank):
    init(rank)
    die(rank, 2)
    with raises(Failure, f"all_reduce failed on rank {rank}", "rank 2"):
        total()
    with raises(Failure, "making the group failed", "rank 2"):
        dist.new_group([0, 1])
    dist.destroy_process_group()


@scenario(-signal.SIGKILL, 0, 0)
def a_dead_rank_0_in_a_backward_pass(rank):
    init(rank)
    loss = (model := DistributedDataParallel(torch.nn.Linear(2, 2)))(torch.ones(2)).sum()
    future = dist.irecv(torch.ones(1), 0).get_future() if rank else None
    die(rank, 0)
    with raises(RuntimeError, "all_reduce failed", "rank 0"):
        loss.backward()
    with raises(RuntimeError, "recv failed", "rank 0"):
        future.wait()
    del model


@scenario()
def a_rank_that_never_starts(rank):
    meet(rank)
    if rank != 1:
        with raises(Failure, "rank 1 did not arrive within 3 s"):
            init(rank, 3)


@scenario()
def an_absent_rank(rank):
    init(rank)
    if rank != 2:
        dist.group.WORLD.set_timeout(timedelta(seconds=1 + 50 * rank))
        with raises(Failure, "all_reduce", "timeout of 1 s", "rank 2"):
            total()
    meet(rank)


@scenario()
def a_mismatch_and_a_fresh_start(rank):
    for attempt in range(3):
        init(rank)
        assert total() == 3
        meet(rank, f"sum{attempt}")
        with raises(Failure, "all_reduce failed", "allreduce"):
            dist.all_reduce(torch.ones(4 + rank))
        dist.destroy_process_group()


@scenario(0, 0, -signal.SIGKILL)
def a_failure_that_nothing_waited_for(rank):
    init(rank)
    work = dist.barrier(async_op=True) if rank != 2 else None
    die(rank, 2)
    if rank == 0:
        with raises(Failure, "rank 2"):
            work.wait()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        dist.destroy_process_group()
    assert ("never saw this" in errors.getvalue()) == (rank == 1), errors.getvalue()


@scenario()
def ranks_that_leave_without_a_call(rank):
    init(rank)
    pair = dist.new_group([0, 1])
    if rank == 2:
        dist.irecv(torch.ones(1)).get_future()
        return
    # The others go on without it, for longer than its exit would take.
    time.sleep(2)
    assert total(pair) == 2
    meet(rank, ranks=2)
    with raises(Failure, "rank 2 left without making this call"):
        dist.recv(torch.ones(1), 2) if rank else total()


@scenario(0, 1, 0)
def a_rank_that_ends_with_an_exception(rank):
    init(rank)
    meet(rank)
    if rank == 1:
        sys.excepthook = lambda *_: None
        raise ZeroDivisionError
    with raises(Failure, "rank 1", "ZeroDivisionError"):
        total()


@scenario()
def ctrl_c(rank):
    init(rank)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    meet(rank)
    with raises(*([Failure, "rank 0", "KeyboardInterrupt"] if rank else [KeyboardInterrupt])):
        if rank == 0:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        dist.recv(torch.ones(1), (rank + 1) % 3)


@scenario()
def an_abort(rank):
    init(rank)
    dist.distributed_c10d._abort_process_group(dist.new_group())
    assert total() == 3
    meet(rank)
    work = dist.irecv(torch.ones(1), (rank + 1) % 3)
    meet(rank, "started")
    if rank == 1:
        dist.distributed_c10d._abort_process_group()
    with raises(Failure, "rank 1: the process group was aborted"):
        work.wait()


@scenario()
def a_monitored_barrier(rank):
    init(rank)
    side = dist.new_group()
    if rank != 0:
        meet(rank)
    with raises(Failure, "monitored_barrier", "ranks 1, 2 did not arrive within 0.2 s"):
        dist.monitored_barrier(side, timedelta(seconds=0.2), wait_all_ranks=True)
    meet(rank)
    assert total() == 3


@scenario()
def a_group_beside_gloo(rank):
    init(rank, backend="gloo")
    pair = dist.new_group([1, 2], backend="isomem")
    if rank:
        assert total(pair) == 2
    meet(rank)
    if rank:
        with raises(Failure, f"failed on rank {rank}", "rank 1", "rank 2"):
            dist.all_reduce(torch.ones(rank), group=pair)
    meet(rank, "done")
    dist.destroy_process_group()


sys.modules["triton"] = None  # it complains of frozen objects
importlib.import_module("torch._dynamo")  # once, and not in each child
gc.freeze()  # or each child's exit would walk through all of torch
for function, statuses in scenarios:
    pids = []
    for rank in range(3):
        pids.append(os.fork())
        if not pids[-1]:
            signal.alarm(60)
            # For so many processes that none of ours removes the file.
            store = dist.FileStore(f"{sys.argv[1]}/{function.__name__}", 99)
            function(rank)
            sys.exit()  # the interpreter's whole exit is under test too
    found = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    print(function.__name__, "passed" if found == statuses else f"FAILED: {found}", flush=True)
