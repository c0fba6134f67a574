"""Process groups as teams: making them, waiting in them, and leaving them.

The default group starts an instance, and all groups within it are teams of that instance. So a
failure in one of them ends them all.
"""

import atexit
import contextlib
import json
import os
import re
import sys
import time
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeAlias

import torch.distributed as dist

from .. import _native, _rendezvous
from .._errors import Error
from .completion import Completer, StoppingError

# How often a long wait asks the store whether a rank has left, in seconds.
_LOOK_EVERY = 1.0
# How long the end of the default group waits for the others, before it leaves that to the exit.
_LEAVE_TIME = 0.5

_open_worlds: list["World"] = []


# A time, or a call's options, from which reading one is slow.
Timeout: TypeAlias = timedelta | Any


def seconds_of(timeout: Timeout) -> float:
    """0 if there is none."""
    given = getattr(timeout, "timeout", timeout)
    return max(float(given.total_seconds()), 0) if given else 0


def error_from(text: object, call: str, rank: int, ranks: list[int]) -> Exception:
    """Says in torch's words what the library said. `ranks` has the rank of each PE."""

    def renumber(number: re.Match[str]) -> str:
        return str(ranks[pe]) if (pe := int(number[0])) < len(ranks) else number[0]

    def rename(pes: re.Match[str]) -> str:
        return "rank" + re.sub(r"\d+", renumber, pes[1])

    reason = re.sub(r"\bPE(s? \d+(?:(?:, |-| to | and )\d+\b(?! more))*)", rename, str(text))
    reason = re.sub(r"\bPE(s?)\b", r"rank\1", reason)
    reason = re.sub("shmemx_team_|shmemx_instance_interrupt: ", "", reason)
    error: Exception = dist.DistBackendError(f"isomem: {call} failed on rank {rank}: {reason}")
    return error


class World:
    """An instance, and the groups in it."""

    def __init__(self, store: dist.Store, pe: int, ranks: list[int], timeout: float) -> None:
        try:
            self.instance, name = _rendezvous.start(store, pe, len(ranks), timeout)
        except Error as error:
            raise error_from(error, "making the group", ranks[pe], ranks) from None
        self.ranks = ranks
        self.groups: weakref.WeakSet[Group] = weakref.WeakSet()
        self.closed_groups: dict[str, int] = {}
        self.process = os.getpid()
        self._store = store
        self._key = f"isomem/{name}/left"
        _open_worlds.append(self)

    def close(self, drain: bool) -> None:
        if self not in _open_worlds or self.process != os.getpid():
            return
        _open_worlds.remove(self)
        knew = self.instance.failure_is_known
        if drain and (busy := [group for group in self.groups if group.is_busy()]):
            self._announce_leaving()
            for group in busy:
                group.drain()
        # What draining has met, the program has not seen.
        self.instance.failure_is_known = knew
        self._report_failure()
        if not self.instance.leave(_LEAVE_TIME):
            self._announce_leaving()

    def _report_failure(self) -> None:
        """Prints a failure that no call has raised. As with gloo, the group's end raises none."""
        try:
            self.instance.check()
        except Error as error:
            reason = error_from(error, "the group", self.ranks[self.instance.pe], self.ranks)
            print(f"{reason}; the program never saw this, so wait for all work", file=sys.stderr)

    def _announce_leaving(self) -> None:
        """A rank that leaves first stays alive for the others, so they must learn it otherwise."""
        started = self.closed_groups | {group.name: group.started for group in self.groups}
        with contextlib.suppress(dist.DistError):
            self._store.append(self._key, json.dumps([self.instance.pe, started]) + "\n")

    def left(self) -> dict[int, dict[str, int]]:
        """The PEs that are leaving, and for each the collectives that it started in each group."""
        with contextlib.suppress(dist.DistError):
            if self._store.check([self._key]):
                return dict(map(json.loads, self._store.get(self._key).splitlines()))
        return {}


@atexit.register
def _close_worlds() -> None:
    for world in [world for world in _open_worlds if world.process == os.getpid()]:
        if hasattr(sys, "last_value"):
            world.instance.interrupt(f"the program ended with {type(sys.last_value).__name__}")
        world.close(drain=False)
    Completer.stop_all()


class Group:
    def __init__(self, world: World, pes: list[int], name: str, timeout: float) -> None:
        self.world = world
        self.pes = pes
        self.name = name
        self.timeout = timeout
        self.rank = pes.index(world.instance.pe)
        self.size = len(pes)
        try:
            self.team = _native.Team(world.instance, tuple(pes))
        except Error as error:
            raise self.error(error, "making the group") from None
        self.started = 0  # collectives, so far
        self.latest: _native.Request | None = None  # of those that nobody waited for at once
        self.aborted = False
        self.completer = Completer()
        world.groups.add(self)

    def error(self, text: object, call: str) -> Exception:
        return error_from(text, call, self.world.ranks[self.world.instance.pe], self.world.ranks)

    def start(
        self, call: str, method: Callable[..., _native.Request], *arguments: object
    ) -> _native.Request:
        """Starts a collective."""
        try:
            request = method(self.team, *arguments)
        except Error as error:
            raise self.error(error, call) from None
        self.started += 1
        return request

    def finish(
        self,
        request: _native.Request,
        call: str,
        timeout: Timeout = None,
        number: int = 0,
        peer: int | None = None,
    ) -> None:
        """Waits for the group's collective `number`, or else a message with `peer` or any rank."""
        try:
            if request.wait(0.001):
                return
            reason = self._wait(request, seconds_of(timeout) or self.timeout, number, peer)
        except Error as error:
            raise self.error(error, call) from None
        except StoppingError:
            raise
        except BaseException as error:
            self.world.instance.interrupt(f"{type(error).__name__} in {call}")
            raise
        if reason:
            # Otherwise the request could still write to tensors that the caller goes on to free.
            self.world.instance.interrupt(f"{call}: {reason}")
            with contextlib.suppress(Error):
                request.wait(_LOOK_EVERY)
            raise self.error(reason, call)

    def _wait(self, request: _native.Request, timeout: float, number: int, peer: int | None) -> str:
        """Returns the reason to give up, if there is one."""
        now = time.monotonic()
        deadline, look_at = now + timeout, now + _LOOK_EVERY
        gone: list[int] = []
        while not request.wait(min(0.1, max(deadline - now, 1e-3))):
            now = time.monotonic()
            Completer.check_stopping()
            if self.aborted:
                return "the group was aborted"
            if now >= deadline:
                return f"the timeout of {timeout:g} s has passed: {request.missing}"
            if now >= look_at:
                # One look later, so that what a rank sent before it left has time to arrive.
                if gone:
                    return f"{_rendezvous.name_pes(gone)} left without making this call"
                gone, look_at = self._gone(number, peer), now + _LOOK_EVERY
        return ""

    def _gone(self, number: int, peer: int | None) -> list[int]:
        left = self.world.left()
        if number:
            return [pe for pe in self.pes if pe in left and left[pe].get(self.name, 0) < number]
        peers = [self.pes[peer]] if peer is not None else self.pes
        others = [pe for pe in peers if pe != self.world.instance.pe]
        return others if all(pe in left for pe in others) else []

    def is_busy(self) -> bool:
        with contextlib.suppress(Error):
            return self.latest is not None and not self.latest.wait(0)
        return False

    def drain(self) -> None:
        if self.latest:
            with contextlib.suppress(dist.DistError):
                self.finish(self.latest, "destroy_process_group", None, self.started)
