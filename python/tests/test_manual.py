"""The manual's Python programs, run by the commands that it gives."""

import sys

import pytest
from conftest import OSHRUN, PROGRAMS

sys.path.append(str(PROGRAMS.parents[2] / "tests/manual"))
import manual


@pytest.mark.parametrize("example", manual.examples(".py"), ids=str)
def test_a_program_prints_what_its_page_shows(example, request):
    settings = {"OMP_NUM_THREADS": "1"}
    if any("import cupy" in text for text in example.files.values()):
        settings |= request.getfixturevalue("emulated_gpu")
        settings |= {"PYTHONPATH": str(PROGRAMS / "emulated"), "ISOMEM_CHECK": "on"}
    manual.run(example, OSHRUN.parents[1], settings)
