"""What the examples share: timing several ways of doing the same work, in turns."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist

ALONE = "one process"


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    yield
    torch.set_num_threads(before)


def median_seconds(
    ways: dict[str, Callable[[], object]], rounds: int, gloo: dist.ProcessGroup
) -> dict[str, float]:
    """The time of each on the slowest rank. Only rank 0 runs ALONE, with the threads of all."""
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + rounds):
        for name, run in ways.items():
            dist.barrier()
            start = time.perf_counter()
            if name != ALONE:
                run()
            elif dist.get_rank() == 0:
                with threads(torch.get_num_threads() * dist.get_world_size()):
                    run()
            seconds = torch.tensor(time.perf_counter() - start)
            dist.all_reduce(seconds, dist.ReduceOp.MAX, gloo)
            samples[name].append(seconds.item())
    # The first round only warms up.
    return {name: statistics.median(times[1:]) for name, times in samples.items()}
