"""Transfers between processes that share no job. docs/endpoints.md is the manual."""

import math
import threading
from array import array
from collections import deque
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _native
from ._buffers import Memory, Scattered, span_of
from ._job import seconds_from

Ranges: TypeAlias = Any
"""An N x 3 array or tensor of 64-bit integers, or a list of such rows."""

Atomic: TypeAlias = Literal["fetch", "swap", "compare_swap", "add", "and", "or", "xor"]
_ATOMICS = ("fetch", "swap", "compare_swap", "add", "and", "or", "xor")

# An address, a size, and an object that keeps the memory there.
_Place: TypeAlias = tuple[int, int, object]

NOTIFICATION_MAX = 4096
_NO_RANGES = array("q", [0, 0, 0])


class Notification(NamedTuple):
    """What `Endpoint.receive` gives: the id of the endpoint that sent it, and its bytes."""

    sender: int  # the id of its endpoint
    data: bytes


def _place_of(memory: Memory, name: str, writable: bool) -> _Place:
    if type(memory) is Region:
        return memory._place(writable)
    address, nbytes, _, owner = span_of(memory, name, writable, True, False)
    if type(owner) is Scattered:
        raise ValueError(f"{name} is not contiguous; give the whole array, and ranges within it")
    # A parameter can be given other memory, but this alias of it cannot.
    return address, nbytes, memory.detach() if hasattr(memory, "detach") else owner


def _pin_of(owner: Memory) -> object:
    if not hasattr(owner, "untyped_storage"):
        return None
    from ._pin import Pin

    return Pin(owner.untyped_storage())


def _bytes_of(value: object, name: str) -> bytes:
    """An address, a descriptor or a notification, which a socket may have left in any buffer."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    remedy = ""
    if hasattr(value, name):
        remedy = f"; give its .{name}"
    elif isinstance(value, str):
        remedy = "; use its encode()" if name == "notification" else "; bytes.fromhex() reads hex"
    raise TypeError(f"the {name} must be bytes, not {type(value).__name__}{remedy}")


def _rows_of(ranges: Ranges) -> tuple[int, int, object]:
    """The address and number of the rows, and an object that keeps them there."""
    if isinstance(ranges, list | tuple):
        if any(not hasattr(row, "__len__") or len(row) != 3 for row in ranges):
            raise ValueError("ranges is a list, and each is (local offset, remote offset, bytes)")
        view = memoryview(array("q", [number for row in ranges for number in row]))
    else:
        view = memoryview(ranges.cpu().numpy() if hasattr(ranges, "data_ptr") else ranges)
        if view.ndim != 2 or (view.shape or ())[1] != 3 or view.format not in "qQlL":
            raise TypeError(
                "ranges must be an N x 3 array of 64-bit integers, and this has the shape "
                f"{view.shape} and the format '{view.format}'"
            )
        if not view.c_contiguous:
            view = memoryview(view.tobytes())
    return (
        _native.address_of(view if view.nbytes else memoryview(_NO_RANGES)),
        view.nbytes // 24,
        view,
    )


def _seconds(timeout: float | None) -> float:
    return math.inf if timeout is None else seconds_from(timeout)


class Transfer:
    """A read, a write or a notification that was started with `wait=False`."""

    __module__ = "isomem"
    __slots__ = ("_native", "_peer")

    def __init__(self, native: _native.Transfer, peer: "Peer") -> None:
        # A peer that is collected would cancel it.
        self._native, self._peer = native, peer

    def test(self) -> bool:
        """Returns whether it has succeeded, without waiting. It raises if it has failed."""
        return self._native.wait(0)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until it is over. After `timeout` seconds it raises TimeoutError, and goes on."""
        if not self._native.wait(_seconds(timeout)):
            raise TimeoutError(f"the transfer is still under way after {timeout} s")

    def cancel(self) -> bool:
        """Ends it, so that its local memory is free. Returns False if it had already succeeded."""
        return not self._native.cancel()


class _Complete(Transfer):
    """What a read or write that has waited gives."""

    def __init__(self) -> None:
        pass

    def test(self) -> bool:
        return True

    def wait(self, timeout: float | None = None) -> None:
        pass

    def cancel(self) -> bool:
        return False


_COMPLETE = _Complete()


class Region:
    """Memory that peers can reach with `descriptor`, until it is revoked."""

    __module__ = "isomem"

    def __init__(self, endpoint: "Endpoint", memory: Memory, writable: bool) -> None:
        place = _place_of(memory, "memory", writable)
        self.nbytes = place[1]
        self._native, self.descriptor = endpoint._native.register(*place, writable)
        # Its place as the local memory of a write, and of a read.
        self._source: _Place | None = place
        self._dest = None if getattr(place[2], "readonly", False) else self._source
        self._pin = _pin_of(place[2]) if self.nbytes else None
        self._endpoint = endpoint
        endpoint._regions.add(self)

    def _place(self, writable: bool) -> _Place:
        if place := self._dest if writable else self._source:
            return place
        raise ValueError(f"the region is {'read-only' if self._source else 'revoked'}")

    def revoke(self) -> None:
        """Once this returns, no write lands in the memory, and no read sees what it holds next.

        It also cancels the transfers that were given this region as their local memory.
        """
        self._native.release()
        self._source = self._dest = self._pin = None
        self._endpoint._regions.discard(self)

    def __enter__(self) -> "Region":
        return self

    def __exit__(self, *_: object) -> None:
        self.revoke()


class Peer:
    """A connection through which another endpoint's regions are read and written.

    A call waits unless it has `wait=False`, and a timeout or an interrupt in it cancels it.
    """

    __module__ = "isomem"

    def __init__(self, endpoint: "Endpoint", native: _native.Peer) -> None:
        self._native = native
        self.id = native.info()[0]
        self._started: deque[_native.Transfer] = deque()
        self._reaping = threading.Lock()
        self._endpoint = endpoint
        endpoint._peers.add(self)

    @property
    def path(self) -> str:
        """How the data travels: "shared memory", "tcp" or "rdma"."""
        return self._native.info()[1]

    @property
    def connected(self) -> bool:
        """False once the peer is known to be lost, or has been dropped."""
        return self._native.info()[2]

    def _keep(self, transfer: _native.Transfer) -> None:
        """Lets a transfer go on though the program drops it, and forgets some that are over."""
        started = self._started
        if started and self._reaping.acquire(False):
            try:
                for _ in range(min(2, len(started))):
                    if started[0].is_over():
                        started.popleft()
                    else:
                        started.rotate(-1)
            finally:
                self._reaping.release()
        started.append(transfer)

    def _move(
        self,
        writes: bool,
        local: Memory,
        descriptor: bytes,
        ranges: Ranges,
        offset: int,
        repeats: int,
        strides: tuple[int, int],
        notification: bytes | None,
        wait: bool,
        timeout: float | None,
    ) -> Transfer:
        # Small transfers are common, so this saves what function calls it can.
        if type(descriptor) is not bytes:
            descriptor = _bytes_of(descriptor, "descriptor")
        if notification is not None:
            notification = _bytes_of(notification, "notification")
        region = local._native if type(local) is Region else None
        place = region and (local._source if writes else local._dest)
        address, nbytes, owner = place or _place_of(local, "local", not writes)
        rows = count = 0
        if repeats < 1:
            if repeats:
                raise ValueError(f"repeats is {repeats}, and cannot be negative")
            ranges = []
        if ranges is not None:
            rows, count, kept = _rows_of(ranges)
            owner = owner, kept
        seconds = math.inf if timeout is None else seconds_from(timeout)
        transfer = self._native.move(
            writes, address, nbytes, owner, region, descriptor, offset, rows, count, repeats,
            strides, notification,
        )  # fmt: skip
        if wait:
            transfer.finish(seconds)
            return _COMPLETE
        self._keep(transfer)
        return Transfer(transfer, self)

    def read(
        self,
        local: Memory,
        descriptor: bytes,
        ranges: Ranges = None,
        *,
        offset: int = 0,
        repeats: int = 1,
        strides: tuple[int, int] = (0, 0),
        notification: bytes | None = None,
        wait: bool = True,
        timeout: float | None = None,
    ) -> Transfer:
        """Copies from the peer's region that `descriptor` names into `local`.

        `local` is contiguous memory or a Region. Each of the `ranges` is (local offset, remote
        offset, bytes), and remote offsets count from `offset`. Without ranges, all of `local` is
        moved. The ranges are moved `repeats` times, each time further on by the local and the
        remote one of the `strides`, in bytes. The owner receives `notification` after all the data
        has been moved.

        It waits for at most `timeout` seconds. Returns a Transfer, which is already over unless
        `wait` is false.
        """
        return self._move(
            False, local, descriptor, ranges, offset, repeats, strides, notification, wait, timeout
        )

    def write(
        self,
        local: Memory,
        descriptor: bytes,
        ranges: Ranges = None,
        *,
        offset: int = 0,
        repeats: int = 1,
        strides: tuple[int, int] = (0, 0),
        notification: bytes | None = None,
        wait: bool = True,
        timeout: float | None = None,
    ) -> Transfer:
        """Copies from `local` into the peer's region that `descriptor` names.

        `local`, `ranges`, `offset`, `repeats`, `strides`, `notification` and `timeout` are as in
        `read`. Returns a Transfer, which is already over unless `wait` is false.
        """
        return self._move(
            True, local, descriptor, ranges, offset, repeats, strides, notification, wait, timeout
        )

    def write_state_dict(
        self,
        state_dict: Mapping[str, Any],
        descriptor: bytes,
        *,
        notification: bytes | None = None,
        timeout: float | None = None,
    ) -> None:
        """Writes the tensors of `state_dict` into those that the peer has registered.

        `descriptor` comes from the peer's `register_state_dict`. Names and shapes must match, or
        nothing is written. Types are converted. The peer receives `notification` after all the
        data. The call waits for at most `timeout` seconds.
        """
        from ._state_dict import write

        write(self, state_dict, descriptor, notification, _seconds(timeout))

    def atomic(
        self,
        op: Atomic,
        descriptor: bytes,
        offset: int,
        value: int = 0,
        *,
        expected: int = 0,
        nbytes: Literal[4, 8] = 8,
        signed: bool = True,
        timeout: float | None = None,
    ) -> int:
        """Applies an atomic to a word of the region that `descriptor` names.

        The word has `nbytes`, lies at `offset` in bytes, and may be `signed`. `op` is "fetch",
        "swap", "compare_swap", "add", "and", "or" or "xor", and `value` is its operand. A compare-
        swap stores it only if the word is `expected`.

        Returns the word's old value, and waits for that for at most `timeout` seconds.
        """
        if op not in _ATOMICS:
            raise ValueError(f"'{op}' is no atomic; choose from {', '.join(_ATOMICS)}")
        descriptor = _bytes_of(descriptor, "descriptor")
        span = 1 << 8 * nbytes
        if not all(-span // 2 <= number < span for number in (value, expected)):
            raise OverflowError(f"{value} or {expected} does not fit into {nbytes} bytes")
        transfer = self._native.atomic(
            _ATOMICS.index(op), descriptor, offset, nbytes, value % span, expected % span
        )
        transfer.finish(_seconds(timeout))
        return transfer.fetched - span * (signed and transfer.fetched >= span // 2)

    def notify(self, data: bytes, *, wait: bool = True, timeout: float | None = None) -> Transfer:
        """Sends `data` of up to 4,096 bytes, which the peer's `receive` gives.

        It waits for at most `timeout` seconds. Returns a Transfer, which is already over unless
        `wait` is false.
        """
        transfer = self._native.notify(_bytes_of(data, "notification"))
        if wait:
            transfer.finish(_seconds(timeout))
        else:
            self._keep(transfer)
        return Transfer(transfer, self)

    def drop(self) -> None:
        """Closes the connection, and cancels its transfers."""
        self._native.release()
        # This takes no lock, since it may run in a signal's handler or a forked child.
        self._started = deque()
        self._endpoint._peers.discard(self)

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.drop()


class StateDictRegions:
    """The regions of a model's tensors. A peer's `write_state_dict` takes `descriptor`."""

    __module__ = "isomem"

    def __init__(self, regions: list[Region], descriptor: bytes) -> None:
        self._regions, self.descriptor = regions, descriptor

    def revoke(self) -> None:
        """Once this returns, no write lands in any of the tensors."""
        for region in self._regions:
            region.revoke()

    def __enter__(self) -> "StateDictRegions":
        return self

    def __exit__(self, *_: object) -> None:
        self.revoke()


class Endpoint:
    """Lets other processes reach memory of this one, and reaches theirs. It needs no `init`.

    Other machines can connect only if `interface`, or else ISOMEM_NETWORK, names an interface or
    its IP address. Without `shared_memory`, this machine's processes count as another machine's.
    """

    __module__ = "isomem"

    def __init__(self, interface: str | None = None, *, shared_memory: bool = True) -> None:
        self._native = _native.Endpoint(interface, shared_memory)
        self._regions: set[Region] = set()
        self._peers: set[Peer] = set()
        self.address = self._native.address
        self.id = self._native.id

    def register(self, memory: Memory, *, writable: bool = False) -> Region:
        """Lets peers read contiguous `memory`, and if it is `writable` also write it.

        Returns a Region, whose `descriptor` the peers need. The memory is kept until it is revoked.
        """
        return Region(self, memory, writable)

    def register_state_dict(self, state_dict: Mapping[str, Any]) -> StateDictRegions:
        """Lets a peer write the tensors of `state_dict` in place. Returns their regions."""
        from ._state_dict import register

        return StateDictRegions(*register(self, state_dict))

    def connect(self, address: bytes, *, timeout: float | None = 30) -> Peer:
        """Connects to the endpoint that has this `address`, and returns a Peer for it.

        After `timeout` seconds with no answer, it raises TimeoutError.
        """
        native, hello = self._native.connect(_bytes_of(address, "address"))
        try:
            hello.finish(_seconds(timeout))
        except BaseException:
            native.release()
            raise
        return Peer(self, native)

    def receive(self, timeout: float | None = None) -> Notification:
        """Returns the oldest notification. After `timeout` seconds, it raises TimeoutError."""
        if received := self._native.receive(_seconds(timeout)):
            return Notification(*received)
        raise TimeoutError(f"no notification has come within {timeout} s")

    def close(self) -> None:
        """Revokes the regions, cancels the transfers and drops the peers."""
        self._native.close()
        for region in list(self._regions):
            region.revoke()
        for peer in list(self._peers):
            peer.drop()

    def __enter__(self) -> "Endpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
