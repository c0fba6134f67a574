"""Every call of torch.distributed, against what one process computes."""

import itertools
import threading
import time
from datetime import timedelta
from functools import reduce

import torch
import torch.distributed as dist
from checks import check, raises
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *REALS, torch.complex64, torch.complex128, torch.float8_e4m3fn]
FOLDS = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}


def me():
    return dist.get_rank()


def ranks():
    return range(dist.get_world_size())


def data(rank, shape=(6, 5), dtype=torch.float32):
    return torch.randint(4, shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def strided(tensor):
    """The same values, with gaps between them."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def same(found, right):
    if isinstance(right, list):
        assert len(found) == len(right)
        return all(map(same, found, right))
    assert (found.dtype, found.shape) == (right.dtype, right.shape)
    assert found.tolist() == right.tolist(), f"{found} is not {right}"
    return True


def forms():
    """Blocking and not, on contiguous, strided, empty and large tensors."""
    cases = [
        (torch.clone, (6, 5)),
        (strided, (6, 5)),
        (torch.clone, (0, 5)),
        (torch.clone, (9, 999)),
    ]
    for (lay_out, shape), is_async in itertools.product(cases, (False, True)):

        def call(function, *arguments, is_async=is_async, **keywords):
            work = function(*arguments, async_op=is_async, **keywords)
            assert work.wait() if is_async else work is None

        yield call, lambda rank, shape=shape, lay_out=lay_out: lay_out(data(rank, shape)), lay_out


@check
def every_operator_on_every_type():
    for dtype, (op, fold) in itertools.product([torch.bool, *INTEGERS, *REALS], FOLDS.items()):
        ours = data(me(), dtype=dtype)
        if dtype.is_floating_point and "bitwise" in fold.__name__:
            with raises(ValueError, str(dtype), op.name):
                dist.all_reduce(ours, op)
            continue
        dist.all_reduce(ours, op)
        same(ours, reduce(fold, [data(rank, dtype=dtype) for rank in ranks()]))
    for dtype in [*REALS, torch.complex64]:
        dist.all_reduce(ours := data(me(), dtype=dtype), ReduceOp.AVG)
        same(ours, sum(data(rank, dtype=dtype) for rank in ranks()) / len(ranks()))


@check
def every_type_moves():
    for dtype in DTYPES:
        dist.broadcast(ours := data(me(), dtype=dtype), 1)
        same(ours, data(1, dtype=dtype))
        everyones = [torch.empty_like(ours) for _ in ranks()]
        dist.all_gather(everyones, data(me(), dtype=dtype))
        same(everyones, [data(rank, dtype=dtype) for rank in ranks()])


@check
def reductions():
    for call, make, lay_out in forms():
        total = sum(map(make, ranks()))
        call(dist.all_reduce, ours := make(me()))
        same(ours, total)
        call(dist.reduce, ours := make(me()), 1)
        same(ours, total if me() == 1 else make(me()))
        parts = [make(10 * me() + rank) for rank in ranks()]
        right = sum(make(10 * rank + me()) for rank in ranks())
        call(dist.reduce_scatter, ours := make(99), parts)
        same(ours, right)
        call(dist.reduce_scatter_tensor, ours := make(99), lay_out(torch.cat(parts)))
        same(ours, right)


@check
def movements():
    for call, make, lay_out in forms():
        everyones, is_root = [make(rank) for rank in ranks()], me() == 1
        call(dist.broadcast, ours := make(me()), 1)
        same(ours, make(1))
        call(dist.all_gather, found := [make(99) for _ in ranks()], make(me()))
        same(found, everyones)
        call(dist.all_gather_into_tensor, whole := lay_out(torch.cat(found) + 1), make(me()))
        same(whole, torch.cat(everyones))
        found = [make(99) for _ in ranks()]
        call(dist.gather, make(me()), found if is_root else None, 1)
        same(found, everyones if is_root else [make(99) for _ in ranks()])
        call(dist.scatter, ours := make(99), everyones if is_root else None, 1)
        same(ours, make(me()))
        parts = [make(10 * me() + rank) for rank in ranks()]
        right = [make(10 * rank + me()) for rank in ranks()]
        call(dist.all_to_all, found, parts)
        same(found, right)
        call(dist.all_to_all_single, whole, lay_out(torch.cat(parts)))
        same(whole, torch.cat(right))


@check
def unequal_parts():
    everyones = [data(rank, (rank, 3)) for rank in ranks()]
    dist.all_gather(found := [torch.empty_like(part) for part in everyones], everyones[me()])
    same(found, everyones)
    dist.reduce_scatter(ours := torch.empty(me(), 3), everyones)
    same(ours, everyones[me()] * len(ranks()))
    parts = [data(me(), (2 * me() + rank, 3)) for rank in ranks()]
    right = [data(rank, (2 * rank + me(), 3)) for rank in ranks()]
    whole = torch.empty_like(torch.cat(right))
    dist.all_to_all_single(whole, torch.cat(parts), list(map(len, right)), list(map(len, parts)))
    same(whole, torch.cat(right))


@check
def outputs_that_overlap_inputs():
    size = len(ranks())
    for place in me(), 0:
        whole = torch.zeros(size, 4)
        dist.all_gather_into_tensor(whole, whole[place : place + 1].fill_(me()))
        assert whole[:, 3].tolist() == list(ranks())
        dist.reduce_scatter_tensor(whole[place : place + 1], whole)
        assert whole[place, 3] == size * me()
    whole = torch.arange(size) + 10 * me()
    dist.all_to_all_single(whole, whole)
    assert whole.tolist() == [10 * rank + me() for rank in ranks()]


@check
def outputs_that_share_memory():
    dist.all_gather(found := [torch.zeros(4)] * len(ranks()), torch.full([4], float(me())))
    assert found[0].tolist() == [ranks()[-1]] * 4


@check
def results_are_hidden_from_autograd():
    images = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last).requires_grad_()
    features = images.relu()
    dist.all_reduce(features.detach())
    features.sum().backward()
    assert features.eq(len(ranks())).all() and images.grad.eq(1).all()
    with torch.inference_mode():
        ours = strided(torch.ones(3))
        work = dist.all_reduce(ours, async_op=True)
    assert work.wait() and ours[2] == len(ranks())


@check
def the_short_forms_of_a_groups_methods():
    group, size = dist.group.WORLD, len(ranks())
    group.allreduce(ours := torch.tensor([me()]), ReduceOp.MAX).wait()
    group.allreduce([ours]).wait()
    assert ours == size * (size - 1)
    group.broadcast(ours := torch.tensor([me()]), 1).wait()
    group.allgather(found := [torch.tensor([0]) for _ in ranks()], ours + me()).wait()
    group.barrier().wait()
    assert torch.cat(found).tolist() == [1 + rank for rank in ranks()]


@check
def a_receive_may_follow_work_that_nobody_waited_for():
    work = dist.all_reduce(ours := torch.ones(1), async_op=True)
    dist.barrier()
    dist.send(torch.tensor([7.0]), (me() + 1) % len(ranks()), tag=2**31 - 1)
    dist.recv(ours, tag=2**31 - 1)
    assert ours == 7 and work.is_completed()


@check
def coalesced_forms():
    shapes = [(3,), (200, 200), (), (0,), (2, 4)]
    tensors = [strided(data(me(), shape)) for shape in shapes]
    future = dist.all_reduce_coalesced(tensors, async_op=True)
    same(future.wait(), [sum(data(rank, shape) for rank in ranks()) for shape in shapes])
    found = [[torch.empty(shape) for shape in shapes] for _ in ranks()]
    dist.all_gather_coalesced(found, [data(me(), shape) for shape in shapes])
    same(found, [[data(rank, shape) for shape in shapes] for rank in ranks()])
    wholes = [torch.empty(length * len(ranks())) for length in (2, 5)]
    owns = [data(me(), (length,)) for length in (2, 5)]
    with dist._coalescing_manager():
        for whole, own in zip(wholes, owns, strict=True):
            dist.all_gather_into_tensor(whole, own)
    with dist._coalescing_manager(async_ops=True) as manager:
        for whole, own in zip(wholes, owns, strict=True):
            dist.reduce_scatter_tensor(own, whole)
    manager.wait()
    same(owns, [data(me(), (length,)) * len(ranks()) for length in (2, 5)])


@check
def sparse_tensors_and_objects():
    dense = [data(rank) * (data(rank + 9, (6, 1)) > 1) * rank for rank in ranks()]
    dist.all_reduce(ours := dense[me()].to_sparse(1))
    same(ours.to_dense(), sum(dense))
    dist.all_gather_object(found := [None for _ in ranks()], "x" * me())
    assert found == ["x" * rank for rank in ranks()]


@check
def messages():
    after, before = (me() + 1) % len(ranks()), (me() - 1) % len(ranks())
    for _, make, _ in forms():
        sends = [dist.isend(make(me() + tag), after, tag=tag) for tag in (1, 2)]
        for tag in 2, 1:
            dist.recv(ours := make(99), before, tag=tag)
            same(ours, make(before + tag))
        assert all(work.wait() for work in sends)
        both = [dist.P2POp(dist.isend, make(me()), before), dist.P2POp(dist.irecv, ours, after)]
        assert all(work.wait() for work in dist.batch_isend_irecv(both))
        same(ours, make(after))
    if me():
        dist.send(data(me()), 0, tag=7)
    for _ in ranks()[1:] if me() == 0 else []:
        sender = dist.recv(ours := data(99), tag=7)
        same(ours, data(sender))


@check
def work_goes_on_while_the_caller_does_not_wait():
    ours, gappy, word = torch.ones(1 << 18), strided(torch.ones(4)), torch.zeros(1)
    if me() == 0:
        work = dist.all_reduce(ours, async_op=True)
        assert not work.is_completed()
        for rank in ranks()[1:]:
            dist.send(word, rank)
        while ours[-1] == 1:
            time.sleep(0.001)
        work.wait()
    else:
        dist.recv(word, 0)
        dist.all_reduce(ours)
    dist.all_reduce(gappy, async_op=True)
    dist.barrier()
    assert (ours == len(ranks())).all() and (gappy == len(ranks())).all()


@check
def a_callback_may_wait_for_another_future():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    total = dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again).wait()
    assert total == len(ranks()) ** 2


@check
def groups_in_any_order_and_from_threads():
    groups, tensors = [dist.new_group() for _ in range(2)], [torch.ones(1 << 16) for _ in range(2)]
    order = [me() % 2, 1 - me() % 2]
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    threads = [
        threading.Thread(target=dist.all_reduce, args=[tensors[i], ReduceOp.SUM, groups[i]])
        for i in order
    ]
    for act in threading.Thread.start, threading.Thread.join:
        list(map(act, threads))
    assert all((tensor == len(ranks()) ** 2).all() for tensor in tensors)
    for i in order:
        dist.destroy_process_group(groups[i])
    with raises(dist.DistBackendError, "destroyed"):
        groups[0].allreduce([tensors[0]])


@check
def groups_of_some_ranks():
    halves = [list(ranks()[first::2]) for first in (0, 1)]
    members = halves[me() % 2]
    made = [dist.new_group(members, use_local_synchronization=True)]
    # Older versions refuse to split a group that is not on GPUs.
    made += [dist.split_group(split_ranks=halves)] if torch.__version__ >= "2.16" else []
    for group in made:
        dist.broadcast(ours := data(me()), members[-1], group)
        same(ours, data(members[-1]))
        group.monitored_barrier(timedelta(seconds=60))


@check
def mistakes_raise_and_the_group_goes_on():
    ours, unequal = torch.ones(5), [torch.ones(5 + abs(rank - me())) for rank in ranks()]
    for text, call in [
        ("are not", lambda: dist.all_gather_into_tensor(torch.empty(7), ours)),
        ("has 1 tensors", lambda: dist.all_gather([ours], ours)),
        ("do not divide", lambda: dist.all_to_all_single(torch.empty(5), ours)),
        ("gather needs tensors of one size", lambda: dist.gather(ours, unequal, me())),
        ("scatter needs tensors of one size", lambda: dist.scatter(ours, unequal, me())),
        ("rank 77", lambda: dist.broadcast(ours, group_src=77)),
        ("tag -1", lambda: dist.isend(ours, 0, tag=-1)),
        ("ReduceOp.AVG", lambda: dist.all_reduce(ours.long(), ReduceOp.AVG)),
    ]:
        with raises(ValueError, text):
            call()
    dist.barrier()
