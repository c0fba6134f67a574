"""The distributed queue, with arrays as items."""

import pytest
from conftest import PROGRAMS, oshrun


@pytest.mark.parametrize(("pes", "node_size"), [(1, 1), (3, 2)])
def test_arrays_pass_through_a_queue(pes, node_size):
    output = oshrun(pes, PROGRAMS / "queues.py", ISOMEM_NODE_SIZE=str(node_size))
    assert output.count("passed") == pes
