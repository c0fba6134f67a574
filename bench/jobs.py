"""The processes that `turns` runs: jobs that take orders, and a busy one to disturb them."""

import math
import os
import select
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

# Seconds that a job may take to start, to answer or to end.
TIME_LIMIT = 300


class Command(NamedTuple):
    label: str
    pattern: str  # of the rows that it runs
    words: tuple[str, ...]


class Job:
    """Inside a `with`, a job all of whose PEs wait for orders. orders.h is the other side."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.pes: dict[int, socket.socket] = {}

    def __enter__(self) -> "Job":
        with ExitStack() as stack:
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/orders"
            listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            listener.bind(path)
            listener.listen(socket.SOMAXCONN)
            self.process = subprocess.Popen(
                self.command.words,
                env={**os.environ, "TURNS_SOCKET": path},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
            stack.callback(self.kill)
            npes = 1
            while len(self.pes) < npes:
                self.await_input(listener, "its start")
                connection = stack.enter_context(listener.accept()[0])
                pe, npes = map(int, self.receive(connection, "its start").split())
                self.pes[pe] = connection
            self.resources = stack.pop_all()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self.resources:
            if failure:
                return
            for connection in self.pes.values():
                connection.close()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(TIME_LIMIT)
            if self.process.returncode != 0:
                raise self.failure("its end")

    def kill(self) -> None:
        # SIGTERM lets a launcher take its PEs with it.
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()

    def failure(self, where: str) -> OSError:
        status = self.process.poll()
        what = "hangs" if status is None else f"ended with status {status}"
        return OSError(f"{self.command.label} {what} at {where}")

    def await_input(self, source: socket.socket, where: str) -> None:
        deadline = time.monotonic() + TIME_LIMIT
        while not select.select([source], [], [], 0.5)[0]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure(where)

    def receive(self, connection: socket.socket, where: str) -> bytes:
        self.await_input(connection, where)
        with suppress(ConnectionError):
            if answer := connection.recv(64):
                return answer
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        raise self.failure(where)

    def time(self, row: str, count: int) -> float:
        """The nanoseconds of one of `count` rounds, or NaN if the job has no such row."""
        for connection in self.pes.values():
            with suppress(ConnectionError):  # The missing answer reports that.
                connection.send(f"{count} {row}".encode())
        # Every PE answers, so that none is still at work in the next job's turn.
        answers = {pe: float(self.receive(each, row)) for pe, each in self.pes.items()}
        if answers[0] <= 0:
            raise ValueError(f"{self.command.label} gives {row} a time of {answers[0]}")
        return answers[0]

    def count_for(self, row: str, nanoseconds: float) -> int:
        """How many rounds take about that long. The first ones fault their pages in."""
        if not nanoseconds or math.isnan(self.time(row, 2)):
            return 1
        count = 2
        while self.time(row, count) * count < nanoseconds / 4:
            count *= 4
        return max(2, int(nanoseconds / self.time(row, count)))


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
        try:
            yield
        finally:
            process.kill()
