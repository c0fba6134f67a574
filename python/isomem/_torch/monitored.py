"""monitored_barrier: rank 0 hears from each rank, and answers only if all came in time."""

import time

from .._errors import Error
from .._rendezvous import name_pes
from .group import Group

TAG = 2**31 - 1


def barrier(group: Group, timeout: float, wait_all_ranks: bool) -> None:
    """Its messages are empty, so rank 0 can give up on them and leave the groups usable."""
    team, deadline = group.team, time.monotonic() + timeout
    try:
        if group.rank:
            team.send(None, 0, 0, 0, TAG)
            group.finish(team.recv(None, 0, 0, 0, TAG), "monitored_barrier", peer=0)
            return
        arrivals = {rank: team.recv(None, 0, 0, rank, TAG) for rank in range(1, group.size)}
        absent = [
            group.pes[rank]
            for rank, arrival in arrivals.items()
            if not arrival.wait(max(deadline - time.monotonic(), 0))
        ]
        if absent:
            named = name_pes(absent if wait_all_ranks else absent[:1])
            raise Error(f"{named} did not arrive within {timeout:g} s")
        for answer in [team.send(None, 0, 0, rank, TAG) for rank in arrivals]:
            answer.wait(group.timeout)
    except Error as error:
        raise group.error(error, "monitored_barrier") from None
