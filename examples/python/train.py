"""Data-parallel training on isomem, beside gloo.

torchrun --nproc-per-node 2 train.py
"""

import argparse
import copy
import sys
from functools import partial

import torch
import torch.distributed as dist
from timing import ALONE, median_seconds
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

WIDTH, LAYERS, ROWS_PER_RANK = 1024, 6, 64
SILENT = "no communication"


def train(model: nn.Module, batches: Tensor) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch.flip(1)).backward()
        optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2, help="in each round")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()

    dist.init_process_group("isomem")
    gloo = dist.new_group(backend="gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU()) for _ in range(LAYERS))
    )
    batches = torch.randn(args.steps, ranks * ROWS_PER_RANK, WIDTH)
    models = {
        name: DistributedDataParallel(copy.deepcopy(model), process_group=group)
        for name, group in {"isomem": None, "gloo": gloo, SILENT: None}.items()
    }
    models[SILENT].register_comm_hook(None, noop_hook)

    ours = batches.chunk(ranks, dim=1)[rank]
    ways = {name: partial(train, parallel, ours) for name, parallel in models.items()}
    seconds = median_seconds({**ways, ALONE: partial(train, model, batches)}, args.rounds, gloo)

    pairs = zip(models["isomem"].parameters(), models["gloo"].parameters(), strict=True)
    difference = max((one - other).abs().max().item() for one, other in pairs)
    dist.destroy_process_group()
    if rank == 0:
        for name, time in seconds.items():
            extra = (time - seconds[SILENT]) / args.steps * 1e3
            note = f", {extra:.1f} of them communication" if name in ("isomem", "gloo") else ""
            print(f"{name:17}{time / args.steps * 1e3:7.1f} ms a step{note}")
    # With more than two ranks, the backends add in different orders.
    if not difference <= (1e-6 if ranks > 2 else 0):
        sys.exit(f"[FAILED] The weights differ from gloo's by {difference:g}")
    if rank == 0:
        print(f"[SUCCESS] The weights differ from gloo's by {difference:g}")


if __name__ == "__main__":
    main()
