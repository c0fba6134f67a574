class Error(RuntimeError):
    """The job could not start, or cannot go on. The text names the PE and the cause.

    `errno` is ESRCH for a lost PE, EPROTO for collectives that do not match, ETIME for a PE that
    did not arrive, and EINTR or ECONNABORTED if a PE gave up.
    """

    __module__ = "isomem"

    def __init__(self, text: str, errno: int = 0) -> None:
        super().__init__(text)
        self.errno = errno
