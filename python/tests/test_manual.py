"""The manual's Python programs, run by the commands that it gives."""

import sys

import pytest
from conftest import OSHRUN, PROGRAMS

sys.path.append(str(PROGRAMS.parents[2] / "tests/manual"))
import manual


@pytest.mark.parametrize("example", manual.examples(".py"), ids=str)
def test_a_program_prints_what_its_page_shows(example, request):
    # torchrun would otherwise use the name of the host, which need not lead to loopback.
    settings = {"OMP_NUM_THREADS": "1", "PET_LOCAL_ADDR": "127.0.0.1"}
    if any("import cupy" in text for text in example.files.values()):
        settings |= request.getfixturevalue("emulated_gpu")
        settings |= {"PYTHONPATH": str(PROGRAMS / "emulated"), "ISOMEM_CHECK": "on"}
    manual.run(example, OSHRUN.parents[1], settings)
