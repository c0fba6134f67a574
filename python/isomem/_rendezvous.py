"""Starts an instance among processes that share one of torch's key-value stores.

A store may hold the keys of an earlier attempt. So PE 0 names each round at random, each PE
answers with a random name of its own, and PE 0 leaves the unique id under that name.
"""

import contextlib
import errno
import hashlib
import ipaddress
import json
import os
import random
import re
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _children, _native
from ._errors import Error

Store = Any  # torch.distributed.Store

_REFUSAL = b"refused: "


def start(
    store: Store, pe: int, npes: int, timeout: float, heap_size: int = 0
) -> tuple[_native.Instance, str]:
    """Also gives a name for the instance, which is the same on all PEs."""
    with contextlib.ExitStack() as reserved:
        if npes == 1:
            unique_id = _native.unique_id(None)
        elif pe == 0:
            unique_id = _lead(store, npes, timeout, reserved)
        else:
            unique_id = _follow(store, pe, timeout)
        # All have arrived, so the library's own limit is enough from here on.
        instance = _native.Instance(pe, npes, unique_id, heap_size, 0)
    _children.note_start()
    return instance, hashlib.sha256(unique_id).hexdigest()[:16]


def _polls(timeout: float) -> Iterator[None]:
    """The store's own waits can neither name who is missing, nor be interrupted."""
    deadline = time.monotonic() + timeout
    pause = 0.0005
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.3, 0.1)
        yield


def _lead(store: Store, npes: int, timeout: float, reserved: contextlib.ExitStack) -> bytes:
    this_round = uuid.uuid4().hex
    store.set("isomem/round", this_round)
    keys = {pe: f"isomem/{this_round}/{pe}" for pe in range(1, npes)}
    arrived = any(store.check(list(keys.values())) for _ in _polls(timeout))
    absent = [] if arrived else [pe for pe, key in keys.items() if not store.check([key])]
    peers = [json.loads(store.get(key)) for pe, key in keys.items() if pe not in absent]
    if absent:
        text = f"{name_pes(absent)} did not arrive within {timeout:g} s"
        answer = _REFUSAL + text.encode()
    elif os.environ.get("SHMEM_UID_SESSION_ID") or {p["machine"] for p in peers} == {_machine()}:
        answer = _native.unique_id(None)
    else:
        answer = _native.unique_id(_reserve_address(store, peers, reserved))
    for peer in peers:
        store.set(f"isomem/{peer['name']}", answer)
    return _accept(answer)


def _follow(store: Store, pe: int, timeout: float) -> bytes:
    name = uuid.uuid4().hex
    hello = json.dumps({"name": name, "machine": _machine(), "host": _host_towards_store(store)})
    answered = None
    # PE 0 gets a moment longer, as it knows who is missing.
    for _ in _polls(timeout + 1):
        if store.check([f"isomem/{name}"]):
            return _accept(store.get(f"isomem/{name}"))
        if store.check(["isomem/round"]) and (latest := store.get("isomem/round")) != answered:
            answered = latest
            store.set(f"isomem/{latest.decode()}/{pe}", hello)
    raise Error(f"PE 0 did not arrive within {timeout:g} s, or waits for another PE", errno.ETIME)


def _accept(answer: bytes) -> bytes:
    if answer.startswith(_REFUSAL):
        raise Error(answer.removeprefix(_REFUSAL).decode(), errno.ETIME)
    return answer


def name_pes(pes: list[int]) -> str:
    if len(pes) == 1:
        return f"PE {pes[0]}"
    return f"PEs {', '.join(map(str, pes[:16]))}" + (f" and {len(pes) - 16} more" * (len(pes) > 16))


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


def _reserve_address(store: Store, peers: list[Any], reserved: contextlib.ExitStack) -> str:
    """HOST:PORT for PE 0. The port stays bound, so that nobody else is given it meanwhile."""
    routes = (_host_towards(peer["host"]) for peer in peers if peer["host"])
    host = _host_towards_store(store) or next(filter(None, routes), socket.gethostname())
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
