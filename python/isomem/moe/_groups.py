"""The team behind a process group. A group of another backend gets a team of the same ranks."""

import weakref

import torch
import torch.distributed as dist

from .._torch.calls import Calls
from .._torch.group import Group

_companions: "weakref.WeakKeyDictionary[dist.ProcessGroup, Group]" = weakref.WeakKeyDictionary()


def group_of(given: dist.ProcessGroup | None) -> Group:
    """Collective, the first time that it is asked for a group of another backend."""
    group = dist.distributed_c10d._get_default_group() if given is None else given
    if not isinstance(group, dist.ProcessGroup):
        raise ValueError(f"group is {group!r}; give a process group that this rank is a member of")
    cpu = torch.device("cpu")
    backend = group
    if not isinstance(group, Calls) and cpu in group._device_types:
        backend = group._get_backend(cpu)
    if isinstance(backend, Calls):
        return backend._group
    if group not in _companions:
        store = dist.PrefixStore("isomem.moe", group.get_group_store())
        limit = getattr(getattr(backend, "options", None), "_timeout", dist.default_pg_timeout)
        ranks = dist.get_process_group_ranks(group)
        _companions[group] = Group.meet(store, group.rank(), ranks, limit.total_seconds())
        weakref.finalize(group, _companions[group].close).atexit = False
    return _companions[group]
