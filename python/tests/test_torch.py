import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import PROGRAMS, TORCHRUN, output_of, run, start

import isomem

BACKEND = [PROGRAMS / "backend.py", "calls", "training", "tensors"]


def test_four_ranks_on_one_machine():
    assert run([*TORCHRUN, "--nproc-per-node=4", *BACKEND]).count("passed") == 4


@pytest.fixture
def other_machine():
    """A command prefix for a network namespace at 192.0.2.2, which reaches us at 192.0.2.1."""
    holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=-1, stdout=-1, text=True)
    print(file=holder.stdin, flush=True)
    holder.stdout.readline()
    there = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
    run(["ip", *f"link add cable type veth peer name cable netns {holder.pid}".split()])
    for prefix, address in ([], "192.0.2.1/24"), (there, "192.0.2.2/24"):
        run([*prefix, "ip", "address", "add", address, "dev", "cable"])
        for device in "lo", "cable":
            run([*prefix, "ip", "link", "set", device, "up"])
    yield there
    run(["ip", "link", "delete", "cable"])
    holder.communicate()


def test_four_ranks_on_two_machines(other_machine):
    flags = ["--nnodes=2", "--nproc-per-node=2", "--master-addr=192.0.2.1"]
    agents = [
        start([*prefix, *TORCHRUN, *flags, f"--node-rank={node}", *BACKEND])
        for node, prefix in enumerate([[], other_machine])
    ]
    assert [output_of(agent).count("passed") for agent in agents] == [2, 2]


def test_failures(tmp_path):
    output = run([sys.executable, PROGRAMS / "failures.py", tmp_path], GLOO_SOCKET_IFNAME="lo")
    assert "passed" in output and "FAILED" not in output, output


def test_an_old_torch_is_refused(monkeypatch):
    old = SimpleNamespace(__version__="2.9.1+cpu", distributed=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "torch", old)
    monkeypatch.setitem(sys.modules, "torch.distributed", old.distributed)
    with pytest.raises(RuntimeError, match=r"needs torch 2\.16 or later, and this is 2\.9\.1"):
        isomem.register_torch_backend()
