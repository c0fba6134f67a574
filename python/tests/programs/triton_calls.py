"""Every call of isomem.triton. With an argument, it only compiles them for that GPU."""

import sys
from pathlib import Path
from unittest import TestCase

import torch
import triton
import triton.language as tl

import isomem
import isomem.triton as shmem


@triton.jit
def each_call(job, data, words, got):
    me, npes = shmem.my_pe(job), shmem.n_pes(job)
    pe = me ^ 1
    if not shmem.is_mapped(job, pe):
        pe = me
    at = tl.arange(0, 1024)
    shmem.store(job, data + at, me + at.to(tl.float32), pe, mask=at < 1008)
    tl.store(got, shmem.atomic_add(job, words, 12, pe))
    tl.store(got + 1, shmem.atomic_or(job, words, 3, pe))
    tl.store(got + 2, shmem.atomic_and(job, words, 6, pe))
    tl.store(got + 3, shmem.atomic_xor(job, words, 3, pe))
    tl.store(got + 4, shmem.atomic_compare_swap(job, words, 5, 8, pe))
    tl.store(got + 5, shmem.atomic_max(job, words, 20, pe))
    tl.store(got + 6, shmem.atomic_min(job, words, 9, pe))
    tl.store(got + 7, shmem.atomic_swap(job, words, 1, pe))
    shmem.signal(job, words + 1, 2, pe, "add")
    shmem.signal(job, words + 1, 3, pe, "add")
    tl.store(got + 8, shmem.wait_until(job, words + 1, ">", 4))
    shmem.wait_until(job, words + 1, "!=", 0)
    shmem.wait_until(job, words + 1, "<", 6)
    shmem.wait_until(job, words + 1, "<=", 5)
    shmem.barrier(job)
    tl.store(got + 9, tl.sum(shmem.load(job, data + at, pe, mask=at < 16, other=0)).to(tl.int64))
    tl.store(got + 10, tl.load(shmem.ptr(job, words, pe)) + npes)
    tl.store(got + 11, pe)


@triton.jit
def mistake(job, words, number: tl.constexpr):
    if number == 0:
        shmem.store(job, words, 1, 9)
    elif number == 1:
        shmem.wait_until(job, words, "==", 7)
    elif number == 2:
        shmem.barrier(job, 256)
    else:
        shmem.barrier(job)


def run():
    isomem.init()
    me, npes = isomem.my_pe(), isomem.n_pes()
    job, data, words = (
        shmem.view(),
        isomem.zeros(1040, device=shmem.DEVICE)[16:],
        shmem.zeros(2, "int64"),
    )
    got = torch.zeros(12, dtype=torch.int64, device=job.device)
    each_call[(1,)](job, data, words, got)
    pe = me ^ 1 if me ^ 1 < npes else me
    assert got.tolist() == [0, 12, 15, 6, 5, 8, 20, 9, 5, 16 * me + 120, 1 + npes, pe]
    assert data.tolist() == [pe + i for i in range(1008)] + [0] * 16

    # On a GPU a mistake ends the process.
    hasty = shmem.view(timeout=0.05)
    timeout = "timed out: element 0 of 2 .at 0x.*. is 1, and must be == 7"
    for number, text in enumerate(["not PE 9", timeout, "not 256", "waiting for PE 1"]):
        if me == 0 and shmem.DEVICE == "cpu":
            with TestCase().assertRaisesRegex(Exception, f"PE 0: .*triton_calls.py:.*{text}"):
                mistake[(1,)](hasty, words, number)
    isomem.barrier()


def ptx_of(kernel, architecture, signature, **constants):
    signature |= dict.fromkeys(constants, "constexpr")
    aligned = {
        (i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if "*" in kind
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    target = triton.backends.compiler.GPUTarget("cuda", architecture, 32)
    compiled = triton.compile(source, target)
    assert compiled.asm["cubin"] and f".target sm_{architecture}" in compiled.asm["ptx"]
    return compiled.asm["ptx"]


def instructions(ptx, *words):
    """The places of the instructions whose names have all of the words."""
    names = [word.rstrip(";").split(".") for word in ptx.split()]
    return [i for i, name in enumerate(names) if set(words) <= set(name)]


def compile_for(architecture):
    sys.path.append(str(Path(__file__).parents[3] / "examples/triton"))
    from allgather_matmul import allgather_matmul

    types = ["*i64", "*fp16", "*fp16", "*i64", "*fp16", "*fp32", "i32"]
    signature = dict(zip(allgather_matmul.arg_names, types, strict=False))
    assert not any(parameter.annotation_type for parameter in allgather_matmul.params)
    ptx = ptx_of(allgather_matmul, architecture, signature, ROWS=32, K=128, N=64)
    tile = ("st", "global", "v4"), ("ld", "global", "v4")
    sync, fence = ("bar", "sync"), ("fence", "sys")
    assert instructions(ptx, *tile[0]) and instructions(ptx, *tile[1]) and instructions(ptx, "trap")
    # Of these kinds, what comes just before a signal, and just after a wait's load.
    signal, poll = ("st", "relaxed", "sys"), ("ld", "relaxed", "sys")
    order = sorted(
        (i, kind) for kind in (*tile, sync, fence, signal, poll) for i in instructions(ptx, *kind)
    )
    kinds = [kind for _, kind in order]
    if hasattr(tl, "atomic_store"):
        assert kinds[kinds.index(signal) - 2 :][:2] == [sync, fence]
        assert kinds[kinds.index(poll) + 1 :][:2] == [fence, sync]
    else:
        assert instructions(ptx, "atom", "exch", "sys", "release")
        assert instructions(ptx, "ld", "sys", "acquire")
    assert not instructions(ptx, "gpu") and not instructions(ptx, "ld", "nc")

    signature = {"job": "*i64", "data": "*fp32", "words": "*i64", "got": "*i64"}
    ptx = ptx_of(each_call, architecture, signature)
    assert len(instructions(ptx, "atom", "sys")) >= 8 and not instructions(ptx, "gpu")


if len(sys.argv) > 1:
    for architecture in sys.argv[1:]:
        compile_for(int(architecture))
else:
    run()
print("passed")
