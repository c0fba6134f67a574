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
    isomem.allreduce(turned := torch.arange(6).view(2, 3).t())
    assert turned[2].tolist() == [2 * npes, 5 * npes]
    with raises(ValueError, "share memory"):
        isomem.allreduce(torch.ones(1).expand(3))


@check
def torch_takes_an_array_as_it_is():
    array = isomem.zeros((2, 3), "bfloat16")
    array[:] = [1, 2, 3]
    array[1] += torch.ones(3)
    torch.mul(array, 2, out=array)
    dist.all_reduce(array[0], dist.ReduceOp.MAX)
    assert torch.cat([array, array])[3].tolist() == array[1].tolist() == [4, 6, 8]
    assert array[:, ::2].tensor().tolist() == (torch.zeros(1) + array[:, [0, 2]]).tolist()


@check
def every_value_of_each_float8():
    for name in "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu":
        dtype = getattr(torch, f"float8_{name}")
        array, values = isomem.zeros(256, dtype), torch.arange(256).byte().view(dtype)
        isomem.put(array, values, isomem.my_pe())
        isomem.quiet()
        assert array.tensor().dtype == dtype and str(array.tolist()) == str(values.tolist())
    with raises(TypeError, "only moved"):
        isomem.allreduce(array)
