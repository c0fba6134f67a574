import os
import shutil
import signal
import sys

import pytest
from conftest import OSHRUN, PROGRAMS, oshrun, output_of, run, start

SYMMETRIC = PROGRAMS / "symmetric.py"


@pytest.mark.parametrize(("pes", "node_size"), [(1, 1), (4, 4), (3, 2)])
def test_the_whole_interface(pes, node_size):
    assert oshrun(pes, SYMMETRIC, ISOMEM_NODE_SIZE=str(node_size)).count("passed") == pes


def test_without_a_launcher():
    assert "passed" in run([sys.executable, SYMMETRIC])


@pytest.mark.skipif(
    not shutil.which("mpirun") or not (OSHRUN.resolve().parents[1] / "lib/isomem/pmix.so").exists(),
    reason="Open MPI's mpirun or PMIx is not installed",
)
def test_under_mpirun():
    flags = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    assert run(["mpirun", *flags, "-n", 2, sys.executable, SYMMETRIC]).count("passed") == 2


def test_importing_needs_neither_torch_nor_numpy():
    program = "import isomem, sys; isomem.init(); print({'torch', 'numpy'} & sys.modules.keys())"
    assert run([sys.executable, "-c", program]) == "set()\n"


def test_a_failed_start_raises_with_the_reason():
    output = run([sys.executable, "-c", "import isomem; isomem.init()"], 1, ISOMEM_PE="3")
    assert "isomem.Error: ISOMEM_ADDRESS is not set" in output


FAILING = """
import errno, isomem, os, time
isomem.init(timeout={timeout})
isomem.barrier(wait=False).wait(60)
data, ready = isomem.zeros(2), isomem.zeros(1, "uint64")
try:
    if isomem.my_pe() == 1:
        isomem.wait_until(ready, "==", 1)  # or the failure could reach PE 0 in zeros()
        {other}
    else:
        isomem.signal(ready, 1, 1)
        isomem.allreduce(data)
except isomem.Error as error:
    print(isomem.my_pe(), "lives:", errno.errorcode[error.errno], error, flush=True)
"""


@pytest.mark.parametrize(
    ("other", "timeout", "texts"),
    [
        ("os._exit(0)", 60, ["ESRCH", "PE 1"]),
        ("pass", 60, ["EPROTO", "PE 1", "allreduce"]),
        ("isomem.allreduce(data[:1])", 60, ["EPROTO", "PE 1", "allreduce"]),
        ("isomem.wait_until(isomem.zeros((), int), '==', 1)", 60, ["EPROTO", "PE 1"]),
        ("isomem.recv(data, wait=False).wait(60)", 2, ["ETIME", "PE 1", "allreduce"]),
    ],
)
def test_a_failure_raises_and_the_process_lives(other, timeout, texts):
    output = oshrun(2, "-c", FAILING.format(other=other, timeout=timeout))
    line = next(line for line in output.splitlines() if line.startswith("0 lives"))
    assert all(text in line for text in texts), output


@pytest.mark.parametrize("wait", ["isomem.wait_until(word, '==', 1)", "isomem.recv(word)"])
def test_ctrl_c_interrupts_a_wait(wait):
    program = f"""
import isomem, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
isomem.init()
word = isomem.zeros((), int)
print(flush=True)
{wait}"""
    process = start([sys.executable, "-c", program])
    process.stdout.readline()
    os.kill(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in output_of(process, -signal.SIGINT, 30)
