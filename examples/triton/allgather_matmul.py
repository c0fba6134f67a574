"""C = allgather(A) @ B in one Triton kernel, which starts on each tile of A as it arrives.

Each PE has some rows of A, and its own B. With GPUs, or on a laptop:

    oshrun -np 4 python allgather_matmul.py
    TRITON_INTERPRET=1 oshrun -np 4 python allgather_matmul.py
"""

# mypy: allow-untyped-decorators

import sys

import torch
import triton
import triton.language as tl

import isomem
import isomem.triton as shmem

TILES, TILE_ROWS, K, N, STEPS = 3, 32, 128, 64, 2


@triton.jit
def allgather_matmul(
    job: tl.tensor,
    own: tl.tensor,
    gathered: tl.tensor,
    flags: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    step: tl.tensor,
    ROWS: tl.constexpr,
    K: tl.constexpr,
    N: tl.constexpr,
) -> None:
    """Program t sends this PE's tile t to all, and multiplies every PE's tile t."""
    me, npes = shmem.my_pe(job), shmem.n_pes(job)
    tile, tiles = tl.program_id(0), tl.num_programs(0)
    in_a = tl.arange(0, ROWS)[:, None] * K + tl.arange(0, K)[None, :]
    in_b = tl.arange(0, K)[:, None] * N + tl.arange(0, N)[None, :]
    in_c = tl.arange(0, ROWS)[:, None] * N + tl.arange(0, N)[None, :]

    values = tl.load(own + tile * ROWS * K + in_a)
    place = me * tiles + tile
    for i in range(npes):
        pe = (me + i) % npes
        shmem.store(job, gathered + place * ROWS * K + in_a, values, pe)
        shmem.signal(job, flags + place, step, pe)

    # In the order in which the others send to this PE.
    weights = tl.load(b + in_b)
    for i in range(npes):
        place = (me + npes - i) % npes * tiles + tile
        shmem.wait_until(job, flags + place, "==", step)
        product = tl.dot(tl.load(gathered + place * ROWS * K + in_a), weights)
        tl.store(c + place * ROWS * N + in_c, product)

    # Nobody may send the next step's tile while this one is still being read.
    shmem.barrier(job, tile)


def matrix(rows: int, columns: int, seed: int) -> torch.Tensor:
    """Of small integers, so that every product is exact."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-4, 5, (rows, columns), generator=generator).half()


def main() -> int:
    isomem.init()
    me, npes, rows = isomem.my_pe(), isomem.n_pes(), TILES * TILE_ROWS
    job = shmem.view()
    gathered = shmem.zeros((npes * rows, K), "float16")
    flags = shmem.zeros(npes * TILES, "int64")
    b = matrix(K, N, seed=1000 + me)
    c = torch.empty(npes * rows, N, device=job.device)
    right = True
    for step in range(1, STEPS + 1):
        a = matrix(npes * rows, K, seed=step)
        own = a[me * rows : (me + 1) * rows].to(job.device)
        allgather_matmul[(TILES,)](
            job, own, gathered, flags, b.to(job.device), c, step, TILE_ROWS, K, N
        )
        right &= torch.equal(c.cpu(), a.float() @ b.float())
    print(f"[{'SUCCESS' if right else 'FAILED'}] PE {me} of {npes}, on {job.device}")
    isomem.finalize()
    return not right


if __name__ == "__main__":
    sys.exit(main())
