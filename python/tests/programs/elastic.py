"""Groups whose members change. torch has the calls for that from 2.16 on."""

import os
import signal

import ranks
import torch
import torch.distributed as dist
from checks import raises
from ranks import NEW_TORCH, Failure, await_frozen, die, init, meet, scenario, total
from torch.nn.parallel import DistributedDataParallel


def regroup(rank, uuid, members):
    ranks.store.set(f"handle {uuid} {rank}", dist._get_reconfigure_handle())
    handles = [ranks.store.get(f"handle {uuid} {member}").decode() for member in members]
    dist._reconfigure(uuid, handles).wait()
    assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
    assert total() == len(members)
    return handles


@scenario(machines=(1, 3), needs=NEW_TORCH)
def a_group_splits_merges_and_is_renumbered(rank):
    init(rank, enable_reconfigure=True)
    assert dist._supports_reconfigure()
    with raises(Failure, "reconfigure it"):
        total()
    regroup(rank, 1 + rank % 2, [1] if rank == 1 else [0, 2])
    handles = regroup(rank, 3, [2, 0, 1])
    with raises(Failure, "already used"):
        dist._reconfigure(3, [dist._get_reconfigure_handle()])
    with raises(Failure, "ask every rank for its handle again"):
        dist._reconfigure(4, handles)
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    model(torch.tensor([float(rank)])).backward()
    assert model.module.weight.grad.allclose(torch.ones(1))
    dist.destroy_process_group()


@scenario(-signal.SIGKILL, 0, 0, machines=(1, 3), needs=NEW_TORCH)
def the_survivors_reconfigure(rank):
    init(rank, enable_reconfigure=True)
    regroup(rank, 1, [0, 1, 2])
    die(rank, 0)
    with raises(Failure, "rank 0 died"):
        total()
    backend = dist.get_backend_impl(dist.group.WORLD, torch.device("cpu"))
    assert backend.get_error().name == "COMM_ERROR"
    regroup(rank, 2, [1, 2])
    meet(rank, "summed", [1, 2])
    backend.abort()
    regroup(rank, 3, [2, 1])


@scenario(-signal.SIGKILL, 0, 0, machines=(1, 3), needs=NEW_TORCH)
def the_survivors_shrink_the_default_group(rank):
    init(rank)
    die(rank, 0)
    with raises(Failure, "rank 0 died"):
        total()
    dist.shrink_group([0], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    assert (dist.get_rank(), dist.get_world_size(), total()) == (rank - 1, 2, 2)
    assert total(dist.new_group([0, 1])) == 2
    dist.destroy_process_group()


@scenario(0, -signal.SIGKILL, 0, needs=NEW_TORCH)
def a_subgroup_shrinks_before_the_death(rank):
    init(rank)
    side = dist.new_group()
    if rank != 1:
        side = dist.shrink_group([1], side)
    die(rank, 1)
    with raises(Failure, "rank 1 died"):
        total()
    meet(rank, "seen", [0, 2])
    assert (side.rank(), total(side)) == (rank // 2, 2)


def go_on_without_a_frozen_rank(rank, go_on):
    ranks.store.set(f"pid{rank}", str(os.getpid()))
    meet(rank)
    if rank == 2:
        os.kill(os.getpid(), signal.SIGSTOP)
    pid = await_frozen(2)
    try:
        go_on()
        assert total() == 2
    finally:
        if rank == 0:
            os.kill(pid, signal.SIGKILL)


@scenario(0, 0, -signal.SIGKILL, machines=(3,), needs=NEW_TORCH)
def a_reconfigure_does_not_wait_for_a_frozen_rank(rank):
    init(rank, 1000, enable_reconfigure=True)
    regroup(rank, 1, [0, 1, 2])
    go_on_without_a_frozen_rank(rank, lambda: regroup(rank, 2, [0, 1]))


@scenario(0, 0, -signal.SIGKILL, machines=(3,), needs=NEW_TORCH)
def a_shrink_does_not_wait_for_a_frozen_rank(rank):
    init(rank, 1000)
    assert total(dist.new_group()) == 3
    go_on_without_a_frozen_rank(rank, lambda: dist.shrink_group([2]))
