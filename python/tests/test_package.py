"""The installed package: its version, its commands and its examples."""

import importlib.metadata
import sys
from pathlib import Path

import pytest
from conftest import TORCHRUN, run

import isomem

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMANDS = Path(sys.executable).parent

installed = pytest.mark.skipif(
    not Path(isomem.__file__).is_relative_to(sys.prefix), reason="pip did not install this isomem"
)


@installed
def test_the_package_has_the_librarys_version():
    assert importlib.metadata.version("isomem") == isomem.__version__


@installed
def test_oshrun_runs_the_ring():
    output = run([COMMANDS / "oshrun", "-np", 4, sys.executable, EXAMPLES / "python/ring.py"])
    assert output == "[SUCCESS] The PEs add up to 6\n"


@installed
@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_oshcc_builds_a_program(tmp_path, flags):
    run([COMMANDS / "oshcc", *flags, EXAMPLES / "tutorial/ring.c", "-o", tmp_path / "ring"])
    assert "add up to 3" in run([COMMANDS / "oshrun", "-np", 3, tmp_path / "ring"])


@installed
def test_programs_do_not_inherit_the_signals_that_python_ignores():
    show = ["grep", "SigIgn", "/proc/self/status"]
    assert run([COMMANDS / "oshrun", "-np", 1, *show]) == run(show)


def test_training_gives_gloos_weights():
    example = [EXAMPLES / "python/train.py", "--steps=2", "--rounds=1"]
    assert "[SUCCESS]" in run([*TORCHRUN, "--nproc-per-node=2", *example], GLOO_SOCKET_IFNAME="lo")


def test_the_cxx_compiler_has_its_usual_name():
    assert "-lisomem" in run([COMMANDS / "oshc++", "--showme:link"])
