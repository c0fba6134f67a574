"""The backend for torch.distributed."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
from conftest import PROGRAMS, TORCHRUN, output_of, run, start

import _isomem_autoload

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


NAMED_INTERFACE = """
import sys, torch, torch.distributed as dist
dist.init_process_group("cpu:gloo", store=dist.HashStore(), rank=0, world_size=1)
assert dist.group.WORLD.name() == "gloo", "being installed has changed another backend"
dist.destroy_process_group()
store = dist.FileStore(sys.argv[1], 99)
dist.init_process_group("isomem", store=store, rank=int(sys.argv[2]), world_size=2)
dist.all_reduce(total := torch.ones(1))
print("the sum is", int(total))
"""


def test_gloos_interface_is_used(other_machine, tmp_path):
    """Nothing else names an address of rank 0."""
    command = [sys.executable, "-c", NAMED_INTERFACE, tmp_path / "store"]
    ranks = [
        start([*prefix, *command, rank], GLOO_SOCKET_IFNAME="cable")
        for rank, prefix in enumerate([[], other_machine])
    ]
    assert all("the sum is 2" in output_of(rank) for rank in ranks)


def test_failures_contracts_elastic_groups_and_random_programs(tmp_path):
    modules = ["differential", "failures", "contracts", "elastic"]
    command = [sys.executable, PROGRAMS / "ranks.py", tmp_path, *modules]
    output = run(command, GLOO_SOCKET_IFNAME="lo")
    assert "passed" in output and "FAILED" not in output, output


@pytest.mark.skipif(not find_spec("deepspeed"), reason="make test-frameworks installs them")
def test_frameworks(tmp_path):
    """DeepSpeed compiles an extension of its own first."""
    command = [sys.executable, PROGRAMS / "ranks.py", tmp_path, "frameworks"]
    output = output_of(start(command, TORCH_EXTENSIONS_DIR=str(tmp_path)), limit=600)
    assert output.count(" on 1 passed") == 5, output


def test_an_old_torch_is_refused(monkeypatch):
    monkeypatch.setattr("torch.__version__", "2.9.1+cpu")
    with pytest.raises(RuntimeError, match=r"needs torch 2\.11 or later, and this is 2\.9\.1"):
        _isomem_autoload._create(None, None)
