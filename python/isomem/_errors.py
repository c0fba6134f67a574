"""What the native module needs of Python: its exception, and the program's line."""

import os
import sys
from types import FrameType

_LIBRARIES = ("isomem.", "torch.", "triton.")


def find_site() -> tuple[bytes, bytes, int]:
    """The function of ours or torch's that the program itself has called, and its file and line."""
    frame: FrameType = sys._getframe(1)
    call = "wait"
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_LIBRARIES):
        # Decorators and torch's modules put such functions in between.
        name = frame.f_code.co_name
        call = call if name.startswith("_") or "wrapper" in name else name
        frame = frame.f_back
    return call.encode(), os.fsencode(frame.f_code.co_filename), frame.f_lineno or 0


class Error(RuntimeError):
    """The job could not start, or cannot go on. The `text` names the PE and the cause.

    `errno` is ESRCH for a lost PE, EPROTO for collectives that do not match, ETIME for a PE that
    did not arrive, and EINTR or ECONNABORTED if a PE gave up.
    """

    __module__ = "isomem"

    def __init__(self, text: str, errno: int = 0) -> None:
        super().__init__(text)
        self.errno = errno
