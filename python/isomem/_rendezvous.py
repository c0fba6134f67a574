"""Starts an instance among processes that share one of torch's key-value stores.

It needs only the store's `set`, `get` and `add`, and waits in none of them. A store may hold the
keys of an earlier attempt. So PE 0 numbers each round, each PE answers with a random name of its
own, and PE 0 leaves the unique id under that name.
"""

import contextlib
import errno
import fcntl
import ipaddress
import json
import os
import random
import re
import socket
import struct
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _children, _native
from ._errors import Error

Store = Any  # torch.distributed.Store

_SIOCGIFADDR = 0x8915
# The library's start gets at least the first, in seconds. The second is its default.
_START_LEAST, _START_USUAL = 5.0, 60.0


class Meeting(contextlib.ExitStack):
    """Inside `with`, all PEs call `start`."""

    def __init__(self, store: Store, pe: int, npes: int, timeout: float) -> None:
        super().__init__()
        self._store, self._pe, self._npes, self._timeout = store, pe, npes, timeout

    def start(self, heap_size: int, may_leave: bool = False) -> _native.Instance:
        ours = {"name": uuid.uuid4().hex, "machine": _machine()}
        answer = self._follow(ours) if self._pe else self._lead()
        if "refusal" in answer:
            raise Error(*answer["refusal"])
        unique_id = bytes.fromhex(answer["id"])
        # All have arrived, so only a death takes long now. 0 is the library's own limit.
        limit = max(self._timeout, _START_LEAST) if self._timeout < _START_USUAL else 0
        instance = _native.Instance(self._pe, self._npes, unique_id, heap_size, limit, may_leave)
        _children.note_start()
        return instance

    def _post(self, key: str, value: object) -> None:
        self._store.set(f"isomem/{key}", json.dumps(value))
        self._store.add(f"isomem/{key}/posted", 1)

    def _read(self, key: str) -> Any:  # noqa: ANN401
        """None if it is not there yet."""
        is_posted = self._store.add(f"isomem/{key}/posted", 0)
        return json.loads(self._store.get(f"isomem/{key}")) if is_posted else None

    def _lead(self) -> Any:  # noqa: ANN401
        peers: list[Any] = []
        this_round = self._store.add("isomem/rounds", 1) if self._npes > 1 else 0
        for _ in _polls(self._timeout):
            while len(peers) + 1 < self._npes and (
                peer := self._read(f"{this_round}/{len(peers) + 1}")
            ):
                peers.append(peer)
            if len(peers) + 1 == self._npes:
                break
        peers += [self._read(f"{this_round}/{pe}") for pe in range(len(peers) + 1, self._npes)]
        answer: dict[str, object]
        try:
            if absent := [pe for pe, peer in enumerate(peers, 1) if not peer]:
                text = f"{name_some('PE', absent)} did not arrive within {self._timeout:g} s"
                raise Error(text, errno.ETIME)
            answer = {"id": self._make_id(peers).hex()}
        except Error as error:
            answer = {"refusal": [str(error), error.errno]}
        for peer in filter(None, peers):
            self._post(peer["name"], answer)
        return answer

    def _make_id(self, peers: list[Any]) -> bytes:
        if os.environ.get("SHMEM_UID_SESSION_ID") or {p["machine"] for p in peers} <= {_machine()}:
            return _native.unique_id(None)
        return _native.unique_id(_reserve_address(self._store, peers, self))

    def _follow(self, ours: dict[str, Any]) -> Any:  # noqa: ANN401
        ours["host"] = _host_towards_store(self._store)
        answered = 0
        # PE 0 gets a moment longer, as it knows who is missing.
        for _ in _polls(self._timeout + 1):
            # In this order, since PE 0 answers before it begins its next round.
            latest = self._store.add("isomem/rounds", 0)
            if answer := self._read(ours["name"]):
                return answer
            if latest != answered:
                answered = latest
                self._post(f"{latest}/{self._pe}", ours)
        text = f"PE 0 did not arrive within {self._timeout:g} s, or waits for another PE"
        raise Error(text, errno.ETIME)


def _polls(timeout: float) -> Iterator[None]:
    """The store's own waits can neither name who is missing, nor be interrupted."""
    deadline = time.monotonic() + timeout
    pause = 0.0005
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.3, 0.1)
        yield


def name_some(noun: str, numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    rest = f" and {len(numbers) - 16} more" * (len(numbers) > 16)
    return f"{noun}s {', '.join(map(str, numbers[:16]))}{rest}"


def _machine() -> str:
    """Equal for processes that can reach each other's local sockets."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{boot.strip()} {Path('/proc/self/ns/net').stat().st_ino}"


def _host_towards(other: str) -> str | None:
    """Our address on the route to another host, unless that is loopback. Nothing is sent."""
    with contextlib.suppress(OSError):
        # IPv4 comes first, as in the library.
        family, *_, where = min(socket.getaddrinfo(other, 1, type=socket.SOCK_DGRAM))
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(where)
            ours: str = probe.getsockname()[0]
            return None if ipaddress.ip_address(ours).is_loopback else ours
    return None


def _host_towards_store(store: Store) -> str | None:
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    host = getattr(store, "host", None) or os.environ.get("MASTER_ADDR")
    return _host_towards(host) if host else None


def _host_of_gloo() -> str | None:
    """Our address on the first interface of GLOO_SOCKET_IFNAME, unless that is loopback."""
    name = os.environ.get("GLOO_SOCKET_IFNAME", "").split(",")[0]
    if name in ("", "lo"):
        return None
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
        return socket.inet_ntoa(answer[20:24])
    with contextlib.suppress(OSError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            address, *_, interface = line.split()
            if interface == name and not address.startswith("fe80"):
                return str(ipaddress.ip_address(int(address, 16)))
    raise Error(f"GLOO_SOCKET_IFNAME names {name}, which has no address on PE 0", errno.ENODEV)


def _reserve_address(store: Store, peers: list[Any], reserved: contextlib.ExitStack) -> str:
    """HOST:PORT for PE 0. The port stays bound, so that nobody else is given it meanwhile."""
    routes = (_host_towards(peer["host"]) for peer in peers if peer["host"])
    host = _host_of_gloo() or _host_towards_store(store) or next(filter(None, routes), None)
    host = host or socket.gethostname()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    holder = reserved.enter_context(socket.socket(family))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # The library refuses a malformed range when the instance starts.
    ends = [int(end) for end in re.findall(r"\d+", os.environ.get("ISOMEM_PORTS", ""))] or [0]
    ports = range(ends[0], min(ends[-1], 65535) + 1)
    for port in random.SystemRandom().sample(ports, len(ports)):
        with contextlib.suppress(OSError):
            holder.bind(("", port))
            break
    else:
        raise Error("no port of ISOMEM_PORTS is free; give it a wider range", errno.EADDRINUSE)
    port = holder.getsockname()[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
