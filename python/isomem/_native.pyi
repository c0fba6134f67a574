"""The library's calls, on plain addresses. Timeouts are seconds, and may be infinite."""

from typing import final

VERSION: str

_Parts = list[tuple[int, int]] | None

def unique_id(address: str | None, /) -> bytes:
    """With HOST:PORT, where PE 0 will listen, the id serves several machines."""

def address_of(buffer: memoryview, /) -> int: ...

@final
class Instance:
    pe: int
    npes: int
    failure_is_known: bool
    def __new__(
        cls, pe: int, npes: int, unique_id: bytes | None, heap_size: int, timeout: float, /
    ) -> Instance:
        """With no id and 0 PEs, the launcher decides. A size or timeout of 0 means the default."""

    def check(self) -> None:
        """Raises the instance's failure, unless the program has had it or the PE is leaving."""

    def leave(self, timeout: float, /) -> bool:
        """Enters the last barrier. False if some PE has not yet; the exit then waits for it."""

    def interrupt(self, reason: str, /) -> None:
        """Fails the instance on every PE."""

@final
class Request:
    missing: str | None
    """Whom the last wait that ran out of time was waiting for."""

    def wait(self, timeout: float, /) -> bool:
        """Whether it is complete. Raises if the instance has failed."""

    def message(self) -> tuple[int, int]:
        """The sender and the bytes of a complete receive."""

@final
class Team:
    """Each method starts shmemx_team_NAME, and keeps `owner` until that is over."""

    def __new__(cls, instance: Instance, pes: tuple[int, ...] | None, /) -> Team:
        """None is the team of all PEs on which the last barrier runs."""

    def barrier(self, owner: object, /) -> Request: ...
    def broadcast(
        self, owner: object, dest: int, source: int, size: int, root: int, /
    ) -> Request: ...
    def gather(
        self, owner: object, dest: int, source: int, size: int, parts: _Parts, root: int, /
    ) -> Request: ...
    def allgather(
        self, owner: object, dest: int, source: int, size: int, parts: _Parts, /
    ) -> Request: ...
    def scatter(
        self, owner: object, dest: int, source: int, size: int, parts: _Parts, root: int, /
    ) -> Request: ...
    def alltoall(
        self, owner: object, dest: int, source: int, size: int, to: _Parts, of: _Parts, /
    ) -> Request: ...
    def reduce(
        self, owner: object, dest: int, source: int, count: int, type: int, op: int, root: int, /
    ) -> Request: ...
    def allreduce(
        self, owner: object, dest: int, source: int, count: int, type: int, op: int, /
    ) -> Request: ...
    def reduce_scatter(
        self,
        owner: object,
        dest: int,
        source: int,
        count: int,
        parts: _Parts,
        type: int,
        op: int,
        /,
    ) -> Request: ...
    def send(self, owner: object, source: int, size: int, pe: int, tag: int, /) -> Request: ...
    def recv(self, owner: object, dest: int, size: int, pe: int, tag: int, /) -> Request: ...

class Memory:
    def __init__(
        self, address: int, shape: tuple[int, ...], itemsize: int, format: str, /
    ) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def _dlpack(self, type_code: int, device: tuple[int, int], versioned: bool, /) -> object: ...

def open_gpu(instance: Instance, device: int, heap_size: int, /) -> int:
    """Collective. The number of the GPU, which a `device` of -1 leaves to the library."""

def allocate(instance: Instance, size: int, on_gpu: bool, /) -> int:
    """Collective. The address of zeroed memory, or 0."""

def free(instance: Instance, address: int, on_gpu: bool, /) -> None: ...
def pointer(instance: Instance, address: int, pe: int, on_gpu: bool, /) -> int: ...
def put(
    instance: Instance,
    dest: int,
    source: int,
    size: int,
    pe: int,
    signal: int,
    value: int,
    op: int,
    /,
) -> None:
    """With a signal, unless its address is 0."""

def get(instance: Instance, dest: int, source: int, size: int, pe: int, /) -> None: ...
def signal(instance: Instance, signal: int, value: int, op: int, pe: int, /) -> None: ...
def atomic(
    instance: Instance, kind: int, word: int, size: int, value: int, expected: int, pe: int, /
) -> int:
    """The bits that the word had."""

def wait_until(
    instance: Instance, word: int, type: int, comparison: int, value: int, timeout: float, /
) -> tuple[bool, int]:
    """Whether the comparison holds, and the bits last seen."""

def fence(instance: Instance, /) -> None: ...
def quiet(instance: Instance, /) -> None: ...
