"""torch.distributed's one-sided transport "isomem", on an Endpoint. It needs torch 2.16."""

import asyncio
import builtins
import math
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

import torch
from torch.distributed import Work
from torch.distributed._transport._api import Notification, Transport, _slice_range, _subrange
from torch.distributed._transport._work import _validate_timeout

from .. import _native
from .._endpoint import NOTIFICATION_MAX, Endpoint, Peer, Region
from .._errors import Error

# While one future is waited for, the others are looked at this often, in seconds.
_FUTURE_PAUSE = 0.001


def _name_of(endpoint_id: int) -> str:
    return f"{endpoint_id:016x}"


class _Range:
    """A part of a region, which may be another process's."""

    __slots__ = ("_length", "_offset", "_whole")

    def __init__(self, whole: Any, offset: int, length: int) -> None:  # noqa: ANN401
        self._whole, self._offset, self._length = whole, offset, length

    def size(self) -> int:
        return self._length

    def slice(self, offset: int | None = None, length: int | None = None) -> Any:  # noqa: ANN401
        offset, length = _subrange(self._length, offset, length)
        return type(self)(self._whole, self._offset + offset, length)

    def __getitem__(self, key: builtins.slice) -> Any:  # noqa: ANN401
        return self.slice(*_slice_range(self._length, key))


class View(_Range):
    __slots__ = ()


class MutableView(View):
    __slots__ = ()

    @property
    def writable(self) -> Literal[True]:
        return True


class RemoteBuffer(_Range):
    """Its whole is the peer's name and the region's descriptor."""

    __slots__ = ()

    @property
    def peer_id(self) -> str:
        return str(self._whole[0])

    def serialize(self) -> bytes:
        numbers = (number.to_bytes(8, "little") for number in (self._offset, self._length))
        return b"".join([self._whole[1], *numbers])

    @classmethod
    def deserialize(cls, data: bytes) -> "RemoteBuffer":
        try:
            owner, nbytes = _native.region_info(data[:-16])
        except Error as error:
            raise ValueError(str(error)) from None
        offset, length = (int.from_bytes(part, "little") for part in (data[-16:-8], data[-8:]))
        return cls((_name_of(owner), data[:-16]), *_subrange(nbytes, offset, length))


class Memory:
    def __init__(self, region: Region, owner: str) -> None:
        self._region, self._owner = region, owner

    def to_view(self, offset: int | None = None, length: int | None = None) -> View:
        return View(self._region, *_subrange(self._region.nbytes, offset, length))

    def to_mutable_view(self, offset: int | None = None, length: int | None = None) -> MutableView:
        return MutableView(self._region, *_subrange(self._region.nbytes, offset, length))

    def to_remote_buffer(self, *, timeout: float | None = None) -> RemoteBuffer:
        self._region._place(False)
        return RemoteBuffer((self._owner, self._region.descriptor), 0, self._region.nbytes)


class TransferWork(Work):  # type: ignore[misc]
    def __init__(self, transfer: _native.Transfer, seconds: float, futures: "_Futures") -> None:
        Work.__init__(self)
        self._transfer, self._seconds, self._futures = transfer, seconds, futures

    def is_completed(self) -> bool:
        return self._transfer.is_over()

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> BaseException | None:
        try:
            self._transfer.wait(0)
        except Error as error:
            return error
        return None

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._transfer.wait((timeout and timeout.total_seconds()) or self._seconds):
            raise TimeoutError("the wait has timed out, and the transfer goes on")
        return True

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return []

    def get_future(self) -> torch.futures.Future:
        return self._futures.add(self)


class _Futures:
    """Completes futures, on a thread that runs only while there are any."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: list[tuple[TransferWork, torch.futures.Future]] = []
        self._has_thread = False

    def add(self, work: TransferWork) -> torch.futures.Future:
        future = torch.futures.Future()
        if not self._settle(work, future):
            with self._lock:
                self._open.append((work, future))
                if not self._has_thread:
                    threading.Thread(target=self._run, name="isomem-futures", daemon=True).start()
                self._has_thread = True
        return future

    @staticmethod
    def _settle(work: TransferWork, future: torch.futures.Future) -> bool:
        if not work.is_completed():
            return False
        if error := work.exception():
            future.set_exception(error)
        else:
            future.set_result([])
        return True

    def _run(self) -> None:
        taken: list[tuple[TransferWork, torch.futures.Future]] = []
        while True:
            with self._lock:
                taken += self._open
                self._open.clear()
                if not taken:
                    self._has_thread = False
                    return
            with suppress(Error):
                taken[0][0]._transfer.wait(_FUTURE_PAUSE)
            taken = [pair for pair in taken if not self._settle(*pair)]


class IsomemTransport(Transport):  # type: ignore[misc]
    """`interface` and `shared_memory` are those of isomem.Endpoint. Unregistering is final."""

    def __init__(
        self,
        device: torch.device | str | None = None,
        *,
        interface: str | None = None,
        shared_memory: bool = True,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(device)
        _validate_timeout(timeout)
        self._default_timeout = timeout
        self._endpoint = Endpoint(interface, shared_memory=shared_memory)
        self._peers: dict[str, Peer] = {}
        self._addresses: dict[bytes, Peer] = {}
        self._memories: dict[tuple[int, int], Memory] = {}
        self._lock = threading.Lock()
        self._futures = _Futures()
        self._is_closing = False

    @staticmethod
    def supported() -> bool:
        return True

    def _seconds(self, timeout: float | None) -> float:
        """Each call begins with this."""
        if self._is_closing:
            raise RuntimeError("the transport is closed")
        if timeout is None:
            return math.inf if self._default_timeout is None else self._default_timeout
        _validate_timeout(timeout)
        return timeout

    # ---- Peers ----

    @property
    def peer_id(self) -> str:
        return _name_of(self._endpoint.id)

    def bind(self, *, timeout: float | None = None) -> bytes:
        self._seconds(timeout)
        return self._endpoint.address

    def connect(self, peer_url: bytes, *, timeout: float | None = None) -> int:
        seconds = self._seconds(timeout)
        if (known := self._addresses.get(peer_url)) and known.connected:
            return 0
        peer = self._endpoint.connect(peer_url, timeout=seconds)
        with self._lock:
            # torch has no call to drop a peer, so those that are lost go now.
            for address, other in list(self._addresses.items()):
                if not other.connected:
                    del self._addresses[address], self._peers[_name_of(other.id)]
                    other.drop()
            if self._addresses.setdefault(peer_url, peer) is peer:
                self._peers[_name_of(peer.id)] = peer
            else:
                peer.drop()
        return 0

    def connected(self) -> bool:
        return any(peer.connected for peer in list(self._peers.values()))

    def _peer(self, name: str) -> Peer:
        if peer := self._peers.get(name):
            return peer
        raise ValueError(f"the peer {name} is not connected; call connect() with its bind()")

    # ---- Memory ----

    def register_memory(self, tensor: torch.Tensor, *, timeout: float | None = None) -> Memory:
        self._seconds(timeout)
        self._check_device(tensor.device)
        if not tensor.is_contiguous():
            raise ValueError("the tensor is not contiguous")
        with self._lock:
            if (place := (tensor.data_ptr(), tensor.nbytes)) not in self._memories:
                region = self._endpoint.register(tensor, writable=True)
                self._memories[place] = Memory(region, self.peer_id)
            return self._memories[place]

    def unregister_memory(self, memory: Memory, *, timeout: float | None = None) -> None:
        self._seconds(timeout)
        if memory._owner != self.peer_id:
            raise ValueError("the memory is registered with another transport")
        with self._lock:
            if where := memory._region._source:
                del self._memories[where[:2]]
                memory._region.revoke()

    # ---- Transfers ----

    def _check_transfer(self, local: View, remote: RemoteBuffer, *, mutable: bool) -> None:
        if not isinstance(local, MutableView if mutable else View):
            raise TypeError(f"expected what to_{'mutable_' * mutable}view() of a Memory gives")
        if type(remote) is not RemoteBuffer:
            raise TypeError("expected what to_remote_buffer() of an isomem transport gives")
        if local._length > remote._length:
            raise ValueError(f"the view has {local._length} bytes, and the remote {remote._length}")

    def _move(
        self,
        writes: bool,
        local: View,
        remote: RemoteBuffer,
        async_op: bool,
        timeout: float | None,
        notification: bytes | None,
    ) -> int | Work:
        seconds = self._seconds(timeout)
        self._check_transfer(local, remote, mutable=not writes)
        if notification is not None:
            self._check_notification(notification)
        name, descriptor = remote._whole
        peer = self._peer(name)
        address, _, owner = local._whole._place(False)
        transfer = peer._native.move(
            writes, address + local._offset, local._length, owner, local._whole._native,
            descriptor, remote._offset, 0, 0, 1, (0, 0), notification,
        )  # fmt: skip
        try:
            if not async_op and not transfer.wait(seconds):
                raise TimeoutError("the wait has timed out, and the transfer goes on")
        finally:
            if not transfer.is_over():
                peer._keep(transfer)
        return TransferWork(transfer, seconds, self._futures) if async_op else 0

    def write(
        self,
        local_buffer: View,
        remote_buffer: RemoteBuffer,
        *,
        async_op: bool = False,
        timeout: float | None = None,
        notification: bytes | None = None,
    ) -> int | Work:
        return self._move(True, local_buffer, remote_buffer, async_op, timeout, notification)

    def read(
        self,
        local_buffer: MutableView,
        remote_buffer: RemoteBuffer,
        *,
        async_op: bool = False,
        timeout: float | None = None,
        notification: bytes | None = None,
    ) -> int | Work:
        return self._move(False, local_buffer, remote_buffer, async_op, timeout, notification)

    # ---- Notifications ----

    def max_notification_size(self) -> int:
        return NOTIFICATION_MAX

    def send_notification(self, peer: str, payload: bytes, *, timeout: float | None = None) -> Work:
        seconds = self._seconds(timeout)
        self._check_notification(payload)
        transfer = self._peer(peer).notify(payload, wait=False)
        return TransferWork(transfer._native, seconds, self._futures)

    def wait_notifications(self, *, timeout: float | None = None) -> list[Notification]:
        seconds = self._seconds(timeout)
        received: list[Notification] = []
        while one := self._endpoint._native.receive(0 if received else seconds):
            received.append(Notification(_name_of(one[0]), one[1]))
        return received

    # ---- Closing ----

    def close(self, *, timeout: float | None = None) -> None:
        _validate_timeout(timeout)
        seconds = self._default_timeout if timeout is None else timeout
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        self._close_cuda_streams()
        self._is_closing = True
        for peer in list(self._peers.values()):
            for transfer in list(peer._started):
                with suppress(Error):  # Its Work tells of that.
                    if not transfer.wait(deadline - time.monotonic()):
                        raise TimeoutError("transfers are still under way; call close() again")
        self._endpoint.close()
        self._memories.clear()

    async def close_async(self, *, timeout: float | None = None) -> None:
        await asyncio.to_thread(self.close, timeout=timeout)
