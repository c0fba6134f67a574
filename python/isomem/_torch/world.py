"""The instances on which groups run.

Each group has an instance of its own, so nothing that befalls one group touches another. A process
can hold only so many, and further groups become guests: teams in an instance that has their ranks.
"""

import contextlib
import os
import threading
import time
import uuid
from typing import Any

import torch.distributed as dist

from .. import _native, _rendezvous
from .._errors import Error

# Of the library's 64 instances. The rest are for groups that no instance can take as guests.
_OWN_MOST = 32
# A group keeps nothing in its heap.
_HEAP_BYTES = 1 << 20
# How long a rank that leaves waits for sends that the program has not waited for, in seconds.
SEND_GRACE = 2.0

_worlds: dict[str, "World"] = {}
_lock = threading.Lock()
os.register_at_fork(after_in_child=_worlds.clear)


class World:
    def __init__(self, instance: _native.Instance, name: str) -> None:
        """`name` is the same on all PEs."""
        self.instance = instance
        self.collectives = 0  # that the first group had started when it was closed
        # A receive from a rank that has left stays open, and keeps its tensor from other receives.
        self.has_stranded_receive = False
        self._name = name
        self._users = 1
        _worlds[name] = self

    @staticmethod
    def meet(
        store: dist.Store, rank: int, size: int, timeout: float, may_share: bool
    ) -> tuple["World", list[int] | None]:
        """For a guest, it also gives each rank's PE."""
        with _lock:
            held = {name: world for name, world in _worlds.items() if may_share}
            for world in held.values():
                world._users += 1
        try:
            pes = {name: w.instance.pe for name, w in held.items() if not w.instance.has_failed()}
            hello = {"pes": pes, "is_full": len(held) >= _OWN_MOST}
            meeting = _rendezvous.Meeting(store, rank, size, timeout)
            with meeting:
                plan = meeting.decide(hello, _choose_host)
                if "host" in plan:
                    return held.pop(plan["host"]), plan["pes"]
                return World(meeting.start(_HEAP_BYTES, may_leave=True), plan["name"]), None
        finally:
            for world in held.values():
                world.release(timeout)

    @staticmethod
    def join(handles: bytes, timeout: float) -> "World":
        instance = _native.Instance(0, 0, [handles], _HEAP_BYTES, timeout, True)
        return World(instance, uuid.uuid4().hex)

    def release(self, timeout: float) -> None:
        """The last user leaves the instance. That waits only to hand over what it has sent."""
        with _lock:
            self._users -= 1
            if self._users:
                return
            _worlds.pop(self._name, None)
        start = time.monotonic()
        with contextlib.suppress(Error):
            while (state := self.instance.leave(self.collectives, 0.1)) != "left":
                if time.monotonic() - start >= (SEND_GRACE if state == "busy" else timeout):
                    self.instance.interrupt("the rank has ended before all its sends were received")
                    break
        _native.reap()


def _choose_host(hellos: list[Any]) -> dict[str, object]:
    """The oldest instance that all ranks are in, if any of them has no room for another."""
    if any(hello["is_full"] for hello in hellos):
        for name in hellos[0]["pes"]:
            if all(name in hello["pes"] for hello in hellos):
                return {"host": name, "pes": [hello["pes"][name] for hello in hellos]}
    return {"name": uuid.uuid4().hex}
