"""The calls for Triton kernels, under its interpreter and its compiler."""

import sys

import pytest
from conftest import PROGRAMS, oshrun, run

ROOT = PROGRAMS.parents[2]
EXAMPLE = ROOT / "examples/triton/allgather_matmul.py"


@pytest.mark.parametrize(("pes", "check"), [(1, "off"), (2, "off"), (3, "on"), (4, "off")])
def test_the_example_under_the_interpreter(pes, check):
    assert oshrun(pes, EXAMPLE, TRITON_INTERPRET="1", ISOMEM_CHECK=check).count("[SUCCESS]") == pes


def test_mistakes_are_named_by_line_and_their_twins_pass(tmp_path):
    program = PROGRAMS / "triton_mistakes.py"
    output = oshrun(2, program, tmp_path, TRITON_INTERPRET="1", ISOMEM_CHECK="on")
    assert output.count("passed") == 2


def test_each_call_and_mistake_on_two_machines():
    output = oshrun(3, PROGRAMS / "triton_calls.py", TRITON_INTERPRET="1", ISOMEM_NODE_SIZE="2")
    assert output.count("passed") == 3


def test_kernels_compile_with_system_scope_and_wide_stores(tmp_path):
    command = [sys.executable, PROGRAMS / "triton_calls.py", 80, 90]
    assert "passed" in run(command, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize("node_size", [1, 2])
def test_arrays_in_gpu_memory(emulated_gpu, node_size):
    settings = emulated_gpu | {"EMULATED_GPU_COUNT": "1"}
    output = oshrun(2, PROGRAMS / "on_gpu.py", ISOMEM_NODE_SIZE=str(node_size), **settings)
    assert output.count("passed") == 2
