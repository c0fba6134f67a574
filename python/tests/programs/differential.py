"""Runs random programs on gloo and on isomem, and compares what each rank saw.

SEEDS=FIRST:END chooses the programs. All numbers are small integers, so every sum is exact. Where
docs/pytorch.md lists a difference, gloo is spared that case: see `for_gloo` and the reduce.
"""

import gc
import os
import random
import time
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist
from ranks import init, meet, scenario
from torch.distributed import ReduceOp

INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SHAPES = [(1,), (0, 3), (3, 5), (2, 3, 4), (40, 70), (300, 400)]
LAYOUTS = {
    "plain": lambda tensor: tensor,
    "offset": lambda tensor: torch.cat([tensor, tensor])[len(tensor) :],
    "turned": lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1),
    "gaps": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
}
WAYS = ["blocking", "later", "future", "polled"]

# Each call gives its work, and the tensors that hold its result.


def all_reduce(s):
    return dist.all_reduce(ours := s.make(), s.op, **s.options), [ours]


def reduce(s):
    # gloo leaves partial sums on the other ranks.
    return dist.reduce(ours := s.make(), s.root, s.op, **s.options), [ours] * s.is_root


def broadcast(s):
    return dist.broadcast(ours := s.make(), s.root, **s.options), [ours]


def all_gather(s):
    return dist.all_gather(found := s.make_list(), s.make(), **s.options), found


def all_gather_into_tensor(s):
    return dist.all_gather_into_tensor(whole := s.make(s.size), s.make(), **s.options), [whole]


def gather(s):
    found = s.make_list() if s.is_root else None
    return dist.gather(s.make(), found, s.root, **s.options), found or []


def scatter(s):
    parts = s.make_list() if s.is_root else None
    return dist.scatter(ours := s.make(), parts, s.root, **s.options), [ours]


def reduce_scatter(s):
    return dist.reduce_scatter(ours := s.make(), s.make_list(), s.op, **s.options), [ours]


def reduce_scatter_tensor(s):
    return dist.reduce_scatter_tensor(ours := s.make(), s.make(s.size), s.op, **s.options), [ours]


def all_to_all_single(s):
    sent = [(s.rank + 2 * other + s.root) % 3 for other in s.members]
    taken = [(other + 2 * s.rank + s.root) % 3 for other in s.members]
    splits = [[count * s.shape[0] for count in counts] for counts in (taken, sent)]
    found = s.make(sum(taken))
    return dist.all_to_all_single(found, s.make(sum(sent)), *splits, **s.options), [found]


def sparse_sum(s):
    ours = s.make().double().contiguous().to_sparse(1)
    return dist.all_reduce(ours, **s.options), [ours]


def barrier(s):
    return dist.barrier(**s.options), []


def message(s):
    sender, receiver = s.pair
    if s.rank not in s.pair or sender == receiver:
        return None, []
    ours, is_async = s.make(), s.options["async_op"]
    if s.rank == sender:
        return (dist.isend if is_async else dist.send)(ours, receiver, s.group, s.number), []
    work = (dist.irecv if is_async else dist.recv)(ours, sender, s.group, s.number)
    return work if is_async else None, [ours]


CALLS = [all_reduce, reduce, broadcast, all_gather, all_gather_into_tensor, gather, scatter]
CALLS += [reduce_scatter, reduce_scatter_tensor, all_to_all_single, sparse_sum, barrier, message]
# gloo gives these no future, or never says that they are complete.
ONLY_WAITED_FOR = message, reduce_scatter, reduce_scatter_tensor


def for_gloo(call, layout):
    """It refuses other strided tensors, or gives wrong values."""
    is_right = layout == "offset" or (layout == "turned" and call in (all_reduce, broadcast))
    return layout if is_right else "plain"


def draw_step(draw, number, groups, gone):
    index = draw.randrange(len(groups))
    members = groups[index]
    present = [rank for rank in members if rank != gone]
    call = draw.choice(CALLS) if present == members else message
    dtype = draw.choice(INTEGERS + REALS)
    ops = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    ops += [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR] * (dtype in INTEGERS)
    ways = WAYS[:2] if call in ONLY_WAITED_FOR else WAYS + ["short"] * 3 * (call is all_reduce)
    return SimpleNamespace(
        number=number,
        index=index,
        members=members,
        size=len(members),
        call=call,
        dtype=dtype,
        op=draw.choice(ops),
        shape=draw.choice(SHAPES),
        layout=draw.choice(list(LAYOUTS)),
        way=draw.choice(ways),
        root=draw.choice(members),
        pair=draw.sample(present, 2) if len(present) > 1 else (None, None),
    )


def draw_program(seed):
    draw = random.Random(seed)
    groups = [[0, 1, 2]] + [sorted(draw.sample(range(3), draw.randint(1, 3))) for _ in range(2)]
    leaver, early = draw.choice([None, 0, 1, 2]), draw.randint(10, 30)
    steps = [draw_step(draw, i, groups, leaver if i >= early else None) for i in range(40)]
    return groups, steps, leaver, early


def raises(function, *arguments):
    try:
        function(*arguments)
    except RuntimeError:
        return True
    return False


def values_of(tensors):
    return [(tensor.to_dense() if tensor.is_sparse else tensor).clone() for tensor in tensors]


def take_step(s, name, backend, seen, later):
    generator = torch.Generator().manual_seed(s.number * 3 + s.rank)
    lay_out = LAYOUTS[for_gloo(s.call, s.layout) if backend == "gloo" else s.layout]

    def make(times=1):
        shape = (s.shape[0] * times, *s.shape[1:])
        return lay_out(torch.randint(4, shape, generator=generator).to(s.dtype))

    s.make, s.make_list = make, lambda: [make() for _ in s.members]
    s.is_root, s.options = s.rank == s.root, {"group": s.group, "async_op": s.way != "blocking"}
    # The root is late, so a short wait must run out on the others.
    is_short = s.way == "short" and 0 not in s.shape
    if is_short and s.is_root:
        meet(s.rank, f"{name} step {s.number}", s.members)
    work, results = s.call(s)
    if is_short and not s.is_root:
        seen[s.number, "short"] = raises(work.wait, timedelta(milliseconds=1))
        meet(s.rank, f"{name} step {s.number}", s.members)
    if s.way == "future":
        work.get_future().then(lambda _: seen.update({(s.number, "then"): values_of(results)}))
    while s.way == "polled" and not work.is_completed():
        time.sleep(0.0005)
    later.append((s.number, work if s.way != "polled" else None, results))
    if s.way in ("blocking", "polled") or len(later) > 3:
        finish([later.pop()] if s.way in ("blocking", "polled") else later, seen)


def finish(later, seen):
    while later:
        number, work, results = later.pop()
        if work:
            work.wait()
        seen[number] = values_of(results), (number, "then") in seen


def run(rank, backend, seed):
    name, seen, later = f"{backend} {seed}", {}, []
    members, steps, leaver, early = draw_program(seed)
    init(rank, 60, backend, name)
    groups = [dist.group.WORLD] + [dist.new_group(some) for some in members[1:]]
    for step in steps[: early if rank == leaver else None]:
        if step.number == early:
            finish(later, seen)
        if rank in step.members:
            step.rank, step.group = rank, groups[step.index]
            take_step(step, name, backend, seen, later)
    finish(later, seen)
    if rank != leaver:
        meet(rank, f"{name} end", [other for other in range(3) if other != leaver])
        if leaver is not None:
            seen["without the leaver"] = raises(dist.recv, torch.ones(1), leaver)
        meet(rank, f"{name} last", [other for other in range(3) if other != leaver])
    dist.destroy_process_group()
    return seen


def equal(ours, theirs):
    if isinstance(ours, torch.Tensor):
        return ours.dtype == theirs.dtype and torch.equal(ours, theirs)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(equal, ours, theirs))
    return ours == theirs


@scenario(machines=(1, 2))
def random_programs(rank):
    first, end = map(int, os.environ.get("SEEDS", "0:8").split(":"))
    for seed in range(first + (os.environ["ISOMEM_NODE_SIZE"] == "2"), end, 2):
        seen = {}
        for backend in "gloo", "isomem":
            seen[backend] = run(rank, backend, seed)
            gc.collect()  # gloo hangs up when its group is freed
        assert seen["isomem"].keys() == seen["gloo"].keys(), (seed, rank)
        for key, theirs in seen["gloo"].items():
            assert equal(seen["isomem"][key], theirs), (seed, rank, key)
