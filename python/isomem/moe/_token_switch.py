"""torch's TokenSwitch. Its base class supplies autograd."""

import torch.distributed as dist
from torch import Tensor
from torch.distributed import _token_switch

from ._layer import Layer, Routing, _matrix


def _front(out: Tensor, rows: int, name: str) -> Tensor:
    if len(out) < rows:
        raise ValueError(f"{name} has {len(out)} rows, but this routing needs {rows}")
    return out[:rows]


def _transfer(routing: Routing, combines: bool, out: Tensor, source: Tensor) -> None:
    if out.dtype is source.dtype and out.is_contiguous() and _matrix(out, "out") is out:
        routing._transfer(combines, out, source)
    else:
        out.copy_(routing._transfer(combines, source.new_empty(out.shape), source))


class TokenSwitch(_token_switch.TokenSwitch):  # type: ignore[misc]
    """A TokenSwitch for tensors on the CPU, on a process group of any backend.

    It needs no maximum: a dispatch gives as many rows as the routing has, or `max_recv_tokens` if
    that is more. The two bounds that torch asks for are those of the routings made so far.
    """

    __module__ = "isomem.moe"

    def __init__(self, process_group: dist.ProcessGroup | None, num_experts: int) -> None:
        self._layers = {
            "flat": Layer(num_experts, process_group, layout="flat"),
            "expert_major": Layer(num_experts, process_group),
        }
        self._most = dict.fromkeys(self._layers, 0)

    @property
    def max_recv_tokens_per_rank(self) -> int:
        return self._most["flat"]

    @property
    def max_expert_major_slots_per_rank(self) -> int:
        return self._most["expert_major"]

    def create_routing(
        self, topk_idx: Tensor, per_expert_token_counts: Tensor | None = None, *, layout: str
    ) -> _token_switch.Routing:
        if layout not in self._layers:
            raise ValueError(f"the layout is {layout!r}; give 'flat' or 'expert_major'")
        routing = self._layers[layout].route(topk_idx)
        self._most[layout] = max(self._most[layout], routing.rows)
        if per_expert_token_counts is not None:
            per_expert_token_counts.copy_(routing.counts)
        return _token_switch.Routing(routing, topk_idx, layout)

    def _alloc_dispatch_outputs(
        self,
        routing: _token_switch.Routing,
        tokens: Tensor,
        weights: Tensor,
        least: int,
        hidden: int,
        top: int,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        rows = tokens.new_empty(max(least, routing.handle.rows), hidden)
        rows[routing.handle.rows :] = 0
        if routing.layout == "expert_major":
            return rows, weights.new_zeros(len(rows)), None
        experts = routing.topk_idx.new_full((len(rows), top), -1).long()
        return rows, weights.new_zeros(len(rows), top), experts

    def _dispatch(
        self,
        routing: _token_switch.Routing,
        tokens: Tensor,
        weights: Tensor,
        out: Tensor,
        out_weights: Tensor | None,
        out_experts: Tensor | None,
    ) -> None:
        ours: Routing = routing.handle
        self._spread(ours, tokens, out)
        if out_weights is not None:
            moved = ours._values_to_rows(weights.detach())
            _front(out_weights, ours.rows, "out_topk_weights").copy_(moved)
        if out_experts is not None:
            _front(out_experts, ours.rows, "out_topk_idx").copy_(ours.experts)

    @staticmethod
    def _spread(routing: Routing, tokens: Tensor, out: Tensor) -> None:
        tokens = _matrix(tokens.detach(), "tokens", routing.tokens)
        _transfer(routing, False, _front(out, routing.rows, "out_tokens"), tokens)

    def _combine(self, routing: _token_switch.Routing, rows: Tensor, out: Tensor) -> None:
        ours: Routing = routing.handle
        rows = _matrix(_front(rows.detach(), ours.rows, "expert_tokens"), "expert_tokens")
        _transfer(ours, True, _front(out, ours.tokens, "out"), rows)

    def _combine_backward(
        self, routing: _token_switch.Routing, gradient: Tensor, out: Tensor
    ) -> None:
        self._spread(routing.handle, gradient, out)

    def _dispatch_backward(
        self,
        routing: _token_switch.Routing,
        of_rows: Tensor,
        of_weights: Tensor,
        out: Tensor,
        out_weights: Tensor,
    ) -> None:
        ours: Routing = routing.handle
        self._combine(routing, of_rows, out)
        out_weights.copy_(ours._values_to_tokens(of_weights[: ours.rows]))
