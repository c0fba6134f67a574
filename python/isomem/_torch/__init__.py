"""The torch.distributed backend "isomem"."""

import os
import re

import torch
import torch.distributed as dist

# Before it, a backend written in Python cannot say that work is complete, or who sent a message.
OLDEST_TORCH = (2, 16)


def register() -> None:
    version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
    if version < OLDEST_TORCH:
        raise RuntimeError(
            f"the backend isomem needs torch {'.'.join(map(str, OLDEST_TORCH))} or later, and this "
            f"is {torch.__version__}; run: pip install --upgrade torch"
        )
    from .backend import create

    dist.Backend.register_backend("isomem", create, extended_api=True, devices=["cpu"])
    # torch's flight recorder is a quarter of a small call, so it runs only if it is asked for.
    if not any(name.startswith(("TORCH_FR_", "TORCH_NCCL_TRACE_")) for name in os.environ):
        unrecorded: set[str] = getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set())
        unrecorded.add("isomem")
