"""Runs the checks of the named modules under torchrun. Nothing here imports isomem."""

import importlib
import sys
import warnings

import torch.distributed as dist
from checks import run_checks

warnings.simplefilter("ignore", FutureWarning)
dist.init_process_group("isomem")
for name in sys.argv[1:]:
    importlib.import_module(name)
run_checks(dist.get_rank())
dist.destroy_process_group()
