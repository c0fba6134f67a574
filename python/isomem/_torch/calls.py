"""torch.distributed's calls. Each checks its tensors, and starts the library's call on them."""

from datetime import timedelta
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.autograd import profiler

from .. import _native
from .._errors import Error
from . import monitored, sparse
from .group import Group
from .tensors import (
    Step,
    all_writable,
    apart,
    check_alike,
    check_equal,
    check_list,
    check_whole,
    chosen,
    combined,
    copies_to,
    equal_parts,
    only,
    parts_of,
    readable,
    reduction,
    split_parts,
    writable,
    write,
)
from .work import Work

Options = Any  # torch has a class for each call
_Self = TypeVar("_Self", bound="Calls")

# Coalesced calls copy tensors below this many bytes into one, to save rounds.
_SMALL = 64 << 10


class Calls:
    """The methods have the arguments of those of torch's Backend. Blocking ones give None."""

    _group: Group
    _no_group = "this process group has been destroyed or aborted"

    def use(self: _Self, group: Group) -> _Self:
        self._group, self._rank, self._size = group, group.rank, group.size
        return self

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name in ("_group", "_rank", "_size"):
            raise dist.DistBackendError(f"isomem: {self._no_group}")
        raise AttributeError(name)

    # ---- The group ----

    def getBackendName(self) -> str:
        return "isomem"

    def set_timeout(self, timeout: timedelta) -> None:
        self._group.timeout = timeout.total_seconds()

    def _get_sequence_number_for_group(self) -> int:
        return self._group.started

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at 0 on every rank."""

    def get_error(self) -> object:
        group = self.__dict__.get("_group")
        return c10d.ErrorType.COMM_ERROR if group and group.failure() else c10d.ErrorType.SUCCESS

    def shutdown(self) -> None:
        # Callbacks may still make calls while the group's work is finished.
        if group := self.__dict__.get("_group"):
            group.close()
        self.__dict__.pop("_group", None)

    def abort(self) -> None:
        if group := self.__dict__.pop("_group", None):
            group.fail("the process group was aborted")
            group.close()

    # ---- Finishing ----

    def _conclude(
        self,
        call: str,
        request: _native.Request,
        options: Options,
        result: list[Tensor],
        steps: list[Step],
    ) -> Work | None:
        """`request` is the call's last. A team's collectives complete in order."""
        group = self._group
        if options.asyncOp:
            return Work(group, call, request, result, steps, options, group.started)
        if profiler._is_profiler_enabled:
            with profiler.record_function(f"isomem:{call}"):
                group.finish(request, call, options, group.started)
        else:
            group.finish(request, call, options, group.started)
        for step in steps:
            step()
        return None

    def _check_rank(self, rank: int) -> int:
        if not 0 <= rank < self._size:
            raise ValueError(f"rank {rank} is not in a group of {self._size}")
        return rank

    # ---- Collectives ----

    def barrier(self, options: Options) -> Work | None:
        request = self._group.start("barrier", _native.Team.barrier, None)
        # As in gloo, earlier collectives are then complete, with their copies and callbacks.
        steps: list[Step] = list(self._group.unsettled.values())
        return self._conclude("barrier", request, options, [], steps)

    def monitored_barrier(self, options: Options, wait_all_ranks: bool = False) -> None:
        monitored.barrier(self._group, options, wait_all_ranks)

    def broadcast(self, tensors: list[Tensor], options: Options) -> Work | None:
        steps: list[Step] = []
        root = self._check_rank(options.rootRank)
        own = tensors[0] if len(tensors) == 1 else chosen(tensors, options.rootTensor)
        data = readable(own) if root == self._rank else writable(own, steps)
        if len(tensors) > 1:
            steps += copies_to(tensors, own)
        at = data.data_ptr()
        request = self._group.start(
            "broadcast", _native.Team.broadcast, data, at, at, data.nbytes, root
        )
        return self._conclude("broadcast", request, options, tensors, steps)

    def _allreduce(self, tensor: Tensor, op: dist.ReduceOp, steps: list[Step]) -> _native.Request:
        if not tensor.is_contiguous():
            if tensor.is_sparse and op == dist.ReduceOp.SUM:
                return sparse.allreduce(self._group, tensor, steps)
            tensor = writable(tensor, steps)
        at, codes = tensor.data_ptr(), reduction(tensor, op)
        return self._group.start(
            "all_reduce", _native.Team.allreduce, tensor, at, at, tensor.numel(), *codes
        )

    def allreduce(self, tensors: list[Tensor], options: Options) -> Work | None:
        steps: list[Step] = []
        op = options.reduceOp
        if len(tensors) == 1:
            request = self._allreduce(tensors[0], op, steps)
        else:
            request = self._allreduce(ours := combined(tensors, op), op, steps)
            steps += copies_to(tensors, ours)
        return self._conclude("all_reduce", request, options, tensors, steps)

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: list[Tensor], options: Options) -> Work | None:
        steps: list[Step] = []
        separate: list[Tensor] = []
        small: dict[torch.dtype, list[Tensor]] = {}
        for tensor in tensors:
            reduction(tensor, options.reduceOp)
            joins = tensor.layout is torch.strided and tensor.nbytes < _SMALL
            (small.setdefault(tensor.dtype, []) if joins else separate).append(tensor)
        for members in small.values():
            separate.append(joined := torch.cat([t.detach().reshape(-1) for t in members]))
            for tensor, part in zip(
                members, joined.split([t.numel() for t in members]), strict=True
            ):
                steps.append(partial(write, tensor, part.view(tensor.shape)))
        requests = [self._allreduce(tensor, options.reduceOp, steps) for tensor in separate]
        return self._conclude_all("all_reduce_coalesced", requests, options, tensors, steps)

    def _conclude_all(
        self,
        call: str,
        requests: list[_native.Request],
        options: Options,
        result: list[Tensor],
        steps: list[Step],
    ) -> Work | None:
        if not requests:
            raise ValueError(f"{call} needs at least one tensor")
        # Waiting for a request that is over lets go of its tensors.
        steps += [partial(request.wait, 0) for request in requests[:-1]]
        return self._conclude(call, requests[-1], options, result, steps)

    def reduce(self, tensors: list[Tensor], options: Options) -> Work | None:
        steps: list[Step] = []
        root = self._check_rank(options.rootRank)
        data = writable(only(tensors), steps) if root == self._rank else readable(only(tensors))
        at, codes = data.data_ptr(), reduction(data, options.reduceOp)
        request = self._group.start(
            "reduce", _native.Team.reduce, data, at, at, data.numel(), *codes, root
        )
        return self._conclude("reduce", request, options, tensors, steps)

    def _into_whole(self, whole: Tensor, own: Tensor, steps: list[Step]) -> tuple[object, ...]:
        """The arguments of a gather or an allgather."""
        check_whole(whole, own, self._size)
        dest, source = writable(whole, steps), readable(own)
        at, size = dest.data_ptr(), source.nbytes
        source = apart(source, [dest], source.data_ptr() == at + self._rank * size)
        return (dest, source), at, source.data_ptr(), size, None

    def _into_list(self, parts: list[Tensor], own: Tensor, steps: list[Step]) -> tuple[object, ...]:
        check_list(parts, own, self._rank, self._size)
        dests, source = all_writable(parts, steps), readable(own)
        source = apart(source, dests, source.data_ptr() == dests[self._rank].data_ptr())
        base, table = parts_of(dests)
        return (dests, source), base, source.data_ptr(), 0, table

    def _allgather(self, arguments: tuple[object, ...]) -> _native.Request:
        return self._group.start("all_gather", _native.Team.allgather, *arguments)

    def all_gather_single(self, output: Tensor, own: Tensor, options: Options) -> Work | None:
        steps: list[Step] = []
        request = self._allgather(self._into_whole(output, own, steps))
        return self._conclude("all_gather", request, options, [output], steps)

    def allgather(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        if len(inputs) != 1 or len(outputs) != 1:
            return self._allgather_several(outputs, inputs, options)
        request = self._allgather(self._into_list(outputs[0], inputs[0], steps))
        return self._conclude("all_gather", request, options, outputs[0], steps)

    def _allgather_several(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Options
    ) -> Work | None:
        """Each input has a list of outputs, which gets all inputs of rank 0, then of rank 1."""
        count = len(inputs) * self._size
        if len(outputs) != len(inputs) or any(len(parts) != count for parts in outputs):
            raise ValueError(f"{len(inputs)} inputs need as many lists of {count} outputs each")
        result = [tensor for parts in outputs for tensor in parts]
        check_alike(inputs + result)
        own = torch.stack([readable(tensor).detach() for tensor in inputs])
        whole = own.new_empty(count, *own.shape[1:])
        steps: list[Step] = [
            partial(write, *pair) for parts in outputs for pair in zip(parts, whole, strict=True)
        ]
        request = self._allgather(self._into_whole(whole, own, steps))
        return self._conclude("all_gather", request, options, result, steps)

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        calls = [self._into_whole(*pair, steps) for pair in zip(outputs, inputs, strict=True)]
        requests = list(map(self._allgather, calls))
        return self._conclude_all("all_gather_coalesced", requests, options, outputs, steps)

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Options
    ) -> Work | None:
        """`outputs` has a list for each rank, which is like that rank's `inputs`."""
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            raise ValueError(f"each list of outputs must have {len(inputs)} tensors, as inputs has")
        steps: list[Step] = []
        calls = [
            self._into_list([of_rank[i] for of_rank in outputs], own, steps)
            for i, own in enumerate(inputs)
        ]
        requests = list(map(self._allgather, calls))
        result = [tensor for of_rank in outputs for tensor in of_rank]
        return self._conclude_all("all_gather_coalesced", requests, options, result, steps)

    def gather(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        root, own = self._check_rank(options.rootRank), readable(only(inputs))
        if root == self._rank:
            check_equal(outputs[0], "gather")
            arguments = self._into_list(outputs[0], own, steps)
        else:
            arguments = own, 0, own.data_ptr(), 0, equal_parts(own.nbytes, self._size)
        request = self._group.start("gather", _native.Team.gather, *arguments, root)
        return self._conclude("gather", request, options, outputs[0] if outputs else [], steps)

    def gather_single(self, output: Tensor, own: Tensor, options: Options) -> Work | None:
        steps: list[Step] = []
        root, own = self._check_rank(options.rootRank), readable(own)
        if root == self._rank:
            arguments = self._into_whole(output, own, steps)
        else:
            arguments = own, 0, own.data_ptr(), own.nbytes, None
        request = self._group.start("gather", _native.Team.gather, *arguments, root)
        return self._conclude("gather", request, options, [output], steps)

    def scatter(
        self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        root, dest = self._check_rank(options.rootRank), writable(only(outputs), steps)
        sources: list[Tensor] = []
        base, table = 0, equal_parts(dest.nbytes, self._size)
        if root == self._rank:
            check_equal(inputs[0], "scatter")
            check_list(inputs[0], dest, root, self._size)
            sources = [apart(readable(part), [dest]) for part in inputs[0]]
            base, table = parts_of(sources)
        arguments = (dest, sources), dest.data_ptr(), base, 0, table, root
        request = self._group.start("scatter", _native.Team.scatter, *arguments)
        return self._conclude("scatter", request, options, outputs, steps)

    def _from_whole(
        self, own: Tensor, whole: Tensor, op: dist.ReduceOp, steps: list[Step]
    ) -> tuple[object, ...]:
        """The arguments of a reduce-scatter."""
        check_whole(whole, own, self._size)
        dest, source = writable(own, steps), readable(whole)
        at = dest.data_ptr()
        source = apart(source, [dest], at == source.data_ptr() + self._rank * dest.nbytes)
        return (dest, source), at, source.data_ptr(), dest.numel(), None, *reduction(dest, op)

    def _reduce_scatter(self, arguments: tuple[object, ...]) -> _native.Request:
        return self._group.start("reduce_scatter", _native.Team.reduce_scatter, *arguments)

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, options: Options) -> Work | None:
        steps: list[Step] = []
        request = self._reduce_scatter(self._from_whole(output, whole, options.reduceOp, steps))
        return self._conclude("reduce_scatter", request, options, [output], steps)

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        pairs = zip(outputs, inputs, strict=True)
        calls = [self._from_whole(*pair, options.reduceOp, steps) for pair in pairs]
        requests = list(map(self._reduce_scatter, calls))
        return self._conclude_all("reduce_scatter_coalesced", requests, options, outputs, steps)

    def reduce_scatter(
        self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Options
    ) -> Work | None:
        steps: list[Step] = []
        dest = writable(only(outputs), steps)
        check_list(inputs[0], dest, self._rank, self._size)
        # Parts are counted in elements, so separate tensors need not line up.
        source = torch.cat([readable(part).detach().view(-1) for part in inputs[0]])
        counts = [part.numel() for part in inputs[0]]
        table = list(zip(accumulate(counts, initial=0), counts, strict=False))
        codes = reduction(dest, options.reduceOp)
        request = self._reduce_scatter(
            ((dest, source), dest.data_ptr(), source.data_ptr(), 0, table, *codes)
        )
        return self._conclude("reduce_scatter", request, options, outputs, steps)

    def all_to_all_single(
        self,
        output: Tensor,
        given: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        options: Options,
    ) -> Work | None:
        steps: list[Step] = []
        dest = writable(output, steps)
        source = apart(readable(given), [dest])
        # Always with tables, since ranks that give no splits may meet ranks that do.
        to = split_parts(dest, output_splits, self._size, "output")
        of = split_parts(source, input_splits, self._size, "input")
        arguments = (dest, source), dest.data_ptr(), source.data_ptr(), 0, to, of
        request = self._group.start("all_to_all", _native.Team.alltoall, *arguments)
        return self._conclude("all_to_all", request, options, [output], steps)

    def alltoall(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Options
    ) -> Work | None:
        if len(inputs) != self._size:
            raise ValueError(
                f"the list has {len(inputs)} tensors, and the group {self._size} ranks"
            )
        check_list(outputs, inputs[self._rank], self._rank, self._size)
        steps: list[Step] = []
        dests = all_writable(outputs, steps)
        sources = [apart(readable(part), dests) for part in inputs]
        (dest, to), (source, of) = parts_of(dests), parts_of(sources)
        arguments = (dests, sources), dest, source, 0, to, of
        request = self._group.start("all_to_all", _native.Team.alltoall, *arguments)
        return self._conclude("all_to_all", request, options, outputs, steps)

    # ---- Messages ----

    def _message(self, call: str, tensors: list[Tensor], peer: int | None, tag: int) -> Work:
        if tag < 0:
            raise ValueError(f"the tag {tag} is negative")
        group = self._group
        steps: list[Step] = []
        if call == "send":
            start, data = group.messages.send, readable(only(tensors))
        else:
            start, data = group.messages.recv, writable(only(tensors), steps)
            group.retire_complete()
        pe = -1 if peer is None else self._check_rank(peer)
        try:
            request = start(data, data.data_ptr(), data.nbytes, pe, tag)
        except Error as error:
            raise group.error(error, call, peer) from None
        return Work(group, call, request, tensors, steps, None, 0, peer)

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self._message("send", tensors, peer, tag)

    def recv(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self._message("recv", tensors, peer, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self._message("recv", tensors, None, tag)
