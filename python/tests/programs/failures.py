"""Jobs that go wrong."""

import contextlib
import io
import os
import resource
import signal
import sys
import threading
import time
from datetime import timedelta

import ranks
import torch
import torch.distributed as dist
from checks import raises
from ranks import Failure, await_frozen, die, init, meet, scenario, total
from torch.nn.parallel import DistributedDataParallel

import isomem


@scenario(0, 0, -signal.SIGKILL, machines=(1, 2))
def a_dead_rank(rank):
    init(rank)
    pair = dist.new_group([0, 1])
    work = dist.all_reduce(torch.ones(1), async_op=True) if rank != 2 else None
    die(rank, 2)
    while not work.is_completed():
        time.sleep(0.01)
    assert not work.is_success() and "rank 2 died" in str(work.exception())
    assert work.get_future_result().wait() == 2
    with raises(Failure, f"all_reduce failed on rank {rank}", "rank 2 died", "PE n is rank n"):
        total()
    assert total(pair) == total(dist.new_group([0, 1])) == 2
    dist.destroy_process_group()


@scenario(-signal.SIGKILL, 0, 0)
def a_dead_rank_0_in_a_backward_pass(rank):
    init(rank)
    loss = (model := DistributedDataParallel(torch.nn.Linear(2, 2)))(torch.ones(2)).sum()
    future = dist.irecv(torch.ones(1), 0).get_future() if rank else None
    die(rank, 0)
    with raises(RuntimeError, "all_reduce failed", "rank 0 died"):
        loss.backward()
    with raises(RuntimeError, "recv failed", "rank 0 died"):
        future.wait()
    del model


@scenario(-signal.SIGKILL, 0, 0, machines=(1, 2, 3))
def messages_go_on_after_a_death(rank):
    """gloo passes too, which shows that this is its contract."""
    init(rank, backend="gloo")
    groups = [dist.group.WORLD, dist.new_group(backend="isomem")]
    other, early, large = 3 - rank, torch.zeros(2, 1), torch.zeros(1 << 20)
    works = [dist.irecv(early[i], other, groups[i], 1) for i in range(2) if rank]
    unreceived = dist.isend(large, 0, groups[1]) if rank else dist.send(torch.ones(1), 1, groups[1])
    die(rank, 0)
    for group in groups:
        with raises(RuntimeError):
            dist.recv(large[:1].clone(), 0, group, 5)
        with raises(RuntimeError):
            dist.send(torch.ones(1), 0, group)
    with raises(Failure, "send failed", "rank 0 died or cannot be reached"):
        unreceived.wait()
    with raises(Failure, "rank 0 died"):
        dist.all_reduce(large, group=groups[1])
    with raises(Failure, "monitored_barrier", "rank 0 died"):
        groups[1].monitored_barrier()
    if rank == 1:
        assert dist.recv(large[:1], 0, groups[1]) == 0 and large[0] == 1
    for group, work in zip(groups, works, strict=True):
        dist.send(torch.tensor([float(rank)]), other, group, 1)
        work.wait()
        sent = dist.isend(torch.full_like(large, rank), other, group)
        dist.recv(large.zero_(), other, group)
        assert sent.wait() and large.eq(other).all()
    assert early.eq(other).all()
    meet(rank, "done", [1, 2])


@scenario(machines=(1, 3))
def a_send_that_nobody_receives_fails_no_other_rank(rank):
    init(rank)
    if rank == 0:
        dist.isend(torch.ones(1 << 20), 1, tag=1)
        dist.destroy_process_group()
        return
    with raises(Failure, "rank 0 died or cannot be reached"):
        dist.recv(torch.ones(1), 0)
    dist.send(torch.tensor([rank]), 3 - rank)
    assert dist.recv(value := torch.tensor([0])) == value == 3 - rank


@scenario(machines=(3,))
def destroy_does_not_wait_for_a_frozen_rank(rank):
    init(rank, 1000)
    if rank == 2:
        ranks.store.set("pid2", str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
        assert dist.recv(value := torch.tensor([0]), 0) == 0 and value == 42
        return
    pid = await_frozen(2)
    if rank == 0:
        dist.send(torch.tensor([42]), 2)
    dist.destroy_process_group()
    meet(rank, "destroyed", [0, 1])
    if rank == 0:
        os.kill(pid, signal.SIGCONT)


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
    # Only rank 0 could pass on why the first rank gave up, so the later one may find it gone.
    try:
        total()
    except Failure as error:
        ranks.store.set(f"error{rank}", str(error))
    meet(rank, "raised", [1, 2])
    errors = {each: ranks.store.get(f"error{each}").decode() for each in (1, 2)}
    timed_out = [each for each, text in errors.items() if "timed out after 1.5 s" in text]
    gone = f"rank {3 - rank} died or cannot be reached"
    assert rank in timed_out or (timed_out and gone in errors[rank]), errors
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
        with raises(Failure, "rank 2 died"):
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


@scenario(1, 0, 0)
def an_exception_with_sends_under_way_in_another_group(rank):
    init(rank)
    side = dist.new_group(timeout=timedelta(seconds=1000))
    meet(rank)
    if rank == 0:
        for _ in range(20):
            dist.isend(torch.ones(50_000), 1, side)
        sys.excepthook = lambda *_: None
        raise ZeroDivisionError
    with raises(Failure, "rank 0 left the group without making this call"):
        total()


@scenario(-signal.SIGKILL, 0, 0)
def a_death_while_a_group_is_made(rank):
    init(rank)
    if rank == 0:
        isomem._native.Instance = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    meet(rank)
    with raises(Failure, "making the group", "within 5 s"):
        dist.new_group(timeout=timedelta(seconds=5))


@scenario(machines=(1, 3))
def too_many_groups_for_the_limit_on_open_files(rank):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    init(rank)
    groups = []
    with raises(Failure, "making the group", "needs room for 38 more open files", "ulimit -n"):
        while True:
            groups.append(dist.new_group())
    assert total() == total(groups[-1]) == 3
    dist.destroy_process_group(groups.pop())
    dist.destroy_process_group(groups.pop())
    assert total(dist.new_group()) == 3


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
def a_monitored_barrier_with_no_time(rank):
    init(rank)
    side = dist.new_group(timeout=timedelta(seconds=20))
    if rank != 0:
        meet(rank)
    with raises(Failure, "monitored_barrier", "rank 1 did not arrive within 0 s"):
        side.monitored_barrier(timedelta(0))
    meet(rank)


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
