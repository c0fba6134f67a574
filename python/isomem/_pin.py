"""Keeps torch from moving a tensor's storage, which would leave a region on freed memory."""

import contextlib
import weakref
from typing import NoReturn

import torch

# share_memory_() and the queues of torch.multiprocessing end in one of these methods.
_SHARERS = ("_share_fd_cpu_", "_share_filename_cpu_")


def _refuse(*_: object) -> NoReturn:
    raise RuntimeError(
        "this would move a tensor that is registered with an isomem endpoint, while peers still "
        "reach its old memory; share or resize it before register(), or use a clone() of it"
    )


class Pin:
    """While it lives, the methods that would move the storage raise an error."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self._storage = storage
        self._movers = ("resize_",) if storage.is_shared() else ("resize_", *_SHARERS)
        vars(storage).update(dict.fromkeys(self._movers, _refuse))
        if storage.device.type == "cpu":
            # Tensor.resize_() calls no such method, but respects what NumPy has seen, if installed.
            with contextlib.suppress(RuntimeError):
                torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()

    def __del__(self) -> None:
        for name in self._movers:
            vars(self._storage).pop(name, None)


_pins: weakref.WeakValueDictionary[int, Pin] = weakref.WeakValueDictionary()


def pin(tensor: torch.Tensor) -> Pin:
    """All regions of one storage share a pin."""
    storage = tensor.untyped_storage()
    found = _pins.get(id(storage))
    if not found:
        found = _pins[id(storage)] = Pin(storage)
    return found
