"""Finds two PEs' accesses to the same symmetric bytes that nothing orders, under `oshrun --check`.

The PEs of a machine append their accesses to one log, under its lock, and each reads those of the
others. A place in the log serves as the time. A clock says, for each PE and program, up to what
time its accesses are known to have happened. A release leaves its clock with the word, and an
acquire takes it up.

The hosts' calls are not in the log. So whenever a host has heard from another PE, or a word has a
value that no kernel gave it, all earlier accesses count as known.
"""

import ctypes
import fcntl
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _array, _collectives, _job

# Programs that are this far apart share a clock's entry, which can hide a race.
_PROGRAMS = 64
# An atomic on more words than this orders nothing.
_FLAGS_MOST = 256
_PAGE_BITS = 14
_PATH_MAX = 4096

Numbers: TypeAlias = Any  # a NumPy array of int64


class Access(Enum):
    LOAD, STORE, ATOMIC_LOAD, ATOMIC = "load", "store", "wait or atomic load", "signal or atomic"

    def conflicts(self, other: "Access") -> bool:
        pair = {self, other}
        return Access.STORE in pair or pair == {Access.LOAD, Access.ATOMIC}


class Place(NamedTuple):
    """The elements of one access."""

    pe: int | None  # None for private memory
    offsets: Numbers  # which are the same on all PEs
    addresses: Numbers
    size: int


class Word(NamedTuple):
    """What the last atomic of a kernel has left."""

    value: bytes
    clock: Numbers
    time: int


class Event(NamedTuple):
    kind: Access
    by: tuple[int, int]  # the PE and the program
    time: int
    line: str
    target: int
    starts: Numbers  # the offsets of runs of bytes, in rising order
    ends: Numbers
    words: dict[int, Word]  # by offset


class Log:
    """`with` holds its lock."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b")
        self._read = 0

    def __enter__(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def now(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def news(self) -> Iterator[Event]:
        self._file.seek(self._read)
        end = self.now()
        while self._read < end:
            event = pickle.load(self._file)
            self._read = self._file.tell()
            yield event

    def append(self, event: Event) -> None:
        """The news has been read."""
        pickle.dump(event, self._file)
        self._file.flush()
        self._read = self.now()


def open_log(mapped: Iterable[int]) -> Log | None:
    """Collective. Gives None unless the job is checked."""
    if os.environ.get("ISOMEM_CHECK", "").strip().lower() not in ("on", "1", "yes", "true"):
        return None
    name, first = _array.zeros(_PATH_MAX, "uint8"), min(mapped)
    if is_first := first == _job.my_pe():
        descriptor, made = tempfile.mkstemp(prefix=b"isomem-triton-")
        os.close(descriptor)
        memoryview(name)[: len(made)] = made
    _collectives.barrier()
    path = Path(os.fsdecode(bytes(memoryview(name.peer(first) or name)).rstrip(b"\0")))
    log = Log(path)
    _collectives.barrier()
    if is_first:
        path.unlink()
    return log


def _runs(offsets: Numbers, size: int) -> tuple[Numbers, Numbers]:
    offsets = np.unique(offsets)
    gaps = np.diff(offsets) > size
    return offsets[np.append(True, gaps)], offsets[np.append(gaps, True)] + size


def _pages(starts: Numbers, ends: Numbers) -> set[int]:
    firsts, lasts = (starts >> _PAGE_BITS).tolist(), (ends - 1 >> _PAGE_BITS).tolist()
    spans = set(zip(firsts, lasts, strict=True))
    return {page for first, last in spans for page in range(first, last + 1)}


def _overlaps(event: Event, starts: Numbers, ends: Numbers) -> bool:
    after = np.searchsorted(event.ends, starts, "right")
    exists = after < len(event.ends)
    return bool((event.starts[after[exists]] < ends[exists]).any())


class Races:
    """Each access is made between `before` and `after`, under the log's lock."""

    def __init__(self, job: _job.Job, log: Log) -> None:
        self.log = log
        self._me, self._program, self._heard_at = job.instance.pe, 0, 0
        # Those of this program, of this launch's start, and of all programs that have ended.
        self._clock, self._launch, self._ended = np.zeros(
            (3, job.instance.npes, _PROGRAMS), "int64"
        )
        self._theirs: dict[tuple[int, int], list[Event]] = {}  # by the target and the page
        self._words: dict[tuple[int | None, int], Word] = {}
        self._before: list[bytes] = []  # the words of the atomic that is under way
        job.on_hearing = self._hear

    def _hear(self) -> None:
        self._heard_at = self.log.now()

    def start_launch(self) -> None:
        self._launch = np.maximum(np.maximum(self._ended, self._clock), self._heard_at)
        pages = ((page, self._unknown(page, self._launch)) for page in self._theirs)
        self._theirs = {page: events for page, events in pages if events}

    def start_program(self) -> None:
        self._ended = np.maximum(self._ended, self._clock)
        self._clock = self._launch.copy()
        self._program = (self._program + 1) % _PROGRAMS

    def _unknown(self, page: tuple[int, int], clock: Numbers) -> list[Event]:
        return [event for event in self._theirs.get(page, ()) if event.time > clock[event.by]]

    def _catch_up(self) -> None:
        for event in self.log.news():
            self._words |= {(event.target, at): word for at, word in event.words.items()}
            for page in _pages(event.starts, event.ends):
                self._theirs.setdefault((event.target, page), []).append(event._replace(words={}))

    def _clock_of(self, pe: int | None, offset: int, value: bytes) -> Numbers:
        word = self._words.get((pe, offset))
        # Since the hosts last met, one of them may have cleared the word and set it again.
        if word and (pe is None or (value == word.value and word.time > self._heard_at)):
            return word.clock
        return self.log.now() if pe is not None and (word or any(value)) else 0

    def before(self, kind: Access, place: Place, order: str) -> str | None:
        """Describes the race that the access would be in. `order` is an atomic's."""
        pe, offsets, addresses, size = place
        self._catch_up()
        flags = addresses[: _FLAGS_MOST if order and len(addresses) <= _FLAGS_MOST else 0]
        self._before = [ctypes.string_at(at, size) for at in flags.tolist()]
        if "ACQUIRE" in order:
            for offset, value in zip(offsets.tolist(), self._before, strict=False):
                self._clock = np.maximum(self._clock, self._clock_of(pe, offset, value))
        if pe is None:
            return None
        runs = _runs(offsets, size)
        for page in _pages(*runs):
            for event in self._unknown((pe, page), self._clock):
                if kind.conflicts(event.kind) and _overlaps(event, *runs):
                    return (
                        f"data race on PE {pe}: nothing orders this {kind.value} after the "
                        f"{event.kind.value} by PE {event.by[0]} at {event.line}; put a signal "
                        "and a wait_until between them, or a barrier"
                    )
        return None

    def after(self, kind: Access, place: Place, order: str, line: Callable[[], str]) -> None:
        pe, offsets, addresses, size = place
        now = [ctypes.string_at(at, size) for at in addresses[: len(self._before)].tolist()]
        # An old Triton waits by adding 0.
        if kind is Access.ATOMIC_LOAD or (now and now == self._before and "RELEASE" not in order):
            return
        by, time = (self._me, self._program), self.log.now() + 1
        if pe is not None:
            self._clock[by] = time
        released = self._clock if "RELEASE" in order else 0
        # A word that was 0 has been cleared, and so carries nothing of its former use.
        words = {}
        for offset, old, new in zip(offsets.tolist(), self._before, now, strict=False):
            carried = self._clock_of(pe, offset, old) if any(old) else 0
            words[offset] = Word(new, np.maximum(carried, released), time)
        self._words |= {(pe, offset): word for offset, word in words.items()}
        if pe is not None:
            self.log.append(Event(kind, by, time, line(), pe, *_runs(offsets, size), words))
