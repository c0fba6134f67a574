"""monitored_barrier: rank 0 hears from each rank, and answers with its complaint, if it has one."""

import contextlib
import errno
import time
from datetime import timedelta

from .. import _native
from .._errors import Error
from .._rendezvous import name_some
from .group import LOOK_EVERY, Group, Timeout

_TAG = 0
_CALL = "monitored_barrier"
_COMPLAINT_BYTES = 512


def barrier(group: Group, limit: Timeout, wait_all_ranks: bool) -> None:
    """Its messages use none of the caller's memory, so giving up leaves the groups usable."""
    # Unlike the other calls, this one takes 0 for no time at all, as gloo does. torch's options
    # hold a negative time if none was given.
    given = getattr(limit, "timeout", limit)
    timeout = group.timeout if given is None or given < timedelta(0) else given.total_seconds()
    try:
        if group.rank:
            complaint = _report(group, timeout)
        else:
            complaint = _monitor(group, timeout, wait_all_ranks)
    except Error as error:
        raise group.error(error, _CALL) from None
    if complaint:
        raise group.error(complaint, _CALL)


def _report(group: Group, timeout: float) -> str:
    room = memoryview(bytearray(_COMPLAINT_BYTES))
    group.side.send(None, 0, 0, 0, _TAG)
    answer = group.side.recv(room, _native.address_of(room), len(room), 0, _TAG)
    group.finish(answer, _CALL, timedelta(seconds=max(timeout, group.timeout)), peer=0)
    return str(room[: answer.message()[1]], "ascii")


def _monitor(group: Group, timeout: float, wait_all_ranks: bool) -> str:
    deadline = time.monotonic() + timeout
    arrivals = {rank: group.side.recv(None, 0, 0, rank, _TAG) for rank in range(1, group.size)}
    absent = [
        group.ranks[rank] for rank, arrival in arrivals.items() if not _arrives(arrival, deadline)
    ]
    named = name_some("rank", absent if wait_all_ranks else absent[:1])
    complaint = f"{named} did not arrive within {timeout:g} s" if absent else ""
    if absent and time.monotonic() < deadline:
        complaint = group.absence(0) or complaint
    text = memoryview(complaint.encode())
    at = _native.address_of(text)
    answers = {}
    for rank in arrivals:
        with contextlib.suppress(Error) if absent else contextlib.nullcontext():
            answers[rank] = group.side.send(text, at, len(text), rank, _TAG)
    if not absent:
        for rank, answer in answers.items():
            group.finish(answer, _CALL, peer=rank)
    return complaint


def _arrives(arrival: _native.Request, deadline: float) -> bool:
    try:
        while (left := deadline - time.monotonic()) > 0:
            if arrival.wait(min(left, LOOK_EVERY), _native.CONTINUED):
                return True
        return arrival.wait(0)
    except Error as error:
        if error.errno != errno.ESRCH:
            raise
        return False
