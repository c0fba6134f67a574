"""The sum of sparse tensors, which DistributedDataParallel needs for sparse embeddings."""

from itertools import accumulate

import torch
from torch import Tensor

from .. import _native
from .group import Group
from .work import Step

_CALL = "all_reduce"


def allreduce(group: Group, tensor: Tensor, steps: list[Step]) -> _native.Request:
    """Gathers all ranks' entries. It waits for their number, which it needs to make room."""
    own = tensor.detach().coalesce()
    counts = torch.zeros(group.size, dtype=torch.int64)
    request = _gather_rows(group, counts, torch.tensor([own._nnz()]), [1] * group.size)
    group.finish(request, _CALL, None, group.started)
    rows = counts.tolist()
    indices = counts.new_empty(sum(rows), own.sparse_dim())
    values = own.values().new_empty(sum(rows), *own.values().shape[1:])

    def add_up() -> None:
        entries = torch.sparse_coo_tensor(indices.t(), values, own.shape, check_invariants=True)
        tensor.copy_(entries.coalesce())

    steps.append(add_up)
    _gather_rows(group, indices, own.indices().t().contiguous(), rows)
    return _gather_rows(group, values, own.values().contiguous(), rows)


def _gather_rows(group: Group, dest: Tensor, source: Tensor, rows: list[int]) -> _native.Request:
    sizes = [count * dest[:1].nbytes for count in rows]
    parts = list(zip(accumulate(sizes, initial=0), sizes, strict=False))
    addresses = dest.data_ptr(), source.data_ptr()
    return group.start(_CALL, _native.Team.allgather, (dest, source), *addresses, 0, parts)
