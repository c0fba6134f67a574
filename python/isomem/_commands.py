"""The commands that pip puts on the path. Each replaces itself with the real program."""

import os
import signal
import sys
from functools import partial
from pathlib import Path


def _run(name: str) -> None:
    # Python ignores these two, and every PE would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


oshcc = partial(_run, "oshcc")
oshcxx = partial(_run, "oshc++")
oshinfo = partial(_run, "oshinfo")
oshrun = partial(_run, "oshrun")
