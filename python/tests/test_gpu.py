"""Calls on GPU memory, and their order on streams."""

import sys
from types import SimpleNamespace

import pytest
from conftest import PROGRAMS, oshrun

from isomem import _streams


@pytest.mark.parametrize(("pes", "node_size"), [(1, 1), (2, 2), (4, 4), (4, 2)])
def test_calls_follow_the_current_stream(emulated_gpu, pes, node_size):
    settings = emulated_gpu | {"PYTHONPATH": str(PROGRAMS / "emulated"), "ISOMEM_CHECK": "on"}
    output = oshrun(pes, PROGRAMS / "on_gpu_cupy.py", ISOMEM_NODE_SIZE=str(node_size), **settings)
    assert output.count("passed") == pes


def test_the_current_stream_is_the_one_that_the_program_chose(monkeypatch):
    def current(of_torch, of_cupy):
        torch = SimpleNamespace(
            is_initialized=lambda: True,
            current_stream=lambda gpu: SimpleNamespace(cuda_stream=of_torch),
            is_current_stream_capturing=lambda: True,
        )
        stream = SimpleNamespace(ptr=of_cupy, is_capturing=lambda: False)
        cupy = SimpleNamespace(get_current_stream=lambda gpu: stream)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=torch))
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cupy))
        return _streams.current_stream(0)[::2]

    assert current(0, 0) == (_streams.LEGACY, False)
    assert current(64, 0) == current(64, 2) == (64, True)
    assert current(0, 96) == current(96, 96) == (96, False)
    with pytest.raises(ValueError, match="different current streams"):
        current(64, 96)


def test_a_queued_collective_that_gives_up_makes_a_later_call_raise(emulated_gpu):
    program = """if True:
        import isomem, pytest
        isomem.init(cuda_heap_size=1 << 20)
        with pytest.raises(isomem.Error, match="shmemx_cuda_allreduce.*timed out"):
            data = isomem.zeros(4, device="cuda")
            if isomem.my_pe() == 0:
                isomem.allreduce(data)
            isomem.barrier()
        print("passed")"""
    assert oshrun(2, "-c", program, ISOMEM_CUDA_TIMEOUT="0.5", **emulated_gpu).count("passed") == 2


def test_queued_collectives_that_differ_make_a_later_call_raise(emulated_gpu):
    program = """if True:
        import errno, isomem, pytest
        isomem.init(cuda_heap_size=1 << 20)
        data = isomem.zeros(8, device="cuda")
        with pytest.raises(isomem.Error, match="this PE gives (16|20) bytes") as raised:
            isomem.allreduce(data[: 4 + isomem.my_pe()])
            isomem.barrier()
        assert raised.value.errno == errno.EPROTO
        print("passed")"""
    assert oshrun(2, "-c", program, **emulated_gpu).count("passed") == 2
