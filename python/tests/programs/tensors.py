"""Symmetric memory under torchrun, beside the process groups."""

import torch
import torch.distributed as dist
from checks import check, raises

import isomem


@check
def tensors_in_symmetric_memory():
    isomem.init()
    me, npes = isomem.my_pe(), isomem.n_pes()
    assert (me, npes) == (dist.get_rank(), dist.get_world_size())
    array = isomem.zeros((2, 3), torch.bfloat16)
    ours = torch.from_dlpack(array)
    assert (ours.dtype, ours.shape, ours.data_ptr()) == (torch.bfloat16, (2, 3), array.address)
    del array
    isomem.free_unused()
    isomem.put(ours[1], torch.full((3,), me, dtype=torch.bfloat16), (me + 1) % npes)
    isomem.barrier()
    assert ours.tolist() == [[0] * 3, [(me - 1) % npes] * 3]
    isomem.allreduce(ours, op="max")
    dist.all_reduce(ours)
    assert ours[1, 2] == (npes - 1) * npes
    with raises(ValueError, "not contiguous"):
        isomem.allreduce(ours.t())
