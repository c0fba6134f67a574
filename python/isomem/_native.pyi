"""The library's calls, on plain addresses. Timeouts are seconds, and may be infinite."""

from typing import Literal, final

VERSION: str
ENDLESS: int
CONTINUED: int

_Parts = list[tuple[int, int]] | None
_Layout = tuple[int, tuple[int, ...], tuple[int, ...], int]  # address, shape, strides, item size

def unique_id(address: str | None, /) -> bytes:
    """With HOST:PORT, where PE 0 will listen, the id serves several machines."""

def join_handle() -> bytes: ...
def reap() -> None:
    """Frees the requests that are over and that nobody holds, and with them ended instances."""

def address_of(buffer: memoryview, /) -> int: ...

@final
class Instance:
    pe: int
    npes: int
    def __new__(
        cls,
        pe: int,
        npes: int,
        where: str | bytes | list[bytes] | None,
        heap_size: int,
        timeout: float,
        may_leave: bool,
        /,
    ) -> Instance:
        """`where` is an address, a unique id, or a list that has all handles as one string.

        With None and 0 PEs, the launcher decides. A size or timeout of 0 means the default.
        """

    def check(self) -> None:
        """Raises the instance's failure, unless the program has had it or the PE is leaving."""

    def leave(
        self, note: int, timeout: float, /
    ) -> Literal["left", "unanswered", "sending", "busy"]:
        """Leaves, and the others go on. It is busy while a send of its own is not complete.

        It is unanswered once all is sent, until each PE on another machine has said that it knows.
        """

    def leavers(self) -> dict[int, int]:
        """The PEs that have left, with their notes. That of a lost PE is 2**64 - 1."""

    def finish(self, timeout: float, /) -> bool:
        """Enters the last barrier. False if some PE has not yet; the exit then waits for it."""

    def interrupt(self, reason: str, /) -> None:
        """Fails the instance on every PE."""

@final
class Request:
    missing: str | None
    """Whom the last wait that ran out of time was waiting for."""

    def wait(self, timeout: float, kind: int = 0, /) -> bool:
        """Whether it is complete. Raises if the team or the instance has failed.

        kind: ENDLESS if the timeout is only the job's last resort, or CONTINUED if the wait is a
        slice of one that has already lasted. Both matter only to the table of waits.
        """

    def message(self) -> tuple[int, int]:
        """The sender and the bytes of a complete receive."""

@final
class Team:
    """Each method starts shmemx_team_NAME, and keeps `owner` until that is over."""

    def __new__(
        cls, instance: Instance, pes: tuple[int, ...] | None, is_isolated: bool = False, /
    ) -> Team:
        """None is the team of all PEs on which the last barrier runs."""

    def failure_is_known(self) -> bool: ...
    def failure(self) -> str:
        """Empty until the team or its instance fails."""

    def interrupt(self, reason: str, /) -> None:
        """Fails the team on all its members, and with it the instance, unless it is isolated."""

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
    def __init__(self, layout: _Layout, format: str, /) -> None: ...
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
def repack(copy: int, layout: _Layout, packed: int, /) -> None: ...
def transfer(
    instance: Instance,
    copy: int,
    symmetric: _Layout,
    packed: int,
    pe: int,
    rows: int = 0,
    pes: int = 0,
    count: int = 0,
    /,
) -> None:
    """`rows` and `pes`, unless 0, are the addresses of `count` int64 each."""

def signal(instance: Instance, signal: int, value: int, op: int, pe: int, /) -> None: ...
def atomic(
    instance: Instance,
    kind: int,
    word: int,
    size: int,
    type: int,
    value: int,
    expected: int,
    pe: int,
    /,
) -> int:
    """The bits that the word had."""

def wait_until(
    instance: Instance,
    word: int,
    type: int,
    comparison: int,
    value: int,
    timeout: float,
    is_endless: bool,
    /,
) -> tuple[bool, int]:
    """Whether the comparison holds, and the bits last seen."""

def fence(instance: Instance, /) -> None: ...
def quiet(instance: Instance, /) -> None: ...

# Each of these is queued on a CUDA stream, given by its handle.

def cuda_copy(
    instance: Instance, is_put: bool, dest: int, source: int, size: int, pe: int, stream: int, /
) -> None: ...
def cuda_signal(
    instance: Instance, signal: int, value: int, op: int, pe: int, stream: int, /
) -> None: ...
def cuda_wait_until(
    instance: Instance, word: int, comparison: int, value: int, stream: int, /
) -> None: ...
def cuda_collective(
    instance: Instance,
    team: Team,
    kind: int,
    dest: int,
    source: int,
    count: int,
    type: int,
    op_or_root: int,
    stream: int,
    /,
) -> None: ...
def cuda_synchronize(instance: Instance, stream: int, /) -> None: ...
def cuda_view(instance: Instance, /) -> int: ...
def region_info(descriptor: bytes, /) -> tuple[int, int]:
    """The id of the region's owner, and its size."""

@final
class Endpoint:
    id: int
    address: bytes
    def __new__(cls, interface: str | None, shares_memory: bool, /) -> Endpoint: ...
    def close(self) -> None: ...
    def register(
        self, address: int, nbytes: int, owner: object, writable: bool, /
    ) -> tuple[Region, bytes]: ...
    def connect(self, address: bytes, /) -> tuple[Peer, Transfer]: ...
    def receive(self, timeout: float, /) -> tuple[int, bytes] | None: ...

@final
class Region:
    def release(self) -> None: ...

@final
class Peer:
    def release(self) -> None: ...
    def move(
        self,
        writes: bool,
        address: int,
        nbytes: int,
        owner: object,
        region: Region | None,
        descriptor: bytes,
        offset: int,
        ranges: int,
        range_count: int,
        repeats: int,
        strides: tuple[int, int],
        notification: bytes | None,
        /,
    ) -> Transfer: ...
    def atomic(
        self, op: int, descriptor: bytes, offset: int, nbytes: int, value: int, expected: int, /
    ) -> Transfer: ...
    def notify(self, data: bytes, /) -> Transfer: ...
    def info(self) -> tuple[int, str, bool]:
        """Its id, its path, and whether it is connected."""

@final
class Transfer:
    """One that is dropped is cancelled."""

    fetched: int
    def wait(self, timeout: float, /) -> bool:
        """Gives False if it is still under way, and raises if it has failed."""

    def finish(self, timeout: float, /) -> None:
        """Waits, and cancels it after the timeout or an interrupt."""

    def is_over(self) -> bool: ...
    def cancel(self) -> bool:
        """Gives True if it had succeeded."""

# The address, count, width and type of some rows, and the address and width of their scales.
_Rows = tuple[int, int, int, int, int, int]

def queue_create(team: Team, item_bytes: int, /) -> object: ...
def queue_push(queue: object, items: int, item_bytes: int, pes: int, count: int, /) -> int:
    """How many items there was room for. `pes` is the address of one C int for each."""

def queue_pop(queue: object, items: int, most: int, /) -> int: ...
def queue_flush(queue: object, /) -> int: ...
def queue_finish(queue: object, /) -> int | None:
    """0 at the end of the phase, 1 if there are items to pop, or None after a slice of time."""

def moe_create(team: Team, experts: int, expert_pes: int, layout: int, alignment: int, /) -> object:
    """A layer."""

def moe_route(
    team: Team,
    layer: object,
    experts: int,
    weights: int,
    is_bfloat16: bool,
    tokens: int,
    top: int,
    /,
) -> tuple[Request, object]:
    """The routing is usable once the request is over."""

def moe_transfer(
    team: Team,
    owner: object,
    routing: object,
    combines: bool,
    dest: _Rows,
    source: _Rows,
    weights: int,
    /,
) -> Request: ...
def moe_tables(routing: object, /) -> tuple[int, ...]:
    """Its rows, and the addresses of its counts, starts, experts, weights and slots."""

def copy(dest: int, source: int, size: int, /) -> None: ...
