"""torch.distributed's calls. Each checks its tensors, and starts the library's call on them."""

from datetime import timedelta
from functools import partial
from itertools import accumulate
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from .. import _native
from .._errors import Error
from . import monitored, sparse
from .group import Group, World, seconds_of
from .tensors import (
    apart,
    check_equal,
    check_list,
    check_whole,
    equal_parts,
    only,
    parts_of,
    readable,
    reduction,
    split_parts,
    writable,
)
from .work import Step, Work, run_steps

Options = Any  # torch has a class for each call

# Coalesced calls copy tensors below this many bytes into one, to save rounds.
_SMALL = 64 << 10

_default_world: World | None = None


def create(options: Options, _backend_options: object) -> "Backend":
    global _default_world
    ranks, timeout = options.global_ranks_in_group, options.timeout.total_seconds()
    if ranks and _default_world:
        return Backend(Group(_default_world, ranks, options.group_id, timeout), False)
    pes = list(range(options.group_size))
    world = World(options.store, options.group_rank, ranks or pes, timeout)
    if not ranks and not dist.is_initialized():
        _default_world = world
    return Backend(Group(world, pes, options.group_id, timeout), True)


class Backend(c10d.Backend):  # type: ignore[misc]
    def __init__(self, group: Group, owns_world: bool) -> None:
        super().__init__(group.rank, group.size)
        self._group = group
        self._owns_world = owns_world
        self._unfinished: list[Work] = []
        self._rank, self._size = group.rank, group.size

    def __getattr__(self, name: str) -> object:
        if name == "_group":
            raise dist.DistBackendError("isomem: this process group has been destroyed or aborted")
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

    @property
    def options(self) -> Options:
        return c10d.Backend.Options("isomem", timedelta(seconds=self._group.timeout))

    @property
    def supports_splitting(self) -> bool:
        return True

    def perform_nocolor_split(self, _device: torch.device) -> None:
        """Only a group's members take part in making it."""

    def split(self, _store: dist.Store, ranks: list[int], options: Options) -> "Backend | None":
        if self._rank not in ranks:
            return None
        pes = [self._group.pes[rank] for rank in ranks]
        timeout = options._timeout.total_seconds()
        return Backend(Group(self._group.world, pes, options.group_name, timeout), False)

    def shutdown(self) -> None:
        global _default_world
        group: Group | None = self.__dict__.pop("_group", None)
        if group is None:
            return
        group.world.closed_groups[group.name] = group.started
        if self._owns_world:
            if group.world is _default_world:
                _default_world = None
            group.world.close(drain=True)

    def abort(self) -> None:
        if group := self.__dict__.get("_group"):
            group.aborted = True
            if self._owns_world:
                group.world.instance.interrupt("the process group was aborted")
        self.shutdown()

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
            group.latest = request
            work = Work(group, call, request, result, steps, options, group.started)
            if steps:
                # The steps run even if nobody waits.
                self._unfinished.append(work)
                work.get_future().add_done_callback(lambda _: self._unfinished.remove(work))
            return work
        group.finish(request, call, options, group.started)
        if steps:
            run_steps(steps)
        return None

    def _check_rank(self, rank: int) -> int:
        if not 0 <= rank < self._size:
            raise ValueError(f"rank {rank} is not in a group of {self._size}")
        return rank

    # ---- Collectives ----

    def barrier(self, options: Options) -> Work | None:
        request = self._group.start("barrier", _native.Team.barrier, None)
        # As in gloo, earlier collectives are then complete, with their copies to strided tensors.
        steps: list[Step] = [work.wait for work in self._unfinished[:]]
        return self._conclude("barrier", request, options, [], steps)

    def monitored_barrier(self, options: Options, wait_all_ranks: bool = False) -> None:
        monitored.barrier(self._group, seconds_of(options), wait_all_ranks)

    def broadcast(self, tensors: list[Tensor], options: Options) -> Work | None:
        steps: list[Step] = []
        root = self._check_rank(options.rootRank)
        data = readable(only(tensors)) if root == self._rank else writable(only(tensors), steps)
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
        request = self._allreduce(only(tensors), options.reduceOp, steps)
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
                steps.append(partial(tensor.copy_, part.view(tensor.shape)))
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
        dests, source = [writable(part, steps) for part in parts], readable(own)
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
        request = self._allgather(self._into_list(outputs[0], only(inputs), steps))
        return self._conclude("all_gather", request, options, outputs[0], steps)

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
        dests = [writable(part, steps) for part in outputs]
        sources = [apart(readable(part), dests) for part in inputs]
        (dest, to), (source, of) = parts_of(dests), parts_of(sources)
        arguments = (dests, sources), dest, source, 0, to, of
        request = self._group.start("all_to_all", _native.Team.alltoall, *arguments)
        return self._conclude("all_to_all", request, options, outputs, steps)

    # ---- Messages ----

    def _message(self, call: str, tensors: list[Tensor], peer: int | None, tag: int) -> Work:
        if not 0 <= tag < monitored.TAG:
            raise ValueError(f"the tag {tag} is not from 0 to {monitored.TAG - 1}")
        group = self._group
        steps: list[Step] = []
        if call == "send":
            start, data = group.team.send, readable(only(tensors))
        else:
            start, data = group.team.recv, writable(only(tensors), steps)
        pe = -1 if peer is None else self._check_rank(peer)
        try:
            request = start(data, data.data_ptr(), data.nbytes, pe, tag)
        except Error as error:
            raise group.error(error, call) from None
        return Work(group, call, request, tensors, steps, None, 0, peer)

    def send(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self._message("send", tensors, peer, tag)

    def recv(self, tensors: list[Tensor], peer: int, tag: int) -> Work:
        return self._message("recv", tensors, peer, tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self._message("recv", tensors, None, tag)
