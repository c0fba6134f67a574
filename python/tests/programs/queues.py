"""isomem.Queue, on any number of PEs."""

import time

import numpy as np
import pytest

import isomem

isomem.init()
me, npes = isomem.my_pe(), isomem.n_pes()


def values_of(pe, count):
    return np.random.default_rng(pe).integers(0, 1 << 40, count)


def check_arrays_arrive_once():
    queue = isomem.Queue("int64")
    everything = np.concatenate([values_of(pe, 300_000) for pe in range(npes)])
    mine = values_of(me, 300_000)
    queue.push(mine, mine % npes)
    queue.flush()
    got = np.concatenate([queue.pop(), queue.finish()])
    assert np.array_equal(np.sort(got), np.sort(everything[everything % npes == me]))

    # One PE gets everything, and comes later than a slice of a wait lasts.
    time.sleep(0.2 * (me == 0))
    queue.push(mine[::-1], 0)
    assert np.array_equal(np.sort(queue.finish()), np.sort(everything) if me == 0 else [])
    time.sleep(0.2 * (me == 0))
    queue.push([], [])
    assert queue.finish().shape == (0,)


def check_handlers_push():
    dtype = np.dtype([("hops", "u1"), ("origin", "i8")], align=True)
    queue, ended = isomem.Queue(dtype), []

    def pass_on(items):
        ended.extend(items["origin"][items["hops"] == 0])
        items = items[items["hops"] > 0]
        items["hops"] -= 1
        queue.push(items, (me + 1) % npes)

    queue.push([(7, me)] * 50, me)
    assert len(queue.finish(pass_on)) == 0
    assert ended == [(me - 7) % npes] * 50
    queue.push((1, 2), me)
    assert queue.finish().dtype == dtype


def check_rows_on_a_team():
    team = isomem.Team(reversed(range(npes)))
    queue = isomem.Queue(("float32", 3), team=team)
    queue.push([me, 1, 2], 0)
    got = queue.finish()
    assert sorted(got.tolist()) == [[pe, 1, 2] for pe in range(npes) if me == npes - 1]


def check_mistakes():
    queue = isomem.Queue("int64")
    with pytest.raises(ValueError, match=f"pes holds {npes}"):
        queue.push([1, 2], [0, npes])
    with pytest.raises(ValueError, match="give one PE, or 2"):
        queue.push([1, 2], [0, 0, 0])
    with pytest.raises(TypeError, match="items holds float64"):
        queue.push(np.ones(2), 0)
    with pytest.raises(TypeError, match="int64 cannot hold"):
        queue.push([1.5], 0)
    if npes > 1:
        with pytest.raises(TypeError, match="not on all PEs"):
            isomem.Queue("int64" if me else "float64")
    with pytest.raises(TypeError, match="Python objects"):
        isomem.Queue(object)
    assert len(queue.finish()) == 0


def check_a_handlers_exception_fails_the_job():
    queue, arrived = isomem.Queue("int64"), []

    def fail_at_the_last(items):
        arrived.extend(items)
        if len(arrived) == npes:
            raise KeyError

    with pytest.raises(isomem.Error if me else KeyError):
        queue.push(me, 0)
        queue.finish(fail_at_the_last)


check_arrays_arrive_once()
check_handlers_push()
check_rows_on_a_team()
check_mistakes()
check_a_handlers_exception_fails_the_job()
print("passed")
