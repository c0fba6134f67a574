"""The tests run in a network namespace of their own (scripts/test-python), so only loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import isomem

PROGRAMS = Path(__file__).parent / "programs"
OSHRUN = Path(isomem.__file__).parent / "bin" / "oshrun"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]


@pytest.fixture
def emulated_gpu():
    """The settings with which a program runs on the emulated GPU."""
    library = OSHRUN.parents[1] / "lib/isomem/emulator/libisomem_emulator.so"
    if not library.exists():
        pytest.skip("the package was built without ISOMEM_EMULATOR, or without clang")
    return {"LD_PRELOAD": str(library)}


def start(command, **settings):
    settings = os.environ | {"OMP_NUM_THREADS": "1"} | settings
    return subprocess.Popen(
        list(map(str, command)),
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def output_of(process, status=0, limit=200):
    try:
        output, _ = process.communicate(timeout=limit)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        pytest.fail(f"still running after {limit} s:\n{process.communicate()[0]}")
    assert process.returncode == status, output
    return output


def run(command, status=0, **settings):
    return output_of(start(command, **settings), status)


def oshrun(pes, *arguments, status=0, **settings):
    return run([OSHRUN, "-np", pes, sys.executable, *arguments], status, **settings)
