import shutil
import sys
from pathlib import Path

import pytest
from conftest import PROGRAMS, oshrun, run

ROOT = PROGRAMS.parents[2]
EXAMPLE = ROOT / "examples/triton/allgather_matmul.py"


@pytest.mark.parametrize("pes", [1, 2, 3, 4])
def test_the_example_under_the_interpreter(pes):
    assert oshrun(pes, EXAMPLE, TRITON_INTERPRET="1").count("[SUCCESS]") == pes


def test_each_call_and_mistake_on_two_machines():
    output = oshrun(3, PROGRAMS / "triton_calls.py", TRITON_INTERPRET="1", ISOMEM_NODE_SIZE="2")
    assert output.count("passed") == 3


def test_kernels_compile_with_system_scope_and_wide_stores(tmp_path):
    command = [sys.executable, PROGRAMS / "triton_calls.py", 80, 90]
    assert "passed" in run(command, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))


@pytest.fixture(scope="module")
def simulated_gpu(tmp_path_factory):
    """The folder of the stand-in for CUDA's driver."""
    if not (nvcc := shutil.which("nvcc")):
        pytest.skip("the CUDA toolkit is not installed")
    folder, source = tmp_path_factory.mktemp("sim"), ROOT / "tests/cuda/sim"
    ours = [source, ROOT / "include", ROOT / "src", ROOT / "plugins/cuda"]
    includes = [f"-I{path}" for path in [*ours, Path(nvcc).resolve().parents[1] / "include"]]
    flags = ["-std=c++17", "-shared", "-fPIC", "-pthread", "-o", folder / "libcuda.so.1"]
    run(["c++", *flags, *includes, *source.glob("*.cpp")])
    return folder


@pytest.mark.parametrize("node_size", [1, 2])
def test_arrays_in_gpu_memory(simulated_gpu, node_size):
    settings = {"LD_LIBRARY_PATH": str(simulated_gpu), "SIM_LEAKS": "allowed"}
    output = oshrun(2, PROGRAMS / "on_gpu.py", ISOMEM_NODE_SIZE=str(node_size), **settings)
    assert output.count("passed") == 2
