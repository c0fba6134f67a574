"""Layers and routings, and their gradients."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _native
from .._errors import Error
from .._torch.group import Group
from ._groups import group_of

_Result = TypeVar("_Result")
_CPU, _STRIDED = torch.device("cpu"), torch.strided

# As in <isomem/moe.h>.
_LAYOUTS = {"grouped": 0, "flat": 1}
_SUM_TYPES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}
_TYPES = _SUM_TYPES | {torch.float8_e4m3fn: 3, torch.float8_e5m2: 4}
_EXPERTS_MOST, _TOP_MOST = 1 << 20, 256
# The order of the tables that _native.moe_tables() gives, after the number of rows.
_COUNTS, _STARTS, _EXPERTS, _WEIGHTS, _SLOTS = range(1, 6)


def _matrix(tensor: Tensor, name: str, rows: int | None = None) -> Tensor:
    """The tensor, or a copy whose elements lie in order in memory that the library can read."""
    if type(tensor) is not Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}; give a tensor")
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor = tensor.clone()
        if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"{name} is a {type(tensor).__name__}; give its local tensor")
    shape = tensor.shape
    if len(shape) != 2 or not shape[1] or (rows is not None and shape[0] != rows):
        wanted = "rows" if rows is None else f"{rows} rows"
        raise ValueError(f"{name} has the shape {tuple(shape)}; give a matrix of {wanted}")
    if tensor.layout is not _STRIDED:
        raise ValueError(f"{name} is {tensor.layout}; give a dense tensor")
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on {tensor.device}; isomem.moe takes tensors on the CPU")
    if tensor.is_contiguous() and not tensor.is_neg():
        return tensor
    return tensor.contiguous().resolve_neg()


def _described(values: Tensor, scales: Tensor | None) -> tuple[int, int, int, int, int, int]:
    rows, hidden = values.shape
    code = _TYPES.get(values.dtype)
    if code is None:
        raise ValueError(f"the rows are {values.dtype}; give one of {', '.join(map(str, _TYPES))}")
    if scales is None:
        return values.data_ptr(), rows, hidden, code, 0, 0
    if scales.dtype is not torch.float32 or hidden % scales.shape[1]:
        raise ValueError(
            f"each row has {hidden} values and {scales.shape[1]} scales of {scales.dtype}; give "
            "float32 scales that divide it into equal blocks"
        )
    return values.data_ptr(), rows, hidden, code, scales.data_ptr(), scales.shape[1]


class Pending(Generic[_Result]):
    """A dispatch or a combine that goes on while the program computes."""

    __module__ = "isomem.moe"

    def __init__(self, group: Group, call: str) -> None:
        self._group, self._call = group, call
        self._request: _native.Request
        self._number = 0
        self._result: _Result

    def _hold(self, request: _native.Request) -> None:
        self._request, self._number = request, self._group.started
        self._group.note_open(self._number, request)

    def wait(self) -> _Result:
        """Waits for the call, and returns its result. Its input must not change before then."""
        self._group.finish(self._request, self._call, None, self._number)
        return self._result


class Layer:
    """Where the `experts` of a layer lie. Layers with the same arguments can share one.

    Every rank of `group`, which may have any backend, makes it with the same arguments. Expert e
    lies on rank `expert_ranks[e]` of the group, or else on rank `e * ranks // experts`. With the
    `layout` "grouped", a rank gets a row for each choice of one of its experts, expert by expert,
    and each expert's rows start at a multiple of `alignment`. With "flat" it gets each token once.
    """

    __module__ = "isomem.moe"

    def __init__(
        self,
        experts: int,
        group: dist.ProcessGroup | None = None,
        *,
        expert_ranks: Sequence[int] | None = None,
        layout: Literal["grouped", "flat"] = "grouped",
        alignment: int = 1,
    ) -> None:
        if layout not in _LAYOUTS:
            raise ValueError(f"the layout is {layout!r}; give 'grouped' or 'flat'")
        if not 1 <= experts <= _EXPERTS_MOST:
            raise ValueError(f"the layer has {experts} experts; give 1 to {_EXPERTS_MOST}")
        self._group = group_of(group)
        size = self._group.size
        if expert_ranks is None:
            expert_ranks = [expert * size // experts for expert in range(experts)]
        ranks = list(map(operator.index, expert_ranks))
        if len(ranks) != experts:
            raise ValueError(
                f"expert_ranks has {len(ranks)} entries; give one for each of {experts}"
            )
        self.layout = layout
        #: The numbers of this rank's experts. Their positions here are their local numbers.
        self.local_experts = [e for e, rank in enumerate(ranks) if rank == self._group.rank]
        table = torch.tensor(ranks, dtype=torch.int32, device=_CPU)
        try:
            self._handle = _native.moe_create(
                self._group.team, experts, table.data_ptr(), _LAYOUTS[layout], alignment
            )
        except Error as error:
            raise ValueError(str(error)) from None

    def route(self, experts: Tensor, weights: Tensor | None = None, wait: bool = True) -> "Routing":
        """Returns the Routing of a batch. All ranks call this together.

        `experts` has a row of choices for each token, in which -1 is no choice. `weights` has the
        same shape, and is all ones by default. With `wait=False`, the routing's first use waits for
        it.
        """
        return Routing(self, experts, weights, wait)


class Routing:
    """Where the tokens of one batch go. All ranks make the same calls on it, in the same order."""

    __module__ = "isomem.moe"

    def __init__(self, layer: Layer, experts: Tensor, weights: Tensor | None, wait: bool) -> None:
        experts = _matrix(experts, "experts")
        if experts.dtype is not torch.int64:
            if experts.is_floating_point() or experts.is_complex() or experts.dtype is torch.bool:
                raise ValueError(f"experts is {experts.dtype}; give integers")
            experts = experts.long()
        self.tokens, self.top = shape = experts.shape
        self._layer, self._given_weights, is_bfloat16 = layer, weights, False
        if weights is not None:
            weights = _matrix(weights, "weights")
            # Converting in torch takes a tenth of a round with one token (moebench).
            is_bfloat16 = weights.dtype is torch.bfloat16
            weights = weights if is_bfloat16 else weights.float()
            if weights.shape != shape:
                raise ValueError(
                    f"weights is {tuple(weights.shape)}, but experts is {tuple(shape)}"
                )
        if self.top > _TOP_MOST:
            raise ValueError(f"a token has {self.top} choices; give at most {_TOP_MOST}")
        self._group = group = layer._group
        address = 0 if weights is None else weights.data_ptr()
        try:
            request, self._handle = _native.moe_route(
                group.team, layer._handle, experts.data_ptr(), address, is_bfloat16, *shape
            )
        except Error as error:
            raise group.error(error, "moe.route") from None
        group.started += 1
        if wait:
            group.finish(request, "moe.route", None, group.started)
            self._tables = _native.moe_tables(self._handle)
        else:
            self._route: Pending[None] = Pending(group, "moe.route")
            self._route._result = None
            self._route._hold(request)

    @cached_property
    def _tables(self) -> tuple[int, ...]:
        self._route.wait()
        return _native.moe_tables(self._handle)

    def _table(self, which: int, dtype: torch.dtype, *shape: int) -> Tensor:
        table = torch.empty(*shape, dtype=dtype, device=_CPU)
        _native.copy(table.data_ptr(), self._tables[which], table.nbytes)
        return table

    def _shape(self) -> tuple[int, ...]:
        return (self.rows,) if self._layer.layout == "grouped" else (self.rows, self.top)

    @property
    def rows(self) -> int:
        """How many rows this rank gets, with any padding."""
        return self._tables[0]

    @property
    def counts(self) -> Tensor:
        """How often each of this rank's experts was chosen."""
        return self._table(_COUNTS, torch.int64, len(self._layer.local_experts))

    @property
    def starts(self) -> Tensor:
        """The first row of each of this rank's experts, and then the number of rows."""
        if self._layer.layout == "flat":
            raise ValueError("flat rows have no groups; use the layout 'grouped'")
        return self._table(_STARTS, torch.int64, len(self._layer.local_experts) + 1)

    @property
    def experts(self) -> Tensor:
        """Each row's local expert, or for a flat row those of its slots; -1 where there is none."""
        return self._table(_EXPERTS, torch.int32, *self._shape()).long()

    @property
    def weights(self) -> Tensor:
        """The weights that go with `experts`, as float32. Gradients flow to the route's."""
        given = self._given_weights
        if given is not None and given.requires_grad and torch.is_grad_enabled():
            return _Weights.apply(given, self)
        return self._table(_WEIGHTS, torch.float32, *self._shape())

    # ---- Moving rows ----

    def _transfer(
        self,
        combines: bool,
        dest: Tensor,
        source: Tensor,
        pending: Pending[Any] | None = None,
        weights: int = 0,
        scales: tuple[Tensor | None, Tensor | None] = (None, None),
    ) -> Tensor:
        """`weights` is an address in the routing, which the library keeps meanwhile."""
        group, call = self._group, "moe.combine" if combines else "moe.dispatch"
        request = group.start(
            call,
            _native.moe_transfer,
            (dest, source, scales),
            self._handle,
            combines,
            _described(dest, scales[0]),
            _described(source, scales[1]),
            weights,
        )
        if pending:
            pending._hold(request)
        else:
            group.finish(request, call, None, group.started)
        return dest

    def _dispatch(self, tokens: Tensor, pending: Pending[Any] | None = None) -> Tensor:
        tokens = _matrix(tokens, "tokens", self.tokens)
        if tokens.requires_grad and torch.is_grad_enabled():
            return _Dispatch.apply(tokens, self, pending)
        rows = tokens.new_empty(self._tables[0], tokens.shape[1])
        return self._transfer(False, rows, tokens, pending)

    def _combine(
        self,
        rows: Tensor,
        weighted: bool,
        scales: Tensor | None = None,
        dtype: torch.dtype | None = None,
        pending: Pending[Any] | None = None,
    ) -> Tensor:
        rows, given = _matrix(rows, "rows", self._tables[0]), self._given_weights
        dtype = dtype or (rows.dtype if rows.itemsize > 1 else torch.bfloat16)
        if dtype not in _SUM_TYPES:
            raise ValueError(f"sums cannot be {dtype}; use float32, float16 or bfloat16")
        weighted = weighted and given is not None and self._layer.layout == "grouped"
        if scales is not None:
            scales = _matrix(scales, "scales", self._tables[0])
            _refuse_gradients(rows, scales, given if weighted else None)
        elif torch.is_grad_enabled() and (rows.requires_grad or (weighted and given.requires_grad)):  # type: ignore[union-attr]
            return _Combine.apply(rows, self.weights if weighted else None, self, dtype, pending)
        sums = rows.new_empty(self.tokens, rows.shape[1], dtype=dtype)
        weights = self._tables[_WEIGHTS] if weighted else 0
        return self._transfer(True, sums, rows, pending, weights, (None, scales))

    def dispatch(self, tokens: Tensor, scales: Tensor | None = None, wait: bool = True) -> Any:  # noqa: ANN401
        """Sends the `tokens` to their experts. All ranks call this together.

        Returns this rank's rows, or with `wait=False` a Pending of them.

        `scales` has a row of float32 for each token, as float8 needs. The result is then a pair:
        the rows and their scales.
        """
        pending: Pending[Any] | None = None if wait else Pending(self._group, "moe.dispatch")
        result: Tensor | tuple[Tensor, Tensor]
        if scales is None:
            result = self._dispatch(tokens, pending)
        else:
            tokens = _matrix(tokens, "tokens", self.tokens)
            scales = _matrix(scales, "scales", self.tokens)
            _refuse_gradients(tokens, scales)
            rows, theirs = (each.new_empty(self.rows, each.shape[1]) for each in (tokens, scales))
            result = self._transfer(False, rows, tokens, pending, 0, (theirs, scales)), theirs
        if pending:
            pending._result = result
        return pending or result

    def combine(
        self,
        rows: Tensor,
        scales: Tensor | None = None,
        *,
        weighted: bool = True,
        dtype: torch.dtype | None = None,
        wait: bool = True,
    ) -> Any:  # noqa: ANN401
        """Brings the experts' `rows`, with any `scales`, back. All ranks call this together.

        Returns the sum of each token's rows, or with `wait=False` a Pending of them.

        Grouped rows are multiplied by their weights, unless `weighted` is false. Flat rows never
        are, since each stands for several experts. The sums have the `dtype` of the rows, or
        bfloat16 if that is float8.
        """
        pending: Pending[Any] | None = None if wait else Pending(self._group, "moe.combine")
        result = self._combine(rows, weighted, scales, dtype, pending)
        if pending:
            pending._result = result
        return pending or result

    # ---- One value for each choice ----

    def _slots(self) -> Tensor:
        return self._table(_SLOTS, torch.int32, self.rows, 1).long()

    def _values_to_rows(self, values: Tensor) -> Tensor:
        """From the shape of the route's choices to that of `experts`."""
        rows = self._dispatch(values.float())
        if self._layer.layout == "grouped":
            rows = rows.gather(1, self._slots())[:, 0]
        return rows.masked_fill(self.experts < 0, 0)

    def _values_to_tokens(self, values: Tensor) -> Tensor:
        """The other way. Each slot has one row, so the sums only add zeros."""
        rows = values.float().masked_fill(self.experts < 0, 0)
        if self._layer.layout == "grouped":
            rows = rows.new_zeros(self.rows, self.top).scatter(1, self._slots(), rows[:, None])
        return self._combine(rows, False)


def _refuse_gradients(*tensors: Tensor | None) -> None:
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors):
        raise ValueError("rows with scales have no gradients; detach them, or use torch.no_grad()")


class _Weights(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, _given: Tensor, routing: Routing) -> Tensor:  # noqa: ANN401
        context.routing = routing
        return routing.weights

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # noqa: ANN401
        return context.routing._values_to_tokens(gradient), None


class _Dispatch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, tokens: Tensor, routing: Routing, pending: Any) -> Tensor:  # noqa: ANN401
        context.routing = routing
        return routing._dispatch(tokens, pending)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # noqa: ANN401
        return context.routing._combine(gradient, False), None, None


class _Combine(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, rows: Tensor, weights: Tensor | None, *rest: Any) -> Tensor:  # noqa: ANN401
        routing, dtype, pending = rest
        context.routing, context.dtype = routing, rows.dtype
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weights)
        return routing._combine(rows, weights is not None, None, dtype, pending)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
        rows, weights = context.saved_tensors
        spread = context.routing._dispatch(gradient)
        # Under autocast, vecdot would round the terms to bfloat16.
        of_weights = None if rows is None else (spread.float() * rows.float()).sum(1)
        if weights is not None:
            spread = spread * weights[:, None]
        return spread.to(context.dtype), of_weights, None, None, None
