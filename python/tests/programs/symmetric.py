"""Every check of the symmetric memory API, on any number of PEs."""

import array
import gc
import os
import threading
import time

import numpy as np
from checks import check, raises, run_checks

import isomem

isomem.init(heap_size=64 << 20)
me, npes = isomem.my_pe(), isomem.n_pes()
after, before = (me + 1) % npes, (me - 1) % npes
node_size = int(os.environ.get("ISOMEM_NODE_SIZE", npes))


@check
def arrays_are_lent_without_a_copy():
    for name in ("bool", "int8", "uint16", "int64", "float16", "float64", "complex64"):
        ours = isomem.zeros((3, 2), np.dtype(name))
        by_buffer, by_dlpack = np.asarray(ours), np.from_dlpack(ours)
        for view in by_buffer, by_dlpack:
            assert (view.dtype, view.shape, view.ctypes.data) == (name, (3, 2), ours.address)
        assert not by_buffer.any()
        by_dlpack[2, 1] = 1
        assert by_buffer[2, 1] == 1
    assert np.asarray(isomem.zeros((0, 4))).shape == (0, 4)
    assert isomem.zeros((), int).tolist() == 0
    with raises(BufferError, "from_dlpack"):
        memoryview(isomem.zeros(1, " BFloat16"))
    with raises(BufferError, "from_dlpack"):
        np.asarray(isomem.zeros(1, "bfloat16"))


@check
def elements_of_every_type_can_be_read():
    for name in ("bool", "int8", "uint64", "float16", "float64", "complex64", "complex128"):
        ours = isomem.zeros((2, 3, 2), name)
        np.asarray(ours).flat = np.arange(12) * (1 - 2j if "complex" in name else 1)
        assert ours.tolist() == np.asarray(ours).tolist()
    halves = isomem.zeros(2, "bfloat16")
    isomem.put(halves, np.array([0x3FC0, 0xC000], "uint16").tobytes(), me)
    assert halves.tolist() == [1.5, -2]
    assert isomem.zeros((2, 0)).tolist() == [[], []]
    digit = isomem.zeros((), "uint8")
    np.asarray(digit)[()] = ord("1")
    assert int(digit) == float(digit) == ord("1")


@check
def an_index_gives_a_part():
    ours = isomem.zeros((4, 2), "int32")
    np.asarray(ours).flat = range(8)
    assert ours[1].tolist() == [2, 3] and ours[-1][0].tolist() == 6
    assert ours[1:3].tolist() == [[2, 3], [4, 5]] and ours[3:1].shape == (0, 2)
    with raises(IndexError, "index 4"):
        ours[4]
    with raises(IndexError, "does not fit"):
        ours[0, 0, 0]


@check
def indices_and_assignments_are_numpys():
    for order in "C", "F":
        ours, right = isomem.zeros((4, 5, 6), int, order=order), np.zeros((4, 5, 6), int, order)
        assert ours.strides == right.strides and (ours.size, ours.ndim) == (120, 3)
        s = np.s_
        views = [..., s[1, ::2], s[::-1, 1:, -2], s[..., None, 3], s[-1, 2, np.int8(3)], s[:, 9:]]
        for number, index in enumerate([*views, s[[0, 2], 1], s[:, np.arange(5) > 2], True]):
            values = np.arange(right[index].size).reshape(right[index].shape) + number
            ours[index] = right[index] = values
            assert isinstance(ours[index], isomem.Array) == (number < len(views))
            assert ours[index].tolist() == np.asarray(ours[index]).tolist() == values.tolist()
        for each in ours, right:
            each[each > 50] = -1
            each[2] += 3
            each[0] = 2 - each[1] * each[3]
            np.negative(each[3], out=each[3])
        assert ours.T.tolist() == right.T.tolist() and np.sum(ours == 3) == np.sum(right == 3)


@check
def any_strides_are_put_and_got():
    ours = isomem.zeros((4, 6), int)
    numbers = np.arange(12).reshape(4, 3)
    isomem.put(ours[:, ::2], np.asfortranarray(numbers + me), after)
    isomem.put_signal(
        ours[::-1, 1], (numbers + me)[:, 2], flag := isomem.zeros(1, "uint64"), 1, after
    )
    isomem.wait_until(flag, "==", 1)
    assert (ours[:, ::2] == numbers + before).all() and (ours[::-1, 1] == ours[:, 4]).all()
    isomem.barrier()
    got = np.zeros((3, 8), int)
    isomem.get(got[:, ::2], ours[:, ::2].T, after)
    assert (got[:, ::2] == numbers.T + me).all() and not got[:, 1::2].any()
    columns = isomem.zeros((4, 3), int, order="F")
    isomem.put(columns, np.asfortranarray(numbers), after)
    isomem.barrier()
    assert columns.tolist() == numbers.tolist()


@check
def collectives_take_any_order_on_each_pe():
    numbers = np.arange(6).reshape(2, 3)
    for wait in True, False:
        ours = np.array(numbers, order="CF"[me % 2 == wait])
        isomem.allreduce(ours, wait=wait).wait()
        assert (ours == numbers * npes).all()
        ours += me
        isomem.broadcast(ours, npes - 1, wait=wait).wait()
        whole = np.zeros((npes, 2, 3), int, "F")
        isomem.allgather(whole, ours, wait=wait).wait()
        sent = isomem.send(whole[-1], after, wait=False)
        isomem.recv(ours := np.zeros((2, 3), int, "F"), before, wait=wait).wait()
        sent.wait()
        assert (ours == numbers * npes + npes - 1).all()


@check
def transfers_that_do_not_wait_keep_their_memory():
    ours = isomem.zeros((8, 50_000), int)
    for row in range(8):
        isomem.put(ours[row], np.full(50_000, row + me), after, wait=False)
    isomem.barrier()
    assert (ours == np.arange(8)[:, None] + before).all()
    got = np.zeros((2, 50_000), int, "F")
    isomem.get(got[0], ours[7], after, wait=False)
    isomem.get(last := np.zeros(50_000, int), ours[1], after, wait=False)
    isomem.quiet()
    assert (got[0] == 7 + me).all() and (last == 1 + me).all() and not got[1].any()


@check
def many_rows_in_one_call():
    table = isomem.zeros((npes + 1, 4), "float32")
    isomem.put_rows(table, np.full((npes, 4), me + 1, "float32"), [me] * npes, range(npes))
    isomem.put_rows(
        table[:, ::2], np.array([[me, 9]], "float32"), np.int32([-1]), after, wait=False
    )
    isomem.barrier()
    assert table[:, 3].tolist() == [*range(1, npes + 1), 0]
    got = np.zeros((3, 4), "float32")
    isomem.get_rows(got, table, np.array([npes, 0, npes]), np.array([after, me, me]))
    assert got.tolist() == [[me, 0, 9, 0], [1] * 4, [before, 0, 9, 0]]
    isomem.get_rows(got[:0], table, [], me)
    for kind, text, rows, pes in [
        (IndexError, "rows[2] is 99", [0, 0, 99], me),
        (ValueError, "pe[1] is -1", [0, 0, 0], [0, -1, 0]),
        (ValueError, "3 rows, and 1 PEs", [0, 0, 0], [0]),
        (ValueError, "48 bytes, and source 16", [0], me),
        (TypeError, "is a mask", np.ones(3, bool), me),
    ]:
        with raises(kind, text):
            isomem.get_rows(got, table, rows, pes)


@check
def an_alltoall_of_unequal_parts():
    sent, taken = [(me + pe) % 3 for pe in range(npes)], [(pe + me) % 3 for pe in range(npes)]
    source = np.repeat([[me, pe] for pe in range(npes)], sent, axis=0)
    isomem.alltoall(dest := np.full((2 * npes + 1, 2), -1), source, np.array(taken), sent)
    right = [[pe, me] for pe in range(npes) for _ in range(taken[pe])]
    assert dest[: len(right) + 1].tolist() == [*right, [-1, -1]]
    with raises(ValueError, "dest_counts", "at most"):
        isomem.alltoall(dest, source, [99] * npes, sent)


@check
def a_peers_array_is_mapped_on_its_machine():
    ours = isomem.zeros(npes, "int64")
    mapped = [pe for pe in range(npes) if pe // node_size == me // node_size]
    assert [pe for pe in range(npes) if ours.peer(pe) is not None] == mapped
    for pe in mapped:
        np.asarray(ours[me:].peer(pe))[0] = me + 1
    isomem.barrier()
    assert ours.tolist() == [(pe + 1) * (pe in mapped) for pe in range(npes)]


@check
def put_and_get():
    ours, got = isomem.zeros((2, 100_000)), np.empty(100_000, "float32")
    isomem.put(np.asarray(ours)[1], np.full(100_000, me + 1, "float32"), after)
    isomem.put(ours[0][:2], array.array("f", [me, 7]), after)
    isomem.barrier()
    assert ours[0][:3].tolist() == [before, 7, 0]
    isomem.get(got, ours[1], after)
    assert (got == me + 1).all()


@check
def signals_announce_data():
    inbox, signals = isomem.zeros(50_000, "int64"), isomem.zeros(2, "uint64")
    for step in range(1, 20):
        isomem.put_signal(inbox, np.full(50_000, step * npes + me), signals[0], 1, after, "add")
        assert isomem.wait_until(signals[0], ">=", step) == step
        assert (np.asarray(inbox) == step * npes + before).all()
        isomem.signal(signals[1], step, before)
        isomem.wait_until(signals[1], "==", step)
    with raises(TimeoutError, "is 19, not == 0"):
        isomem.wait_until(signals[0], "==", 0, timeout=0.01)


@check
def atomics():
    for name in ("int32", "int64", "uint32", "uint64"):
        words = isomem.zeros(2, name)
        tickets = [isomem.atomic_fetch_add(words[0], 1, 0) for _ in range(20)]
        everyones = np.empty(20 * npes, int)
        isomem.allgather(everyones, np.array(tickets))
        assert sorted(everyones) == list(range(20 * npes))
        extreme = int(np.iinfo(name).min or np.iinfo(name).max)
        word = words[1]
        assert isomem.atomic_swap(word, extreme, after) == 0
        assert isomem.atomic_compare_swap(word, 1, 2, after) == extreme
        assert isomem.atomic_compare_swap(word, extreme, 0b0110, after) == extreme
        assert isomem.atomic_fetch_or(word, 0b1010, after) == 0b0110
        assert isomem.atomic_fetch_and(word, 0b1011, after) == 0b1110
        assert isomem.atomic_fetch_xor(word, 0b0011, after) == 0b1010
        assert isomem.atomic_fetch(word, after) == 0b1001
    negative = isomem.zeros((), "int32")
    isomem.atomic_swap(negative, -5, after)
    assert isomem.wait_until(negative, "<", 0) == -5


@check
def sums_minima_and_maxima():
    for name in ("int32", "int64", "uint32", "uint64", "float32", "float64"):
        words = isomem.zeros(4, name)
        # With its top bit set, this is the least value or the largest.
        far = int(np.iinfo(name).max) if name[0] == "u" else -5
        step = 0.25 if name[0] == "f" else 1
        isomem.atomic_add(words[0], step, 0)
        isomem.atomic_max(words[1], me + 1, 0)
        isomem.atomic_min(words[2], far, 0)
        assert isomem.atomic_fetch_add(words[3], 3 * step, after) == 0
        assert isomem.atomic_fetch_max(words[3], far, after) == 3 * step
        assert isomem.atomic_fetch_min(words[3], 0, after) == max(far, 3 * step)
        isomem.barrier()
        got = [isomem.atomic_fetch(words[i], 0) for i in range(4)]
        assert got == [npes * step, npes, min(far, 0), 0] and type(got[0]) is type(step)
    real = isomem.zeros((), "float32")
    isomem.atomic_fetch_min(real, -0.0, after)
    assert np.signbit(isomem.atomic_fetch_max(real, np.nan, after))
    assert np.isnan(isomem.atomic_fetch_min(real, -np.inf, after))
    assert np.isnan(isomem.atomic_swap(real, np.float32(0.5), after))
    with raises(OverflowError, "too large"):
        isomem.atomic_add(real, 1e39, after)
    with raises(TypeError, "str"):
        isomem.atomic_add(real, "1", after)
    with raises(TypeError, "not float32"):
        isomem.atomic_fetch_or(real, 1, after)
    with raises(TypeError, "float"):
        isomem.atomic_add(isomem.zeros((), "int64"), 0.5, after)


@check
def collectives():
    root, numbers = npes - 1, np.arange(npes)
    for op, right in [
        ("sum", sum),
        ("min", min),
        ("max", max),
        ("avg", np.mean),
        ("prod", np.prod),
    ]:
        data = np.full(3, me + 1.0)
        isomem.allreduce(data, op=op)
        assert (data == right(numbers + 1.0)).all()
    flags = np.array([True, me == 0, False])
    isomem.allreduce(flags)
    assert flags.view("uint8").tolist() == [1, 1, 0]
    one, whole = np.zeros(1, int), np.zeros(npes, int)
    isomem.reduce(one if me == root else None, np.array([me]), root)
    assert one[0] == (sum(numbers) if me == root else 0)
    isomem.reduce_scatter(one, numbers * (me + 1))
    assert one[0] == me * sum(numbers + 1)
    isomem.scatter(one, numbers * 2 if me == root else None, root)
    isomem.gather(whole if me == root else None, one + 1, root)
    isomem.broadcast(whole, root)
    assert (whole == numbers * 2 + 1).all()
    isomem.alltoall(whole, numbers + 100 * me)
    assert (whole == numbers * 100 + me).all()


@check
def collectives_work_only_in_the_right_place():
    whole = np.zeros((npes, 2), int)
    own, askew = whole[me], np.zeros(2 * npes + 1, int)
    own[:] = me
    isomem.allgather(whole, own)
    isomem.reduce_scatter(own, whole)
    isomem.gather(whole, own, npes - 1)
    isomem.scatter(own, whole, npes - 1)
    isomem.reduce(own, own, 0, op="min")
    assert own.tolist() == [me * npes] * 2
    for call in [
        lambda: isomem.allreduce(askew[1:], askew[:-1]),
        lambda: isomem.alltoall(askew[1:], askew[:-1]),
        lambda: isomem.reduce(askew[1:], askew[:-1], me),
        lambda: isomem.allgather(askew[1:], askew[:2]),
        lambda: isomem.gather(askew[1:], askew[:2], me),
        lambda: isomem.scatter(askew[:2], askew[1:], me),
        lambda: isomem.reduce_scatter(askew[:2], askew[1:]),
    ]:
        with raises(ValueError, "overlap"):
            call()


@check
def messages_and_teams():
    text = bytearray(16)
    arrival = isomem.recv(text, tag=5, wait=False)
    assert not arrival.test()
    with raises(TimeoutError, "recv"):
        arrival.wait(0.01)
    isomem.barrier()
    isomem.send(b"from %d" % me, after, tag=5)
    assert arrival.message() == (before, 6) and text.startswith(b"from %d" % before)
    members = list(range(me % 2, npes, 2))[::-1]
    team, found = isomem.Team(members), np.empty(len(members), int)
    assert (team.my_pe(), team.n_pes()) == (members.index(me), len(members))
    isomem.allgather(found, np.array([me]), team=team)
    assert found.tolist() == members


@check
def a_dropped_request_keeps_its_memory():
    isomem.send(np.full(1 << 20, me), after, tag=9, wait=False)
    gc.collect()
    isomem.barrier()
    got = np.full(1 << 20, -1)
    isomem.recv(got, before, tag=9)
    assert (got == before).all()


@check
def memory_lasts_until_no_pe_has_a_view():
    isomem.free_unused()
    for lend in np.asarray, np.from_dlpack, memoryview, lambda ours: ours.peer(me)[1:]:
        ours = isomem.zeros(5 << 20, "int64")
        np.asarray(ours)[-1] = 42
        view = lend(ours) if me == npes - 1 else [42]
        del ours
        with raises(MemoryError, "heap_size"):
            isomem.zeros(5 << 20, "int64")
        assert np.asarray(view)[-1] == 42
        del view


@check
def a_wait_lets_other_threads_run():
    word = isomem.zeros((), "uint64")
    waiter = threading.Thread(target=isomem.wait_until, args=[word, "==", 1, 60])
    waiter.start()
    time.sleep(0.02)
    isomem.signal(word, 1, me)
    waiter.join()
    assert word.tolist() == 1


@check
def mistakes_raise_and_the_job_goes_on():
    ours, private = isomem.zeros(4, "int64"), np.zeros(4, "int64")
    for kind, text, call in [
        (ValueError, "not symmetric", lambda: isomem.put(private, ours, 0)),
        (ValueError, "not symmetric", lambda: isomem.atomic_fetch(private[:1], 0)),
        (ValueError, f"PE {npes} is out of range", lambda: isomem.get(private, ours, npes)),
        (ValueError, "PE -1 is out of range", lambda: ours.peer(-1)),
        (ValueError, "32 bytes, and source 24", lambda: isomem.put(ours, private[1:], 0)),
        (ValueError, "not symmetric", lambda: isomem.put(private[::2], ours[:2], 0)),
        (ValueError, "read-only", lambda: isomem.get(bytes(32), ours, 0)),
        (ValueError, "one aligned element", lambda: isomem.atomic_fetch(ours, 0)),
        (ValueError, "'=>'", lambda: isomem.wait_until(ours[0], "=>", 0)),
        (ValueError, "for float64", lambda: isomem.allreduce(np.zeros(1), op="xor")),
        (ValueError, f"root is {npes}", lambda: isomem.broadcast(private, npes)),
        (ValueError, "different PEs", lambda: isomem.Team([me, me])),
        (ValueError, "negative", lambda: isomem.zeros((2, -1))),
        (TypeError, "int64, and source float64", lambda: isomem.put(ours, np.zeros(4), 0)),
        (TypeError, "is a list", lambda: isomem.put(ours, [1, 2, 3, 4], 0)),
        (TypeError, "must be of uint64", lambda: isomem.signal(ours[0], 1, 0)),
        (TypeError, "Python objects", lambda: isomem.broadcast(np.array([None]), 0)),
        (TypeError, "Python objects", lambda: isomem.broadcast(np.zeros(1, "i8,O"), 0)),
        (TypeError, "byte order", lambda: isomem.put(ours, private.astype(">i8"), 0)),
        (TypeError, "not an isomem.Team", lambda: isomem.barrier(team=[0])),
        (TypeError, "numbers of one type", lambda: isomem.allreduce(np.zeros(1, ">f4"))),
        (TypeError, "'float31'", lambda: isomem.zeros(1, "float31")),
        (OverflowError, "does not fit", lambda: isomem.atomic_swap(ours[0], 1 << 63, 0)),
        (MemoryError, "no room", lambda: isomem.zeros((1 << 40, 1 << 40))),
    ]:
        with raises(kind, text):
            call()
    isomem.barrier()


@check
def a_forked_child_reads_but_cannot_communicate():
    ours = isomem.zeros(1, "int64")
    np.asarray(ours)[0] = 7
    if not (child := os.fork()):
        with raises(isomem.Error, "forked child"):
            isomem.barrier()
        os._exit(ours.tolist()[0])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@check
def a_view_outlasts_the_job():
    view = np.asarray(isomem.zeros(1 << 20, "int8"))
    view[:] = 3
    isomem.finalize()
    gc.collect()
    assert (view == 3).all()
    with raises(isomem.Error, "isomem.init()"):
        isomem.barrier()


run_checks(me)
