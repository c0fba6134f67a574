"""Mistakes that the interpreter must name by their lines, and their mended twins. For two PEs."""

import sys
import time
from pathlib import Path
from unittest import TestCase

import torch
import triton
import triton.language as tl

import isomem
import isomem.triton as shmem


@triton.jit
def send(job, data, first, count):
    at = first + tl.arange(0, 64)
    pointers = (data + at)[:, None]
    shmem.store(job, pointers, 1.0, 1 - shmem.my_pe(job), (at < count)[:, None])  # send


@triton.jit
def read(data, out, first):
    tl.store(out, tl.sum(tl.load(data + first + tl.arange(0, 8))))  # read


@triton.jit
def notify(job, flag):
    shmem.signal(job, flag, 1, 1)


@triton.jit
def produce(job, data, flag, count, how: tl.constexpr):
    me = tl.program_id(0)
    if how == "early":
        shmem.signal(job, flag, 1, 1)
    shmem.store(job, data + me, 1.0, 1)  # produce
    if how == "each":
        shmem.signal(job, flag, 1, 1, "add")
    elif how == "relaxed":
        shmem.atomic_add(job, flag, 1, 1)
    elif how == "last":
        if me == tl.num_programs(0) - 1:
            shmem.signal(job, flag, 1, 1)
    elif how == "counted":
        arrived = tl.atomic_add(count, 1)
        if arrived == tl.num_programs(0) - 1:
            shmem.signal(job, flag, 1, 1)


@triton.jit
def consume(job, data, flag, out, waiters):
    if tl.program_id(0) < waiters:
        shmem.wait_until(job, flag, ">", 0)
    tl.store(out, tl.sum(tl.load(data + tl.arange(0, 2))))  # consume


def line(mark):
    lines = Path(__file__).read_text().splitlines()
    number = next(i for i, text in enumerate(lines, 1) if text.endswith(f"  # {mark}"))
    return f"triton_mistakes.py:{number}"


def expect(text, launch):
    if text:
        with TestCase().assertRaisesRegex(Exception, text):
            launch()
    else:
        launch()


isomem.init()
me, job, out = isomem.my_pe(), shmem.view(), torch.zeros(1)

data, neighbour = shmem.zeros(40), shmem.zeros(4096)
expect(f"{line('send')}: .* is not symmetric", lambda: send[(1,)](job, torch.zeros(64), 0, 64))
expect("not symmetric", lambda: consume[(1,)](job, data, torch.zeros(1, dtype=torch.int64), out, 1))
beyond = f"{line('send')}: a store of elements 0 to 40 on PE {1 - me} is out of bounds.* has 40"
expect(beyond, lambda: send[(1,)](job, data, 0, 41))
inside = (neighbour.data_ptr() - data.data_ptr()) // 4
expect("out of bounds", lambda: send[(1,)](job, data, inside, inside + 8))
expect(f"{line('read')}: a load of elements -1 to 6", lambda: read[(1,)](data, out, -1))
send[(1,)](job, data, 0, 40)
isomem.barrier()
assert data.sum() == 40 and not neighbour.any()

turns = 0


def in_turn(first, second, race=None, meets=False):
    """PE 0 goes first. Files put the PEs in order without the checker's knowledge."""
    global data, flag, count, turns
    data, flag, count = shmem.zeros(64), shmem.zeros(1, "int64"), torch.zeros(1, dtype=torch.int32)
    for step in 1, 0:
        turns += 1
        done = Path(sys.argv[1], str(turns))
        if me == step:
            if me == 0:
                first()
            done.touch()
        while not done.exists():
            time.sleep(0.001)
    if meets:
        isomem.barrier()
    if me == 1:
        expect(
            race and "{}: data race on PE 1: .* by PE 0 at .*{}".format(*map(line, race)), second
        )


def producing(how, programs=1):
    return lambda: produce[(programs,)](job, data, flag, count, how)


def consuming(waiters, programs=1):
    return lambda: consume[(programs,)](job, data, flag, out, waiters)


def by_the_host():
    producing("none")()
    isomem.atomic_swap(flag, 1, 1)


race = "consume", "produce"
in_turn(producing("each"), consuming(0), race)
in_turn(producing("each"), consuming(1))
in_turn(producing("each"), consuming(1, programs=2), race)
in_turn(producing("each", programs=2), consuming(2, programs=2))
in_turn(producing("early"), consuming(1), race)
in_turn(producing("relaxed"), consuming(1), race)
in_turn(producing("last", programs=2), consuming(1), race)
in_turn(producing("counted", programs=2), consuming(1))
in_turn(producing("none"), consuming(0), meets=True)
in_turn(by_the_host, consuming(1))
in_turn(lambda: (producing("none")(), notify[(1,)](job, flag)), consuming(1))
in_turn(producing("each"), lambda: (isomem.wait_until(flag, "==", 1), consuming(0)()))
in_turn(producing("none"), lambda: read[(1,)](data, out, 1))
isomem.barrier()
print("passed")
