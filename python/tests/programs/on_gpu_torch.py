"""torch's tensors, streams and graphs. It needs a real GPU, so only `make test-gpu` runs it."""

import torch

import isomem

isomem.init(cuda_heap_size=8 << 20)
me, npes = isomem.my_pe(), isomem.n_pes()
next_pe, previous = (me + 1) % npes, (me - 1) % npes

gpu = (me + 1) % torch.cuda.device_count()
torch.cuda.set_device(gpu)
inbox, flag = isomem.zeros(1000, "float32", "cuda"), isomem.zeros(1, "uint64", "cuda")
assert inbox.device == f"cuda:{gpu}" and torch.cuda.current_device() == gpu


def late(value, dtype=torch.float32):
    """A tensor that the current stream fills only after some milliseconds."""
    tensor = torch.zeros(1000, dtype=dtype, device="cuda")
    torch.cuda._sleep(10_000_000)
    return tensor.add_(value)


with torch.cuda.stream(torch.cuda.Stream()):
    isomem.put_signal(inbox, late(me + 1), flag, 1, next_pe)
    isomem.wait_until(flag, "==", 1)
    assert inbox.tensor().eq(previous + 1).all()
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.int64:
        isomem.allreduce(values := late(me + 1, dtype))
        assert values.eq(npes * (npes + 1) // 2).all()
    isomem.allgather(gathered := torch.empty(npes, 1000, device="cuda"), late(me))
    assert gathered[:, -1].tolist() == list(range(npes))
    isomem.barrier()

values, graph = torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    isomem.put(inbox, values, next_pe)
    isomem.cuda.barrier()
    isomem.allreduce(values, inbox)
for _ in range(3):
    graph.replay()
assert values.eq(npes**3).all()
isomem.finalize()
print("passed")
