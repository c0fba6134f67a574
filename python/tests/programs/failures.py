"""Jobs that go wrong."""

import contextlib
import io
import os
import signal
import sys
import threading
import time
from datetime import timedelta

import ranks
import torch
import torch.distributed as dist
from checks import raises
from ranks import Failure, die, init, meet, scenario, total
from torch.nn.parallel import DistributedDataParallel


@scenario(0, 0, -signal.SIGKILL, machines=(1, 2))
def a_dead_rank(rank):
    init(rank)
    pair = dist.new_group([0, 1])
    work = dist.all_reduce(torch.ones(1), async_op=True) if rank != 2 else None
    die(rank, 2)
    while not work.is_completed():
        time.sleep(0.01)
    assert not work.is_success() and "PE 2" in str(work.exception())
    assert work.get_future_result().wait() == 2
    with raises(Failure, f"all_reduce failed on rank {rank}", "PE 2", "PE n is rank n"):
        total()
    assert total(pair) == total(dist.new_group([0, 1])) == 2
    dist.destroy_process_group()


@scenario(-signal.SIGKILL, 0, 0)
def a_dead_rank_0_in_a_backward_pass(rank):
    init(rank)
    loss = (model := DistributedDataParallel(torch.nn.Linear(2, 2)))(torch.ones(2)).sum()
    future = dist.irecv(torch.ones(1), 0).get_future() if rank else None
    die(rank, 0)
    with raises(RuntimeError, "all_reduce failed", "PE 0"):
        loss.backward()
    with raises(RuntimeError, "recv failed", "PE 0"):
        future.wait()
    del model


@scenario()
def a_rank_that_never_starts(rank):
    meet(rank)
    if rank != 1:
        with raises(Failure, "PE 1 did not arrive within 3 s"):
            init(rank, 3)


@scenario(machines=(1, 2))
def a_timeout_leaves_other_groups_alone(rank):
    init(rank)
    waited, polled = dist.new_group(), dist.new_group()
    if rank != 2:
        for group in waited, polled:
            group.set_timeout(timedelta(seconds=0.5 + 50 * rank))
        with raises(Failure, "all_reduce", "timed out after 0.5 s", "PE 2"):
            total(waited)
        work = dist.all_reduce(torch.ones(1), group=polled, async_op=True)
        while not work.is_completed():
            time.sleep(0.01)
        with raises(Failure, "timed out after 0.5 s"):
            work.wait()
    assert total() == 3


@scenario(machines=(1, 2))
def a_frozen_rank_0_with_the_store(rank):
    server = dist.TCPStore("127.0.0.1", 0, is_master=True) if rank == 0 else None
    if server:
        ranks.store.set("address", f"{server.port} {os.getpid()}")
    port, pid = map(int, ranks.store.get("address").split())
    dist.init_process_group(
        "isomem", store=server or dist.TCPStore("127.0.0.1", port), rank=rank, world_size=3
    )
    dist.group.WORLD.set_timeout(timedelta(seconds=1.5))
    if rank == 0:
        meet(rank)
        os.kill(pid, signal.SIGSTOP)
        return
    meet(rank)
    with raises(Failure, "timed out after 1.5 s"):
        total()
    meet(rank, "raised", [1, 2])
    while rank == 1 and os.path.exists(f"/proc/{pid}"):  # noqa: PTH110
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
        time.sleep(0.05)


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
        with raises(Failure, "PE 2"):
            work.wait()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        dist.destroy_process_group()
    assert ("never saw this" in errors.getvalue()) == (rank == 1), errors.getvalue()


@scenario(0, 1, 0)
def a_rank_that_ends_with_an_exception(rank):
    init(rank)
    meet(rank)
    if rank == 1:
        sys.excepthook = lambda *_: None
        raise ZeroDivisionError
    with raises(Failure, "rank 1 left the group without making this call"):
        total()


@scenario()
def ctrl_c(rank):
    init(rank)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    meet(rank)
    with raises(*([Failure, "PE 0", "KeyboardInterrupt"] if rank else [KeyboardInterrupt])):
        if rank == 0:
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        dist.recv(torch.ones(1), (rank + 1) % 3)


@scenario()
def an_abort(rank):
    init(rank)
    side = dist.new_group()
    meet(rank, "made")
    if rank == 0:
        work = dist.barrier(side, async_op=True)
        dist.distributed_c10d._abort_process_group(side)
        with raises(Failure, "aborted"):
            work.wait()
    assert total() == 3
    meet(rank)
    work = dist.irecv(torch.ones(1), (rank + 1) % 3)
    meet(rank, "started")
    if rank == 1:
        dist.distributed_c10d._abort_process_group()
    with raises(Failure, "PE 1", "the process group was aborted"):
        work.wait()


@scenario()
def an_abort_ends_the_wait_of_destroy(rank):
    init(rank)
    if rank == 0:
        threading.excepthook = lambda _: os._exit(9)
        dist.barrier(async_op=True)
        (watchdog := threading.Timer(0.3, dist.group.WORLD.abort)).start()
        dist.destroy_process_group()
        watchdog.join()
    meet(rank)


@scenario()
def works_that_are_kept_hold_nothing_of_a_destroyed_group(rank):
    init(rank)
    works, descriptors = [], []
    for attempt in range(6):
        side = dist.new_group()
        works.append(dist.barrier(side, async_op=True))
        works[-1].wait()
        works.append(dist.barrier(side, True) if rank else dist.irecv(torch.ones(1), 1, side))
        future = works[-1].get_future()
        meet(rank, f"started{attempt}")
        if rank == 0:
            side.abort()
        with raises(RuntimeError, "aborted"):
            future.wait()
        dist.destroy_process_group(side)
        descriptors.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
    assert descriptors[-1] < descriptors[0] + 10, descriptors
    assert works[0].wait()
    with raises(Failure, "aborted"):
        works[1].wait()


@scenario()
def a_monitored_barrier(rank):
    init(rank)
    side = dist.new_group()
    if rank != 0:
        meet(rank)
    with raises(Failure, "monitored_barrier", "ranks 1, 2 did not arrive within 0.2 s"):
        side.monitored_barrier(timedelta(seconds=0.2), wait_all_ranks=True)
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
        with raises(Failure, f"failed on rank {rank}", "(PEs 0, 1: ranks 1, 2)"):
            dist.all_reduce(torch.ones(rank), group=pair)
    meet(rank, "done")
    dist.destroy_process_group()
