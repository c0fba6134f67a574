"""Collectives and messages. Their memory need not be symmetric.

Each runs among all PEs, or those of `team`, in which `root` and `pe` then count. With
`wait=False` it returns at once, and its memory belongs to the library until the Request is over.
`dest` and `source` may overlap only where a PE's own part is already in its place.

`broadcast`, `allreduce`, `reduce_scatter`, `allgather` and `alltoall` also take contiguous GPU
memory. They are then queued on the current stream, and return at once.
"""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from . import _job, _native
from ._buffers import (
    Memory,
    OnGpu,
    Scattered,
    Span,
    check_apart,
    check_pair,
    layout_of,
    span_of,
    unpack,
)
from ._streams import Collective
from ._types import COMPLEX, OPS, Op


class Team:
    """A team of the job's PEs `pes`, which are numbered in the order given.

    Only these PEs make it, and none of them waits.
    """

    __module__ = "isomem"

    def __init__(self, pes: Iterable[int]) -> None:
        self._job = _job.current()
        instance = self._job.instance
        self._pes = tuple(map(operator.index, pes))
        members = set(self._pes)
        if len(members) < len(self._pes) or not all(0 <= pe < instance.npes for pe in members):
            raise ValueError(f"{self._pes} must be different PEs from 0 to {instance.npes - 1}")
        if instance.pe not in members:
            raise ValueError(f"PE {instance.pe} is not in {self._pes}; only members make a team")
        self._native = _native.Team(instance, self._pes)

    def my_pe(self) -> int:
        """Returns this PE's number in the team."""
        return self._pes.index(self._job.instance.pe)

    def n_pes(self) -> int:
        """Returns the number of PEs in the team."""
        return len(self._pes)


class Request:
    """A collective or a message that was started with `wait=False`."""

    __module__ = "isomem"

    def __init__(self, job: _job.Job, request: _native.Request, call: str, dest: object) -> None:
        """`dest` is the owner of the span that is written, if any is."""
        self._dest = dest
        self._job = job
        self._request = request
        self._call = call

    def test(self) -> bool:
        """Returns whether it is over, without waiting."""
        if is_over := self._request.wait(0):
            self._conclude()
        return is_over

    def _conclude(self) -> None:
        if self._job.on_hearing:
            self._job.on_hearing()
        dest, self._dest = self._dest, None
        unpack(dest)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until it is over. After `timeout` seconds it raises TimeoutError, and goes on."""
        if timeout is None:
            self._job.finish(self._request, self._call)
        elif not self._request.wait(_job.seconds_from(timeout)):
            missing = self._request.missing or "it is under way"
            raise TimeoutError(f"PE {self._job.instance.pe}: {self._call}: {missing}")
        self._conclude()

    def message(self) -> tuple[int, int]:
        """Waits for a receive, and returns its sender and the number of bytes that came."""
        self.wait()
        return self._request.message()


class _Complete(Request):
    """What a call that has waited gives. Making a Request would be a tenth of a small call."""

    def __init__(self) -> None:
        pass

    def test(self) -> bool:
        return True

    def wait(self, timeout: float | None = None) -> None:
        pass

    def message(self) -> tuple[int, int]:
        raise TypeError("only a receive has a message")


_COMPLETE = _Complete()


def _among(team: Team | None) -> tuple[_job.Job, _native.Team, int]:
    job = _job.current()
    if team is None:
        return job, job.world, job.instance.npes
    if not isinstance(team, Team):
        raise TypeError(f"team is {team!r}, not an isomem.Team")
    if team._job is not job:
        raise ValueError("the team is of a job that has been finalized")
    return job, team._native, len(team._pes)


def _my_pe(team: Team | None) -> int:
    return team.my_pe() if team else _job.my_pe()


def _is_me(team: Team | None, pe: int, npes: int, name: str = "root") -> bool:
    if not 0 <= pe < npes:
        raise ValueError(f"{name} is {pe}, and the PEs are 0 to {npes - 1}")
    return pe == _my_pe(team)


def _started(
    job: _job.Job, request: _native.Request, call: str, wait: bool, dest: object = None
) -> Request:
    if not wait:
        return Request(job, request, call, dest)
    job.finish(request, call)
    unpack(dest)
    return _COMPLETE


def _reduction(dest: Span, source: Span, op: str) -> tuple[int, int, int]:
    """The number of elements in `dest`, and the codes of their type and of the operator."""
    dtype = dest[2]
    if dtype is None or dtype is not source[2]:
        raise TypeError("dest and source of a reduction must hold numbers of one type")
    ops = OPS.get(dtype.kind)
    if not ops:
        raise TypeError(f"{dtype.name} is only moved; convert it to a wider type to reduce it")
    if op not in ops:
        raise ValueError(f"op is {op!r}; for {dtype.name} it is one of {', '.join(ops)}")
    return dest[1] // dtype.itemsize, dtype.code, ops[op]


_NOTHING: Span = 0, 0, None, None


def queue(kind: Collective, team: Team | None, *arguments: int) -> None:
    """The arguments are dest, source, the count, the type, and the operator or the root."""
    job, among, _ = _among(team)
    if team and len({after - before for before, after in pairwise(team._pes)}) > 1:
        raise ValueError(f"a GPU needs a team whose PEs are evenly spaced, and not {team._pes}")
    dest, source, count, dtype, last = arguments or (0,) * 5
    stream = job.open_gpu(None).for_collective()
    _native.cuda_collective(job.instance, among, kind, dest, source, count, dtype, last, stream)


def _on_gpu(
    kind: Collective, team: Team | None, wait: bool, dest: Span, source: Span, *arguments: int
) -> Request:
    job, to, of = _job.current(), dest[3], source[3]
    if type(to) is not OnGpu or type(of) is not OnGpu:
        raise ValueError("only one of dest and source is on a GPU; move the other there too")
    if not wait:
        raise ValueError("a collective on a GPU is queued, and never waits; leave out wait=False")
    if team and not job.streams:
        raise ValueError('before a team uses GPUs, all PEs must call isomem.zeros(device="cuda")')
    if (
        dest[2]
        and dest[2].kind == COMPLEX
        and arguments[1:] == (dest[2].code, OPS[COMPLEX]["prod"])
    ):
        raise ValueError('op is "prod"; for complex numbers on a GPU it is sum or avg')
    streams = job.open_gpu(to.gpu)
    streams.admit(to.gpu, to.producer)
    streams.admit(of.gpu, of.producer)
    queue(kind, team, dest[0], source[0], *arguments)
    return _COMPLETE


def barrier(*, team: Team | None = None, wait: bool = True) -> Request:
    """Completes this PE's puts, and waits until all PEs have done so.

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    job, among, _ = _among(team)
    if job.in_flight or job.streams:
        job.quiet("barrier")
    return _started(job, among.barrier(None), "barrier", wait)


def broadcast(data: Memory, root: int, *, team: Team | None = None, wait: bool = True) -> Request:
    """Copies the `data` of PE `root` into that of the others.

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    writes = not _is_me(team, root, npes)
    at, size, _, owner = span = span_of(data, "data", writes, True)
    if type(owner) is OnGpu:
        return _on_gpu(Collective.BROADCAST, team, wait, span, span, size, 0, root)
    return _started(
        job, among.broadcast(owner, at, at, size, root), "broadcast", wait, writes and owner
    )


def allreduce(
    dest: Memory,
    source: Memory = None,
    *,
    op: Op = "sum",
    team: Team | None = None,
    wait: bool = True,
) -> Request:
    """Combines every PE's `source` into each PE's `dest`, element by element.

    With no `source`, it works in place. `op` is "sum", "prod", "min", "max", "and", "or", "xor" or
    "avg".

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    # Small ones are the commonest call, so this saves what function calls it can.
    job = _job.current()
    among = job.world if team is None else _among(team)[1]
    to = of = span_of(dest, "dest", True, True)
    if source is not None:
        check_pair(to, of := span_of(source, "source", False, True))
        check_apart(to, of, 0)
    count, dtype, code = _reduction(to, of, op)
    if type(to[3]) is OnGpu or type(of[3]) is OnGpu:
        return _on_gpu(Collective.ALLREDUCE, team, wait, to, of, count, dtype, code)
    request = among.allreduce((to, of), to[0], of[0], count, dtype, code)
    if not wait:
        return Request(job, request, "allreduce", to[3])
    job.finish(request, "allreduce")
    if type(to[3]) is Scattered:
        to[3].unpack()
    return _COMPLETE


def reduce(
    dest: Memory,
    source: Memory,
    root: int,
    *,
    op: Op = "sum",
    team: Team | None = None,
    wait: bool = True,
) -> Request:
    """Combines every PE's `source` into the `dest` of PE `root`. Elsewhere `dest` may be None.

    `op` is as in `allreduce`. With a `team`, only its members take part, and PEs have their numbers
    in it. Returns a Request, which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    to = of = span_of(source, "source")
    if is_root := _is_me(team, root, npes):
        check_pair(to := span_of(dest, "dest", True), of)
        check_apart(to, of, 0)
    request = among.reduce((to, of), to[0] if is_root else 0, of[0], *_reduction(to, of, op), root)
    return _started(job, request, "reduce", wait, is_root and to[3])


def reduce_scatter(
    dest: Memory, source: Memory, *, op: Op = "sum", team: Team | None = None, wait: bool = True
) -> Request:
    """Combines every PE's `source`, which has a part for each PE, and gives PE i part i.

    The part goes into `dest`, and `op` is as in `allreduce`. With a `team`, only its members take
    part, and PEs have their numbers in it. Returns a Request, which is already over unless `wait`
    is false.
    """
    job, among, npes = _among(team)
    to, of = span_of(dest, "dest", True, True), span_of(source, "source", False, True)
    check_pair(to, of, source_parts=npes)
    check_apart(to, of, _my_pe(team) * to[1])
    count, dtype, code = _reduction(to, of, op)
    if type(to[3]) is OnGpu or type(of[3]) is OnGpu:
        return _on_gpu(Collective.REDUCE_SCATTER, team, wait, to, of, count, dtype, code)
    request = among.reduce_scatter((to, of), to[0], of[0], count, None, dtype, code)
    return _started(job, request, "reduce_scatter", wait, to[3])


def allgather(
    dest: Memory, source: Memory, *, team: Team | None = None, wait: bool = True
) -> Request:
    """Fills each `dest` with every PE's `source`, in the order of the PEs.

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    to, of = span_of(dest, "dest", True, True), span_of(source, "source", False, True)
    check_pair(to, of, dest_parts=npes)
    check_apart(of, to, _my_pe(team) * of[1])
    if type(to[3]) is OnGpu or type(of[3]) is OnGpu:
        return _on_gpu(Collective.ALLGATHER, team, wait, to, of, of[1], 0, 0)
    return _started(
        job, among.allgather((to, of), to[0], of[0], of[1], None), "allgather", wait, to[3]
    )


def gather(
    dest: Memory, source: Memory, root: int, *, team: Team | None = None, wait: bool = True
) -> Request:
    """Fills the `dest` of PE `root` with every PE's `source`. Elsewhere `dest` may be None.

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    to, of = _NOTHING, span_of(source, "source")
    if _is_me(team, root, npes):
        check_pair(to := span_of(dest, "dest", True), of, dest_parts=npes)
        check_apart(of, to, root * of[1])
    return _started(
        job, among.gather((to, of), to[0], of[0], of[1], None, root), "gather", wait, to[3]
    )


def scatter(
    dest: Memory, source: Memory, root: int, *, team: Team | None = None, wait: bool = True
) -> Request:
    """Copies part i of the `source` of PE `root` into the `dest` of PE i.

    Elsewhere `source` may be None. With a `team`, only its members take part, and PEs have their
    numbers in it. Returns a Request, which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    to, of = span_of(dest, "dest", True), _NOTHING
    if _is_me(team, root, npes):
        check_pair(to, of := span_of(source, "source"), source_parts=npes)
        check_apart(to, of, root * to[1])
    return _started(
        job, among.scatter((to, of), to[0], of[0], to[1], None, root), "scatter", wait, to[3]
    )


def alltoall(
    dest: Memory,
    source: Memory,
    dest_counts: Sequence[int] | None = None,
    source_counts: Sequence[int] | None = None,
    *,
    team: Team | None = None,
    wait: bool = True,
) -> Request:
    """Part j of PE i's `source` becomes part i of PE j's `dest`.

    The parts are equal, unless all PEs give both `dest_counts`, the rows that come from each PE,
    and `source_counts`, the rows that go to each. The parts follow each other from the first row,
    and may leave rows over.

    With a `team`, only its members take part, and PEs have their numbers in it. Returns a Request,
    which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    to, of = span_of(dest, "dest", True, True), span_of(source, "source", False, True)
    check_apart(to, of, 0 if npes == 1 else None)
    is_on_gpu = type(to[3]) is OnGpu or type(of[3]) is OnGpu
    if dest_counts is None and source_counts is None:
        check_pair(to, of)
        if to[1] % (npes * (to[2].itemsize if to[2] else 1)):
            raise ValueError(f"the elements of dest do not divide into {npes} equal parts")
        if is_on_gpu:
            return _on_gpu(Collective.ALLTOALL, team, wait, to, of, to[1] // npes, 0, 0)
        request = among.alltoall((to, of), to[0], of[0], to[1] // npes, None, None)
    elif is_on_gpu:
        raise ValueError("on a GPU the parts of an alltoall are equal; pad them, or use put")
    else:
        check_pair(to, of, 0, 0)
        tables = _parts(to, dest_counts, npes, "dest"), _parts(of, source_counts, npes, "source")
        ours, theirs = (table[_my_pe(team)][1] for table in tables)
        if ours != theirs:
            raise ValueError(f"this PE's own part has {ours} bytes in dest, and {theirs} in source")
        request = among.alltoall((to, of), to[0], of[0], 0, *tables)
    return _started(job, request, "alltoall", wait, to[3])


def _parts(span: Span, given: Memory, npes: int, name: str) -> list[tuple[int, int]]:
    if given is None:
        raise ValueError(f"{name}_counts is missing; give both counts, or neither")
    counts = list(map(operator.index, given.tolist() if hasattr(given, "tolist") else given))
    rows = (*layout_of(span[3]).shape, 1)[0]
    if len(counts) != npes or min(counts) < 0 or sum(counts) > rows:
        raise ValueError(f"{name}_counts {counts} must share at most {rows} rows among {npes} PEs")
    sizes = [count * (span[1] // max(rows, 1)) for count in counts]
    return list(zip(accumulate(sizes, initial=0), sizes, strict=False))


def _checked_tag(tag: int) -> int:
    if tag < 0:
        raise ValueError(f"the tag {tag} is negative")
    return tag


def send(
    source: Memory, pe: int, tag: int = 0, *, team: Team | None = None, wait: bool = True
) -> Request:
    """Sends `source` to PE `pe`, as a message with a `tag` of 0 or more.

    That may last until the PE has started its `recv`. With a `team`, `pe` is a number in it.
    Returns a Request, which is already over unless `wait` is false.
    """
    job, among, npes = _among(team)
    _is_me(team, pe, npes, "pe")
    at, size, _, owner = span_of(source, "source")
    return _started(job, among.send(owner, at, size, pe, _checked_tag(tag)), "send", wait)


def recv(
    dest: Memory,
    pe: int | None = None,
    tag: int = 0,
    *,
    team: Team | None = None,
    wait: bool = True,
) -> Request:
    """Receives into `dest` the next message with this `tag` from PE `pe`, or with None from any.

    With a `team`, `pe` is a number in it. Returns a Request, which is already over unless `wait` is
    false. Its `message` tells the sender and the length.
    """
    job, among, npes = _among(team)
    if pe is not None:
        _is_me(team, pe, npes, "pe")
    at, size, _, owner = span_of(dest, "dest", True)
    request = among.recv(owner, at, size, -1 if pe is None else pe, _checked_tag(tag))
    arrival = Request(job, request, "recv", owner)
    if wait:
        arrival.wait()
    return arrival
