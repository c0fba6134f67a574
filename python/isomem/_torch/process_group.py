"""The calls as a whole ProcessGroup.

Callers then reach us without passing through torch's bindings and its dispatcher, so this does
their part: it takes the short forms of the arguments, and refuses tensors that we cannot address.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from .calls import Calls
from .work import FINISHED

_FIELDS = {"op": "reduceOp", "root": "rootRank", "timeout": "timeout"}


def _plain(tensor: Tensor) -> Tensor:
    if type(tensor) is not Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"isomem needs a tensor here, not a {type(tensor).__name__}")
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor = tensor.trigger_wait()
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise ValueError(f"a {type(tensor).__name__} has no memory of its own for isomem")
    if not tensor.is_cpu:
        raise ValueError(
            f"isomem takes tensors on the CPU, not on {tensor.device}; give those a group of their "
            'own, or use "cpu:isomem,cuda:nccl" with torch 2.16 or later'
        )
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor is a lazy conjugate; call resolve_conj() and resolve_neg()")
    return tensor


def _nested(given: Any, depth: int | None) -> Any:  # noqa: ANN401
    """`given` as tensors in lists of that depth. With None it is no tensor."""
    if not depth:
        return given if depth is None else _plain(given)
    if isinstance(given, Tensor) or (depth == 2 and given and isinstance(given[0], Tensor)):
        given = [given]
    return [_nested(part, depth - 1) for part in given]


def _method(name: str, kind: type, depths: list[int | None], *fields: str) -> Callable[..., Any]:
    """Data of those `depths` comes first, and then options of that `kind`, or else `fields`."""
    call, count = getattr(Calls, name), len(depths)

    def method(self: Calls, *arguments: Any, opts: object = None, **named: object) -> object:  # noqa: ANN401
        rest = arguments[count:]
        if rest and isinstance(rest[0], kind):
            opts = rest[0]
        elif opts is None:
            opts = kind()
            for field, value in (
                dict(zip((*fields, "timeout"), rest, strict=False)) | named
            ).items():
                if value is not None:
                    setattr(opts, _FIELDS[field], dist.ReduceOp(value) if field == "op" else value)
        return call(self, *map(_nested, arguments, depths), opts) or FINISHED

    return method


class ProcessGroup(Calls, dist.ProcessGroup):  # type: ignore[misc]
    supports_splitting = False
    supports_shrinking = False
    supports_coalescing = False

    def __init__(self, store: dist.Store, rank: int, size: int, backend: object = None) -> None:
        """`backend` serves those who go through torch's dispatcher all the same."""
        dist.ProcessGroup.__init__(self, rank, size)
        self._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.CUSTOM, backend)
        self._store = store
        self._name = ""

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupName(self) -> str:
        return self._name

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        if device.type != "cpu":
            raise RuntimeError(f"No backend type associated with device type {device.type}")
        return self

    get_backend = _get_backend

    barrier = _method("barrier", c10d.BarrierOptions, [])
    broadcast = _method("broadcast", c10d.BroadcastOptions, [1], "root")
    allreduce = _method("allreduce", c10d.AllreduceOptions, [1], "op")
    allreduce_coalesced = _method("allreduce_coalesced", c10d.AllreduceCoalescedOptions, [1])
    reduce = _method("reduce", c10d.ReduceOptions, [1], "root", "op")
    allgather = _method("allgather", c10d.AllgatherOptions, [2, 1])
    allgather_coalesced = _method("allgather_coalesced", c10d.AllgatherOptions, [2, 1])
    gather = _method("gather", c10d.GatherOptions, [2, 1], "root")
    scatter = _method("scatter", c10d.ScatterOptions, [1, 2], "root")
    reduce_scatter = _method("reduce_scatter", c10d.ReduceScatterOptions, [1, 2], "op")
    alltoall = _method("alltoall", c10d.AllToAllOptions, [1, 1])

    # torch 2.13 has renamed these.
    gather_single = gather_into_tensor = _method("gather_single", c10d.GatherOptions, [0, 0])
    all_gather_single = _allgather_base = _method(
        "all_gather_single", c10d.AllgatherOptions, [0, 0]
    )
    all_gather_single_coalesced = allgather_into_tensor_coalesced = _method(
        "all_gather_single_coalesced", c10d.AllgatherOptions, [1, 1]
    )
    reduce_scatter_single = _reduce_scatter_base = _method(
        "reduce_scatter_single", c10d.ReduceScatterOptions, [0, 0]
    )
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced = _method(
        "reduce_scatter_single_coalesced", c10d.ReduceScatterOptions, [1, 1]
    )
    all_to_all_single = alltoall_base = _method(
        "all_to_all_single", c10d.AllToAllOptions, [0, 0, None, None]
    )

    def _message(self, call: str, tensors: list[Tensor], peer: int | None, tag: int) -> Any:  # noqa: ANN401
        return super()._message(call, _nested(tensors, 1), peer, tag)

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        super().monitored_barrier(timeout, wait_all_ranks)
