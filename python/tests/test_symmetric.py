"""Symmetric arrays, starting under each launcher, and failures."""

import os
import shutil
import signal
import sys

import pytest
from conftest import OSHRUN, PROGRAMS, TORCHRUN, oshrun, output_of, run, start

SYMMETRIC = PROGRAMS / "symmetric.py"


@pytest.mark.parametrize(("pes", "node_size"), [(1, 1), (4, 4), (3, 2)])
def test_the_whole_interface(pes, node_size):
    assert oshrun(pes, SYMMETRIC, ISOMEM_NODE_SIZE=str(node_size)).count("passed") == pes


def test_without_a_launcher():
    output = run([sys.executable, SYMMETRIC])
    assert "passed" in output and "a job of one PE" in output


@pytest.mark.parametrize("by_settings", [False, True])
def test_an_address_wins_over_torchruns_variables(by_settings):
    def command(pe):
        place = {"address": f"tcp://127.0.0.1:{29650 + by_settings}", "pe": pe, "npes": 2}
        settings = {f"ISOMEM_{name.upper()}": str(value) for name, value in place.items()}
        call = f"isomem.init(**{{}} if {by_settings} else {place})"
        program = f"import isomem; {call}; print(isomem.n_pes())"
        return start([sys.executable, "-c", program], TORCHELASTIC_RUN_ID="1", **settings)

    assert [output_of(process) for process in [command(0), command(1)]] == ["2\n"] * 2


HANG = """import isomem
isomem.init()
flag = isomem.zeros(1, "uint64")
if isomem.my_pe():
    isomem.wait_until(flag, "==", 1)
isomem.barrier()
"""


@pytest.mark.parametrize(
    ("options", "heading"),
    [("-x ISOMEM_HANG_TIMEOUT=1 -x ISOMEM_HANG_ABORT=on", "has waited"), ("--check", "deadlock")],
)
def test_a_hang_prints_pythons_lines(tmp_path, options, heading):
    (program := tmp_path / "hang.py").write_text(HANG)
    output = run([OSHRUN, "-np", 2, *options.split(), sys.executable, program], 1)
    texts = heading, "PE 0: barrier at hang.py:6", "PE 1: wait_until at hang.py:5"
    assert all(text in output for text in texts), output


@pytest.mark.skipif(
    not shutil.which("mpirun") or not (OSHRUN.resolve().parents[1] / "lib/isomem/pmix.so").exists(),
    reason="Open MPI's mpirun or PMIx is not installed",
)
def test_under_mpirun():
    flags = ["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
    assert run(["mpirun", *flags, "-n", 2, sys.executable, SYMMETRIC]).count("passed") == 2


PARENT = """
import isomem, os, subprocess, sys
isomem.init()
child = "import isomem; isomem.init(); print(f'child of {isomem.n_pes()}')"
subprocess.run([sys.executable, "-c", child], env=dict(os.environ), check=True)
isomem.barrier()
"""


def test_a_child_is_no_pe():
    assert run([OSHRUN, "-np", 2, sys.executable, "-c", PARENT]).count("child of 1") == 2


def test_a_child_is_no_pe_under_torchrun():
    flags = ["--nproc-per-node", 2, "--no-python"]
    assert run([*TORCHRUN, *flags, sys.executable, "-c", PARENT]).count("child of 1") == 2


def test_importing_needs_neither_torch_nor_numpy():
    program = (
        "import isomem, sys; isomem.init(npes=1); print({'torch', 'numpy'} & sys.modules.keys())"
    )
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


UNSEEN = """
import ctypes, isomem, os, time
isomem.init()
data, ready = isomem.zeros(2), isomem.zeros(1, "uint64")
if isomem.my_pe() == 1:
    isomem.wait_until(ready, "==", 1)
    os._exit(0)
request = isomem.recv(data, wait=False)
isomem.signal(ready, 1, 1)
library = ctypes.CDLL("libisomem.so.1")
while not library.shmemx_instance_status():  # the package knows nothing of this look
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("ending", "status", "text"),
    [
        ("", 1, "exit: the job has failed, and the program never saw that (PE 1"),
        ("del request; isomem.finalize()", 1, "isomem.Error: PE 1"),
        ("try: request.test()\nexcept isomem.Error: print('seen')", 0, "seen"),
        ("try: isomem.barrier(wait=False)\nexcept isomem.Error: print('seen')", 0, "seen"),
    ],
)
def test_a_failure_that_nothing_raised_is_reported_at_the_end(ending, status, text):
    output = oshrun(2, "-c", UNSEEN + ending, status=status)
    assert text in output and (status or "isomem:" not in output), output
