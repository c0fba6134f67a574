"""Communication from Triton kernels, among the PEs of one machine.

    import isomem.triton as shmem

    @triton.jit
    def pass_on(job, inbox, flag):
        me = shmem.my_pe(job)
        next_pe = (me + 1) % shmem.n_pes(job)
        shmem.store(job, inbox, me, next_pe)
        shmem.signal(job, flag, 1, next_pe)
        shmem.wait_until(job, flag, "==", 1)

    isomem.init()
    inbox, flag = (isomem.zeros(1, "int64", shmem.DEVICE) for _ in range(2))
    pass_on[(1,)](shmem.view(), inbox, flag)

The same kernel runs on GPUs, and with TRITON_INTERPRET=1 between CPU processes. `job` is the result
of `view`. A pointer names a place in the caller's own symmetric array, and `pe` is one number.

These are the calls for kernels:

    my_pe(job)
    n_pes(job)
    is_mapped(job, pe)
    ptr(job, pointer, pe)
    load(job, pointer, pe, mask=None, other=None)
    store(job, pointer, value, pe, mask=None)
    atomic_add(job, pointer, value, pe, mask=None)
    atomic_and(job, pointer, value, pe, mask=None)
    atomic_or(job, pointer, value, pe, mask=None)
    atomic_xor(job, pointer, value, pe, mask=None)
    atomic_min(job, pointer, value, pe, mask=None)
    atomic_max(job, pointer, value, pe, mask=None)
    atomic_swap(job, pointer, value, pe, mask=None)
    atomic_compare_swap(job, pointer, expected, value, pe)
    signal(job, word, value, pe, op="set")
    wait_until(job, word, comparison, value)
    barrier(job, slot=0)

The interpreter names a pointer that is not symmetric, and an access out of bounds. Under
`oshrun --check` it also names a race between PEs, such as a missing wait.
"""

# mypy: allow-untyped-decorators

import array
import errno
import math
import time
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
import triton
import triton.language as tl

from _isomem_autoload import version_of

from . import _array, _collectives, _job, _rma

if version_of(triton) < (3, 6):
    raise ImportError(
        f"isomem.triton needs Triton 3.6 or later, and this is {triton.__version__}; "
        "run: pip install --upgrade triton"
    )

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
"""Where kernels run, and so where their tensors must lie."""

if DEVICE == "cpu":
    from . import _interpreter

BARRIER_SLOTS = tl.constexpr(256)

# The view has these three words, then each PE's distance, and then the barriers' counts.
_MY_PE, _N_PES, _TIMEOUT, _DISTANCES = map(tl.constexpr, range(4))
# A distance counts these units, so that the compiler knows that it keeps a pointer's alignment.
_UNIT = tl.constexpr(256)
_UNMAPPED = tl.constexpr(2**62)
_SET = tl.constexpr("set")  # Triton 3.6 takes no plain string as a default


def zeros(shape: int | Sequence[int], dtype: object = "float32") -> torch.Tensor:
    """Returns a symmetric tensor of this `shape` and `dtype` on DEVICE. All PEs call this."""
    return torch.from_dlpack(_array.zeros(shape, dtype, DEVICE))


def view(timeout: float = 60) -> torch.Tensor:
    """Returns what kernels know of the job, to pass to them as `job`. All PEs call this.

    timeout: the seconds after which a wait or a barrier in a kernel fails, or math.inf.
    """
    me, npes = _job.my_pe(), _job.n_pes()
    nanoseconds = math.ceil(min(_job.seconds_from(timeout) * 1e9, 2**62))
    words = _array.zeros(_DISTANCES.value + npes * (1 + BARRIER_SLOTS.value), "int64", DEVICE)
    copies = map(words.peer, range(npes))
    distances = [None if theirs is None else theirs.address - words.address for theirs in copies]
    table = array.array("q", [me, npes, nanoseconds])
    table.extend(_UNMAPPED.value if far is None else far // _UNIT.value for far in distances)
    if DEVICE == "cpu":
        _interpreter.watch(distances, words.address)
    _rma.put(words[: len(table)], table, me)
    _collectives.barrier()
    return torch.from_dlpack(words)


def _plain(value: tl.tensor) -> object:
    """The number or the string in an argument of an interpreted function."""
    if isinstance(value, tl.tensor):
        return value.handle.data.item()
    return getattr(value, "value", value)


def _raise(job: tl.tensor, text: str, value: tl.tensor) -> NoReturn:
    code = errno.ETIME if "timed out" in text else errno.EINVAL
    _interpreter.fail(f"{text} {_plain(value)}", code)


def _raise_timeout(
    job: tl.tensor, word: tl.tensor, comparison: str, value: tl.tensor, seen: tl.tensor
) -> NoReturn:
    state = f"is {_plain(seen)}, and must be {_plain(comparison)} {_plain(value)}"
    _interpreter.fail(f"wait_until timed out: {_interpreter.describe(word)} {state}", errno.ETIME)


def _sleep_and_read_clock() -> int:
    time.sleep(0.0002)
    return time.monotonic_ns()


@triton.jit
def _trap() -> None:
    # A device_assert would be left out of every kernel that is not built for debugging.
    tl.inline_asm_elementwise("trap; // $0", "=r", [], tl.int32, is_pure=False, pack=1)


@triton.jit
def _print_and_trap(job: tl.tensor, text: tl.constexpr, value: tl.tensor) -> None:
    tl.device_print("isomem: the PE, and then " + text, tl.load(job + _MY_PE), value)
    _trap()


@triton.jit
def _print_timeout_and_trap(
    job: tl.tensor, word: tl.tensor, comparison: tl.constexpr, value: tl.tensor, seen: tl.tensor
) -> None:
    tl.device_print(
        "isomem: wait_until timed out; the PE, the word's address, its value, and what it must be "
        + comparison,
        tl.load(job + _MY_PE),
        word.to(tl.int64),
        seen,
        value,
    )
    _trap()


@triton.jit
def _check_nothing(pointer: tl.tensor) -> None:
    pass


@triton.jit
def _read_clock() -> tl.tensor:
    return tl.extra.cuda.globaltimer()


# The interpreter runs a kernel as Python, so there these are plain functions.
_fail: Any = _raise if DEVICE == "cpu" else _print_and_trap
_time_out: Any = _raise_timeout if DEVICE == "cpu" else _print_timeout_and_trap
_check_symmetric: Any = _interpreter.check_symmetric if DEVICE == "cpu" else _check_nothing
_clock: Any = _sleep_and_read_clock if DEVICE == "cpu" else _read_clock


if hasattr(tl, "atomic_store"):

    @triton.jit
    def _load_word(word: tl.tensor, sem: tl.constexpr) -> tl.tensor:
        return tl.atomic_load(word, sem=sem, scope="sys")

    @triton.jit
    def _store_word(word: tl.tensor, value: tl.tensor) -> None:
        tl.atomic_store(word, value, sem="release", scope="sys")

else:
    # Before Triton 3.9, only a read-modify-write can name its order and its scope.

    @triton.jit
    def _load_word(word: tl.tensor, sem: tl.constexpr) -> tl.tensor:
        return tl.atomic_add(word, 0, sem=sem, scope="sys")

    @triton.jit
    def _store_word(word: tl.tensor, value: tl.tensor) -> None:
        tl.atomic_xchg(word, value, sem="release", scope="sys")


@triton.jit
def my_pe(job: tl.tensor) -> tl.tensor:
    """Returns this PE's number in `job`, counted from 0."""
    return tl.load(job + _MY_PE).to(tl.int32)


@triton.jit
def n_pes(job: tl.tensor) -> tl.tensor:
    """Returns the number of PEs in `job`."""
    return tl.load(job + _N_PES).to(tl.int32)


@triton.jit
def _distance(job: tl.tensor, pe: tl.tensor) -> tl.tensor:
    return tl.load(job + _DISTANCES + pe, mask=(pe >= 0) & (pe < n_pes(job)), other=_UNMAPPED)


@triton.jit
def is_mapped(job: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Returns whether kernels reach PE `pe`: it is on this machine, and its GPU has peer access."""
    return _distance(job, pe) != _UNMAPPED


@triton.jit
def ptr(job: tl.tensor, pointer: tl.tensor, pe: tl.tensor) -> tl.tensor:
    """Returns `pointer`, or a block of pointers, moved to the same place on PE `pe`."""
    _check_symmetric(pointer)
    distance = _distance(job, pe)
    if distance == _UNMAPPED:
        _fail(job, "a Triton kernel reaches only the mapped PEs of its machine, and not PE", pe)
    return pointer + distance * (_UNIT // ((pointer.dtype.element_ty.primitive_bitwidth + 7) // 8))


@triton.jit
def load(
    job: tl.tensor,
    pointer: tl.tensor,
    pe: tl.tensor,
    mask: tl.tensor = None,
    other: tl.tensor = None,
) -> tl.tensor:
    """Returns what `pointer` names on PE `pe`. `mask` and `other` are as in tl.load."""
    return tl.load(ptr(job, pointer, pe), mask=mask, other=other)


@triton.jit
def store(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> None:
    """Stores `value` at `pointer` on PE `pe`, under `mask` as in tl.store.

    A `signal` or a `barrier` makes it visible there.
    """
    tl.store(ptr(job, pointer, pe), value, mask=mask)


@triton.jit
def atomic_add(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_add, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_add(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_and(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_and, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_and(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_or(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_or, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_or(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_xor(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_xor, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_xor(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_min(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_min, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_min(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_max(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_max, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_max(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_swap(
    job: tl.tensor, pointer: tl.tensor, value: tl.tensor, pe: tl.tensor, mask: tl.tensor = None
) -> tl.tensor:
    """As tl.atomic_xchg, on another PE. It returns the old value, and orders nothing."""
    return tl.atomic_xchg(ptr(job, pointer, pe), value, mask, sem="relaxed", scope="sys")


@triton.jit
def atomic_compare_swap(
    job: tl.tensor, pointer: tl.tensor, expected: tl.tensor, value: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """As tl.atomic_cas, on another PE. It returns the old value, and orders nothing."""
    element: tl.constexpr = pointer.dtype.element_ty
    return tl.atomic_cas(
        ptr(job, pointer, pe),
        tl.cast(expected, element),
        tl.cast(value, element),
        sem="relaxed",
        scope="sys",
    )


@triton.jit
def signal(
    job: tl.tensor, word: tl.tensor, value: tl.tensor, pe: tl.tensor, op: tl.constexpr = _SET
) -> None:
    """Sets the integer at `word` on PE `pe` to `value`, or with the `op` "add" adds that to it.

    Whoever sees the signal also sees this program's earlier stores.
    """
    tl.static_assert((op == "set") or (op == "add"), 'op is not "set" or "add"')
    theirs = ptr(job, word, pe)
    # One thread of the program makes the update, so it waits for the stores of the others.
    tl.debug_barrier()
    if op == "add":
        tl.atomic_add(theirs, value, sem="release", scope="sys")
    else:
        _store_word(theirs, value)


@triton.jit
def _holds(seen: tl.tensor, comparison: tl.constexpr, value: tl.tensor) -> tl.tensor:
    if comparison == "==":
        holds = seen == value
    elif comparison == "!=":
        holds = seen != value
    elif comparison == ">":
        holds = seen > value
    elif comparison == ">=":
        holds = seen >= value
    elif comparison == "<":
        holds = seen < value
    else:
        tl.static_assert(comparison == "<=", "the comparison is not one of ==, !=, >, >=, < and <=")
        holds = seen <= value
    return holds


@triton.jit
def _await(
    job: tl.tensor, word: tl.tensor, comparison: tl.constexpr, value: tl.tensor, pe: tl.tensor
) -> tl.tensor:
    """`pe` is the one that a barrier waits for, or None."""
    seen = _load_word(word, "acquire")
    if not _holds(seen, comparison, value):
        deadline = tl.load(job + _TIMEOUT) + _clock()
        while not _holds(seen, comparison, value):
            # The clock comes first: a process that shares its GPU may be paused in between.
            late = deadline < _clock()
            seen = _load_word(word, "acquire")
            if late & ~_holds(seen, comparison, value):
                if pe is None:
                    _time_out(job, word, comparison, value, seen)
                else:
                    _fail(job, "barrier timed out waiting for PE", pe)
    tl.debug_barrier()
    return seen


@triton.jit
def wait_until(
    job: tl.tensor, word: tl.tensor, comparison: tl.constexpr, value: tl.tensor
) -> tl.tensor:
    """Waits until this PE's `word` stands in a `comparison`, such as ">=", to `value`.

    Returns the value seen.

    What its sender stored before the `signal` is visible afterwards.
    """
    _check_symmetric(word)
    return _await(job, word, comparison, value, None)


@triton.jit
def barrier(job: tl.tensor, slot: tl.tensor = 0) -> None:
    """Waits for one program of every mapped PE, and makes the earlier stores of all visible.

    Programs of one PE that are in barriers at the same time each give their own `slot`.
    """
    me, npes = my_pe(job), n_pes(job)
    if (slot < 0) | (slot >= BARRIER_SLOTS.value):
        _fail(job, "a barrier's slot is 0 to 255, and not", slot)
    counts = job + _DISTANCES + npes * (1 + slot)
    count = _load_word(counts + me, "relaxed") + 1
    for pe in range(npes):
        if is_mapped(job, pe):
            signal(job, counts + me, count, pe)
    for pe in range(npes):
        if is_mapped(job, pe):
            _await(job, counts + pe, ">=", count, pe)
