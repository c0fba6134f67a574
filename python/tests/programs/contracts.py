"""What programs that were written for gloo rely on, in how groups start, wait and end."""

import atexit
import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path

import ranks
import torch
import torch.distributed as dist
from checks import raises
from ranks import Failure, init, meet, scenario, total


def await_exit_of(rank):
    pid = int(ranks.store.get(f"pid{rank}"))
    while Path(f"/proc/{pid}").exists():
        time.sleep(0.01)


@scenario(machines=(1, 2, 3))
def ranks_that_are_done_exit_and_the_others_go_on(rank):
    ranks.store.set(f"pid{rank}", str(os.getpid()))
    init(rank)
    pair = dist.new_group([1, 2])
    if rank == 0:
        dist.irecv(torch.ones(1), 1, tag=9).get_future()
        dist.send(torch.tensor([42]), 1)
        return
    await_exit_of(0)
    value = torch.tensor([0])
    dist.recv(value, rank - 1)
    if rank == 1:
        dist.send(value, 2)
    assert value == 42 and total(pair) == 2
    with raises(Failure, "rank 0 left the group without making this call"):
        dist.recv(value, 0)
    with raises(Failure, "rank 0 left the group"):
        dist.irecv(value, 0).wait(timedelta(seconds=0.01))
    if rank == 1:
        dist.send(torch.tensor([43]), 2)
    else:
        assert dist.recv(value, 1) == 1 and value == 43
        await_exit_of(1)
        with raises(Failure, "ranks 0, 1 left the group"):
            dist.recv(torch.ones(1))
        with raises(Failure, "ranks 0, 1 left the group"):
            total()


@scenario(machines=(1, 3))
def a_destroyed_subgroup_is_noticed(rank):
    init(rank)
    side = dist.new_group()
    work = dist.all_reduce(ours := torch.ones(1 << 20), group=side, async_op=True)
    if rank == 1:
        dist.destroy_process_group(side)
    work.wait()
    assert ours[-1] == total() == 3
    if rank != 1:
        with raises(Failure, "monitored_barrier", "rank 1 left the group"):
            side.monitored_barrier()
        meet(rank, "monitored", [0, 2])
        with raises(Failure, "rank 1 left the group"):
            total(side)
    assert total() == 3


@scenario(machines=(1, 2))
def forked_children_of_multiprocessing(rank):
    def work():
        init(rank)
        dist.send(torch.tensor([rank]), 0)

    if rank:
        (child := multiprocessing.get_context("fork").Process(target=work)).start()
        child.join()
        ranks.store.set(f"joined{rank}", "")
        sys.exit(child.exitcode)
    init(rank)
    ranks.store.wait(["joined1", "joined2"])
    for sender in 2, 1:
        dist.recv(value := torch.tensor([0]), sender)
        assert value == sender


@scenario(7, 7, 7)
def an_earlier_exit_handler_communicates(rank):
    def last_words():
        work = dist.all_reduce(torch.ones(1), async_op=True)
        status = 4 + int(work.get_future().wait()[0])
        dist.destroy_process_group()
        os._exit(status)

    atexit.register(last_words)
    init(rank)


@scenario(machines=(1, 3))
def a_daemon_thread_still_waits_at_exit(rank):
    def listen():
        try:
            dist.recv(torch.ones(1))
        finally:
            os._exit(9)

    init(rank)
    if rank == 0:
        ranks.store.set("pid0", str(os.getpid()))
        threading.Thread(target=listen, daemon=True).start()
        time.sleep(0.3)
    else:
        await_exit_of(0)


@scenario()
def the_store_is_only_for_starting(rank):
    class Plain(dist.Store):
        is_open = True

        def __getattribute__(self, name):
            if name in ("set", "get", "add"):
                assert Plain.is_open
                return lambda *arguments: getattr(ranks.store, name)(*arguments)
            return super().__getattribute__(name)

    dist.init_process_group("isomem", store=(store := Plain()), rank=rank, world_size=3)
    Plain.is_open = False
    time.sleep(1.2 * (rank == 0))
    assert total() == 3
    dist.destroy_process_group()
    del store


@scenario(machines=(2,))
def many_groups_beside_gloo(rank):
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    init(rank, backend="gloo")
    members = [[0, 1, 2]] * 40 + [[0, 2], [0, 1, 2], [1, 2]] * 15
    groups = [dist.new_group(some, backend="isomem") for some in members]
    for group, some in zip(groups, members, strict=True):
        assert rank not in some or total(group) == len(some)
    groups[-2].set_timeout(timedelta(seconds=0.2))
    if rank == 0:
        with raises(Failure, "timed out after 0.2 s"):
            total(groups[-2])
    groups[0].abort()
    assert total(groups[-5]) == total(groups[1]) == 3
    dist.barrier()
    dist.destroy_process_group()


@scenario()
def several_tensors_of_each_rank(rank):
    def make(count, dtype=torch.float32):
        return [(torch.arange(6).view(2, 3).t() + rank + 3 * i).to(dtype) for i in range(count)]

    def results(group):
        found = []
        for op in "SUM", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR":
            ours = [tensor.contiguous() for tensor in make(1 + rank, torch.int64)]
            group.allreduce(ours, getattr(dist.ReduceOp, op)).wait()
            found += ours
        group.allreduce(ours := make(2, torch.bfloat16)).wait()
        group.allreduce(sparse := [tensor.to_sparse() for tensor in make(2)]).wait()
        options = dist.BroadcastOptions()
        options.rootRank, options.rootTensor = 1, 2
        group.broadcast(copies := make(3), options).wait()
        lists = [[torch.zeros(3, 2) for _ in range(6)] for _ in range(2)]
        group.allgather(lists, make(2)).wait()
        found += [*ours, *map(torch.Tensor.to_dense, sparse), *copies, *lists[0], *lists[1]]
        return [tensor.tolist() for tensor in found]

    init(rank, backend="gloo")
    group = dist.new_group(backend="isomem")
    assert results(group) == results(dist.group.WORLD)
    with raises(ValueError, "one type and shape"):
        group.allreduce([torch.ones(1), torch.ones(2)])
    with raises(ValueError, "2 inputs need as many lists of 6 outputs"):
        group.allgather([make(3)], make(2))
    dist.barrier()
    dist.destroy_process_group()


@scenario(machines=(1, 2))
def a_short_wait_may_be_repeated(rank):
    init(rank)
    if rank == 2:
        meet(rank)
    work = dist.all_reduce(ours := torch.ones(1), async_op=True)
    if rank != 2:
        with raises(Failure, "timed out after 0.01 s"):
            work.wait(timedelta(seconds=0.01))
        assert not work.is_completed()
        meet(rank)
    assert work.wait() and ours == 3 and work.is_success() and work.exception() is None


@scenario()
def callbacks_have_run_when_a_wait_returns(rank):
    init(rank)

    def halve(future):
        time.sleep(0.01)
        future.value()[0].div_(2)

    for finish in [lambda work: work.wait(), lambda _: dist.barrier()] * 5:
        work = dist.all_reduce(ours := torch.ones(1), async_op=True)
        work.get_future().then(halve)
        finish(work)
        assert ours == 1.5
        (work := dist.all_reduce(torch.ones(1), async_op=True)).wait()
        assert work.get_future().value()[0] == 3 and work.get_future_result().value() == 0


@scenario()
def callbacks_wait_for_other_futures(rank):
    def start():
        return dist.all_reduce(torch.ones(1), async_op=True)

    init(rank)
    for _ in range(20):
        second = (work := start()).get_future().then(lambda _: start().get_future().wait())
        work.wait()
        assert second.wait()[0] == 3
    if rank == 2:
        meet(rank)
    first, second = start().get_future(), start().get_future()
    both = first.then(lambda _: first.value()[0] + second.wait()[0])
    if rank != 2:
        meet(rank)
    assert both.wait() == 6


@scenario()
def a_sparse_sum_does_not_wait_to_start(rank):
    init(rank)
    if rank == 2:
        meet(rank)
    ours = torch.sparse_coo_tensor([[rank, 4]], [1.0, 1.0], (6,), check_invariants=True)
    work = dist.all_reduce(ours, async_op=True)
    if rank != 2:
        meet(rank)
    work.wait()
    assert ours.coalesce().values().tolist() == [1, 1, 1, 3]


@scenario()
def the_profiler_shows_each_call(rank):
    init(rank)
    with torch.profiler.profile() as profile:
        dist.barrier()
        if rank:
            ranks.store.wait(["go"])
        work = dist.all_reduce(torch.ones(1), async_op=True)
        if rank == 0:
            time.sleep(0.2)
            ranks.store.set("go", "")
        work.wait()
        dist.send(torch.ones(1), (rank + 1) % 3)
        dist.recv(torch.ones(1))
    seconds = {event.key: event.cpu_time_total / 1e6 for event in profile.key_averages()}
    assert {f"isomem:{call}" for call in ("barrier", "send", "recv")} <= seconds.keys(), seconds
    assert seconds["isomem:all_reduce"] > (0.1 if rank == 0 else 0), seconds


@scenario()
def a_hang_prints_the_programs_lines(rank):
    os.environ["ISOMEM_HANG_TIMEOUT"] = "1"
    os.environ["ISOMEM_HANG_ABORT"] = "on"
    init(rank)
    with tempfile.TemporaryFile("w+") as errors:
        meet(rank)
        before = os.dup(2)
        os.dup2(errors.fileno(), 2)
        with raises(Failure, "ISOMEM_HANG_ABORT"):
            line = sys._getframe().f_lineno + 1
            dist.recv(torch.ones(1), 0) if rank else dist.barrier()
        os.dup2(before, 2)
        errors.seek(0)
        ranks.store.append("errors", errors.read())
    meet(rank, "printed")
    assert f"PE 0: barrier at contracts.py:{line}" in ranks.store.get("errors").decode()


@scenario()
def gloos_work_is_unchanged_beside_ours(rank):
    init(rank, backend="gloo")
    pair = dist.new_group(backend="isomem")
    assert total(pair) == 3
    (work := dist.all_reduce(torch.ones(1), async_op=True)).wait()
    assert work.is_success()
    dist.barrier()
    dist.destroy_process_group()


@scenario()
def symmetric_memory_joins_a_process_group(rank):
    import isomem

    init(rank, backend="gloo")
    isomem.init()
    assert (isomem.my_pe(), isomem.n_pes()) == (rank, 3)
    pair = dist.new_group([0, 2], backend="isomem")
    with raises(isomem.Error, "in a job already"):
        isomem.init(group=pair)
    isomem.finalize()
    if rank == 1:
        with raises(TypeError, "of which this rank is a member"):
            isomem.init(group=pair)
    else:
        isomem.init(group=pair)
        isomem.allreduce(ours := torch.tensor([rank]))
        assert (isomem.my_pe(), ours) == (rank // 2, 2)
    dist.barrier()
    dist.destroy_process_group()
