"""The calls as a Backend, which torch 2.16 and later put behind a ProcessGroup of their own."""

import os
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from .calls import Calls, Options
from .group import Group
from .work import Work


class Backend(Calls, c10d.Backend):  # type: ignore[misc]
    supports_splitting = True
    supports_shrinking = True

    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        c10d.Backend.__init__(self, rank, size)
        self._store = store

    @property
    def options(self) -> Options:
        return c10d.Backend.Options("isomem", timedelta(seconds=self._group.timeout))

    def perform_nocolor_split(self, _device: torch.device) -> None:
        """Only a group's members take part in making it."""

    def split(self, store: dist.Store, ranks: list[int], options: Options) -> "Backend | None":
        return self._among(store, ranks, options) if self._rank in ranks else None

    def shrink(self, excluded: list[int], _flags: int, options: Options) -> "Backend":
        ranks = [rank for rank in range(self._size) if rank not in excluded]
        store = dist.PrefixStore(f"without {excluded}", self._store)
        backend = self._among(store, ranks, options)
        # torch now destroys this group, and with the default group all others.
        self._group.give_up(with_all_others=self._is_default())
        return backend

    def _is_default(self) -> bool:
        default, cpu = dist.distributed_c10d._get_default_group(), torch.device("cpu")
        return cpu in default._device_types and default._get_backend(cpu) is self

    def _among(self, store: dist.Store, ranks: list[int], options: Options) -> "Backend":
        timeout = options._timeout.total_seconds() if options else self._group.timeout
        names = [self._group.ranks[rank] for rank in ranks]
        group = Group.meet(store, ranks.index(self._rank), names, timeout)
        return Backend(store, group.rank, group.size).use(group)


def _pass_on(name: str) -> None:
    """torch hands out a wrapper of our Work, which passes on all methods but these two."""
    theirs: Callable[[dist.Work], object] = getattr(dist.Work, name)

    def method(wrapper: dist.Work) -> object:
        work = Work.inside(wrapper)
        return getattr(work, name)() if work else theirs(wrapper)

    setattr(dist.Work, name, method)


_pass_on("is_success")
_pass_on("exception")

# torch's flight recorder is over a third of a small call, so it runs only if it is asked for.
if not any(name.startswith(("TORCH_FR_", "TORCH_NCCL_TRACE_")) for name in os.environ):
    _unrecorded: set[str] = getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set())
    _unrecorded.add("isomem")
