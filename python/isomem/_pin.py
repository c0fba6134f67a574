"""Keeps torch from moving a tensor's storage, which would leave a region on freed memory."""

import contextlib
import os
import threading
import weakref
from typing import NoReturn

import torch

# share_memory_() and the queues of torch.multiprocessing end in one of these methods.
_BY_FD, _BY_NAME = "_share_fd_cpu_", "_share_filename_cpu_"
_MOVERS = {"resize_", _BY_FD, _BY_NAME}

# Each pinned storage has a token for each of its pins.
_tokens: dict[torch.UntypedStorage, set[object]] = {}
# The garbage collector may end a pin in a thread that holds this.
_lock = threading.RLock()


def _refuse(*_: object) -> NoReturn:
    raise RuntimeError(
        "this would move a tensor that is registered with an isomem endpoint, while peers still "
        "reach its old memory; share or resize it before register(), or use a clone() of it"
    )


def _movers_of(storage: torch.UntypedStorage) -> set[str]:
    """A shared storage stays in place only if it is shared again in the same way."""
    if storage.device.type != "cpu" or not storage.is_shared():
        return _MOVERS
    try:
        storage._get_shared_fd()
    except RuntimeError:
        return _MOVERS - {_BY_NAME}
    return _MOVERS - {_BY_FD}


def _release(storage: torch.UntypedStorage) -> None:
    for name in _MOVERS:
        vars(storage).pop(name, None)
    _tokens.pop(storage, None)


def _unpin(storage: torch.UntypedStorage, token: object) -> None:
    with _lock:
        tokens = _tokens.get(storage, set())
        tokens.discard(token)
        if not tokens:
            _release(storage)


def _unpin_all() -> None:
    """No peer reaches a forked child's copy, and a DataLoader's worker may have to send it."""
    global _lock
    _lock = threading.RLock()
    for storage in list(_tokens):
        _release(storage)


os.register_at_fork(after_in_child=_unpin_all)


class Pin:
    """While any pin of a storage lives, the methods that would move it raise an error."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        token = object()
        weakref.finalize(self, _unpin, storage, token).atexit = False
        with _lock:
            _tokens.setdefault(storage, set()).add(token)
            vars(storage).update(dict.fromkeys(_movers_of(storage), _refuse))
        if storage.device.type == "cpu":
            # Tensor.resize_() calls no such method, but respects what NumPy has seen, if installed.
            with contextlib.suppress(RuntimeError):
                torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
