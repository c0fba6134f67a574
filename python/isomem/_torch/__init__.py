"""The torch.distributed backend "isomem"."""

import re

import torch
import torch.distributed as dist

OLDEST_TORCH = (2, 14)


def register() -> None:
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if version < OLDEST_TORCH:
        raise RuntimeError(
            f"the backend isomem needs torch {'.'.join(map(str, OLDEST_TORCH))} or later, and this "
            f"is {torch.__version__}; run: pip install --upgrade torch"
        )
    from .backend import create

    dist.Backend.register_backend("isomem", create, extended_api=True, devices=["cpu"])
