"""torch's parallel layers on 4 ranks, against the same steps in one process."""

import copy
import os

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from checks import check
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.data import DataLoader, DistributedSampler


def problem():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3)), torch.randn(3, 8, 6)


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]


def assert_trains_alike(wrap, part, parts):
    model, batches = problem()
    right = train(copy.deepcopy(model), batches)
    assert_close(train(wrap(model), batches[:, part::parts]), right)


@check
def data_parallel():
    assert_trains_alike(
        lambda m: DistributedDataParallel(m, bucket_cap_mb=1e-4), dist.get_rank(), 4
    )


@check
def data_parallel_with_sparse_gradients():
    torch.manual_seed(1)
    model, batches = nn.Embedding(20, 3, sparse=True), torch.randint(20, (3, 8))
    right = train(copy.deepcopy(model), batches)
    assert_close(train(DistributedDataParallel(model), batches[:, dist.get_rank() :: 4]), right)


@check
def fully_sharded():
    def shard(model):
        mesh = init_device_mesh("cpu", (4,))
        fully_shard(model[0], mesh=mesh)
        return fully_shard(model, mesh=mesh)

    assert_trains_alike(shard, dist.get_rank(), 4)


@check
def a_mesh_of_two_dimensions():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))

    def shard(model):
        parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
        return fully_shard(model, mesh=mesh["data"])

    assert_trains_alike(shard, mesh["data"].get_local_rank(), 2)
    one, other = torch.randn(5, 6), torch.randn(6, 7)
    left = distribute_tensor(one, mesh, [Shard(0), Shard(1)])
    right = distribute_tensor(other, mesh, [Replicate(), Shard(0)])
    product = (left @ right).redistribute(mesh, [Shard(1), Shard(0)])
    assert_close(product.full_tensor(), one @ other)


@check
def functional_collectives_eager_and_compiled():
    def exchange(ours):
        world = dist.group.WORLD
        whole = functional.all_gather_tensor(
            functional.all_reduce(ours * 2, "sum", world), 0, world
        )
        turned = functional.all_to_all_single(whole + 1, None, None, world)
        return functional.reduce_scatter_tensor(turned, "avg", 0, world)

    ours = torch.full((3,), float(dist.get_rank()))
    # torch's default, inductor, takes minutes to start on a small machine.
    compiler = os.environ.get("TORCH_COMPILER", "aot_eager")
    for function in exchange, torch.compile(exchange, fullgraph=True, backend=compiler):
        assert function(ours).tolist() == [13.0] * 3


@check
def forked_loaders():
    model, batches = problem()
    right = train(copy.deepcopy(model), batches)
    rows = batches.reshape(24, 6)
    sampler = DistributedSampler(rows, shuffle=False)
    loader = DataLoader(rows, 2, sampler=sampler, num_workers=2, multiprocessing_context="fork")
    assert_close(train(DistributedDataParallel(model), loader), right)
