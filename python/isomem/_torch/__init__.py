"""The torch.distributed backend "isomem".

calls.py has each call once. backend.py hands them to torch 2.16 and later, and process_group.py to
older ones, and to groups whose size may change.
"""

from typing import Any

import torch

from _isomem_autoload import version_of

# Older ones let go of a Work that Python has made, or lack options that the calls read.
OLDEST_TORCH = (2, 11)
# From here on, a Backend written in Python can say that work is complete, and who sent a message.
_FIRST_WITH_BACKENDS = (2, 16)


def create(options: Any) -> object:  # noqa: ANN401
    version = version_of(torch)
    if version < OLDEST_TORCH:
        raise RuntimeError(
            f"the backend isomem needs torch {'.'.join(map(str, OLDEST_TORCH))} or later, and this "
            f"is {torch.__version__}; run: pip install --upgrade torch"
        )
    from .group import Group

    timeout = options.timeout.total_seconds()
    if getattr(options, "enable_reconfigure", False):
        from .reconfigure import ReconfigurableGroup

        return ReconfigurableGroup(options.store, options.group_rank, options.group_size, timeout)
    ranks = options.global_ranks_in_group or list(range(options.group_size))
    group = Group.meet(options.store, options.group_rank, ranks, timeout)
    if version < _FIRST_WITH_BACKENDS:
        from .process_group import ProcessGroup

        return ProcessGroup(options.store, group.rank, group.size).use(group)
    from .backend import Backend

    return Backend(options.store, group.rank, group.size).use(group)
