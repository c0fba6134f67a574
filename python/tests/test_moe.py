"""The layer of experts, under torchrun."""

from importlib.util import find_spec

import pytest
from conftest import PROGRAMS, TORCHRUN, run


def test_three_ranks_on_two_machines():
    command = [*TORCHRUN, "--nproc-per-node=3", PROGRAMS / "backend.py", "experts"]
    assert run(command, ISOMEM_NODE_SIZE="2", GLOO_SOCKET_IFNAME="lo").count("passed") == 3


@pytest.mark.skipif(not find_spec("transformers"), reason="make test-frameworks installs it")
def test_frameworks_transformers_changes_one_argument(tmp_path):
    command = [*TORCHRUN, "--nproc-per-node=2", PROGRAMS / "expert_model.py", tmp_path]
    assert run(command, GLOO_SOCKET_IFNAME="lo").count("passed on gloo") == 2
