"""A process group as a team: making it, waiting in it, and closing it."""

import atexit
import contextlib
import math
import multiprocessing.util
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeAlias

import torch.distributed as dist

from .. import _native
from .._errors import Error
from .._rendezvous import name_some
from .completion import Completer, StoppingError
from .world import SEND_GRACE, World

# A time, or a call's options, from which reading one is slow.
Timeout: TypeAlias = timedelta | Any

# How often a long wait looks for ranks that have left, in seconds.
LOOK_EVERY = 0.05
# So many collectives that nobody waits for may keep their tensors after they are complete.
_OPEN_MOST = 8

_groups: dict["Group", None] = {}  # that are open, oldest first
os.register_at_fork(after_in_child=_groups.clear)


def seconds_of(timeout: Timeout) -> float:
    """0 if there is none."""
    given = getattr(timeout, "timeout", timeout)
    return max(float(given.total_seconds()), 0) if given else 0


def error_from(
    text: object, call: str, rank: int, ranks: list[int], pes: list[int] | None = None
) -> Exception:
    """The library speaks of PEs, so this says which `ranks` they are."""
    pes = pes or list(range(len(ranks)))
    legend = "PE n is rank n"
    if pes != ranks:
        legend = f"{name_some('PE', pes)}: {name_some('rank', ranks)}"
    reason = f"{text} ({legend})" if "PE" in str(text) else text
    error: Exception = dist.DistBackendError(f"isomem: {call} failed on rank {rank}: {reason}")
    return error


class Group:
    def __init__(
        self, world: World, pes: list[int], ranks: list[int], timeout: float, is_guest: bool = False
    ) -> None:
        """For each member, `pes` has its PE in the world, and `ranks` its global rank."""
        self.instance = world.instance
        self.ranks = ranks
        self.timeout = timeout
        self.rank = pes.index(self.instance.pe)
        self.size = len(pes)
        self.started = 0  # collectives, so far
        # The asynchronous ones that are not known to be complete, with their numbers.
        self.open: deque[tuple[int, _native.Request]] = deque()
        # By number: the waits of those that have steps or callbacks to run.
        self.unsettled: dict[int, Callable[[], object]] = {}
        self.completer = Completer()
        self._world = world
        self._pes = pes
        self._is_guest = is_guest
        self._is_given_up = False
        try:
            self.team = _native.Team(self.instance, tuple(pes), is_guest)
            # For messages of our own, which leaves all tags to the program.
            self.side = _native.Team(self.instance, tuple(pes), is_guest)
        except Error:
            world.release(timeout)
            raise
        _groups[self] = None
        _watch_exit()

    @staticmethod
    def meet(
        store: dist.Store, rank: int, ranks: list[int], timeout: float, may_share: bool = True
    ) -> "Group":
        call = "making the group"
        try:
            world, pes = World.meet(store, rank, len(ranks), timeout, may_share)
            group = Group(world, pes or list(range(len(ranks))), ranks, timeout, bool(pes))
        except Error as error:
            raise error_from(error, call, ranks[rank], ranks) from None
        if pes:
            # The store may end with rank 0, so all must be done with it.
            group.finish(group.start(call, _native.Team.barrier, None), call)
        return group

    def error(self, text: object, call: str) -> Exception:
        return error_from(text, call, self.ranks[self.rank], self.ranks, self._pes)

    def fail(self, reason: str) -> None:
        """Fails the group on all its ranks. The library then lets go of their tensors."""
        self.team.interrupt(reason)
        self.side.interrupt(reason)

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

    # ---- Waiting ----

    def finish(
        self,
        request: _native.Request,
        call: str,
        timeout: Timeout = None,
        number: int = 0,
        peer: int | None = None,
        patience: float = math.inf,
    ) -> bool:
        """Waits for the group's collective `number`, or else a message with `peer` or any rank.

        Gives False after `patience` seconds, and the request goes on.
        """
        try:
            if not request.wait(0.001):
                since = time.monotonic()
                Completer.waiters.append(threading.get_ident())
                try:
                    while not request.wait(min(LOOK_EVERY, patience), _native.CONTINUED):
                        Completer.check_stopping()
                        waited = time.monotonic() - since
                        if waited >= patience and not self.gone(number, peer):
                            return False
                        self.judge(request, call, timeout, number, peer, waited)
                finally:
                    Completer.end_long_wait()
            if self.open and number:
                self._retire(number)
        except Error as error:
            raise self.error(error, call) from None
        except (StoppingError, dist.DistBackendError):
            raise
        except BaseException as error:
            self.fail(f"{type(error).__name__} in {call}")
            raise
        return True

    def judge(
        self,
        request: _native.Request,
        call: str,
        timeout: Timeout,
        number: int,
        peer: int | None,
        waited: float,
    ) -> None:
        """Raises if a request that is not complete never will be, or has had its time."""
        limit = seconds_of(timeout) or self.timeout
        gone = self.gone(number, peer)
        # What a rank has sent before it left is there by now, but may not have been looked at.
        if not (gone or waited >= limit) or request.wait(LOOK_EVERY):
            return
        missing = request.missing or "it is under way"
        reason = f"timed out after {limit:g} s, the timeout of this call: {missing}"
        if gone:
            reason = f"{name_some('rank', gone)} left the group without making this call"
        # A rank that has left writes to no tensor, but any other could, at any later time.
        if number or not gone:
            self.fail(f"{call}: {reason}")
            with contextlib.suppress(Error):
                request.wait(1)
        elif call == "recv":
            self._world.has_stranded_receive = True
        raise self.error(reason, call)

    def gone(self, number: int, peer: int | None) -> list[int]:
        """The ranks that a request needs, and that have left."""
        left = self.instance.leavers()
        members = dict(zip(self._pes, self.ranks, strict=True)) if left else {}
        if number:
            counts = {} if self._is_guest else left
            return [members[pe] for pe, count in counts.items() if count < number]
        others = members.keys() - {self.instance.pe} if peer is None else {self._pes[peer]}
        return sorted(members[pe] for pe in others) if others <= left.keys() else []

    def has_stranded_receive(self) -> bool:
        return self._world.has_stranded_receive

    def note_open(self, number: int, request: _native.Request) -> None:
        if len(self.open) >= _OPEN_MOST and number % _OPEN_MOST == 0:
            self.retire_complete()
        self.open.append((number, request))

    def retire_complete(self) -> None:
        """The library keeps a request's tensors from other calls until it has been asked about."""
        self._retire(self.started)

    def _retire(self, last: int) -> None:
        # Another thread may be at it too.
        with contextlib.suppress(Error, IndexError, ValueError):
            while (oldest := self.open[0])[0] <= last and oldest[1].wait(0):
                self.open.remove(oldest)

    # ---- Closing ----

    def give_up(self, with_all_others: bool = False) -> None:
        """The program goes on without some rank, so closing must not wait long for its answer."""
        for group in list(_groups) if with_all_others else [self]:
            group._is_given_up = True

    def close(self, wait: bool = True) -> None:
        """With `wait`, the collectives that have been started are completed first, as in gloo."""
        if self not in _groups:
            return
        knew = self.team.failure_is_known()
        try:
            if wait:
                self._drain()
            self.retire_complete()
        finally:
            # An abort on another thread may have closed the group meanwhile.
            if _groups.pop(self, False) is None:
                self._leave(reports=wait and not knew)

    def _leave(self, reports: bool) -> None:
        if reports and self.open and (text := self.team.failure()):
            error = self.error(text, "the group")
            print(f"{error}; the program never saw this, so wait for all work", file=sys.stderr)
        if self.open:
            self.fail("the rank has ended the group in the middle of a collective")
        while self.open:
            with contextlib.suppress(Error, IndexError):
                self.open.popleft()[1].wait(0)
        if not self._is_guest:
            self._world.collectives = self.started
        self._world.release(SEND_GRACE if self._is_given_up else self.timeout)
        self.__class__ = _ClosedGroup
        del self.team, self.side, self.instance, self._world

    def _drain(self) -> None:
        with contextlib.suppress(dist.DistError):
            while self.unsettled:
                for number in list(self.unsettled):
                    self.unsettled.pop(number, lambda: None)()
            for number, request in list(self.open)[-1:]:
                self.finish(request, "destroy_process_group", None, number)


class _ClosedGroup(Group):
    """Works and tracebacks may keep a group for good, so a closed one holds no instance."""

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name in ("team", "side", "instance", "_world"):
            raise dist.DistBackendError("isomem: this process group has been destroyed or aborted")
        raise AttributeError(name)

    def fail(self, reason: str) -> None:
        """Nothing is left to fail."""


def _close_all() -> None:
    if _watched == os.getpid():
        Completer.ender = threading.get_ident()
        error = sys.exc_info()[1] or getattr(sys, "last_value", None)
        for group in reversed(list(_groups)):
            group.close(wait=error is None or isinstance(error, SystemExit))
        Completer.stop_all()


class _AfterExitHandlers:
    """atexit lets go of its arguments only when all handlers have run, which may use the groups."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def __del__(self) -> None:
        if self._process == os.getpid():
            _close_all()


_watched = 0  # the process whose exit closes the groups


def _watch_exit() -> None:
    global _watched
    if _watched == os.getpid():
        return
    _watched = os.getpid()
    atexit.register(id, _AfterExitHandlers())
    # Its forked children end without the interpreter's exit.
    if multiprocessing.parent_process() and multiprocessing.get_start_method(True) != "spawn":
        multiprocessing.util.Finalize(None, _close_all, exitpriority=-sys.maxsize)
