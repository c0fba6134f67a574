"""CuPy's arrays, streams, graphs and kernels. With no GPU, emulated/cupy.py stands in for CuPy."""

import array
from unittest import TestCase

import cupy

import isomem

raises = TestCase().assertRaisesRegex

SOURCE = r"""
#include <shmemx_device.cuh>
using namespace shmemx_device;

/* Late enough that a call which ignores the stream comes first. */
extern "C" __global__ void work(shmemx_cuda_view_t job, long long *values, long long first)
{
    for (auto start = detail::nanoseconds(); detail::nanoseconds() - start < 2'000'000;)
        __nanosleep(100'000);
    if (first >= 0)
        values[threadIdx.x] = first + threadIdx.x;
    else
        allreduce<block>(job, world(job), values, values, blockDim.x, SHMEMX_OP_SUM);
}
"""

isomem.init(cuda_heap_size=1 << 20)
me, npes = isomem.my_pe(), isomem.n_pes()
next_pe, previous, total = (me + 1) % npes, (me - 1) % npes, sum(range(npes))

# The program's choice of a GPU holds, and a collective needs no symmetric array.
gpu = (me + 1) % cupy.cuda.runtime.getDeviceCount()
cupy.cuda.runtime.setDevice(gpu)
with raises(ValueError, "no GPU yet"):
    isomem.cuda.barrier()
own = cupy.asarray([me] * npes, "int64")
isomem.allreduce(own)
assert own.tolist() == [total] * npes
inbox, flag = isomem.zeros(npes, "int64", "cuda"), isomem.zeros(1, "uint64", "cuda")
assert inbox.device == f"cuda:{gpu}" and cupy.cuda.runtime.getDevice() == gpu

kernel = cupy.RawKernel(SOURCE, "work", options=isomem.cuda.compile_options())
other, one = cupy.zeros(npes, "int64"), cupy.zeros(1, "int64")
stream, side = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))


def fill(values, first):
    kernel((1,), (npes,), (isomem.cuda.view(), values, first))


def run(first):
    return list(range(first, first + npes))


def one_sided():
    fill(own, 10 * me)
    isomem.put_signal(inbox, own, flag, 1, next_pe, "add")
    isomem.wait_until(flag, ">=", 1)
    assert inbox.tolist() == run(10 * previous)
    isomem.barrier()

    # A barrier completes the puts of other streams too.
    with side:
        fill(own, 20 * me)
        isomem.put(inbox, own, next_pe)
    isomem.barrier()
    isomem.get(other, inbox, next_pe)
    assert other.tolist() == run(20 * me)
    isomem.barrier()

    # What the host carries out waits for the stream.
    fill(inbox.cupy(), 7)
    assert isomem.atomic_fetch(inbox[0], me) == 7
    fill(cupy.asarray(inbox), 8)
    isomem.get(on_host := array.array("q", [0] * npes), inbox, me)
    assert on_host.tolist() == run(8)
    fill(inbox.cupy(), 9)
    isomem.get_rows(one, inbox, [npes - 1], me)
    assert one.tolist() == [8 + npes]
    inbox[:] = other
    assert inbox.tolist() == run(20 * me)


def fence_before_the_hosts_signal():
    arrived = isomem.zeros(1, "uint64")
    fill(own, 30 * me)
    isomem.put(inbox, own, next_pe)
    isomem.fence()
    isomem.signal(arrived, 1, next_pe)
    isomem.wait_until(arrived, "==", 1)
    assert inbox.tolist() == run(30 * previous)


def collectives():
    fill(own, 100 * me)
    isomem.alltoall(inbox, own)
    assert inbox.tolist() == [100 * pe + me for pe in range(npes)]
    isomem.reduce_scatter(one, own, op="max")
    isomem.allgather(other, one)
    assert other.tolist() == run(100 * (npes - 1))
    isomem.broadcast(own, 0)
    with side:
        isomem.allreduce(inbox, own)
        assert inbox.tolist() == [npes * i for i in range(npes)]
    fill(own, -1)
    assert own.tolist() == [npes * i for i in range(npes)]
    isomem.allreduce(halves := cupy.asarray([me + 0.5], "float32"), op="avg")
    assert halves.tolist() == [npes / 2]
    pes = range(me % 2, npes, 2)
    fill(own, me)
    isomem.allreduce(own, team=isomem.Team(pes))
    assert own.tolist()[0] == sum(pes)


def graph():
    isomem.signal(flag, 0, me)
    fill(own, 1)
    isomem.barrier()
    stream.begin_capture()
    isomem.put(inbox, own, next_pe)
    isomem.fence()
    isomem.signal(flag, 1, next_pe)
    isomem.cuda.wait_until(flag, "==", 1)
    isomem.signal(flag, 0, me)
    isomem.allreduce(own, inbox)
    isomem.cuda.barrier()
    with raises(ValueError, "barrier waits for the current stream, which is capturing"):
        isomem.barrier()
    captured = stream.end_capture()
    for _ in range(3):
        captured.launch()
    assert own.tolist() == [value * npes**3 for value in run(1)]


def mistakes():
    pair, ones = cupy.zeros(4, "int64")[::2], [1] * npes
    for text, call in {
        "only one of dest and source": lambda: isomem.allreduce(one, array.array("q", [0])),
        "not contiguous": lambda: isomem.allreduce(pair),
        "leave out wait=False": lambda: isomem.allreduce(own, wait=False),
        "parts of an alltoall are equal": lambda: isomem.alltoall(own, other, ones, ones),
        "is on a GPU, not on the CPU": lambda: isomem.send(own, 0),
        "not symmetric": lambda: isomem.put(own, other, 0),
        "PE 9 is out of range": lambda: isomem.put(inbox, own, 9),
        "complex": lambda: isomem.allreduce(isomem.zeros(1, "complex64", "cuda"), op="prod"),
        "word is on the CPU": lambda: isomem.cuda.wait_until(isomem.zeros(1, "uint64"), "==", 0),
    }.items():
        with raises(ValueError, text):
            call()
    if npes == 4 and me != 2:
        with raises(ValueError, "evenly spaced"):
            isomem.allreduce(own, team=isomem.Team([0, 1, 3]))


isomem.barrier()
with stream:
    for test in one_sided, fence_before_the_hosts_signal, collectives, graph, mistakes:
        test()
        isomem.barrier()
# The program may end with work still queued.
fill(own, 0)
isomem.allreduce(own)
print("passed")
