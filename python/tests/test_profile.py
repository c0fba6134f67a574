import re

from conftest import PROGRAMS, oshrun


def test_a_profile_has_all_pes_and_the_programs_lines():
    report = oshrun(2, PROGRAMS / "profiled.py", ISOMEM_PROFILE="on", ISOMEM_NODE_SIZE="1")
    assert "profile of 2 PEs on 2 machines" in report
    assert re.search(r"PE 1 is late.* in barrier at profiled.py:14;", report)
    assert re.search(r" 200 .* 6.25 KiB +put +profiled.py:12\n", report)
    assert "_native" not in report
