"""transformers' `ep_implementation="isomem"`."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers.distributed.expert_parallel import EPImplementation, EPImplementationInterface

from .. import _native
from .._torch.group import Group
from ._groups import group_of
from ._layer import Layer, _matrix


def _own_share(group: Group, whole: Tensor) -> Tensor:
    count = len(whole)
    return whole[count * group.rank // group.size : count * (group.rank + 1) // group.size]


def _all_shares(group: Group, share: Tensor, count: int) -> Tensor:
    share = _matrix(share, "the share")
    whole = share.new_empty(count, share.shape[1])
    starts = [
        count * rank // group.size * share.shape[1] * share.itemsize
        for rank in range(group.size + 1)
    ]
    parts = [(start, end - start) for start, end in pairwise(starts)]
    arguments = (whole, share), whole.data_ptr(), share.data_ptr(), 0, parts
    request = group.start("all_gather", _native.Team.allgather, *arguments)
    group.finish(request, "all_gather", None, group.started)
    return whole


class _Split(torch.autograd.Function):  # type: ignore[misc]
    """The ranks of a tensor-parallel group hold the same batch, so each routes only a share."""

    @staticmethod
    def forward(context: Any, whole: Tensor, group: Group) -> Tensor:  # noqa: ANN401
        context.group, context.count = group, len(whole)
        return _own_share(group, whole)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # noqa: ANN401
        return _all_shares(context.group, gradient, context.count), None


class _Join(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, share: Tensor, group: Group, count: int) -> Tensor:  # noqa: ANN401
        context.group = group
        return _all_shares(group, share, count)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # noqa: ANN401
        return _own_share(context.group, gradient), None, None


class IsomemEP(EPImplementation):  # type: ignore[misc]
    def __init__(self, experts: torch.nn.Module, ep_mesh: Any, tp_mesh: Any) -> None:  # noqa: ANN401
        super().__init__(experts, ep_mesh, tp_mesh)
        self._layer = Layer(self.num_local_experts * ep_mesh.size(), ep_mesh.get_group())
        self._sharers = group_of(tp_mesh.get_group()) if tp_mesh.size() > 1 else None

    def __call__(self, tokens: Tensor, experts: Tensor, weights: Tensor) -> Tensor:
        sharers, count = self._sharers, len(tokens)
        if sharers:
            tokens, weights = _Split.apply(tokens, sharers), _Split.apply(weights, sharers)
            experts = _own_share(sharers, experts)
        routing = self._layer.route(experts, weights)
        rows, local = routing.dispatch(tokens), routing.experts[:, None]
        if not routing.rows:
            # With no row, the experts would drop out of a backward pass that all ranks must make.
            rows, local = torch.nn.functional.pad(rows, (0, 0, 0, 1)), local.new_zeros(1, 1)
        results = self.experts_forward(rows, local, rows.new_ones(local.shape))
        sums = routing.combine(results[: routing.rows], dtype=tokens.dtype)
        return _Join.apply(sums, sharers, count) if sharers else sums


EPImplementationInterface.register("isomem", IsomemEP)
