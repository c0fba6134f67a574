"""Arrays in GPU memory, on the emulated GPU, whose memory the host cannot touch."""

import array
from unittest import TestCase

import isomem

raises = TestCase().assertRaisesRegex

isomem.init(cuda_heap_size=8 << 20)
me, npes = isomem.my_pe(), isomem.n_pes()
next_pe, previous = (me + 1) % npes, (me - 1) % npes

inbox, flag = isomem.zeros((2, 3), "int32", "cuda"), isomem.zeros(1, "uint64", "cuda")
kind, gpu = inbox.__dlpack_device__()
assert inbox.tolist() == [[0, 0, 0], [0, 0, 0]] and inbox.device == f"cuda:{gpu}"
assert kind == 2 and gpu in (0, me) and "dltensor" in repr(inbox.__dlpack__())
assert inbox.peer(me).address == inbox.address
assert (inbox.peer(next_pe) is None) == (isomem.zeros(1).peer(next_pe) is None)
isomem.put_signal(inbox[1], array.array("i", [me, 5, 6]), flag, 3, next_pe, "add")
assert isomem.wait_until(flag, "!=", 0) == 3 and inbox.tolist() == [[0, 0, 0], [previous, 5, 6]]
isomem.barrier()
assert isomem.atomic_fetch_add(inbox[1][2], 4, next_pe) == 6
isomem.get(inbox[0], inbox[1], next_pe)
assert inbox[0].tolist() == [me, 5, 10]

with raises(BufferError, "from_dlpack"):
    memoryview(inbox)
with raises(ValueError, f"is on cuda:{gpu}, not on the CPU"):
    isomem.reduce(inbox, inbox, 0)
with raises(ValueError, "cannot be on cuda:99 too"):
    isomem.zeros(1, device="cuda:99")
with raises(ValueError, "'gpu', not"):
    isomem.zeros(1, device="gpu")
with raises(MemoryError, "cuda_heap_size"):
    isomem.zeros(9 << 20, "uint8", "cuda")

# Each is freed, and cleared, for the next.
for _ in range(3):
    large = isomem.zeros(5 << 20, "uint8", "cuda")
    assert large[-1].tolist() == 0
    isomem.put(large[-1:], b"x", me)
    del large
print("passed")
