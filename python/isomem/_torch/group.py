"""A process group: making it, waiting in it, and closing it.

Each group has an instance of its own, so nothing that befalls one group touches another.
"""

import atexit
import contextlib
import errno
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
from .._rendezvous import Meeting, name_some
from .completion import Completer, StoppingError

# A time, or a call's options, from which reading one is slow.
Timeout: TypeAlias = timedelta | Any

# How often a long wait looks for ranks that have left, in seconds.
LOOK_EVERY = 0.05
# So many collectives that nobody waits for may keep their tensors after they are complete.
_OPEN_MOST = 8
# A group keeps nothing in its heap.
_HEAP_BYTES = 1 << 20
# How long a rank that leaves waits, in seconds: for sends that the program has not waited for, and
# for a rank on another machine to answer its farewell, which only one that is frozen does not.
_SEND_GRACE, _ANSWER_GRACE = 2.0, 5.0
# The note of a rank that is lost. One that leaves gives the number of its collectives.
_LOST = 2**64 - 1

_groups: dict["Group", None] = {}  # that are open, oldest first
os.register_at_fork(after_in_child=_groups.clear)


def seconds_of(timeout: Timeout) -> float:
    """0 if there is none."""
    given = getattr(timeout, "timeout", timeout)
    return max(float(given.total_seconds()), 0) if given else 0


def error_from(text: object, call: str, rank: int, ranks: list[int]) -> Exception:
    """The library speaks of PEs, so this says which `ranks` they are."""
    pes = list(range(len(ranks)))
    legend = "PE n is rank n"
    if pes != ranks:
        legend = f"{name_some('PE', pes)}: {name_some('rank', ranks)}"
    reason = f"{text} ({legend})" if "PE" in str(text) else text
    error: Exception = dist.DistBackendError(f"isomem: {call} failed on rank {rank}: {reason}")
    return error


class Group:
    def __init__(self, instance: _native.Instance, ranks: list[int], timeout: float) -> None:
        """`ranks` has the global rank of each member."""
        self.instance = instance
        self.ranks = ranks
        self.timeout = timeout
        self.rank = instance.pe
        self.size = len(ranks)
        self.started = 0  # collectives, so far
        # The asynchronous ones that are not known to be complete, with their numbers.
        self.open: deque[tuple[int, _native.Request]] = deque()
        # By number: the waits of those that have steps or callbacks to run.
        self.unsettled: dict[int, Callable[[], object]] = {}
        self.completer = Completer()
        self._is_given_up = False
        pes = tuple(range(self.size))
        # The collectives fail by themselves when a rank is gone, and messages go on.
        self.team = _native.Team(instance, pes, True)
        self.messages = _native.Team(instance, pes)
        # For messages of our own, which leaves all tags to the program.
        self.side = _native.Team(instance, pes)
        _groups[self] = None
        _watch_exit()

    @staticmethod
    def meet(store: dist.Store, rank: int, ranks: list[int], timeout: float) -> "Group":
        try:
            with Meeting(store, rank, len(ranks), timeout) as meeting:
                return Group(meeting.start(_HEAP_BYTES, may_leave=True), ranks, timeout)
        except Error as error:
            raise error_from(error, "making the group", ranks[rank], ranks) from None

    @staticmethod
    def join(handles: bytes, limit: float, timeout: float) -> "Group":
        """Each step of the start may take `limit` seconds."""
        instance = _native.Instance(0, 0, [handles], _HEAP_BYTES, limit, True)
        return Group(instance, list(range(instance.npes)), timeout)

    def error(self, text: object, call: str, peer: int | None = None) -> Exception:
        """`peer` is the other end of a message, unless that may be any rank."""
        if isinstance(text, Error) and text.errno == errno.ESRCH:
            text = self.absence(0, peer) or text
        return error_from(text, call, self.ranks[self.rank], self.ranks)

    def failure(self) -> str:
        """Empty as long as collectives can succeed."""
        return self.team.failure() or self.absence(self.started or 1, only_lost=True)

    def fail(self, reason: str) -> None:
        """Fails the group on all its ranks. The library then lets go of their tensors."""
        self.instance.interrupt(reason)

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
                        if waited >= patience and not (number and self.absence(number)):
                            return False
                        self.judge(request, call, timeout, number, waited)
                finally:
                    Completer.end_long_wait()
            if self.open and number:
                self._retire(number)
        except Error as error:
            raise self.error(error, call, peer) from None
        except (StoppingError, dist.DistBackendError):
            raise
        except BaseException as error:
            self.fail(f"{type(error).__name__} in {call}")
            raise
        return True

    def judge(
        self, request: _native.Request, call: str, timeout: Timeout, number: int, waited: float
    ) -> None:
        """Raises if a request that is not complete never will be, or has had its time.

        The library itself ends a message whose other end is gone.
        """
        limit = seconds_of(timeout) or self.timeout
        reason = self.absence(number) if number else ""
        # What a rank has sent before it left is there by now, but may not have been looked at.
        if not (reason or waited >= limit) or request.wait(LOOK_EVERY):
            return
        if reason:
            self.team.interrupt(f"{call}: {reason}")
        else:
            missing = request.missing or "it is under way"
            reason = f"timed out after {limit:g} s, the timeout of this call: {missing}"
            self.fail(f"{call}: {reason}")
        with contextlib.suppress(Error):
            request.wait(math.inf)
        raise self.error(reason, call)

    def absence(self, number: int, peer: int | None = None, only_lost: bool = False) -> str:
        """Names the ranks that are gone, of those that a collective or a message needs."""
        notes = {pe: note for pe, note in self.instance.leavers().items() if peer in (None, pe)}
        if lost := [self.ranks[pe] for pe, note in notes.items() if note == _LOST]:
            return f"{name_some('rank', lost)} died or cannot be reached"
        left = [self.ranks[pe] for pe, note in notes.items() if not number or note < number]
        if only_lost or not left:
            return ""
        return f"{name_some('rank', left)} left the group without making this call"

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
        """The program has given up on some rank, so closing must not wait long for it."""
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
            self.team.interrupt("the rank has ended the group in the middle of a collective")
        with contextlib.suppress(Error):
            self._say_farewell()
        while self.open:
            with contextlib.suppress(Error, IndexError):
                self.open.popleft()[1].wait(0)
        self.__class__ = _ClosedGroup
        del self.team, self.messages, self.side, self.instance
        _native.reap()

    def _say_farewell(self) -> None:
        """Waits only to hand over what this rank has sent. If it gives up, it counts as lost."""
        timeout = _SEND_GRACE if self._is_given_up else self.timeout
        limits = {
            "busy": _SEND_GRACE,
            "sending": timeout,
            "unanswered": min(timeout, _ANSWER_GRACE),
        }
        state, since = "", 0.0
        while (latest := self.instance.leave(self.started, 0.1)) != "left":
            if latest != state:
                state, since = latest, time.monotonic()
            elif time.monotonic() - since >= limits[state]:
                self.fail("the rank has ended before all its sends were received")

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
        if name in ("team", "messages", "side", "instance"):
            raise dist.DistBackendError("isomem: this process group has been destroyed or aborted")
        raise AttributeError(name)

    def fail(self, reason: str) -> None:
        """Nothing is left to fail."""

    def absence(self, number: int, peer: int | None = None, only_lost: bool = False) -> str:
        return ""


def _close_all() -> None:
    if _watched == os.getpid():
        Completer.ender = threading.get_ident()
        error = sys.exc_info()[1] or getattr(sys, "last_value", None)
        has_crashed = not (error is None or isinstance(error, SystemExit))
        for group in reversed(list(_groups)):
            if has_crashed:
                # The rank that should receive from us may be waiting for us in another group.
                group.give_up()
            group.close(wait=not has_crashed)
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
