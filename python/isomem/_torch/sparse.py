"""The sum of sparse tensors, which DistributedDataParallel needs for sparse embeddings."""

from functools import partial

import torch
from torch import Tensor

from .. import _native
from .._errors import Error
from .group import Group
from .tensors import Step, write

_CALL = "all_reduce"


def allreduce(group: Group, tensor: Tensor, steps: list[Step]) -> _native.Request:
    """Gathers each rank's number of entries. A step then makes room, and exchanges the entries."""
    own = tensor.detach().coalesce()
    counts = torch.full([group.size], own._nnz())
    at, size = counts.data_ptr(), counts.itemsize
    request = group.start(
        _CALL, _native.Team.allgather, counts, at, at + group.rank * size, size, None
    )
    # The ranks may run their steps in different orders, so each call has a tag of its own.
    steps.append(partial(_add_up, group, tensor, own, counts, 1 + group.started % (2**31 - 1)))
    return request


def _add_up(group: Group, tensor: Tensor, own: Tensor, counts: Tensor, tag: int) -> None:
    rows = counts.tolist()
    with torch.inference_mode(tensor.is_inference()):
        indices = counts.new_empty(sum(rows), own.sparse_dim())
        values = own.values().new_empty(sum(rows), *own.values().shape[1:])
        for whole, ours in (indices, own.indices().t()), (values, own.values()):
            parts = whole.split(rows)
            parts[group.rank].copy_(ours)
            _exchange(group, parts, tag)
        entries = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=True)
        write(tensor, entries.coalesce())


def _exchange(group: Group, parts: tuple[Tensor, ...], tag: int) -> None:
    try:
        requests = [
            (rank, start(part, part.data_ptr(), part.nbytes, rank, tag))
            for rank in range(group.size)
            for start, part in [
                (group.side.recv, parts[rank]),
                (group.side.send, parts[group.rank]),
            ]
            if rank != group.rank
        ]
    except Error as error:
        raise group.error(error, _CALL) from None
    for rank, request in requests:
        group.finish(request, _CALL, peer=rank)
