"""endpointbench.py LIBRARY node|network: a job for bench/turns that times one-sided transfers.

An initiator reads and writes an owner's ordinary memory, one request at a time, from Python. A row
is such as read_1000x4k. The pieces of a list lie apart and in random order on both sides. What a
library can prepare before a request, it prepares outside the timed loop. Both processes are stopped
between turns, because an idle NIXL agent spins.
"""

import math
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Request = Callable[[], object]
Card = tuple[Any, Any]  # an address, and what names the memory

BYTES = 256 << 20
SIZES = {"4k": 4 << 10, "64k": 64 << 10, "256m": BYTES}


class Library(Protocol):
    def card(self) -> Card:
        """What the other process needs in order to reach this one's memory."""

    def connect(self, card: Card) -> None: ...

    def prepare(self, call: str, ranges: Array) -> Request:
        """Each row of `ranges` has a local offset, a remote offset and a length."""


class Isomem:
    def __init__(self, memory: Array, is_tcp: bool) -> None:
        import isomem

        self.memory = memory
        self.endpoint = isomem.Endpoint(
            interface="lo" if is_tcp else None, shared_memory=not is_tcp
        )
        self.region = self.endpoint.register(memory, writable=True)

    def card(self) -> Card:
        return self.endpoint.address, self.region.descriptor

    def connect(self, card: Card) -> None:
        self.peer, self.descriptor = self.endpoint.connect(card[0]), card[1]

    def prepare(self, call: str, ranges: Array) -> Request:
        move = getattr(self.peer, call)
        if len(ranges) > 1:
            return partial(move, self.region, self.descriptor, ranges)
        local = self.endpoint.register(self.memory[: ranges[0, 2]])  # A single range starts at 0.
        return partial(move, local, self.descriptor)


class Nixl:
    def __init__(self, memory: Array, is_tcp: bool) -> None:
        from nixl import nixl_agent, nixl_agent_config

        # Only an owner that is reached over TCP needs a thread to serve it.
        has_thread = is_tcp and multiprocessing.current_process().name == "owner"
        config = nixl_agent_config(enable_prog_thread=has_thread, backends=[])
        self.agent = nixl_agent(str(os.getpid()), config)
        self.agent.create_backend("UCX", {"ucx_error_handling_mode": "none"})
        self.base = memory.ctypes.data
        self.agent.register_memory([(self.base, memory.nbytes, 0, "")], "DRAM")

    def card(self) -> Card:
        return self.agent.get_agent_metadata(), self.base

    def connect(self, card: Card) -> None:
        self.peer, self.remote = self.agent.add_remote_agent(card[0]), card[1]

    def prepare(self, call: str, ranges: Array) -> Request:
        def side(starts: Array) -> object:
            rows = np.stack([starts, ranges[:, 2], np.zeros_like(starts)], axis=1)
            return self.agent.get_xfer_descs(rows, "DRAM")

        local, remote = side(ranges[:, 0] + self.base), side(ranges[:, 1] + self.remote)
        handle = self.agent.initialize_xfer(call.upper(), local, remote, self.peer)
        start, check = self.agent.transfer, self.agent.check_xfer_state

        def request() -> None:
            state = start(handle)
            while state == "PROC":
                state = check(handle)

        return request


class Mooncake:
    def __init__(self, memory: Array, is_tcp: bool) -> None:
        from mooncake.engine import TransferEngine

        self.engine, self.base = TransferEngine(), memory.ctypes.data
        self.engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "")
        self.engine.register_memory(self.base, memory.nbytes)

    def card(self) -> Card:
        return f"127.0.0.1:{self.engine.get_rpc_port()}", self.base

    def connect(self, card: Card) -> None:
        self.peer, self.remote = card

    def prepare(self, call: str, ranges: Array) -> Request:
        lists = (ranges + np.array([self.base, self.remote, 0])).T.tolist()
        return partial(getattr(self.engine, f"batch_transfer_sync_{call}"), self.peer, *lists)


class Torch:
    """torch's interface has no lists, so the pieces are separate calls, awaited together."""

    def __init__(self, backend: str, memory: Array, is_tcp: bool) -> None:
        import torch
        from torch.distributed._transport import new_transport

        options = {"backend_options": {"ucx_error_handling_mode": "none"}}
        ours = {"interface": "lo", "shared_memory": False} if is_tcp else {}
        self.transport = new_transport(backend, **(options if backend == "nixl" else ours))
        self.memory = self.transport.register_memory(torch.from_numpy(memory))

    def card(self) -> Card:
        return self.transport.bind(), self.memory.to_remote_buffer().serialize()

    def connect(self, card: Card) -> None:
        self.transport.connect(card[0])
        self.remote = type(self.memory.to_remote_buffer()).deserialize(card[1])

    def prepare(self, call: str, ranges: Array) -> Request:
        move = getattr(self.transport, call)
        pairs = [
            (self.memory.to_mutable_view(local, length), self.remote.slice(remote, length))
            for local, remote, length in ranges.tolist()
        ]

        def request() -> None:
            for work in [move(local, remote, async_op=True) for local, remote in pairs]:
                work.wait()

        return request if len(pairs) > 1 else partial(move, *pairs[0])


LIBRARIES: dict[str, Callable[[Array, bool], Library]] = {
    "isomem": Isomem,
    "nixl": Nixl,
    "mooncake": Mooncake,
    "torch-isomem": partial(Torch, "isomem"),
    "torch-nixl": partial(Torch, "nixl"),
}


def ranges_of(shape: str) -> Array:
    count, _, size = shape.rpartition("x")
    pieces, length = int(count or 1), SIZES[size]
    random = np.random.default_rng(1)
    local, remote = (random.permutation(pieces) * 2 * length for _ in range(2))
    return np.stack([local, remote, np.full(pieces, length)], axis=1).astype(np.int64)


def marks(ranges: Array, side: int) -> Array:
    """The places of the first and the last byte of each piece."""
    return np.concatenate([ranges[:, side], ranges[:, side] + ranges[:, 2] - 1])


def serve(orders: Connection, name: str, is_tcp: bool) -> None:
    memory = np.ones(BYTES, np.uint8)
    library = LIBRARIES[name](memory, is_tcp)
    requests: dict[str, Request] = {}
    while True:
        answer: object = None
        match orders.recv():
            case ["card"]:
                answer = library.card()
            case ["connect", card]:
                library.connect(card)
            case ["mark", places, value]:
                memory[places] = value
            case ["holds", places, value]:
                answer = bool((memory[places] == value).all())
            case ["time", call, shape, count]:
                if call + shape not in requests:
                    requests[call + shape] = library.prepare(call, ranges_of(shape))
                request = requests[call + shape]
                for _ in range(count // 2 + 1):  # Another library has just had the cores.
                    request()
                start = time.perf_counter()
                for _ in range(count):
                    request()
                answer = (time.perf_counter() - start) / count * 1e9
        orders.send(answer)


class Side:
    def __init__(self, role: str) -> None:
        self.orders, theirs = multiprocessing.Pipe()
        arguments = (theirs, sys.argv[1], sys.argv[2] == "network")
        self.process = multiprocessing.Process(target=serve, name=role, args=arguments)
        self.process.start()
        theirs.close()

    def ask(self, *order: object) -> Any:  # noqa: ANN401
        self.orders.send(order)
        return self.orders.recv()

    def signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)


def measure(sides: list[Side], row: str, count: int, value: int) -> float:
    if row.startswith("torch_") != sys.argv[1].startswith("torch-"):
        return math.nan
    call, shape = row.split("_")[-2:]
    source = int(call == "read")
    sides[source].ask("mark", marks(ranges_of(shape), source), value)
    nanoseconds: float = sides[0].ask("time", call, shape, count)
    if not sides[1 - source].ask("holds", marks(ranges_of(shape), 1 - source), value):
        sys.exit(f"endpointbench: {sys.argv[1]} left wrong data in {row}")
    return nanoseconds


def take_orders(sides: list[Side]) -> None:
    """orders.h describes these messages."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as orders:
        for side in sides:
            side.signal(signal.SIGSTOP)
        orders.connect(os.environ["TURNS_SOCKET"])
        orders.send(b"0 1")
        value = 0
        while order := orders.recv(128).decode():
            rounds, row = order.split()
            value = (value + 1) % 250
            for side in sides:
                side.signal(signal.SIGCONT)
            nanoseconds = measure(sides, row, int(rounds), value + 2)
            for side in sides:
                side.signal(signal.SIGSTOP)
            orders.send(str(nanoseconds).encode())


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    initiator, owner = sides = [Side("initiator"), Side("owner")]
    try:
        initiator.ask("connect", owner.ask("card"))
        owner.ask("connect", initiator.ask("card"))
        take_orders(sides)
    finally:
        for side in sides:
            side.process.kill()


if __name__ == "__main__":
    main()
