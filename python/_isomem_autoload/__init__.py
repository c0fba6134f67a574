"""Tells torch the name "isomem".

`import torch` runs this in every program, so it stands outside the package, loads no library, and
never raises. The package is imported only when a group is made.
"""

import re
from types import ModuleType
from typing import Any


def version_of(module: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", module.__version__)[:2]))


def _create(options: object, _backend_options: object) -> object:
    from isomem._torch import create

    return create(options)


class _Plugins(dict[str, Any]):
    """Before 2.16, torch gives "cpu:gloo" no default backend if `keys()` names any plugin."""

    def keys(self) -> Any:  # noqa: ANN401
        return [name for name in self if name != "ISOMEM"]


def register() -> None:
    import torch
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "ISOMEM"):
        return
    dist.Backend.register_backend("isomem", _create, extended_api=True, devices=["cpu"])
    if version_of(torch) < (2, 16):
        dist.Backend._plugins = _Plugins(dist.Backend._plugins)
