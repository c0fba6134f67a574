"""One-sided calls. Each names another PE's memory by the same place in the caller's own array."""

import array
import operator
import struct
from enum import IntEnum
from functools import partial
from typing import Any, Literal, TypeAlias

from . import _job, _native
from ._buffers import Memory, OnGpu, Scattered, Span, check_pair, layout_of, on_gpu, span_of, unpack
from ._layout import Copy
from ._types import DTYPES, FLOAT, INT, DType

SignalOp = Literal["set", "add"]
Comparison = Literal["==", "!=", ">", ">=", "<", "<="]
Number: TypeAlias = Any  # an int or a float, as the word's type has it

_SIGNAL_OPS = {"set": 0, "add": 1}
_COMPARISONS = {"==": 1, "!=": 2, ">": 3, ">=": 4, "<": 5, "<=": 6}
_INTEGER_TYPES = ("int32", "int64", "uint32", "uint64")
_ATOMIC_TYPES = (*_INTEGER_TYPES, "float32", "float64")
_WAIT_TYPES = ("int32", "int64", "uint64")


class Atomic(IntEnum):
    FETCH, SWAP, COMPARE_SWAP, FETCH_ADD, FETCH_AND, FETCH_OR, FETCH_XOR = range(7)
    FETCH_MIN, FETCH_MAX, ADD, MIN, MAX = range(7, 12)


_ON_INTEGERS = {Atomic.COMPARE_SWAP, Atomic.FETCH_AND, Atomic.FETCH_OR, Atomic.FETCH_XOR}


def _span(memory: Memory, name: str, writable: bool = False, packs: bool = False) -> Span:
    # The library tells GPU memory from the host's only once it has a GPU.
    return span_of(memory, name, writable, _job.current().streams is not None, packs)


def _order(job: _job.Job, call: str, *spans: Span, may_queue: bool = False) -> int:
    """Gives the stream on which to queue the call, or 0 if the host is to carry it out now."""
    if not job.streams or not (owners := list(filter(None, map(on_gpu, spans)))):
        return 0
    for owner in owners:
        job.streams.admit(owner.gpu, owner.producer)
    if may_queue and all(type(span[3]) is OnGpu for span in spans):
        return job.streams.for_transfer()
    job.streams.wait(call)
    return 0


def word_of(memory: Memory, name: str, types: tuple[str, ...]) -> tuple[Span, DType]:
    address, size, dtype, _ = span = _span(memory, name, True)
    if dtype is None or dtype.name not in types:
        given = dtype.name if dtype else "another type"
        raise TypeError(f"{name} must be of {' or '.join(types)}, not {given}")
    if size != dtype.itemsize or address % size:
        raise ValueError(f"{name} must be one aligned element, such as array[i], not {size} bytes")
    return span, dtype


def _fitting(value: int, dtype: DType) -> int:
    span = 1 << 8 * dtype.itemsize
    least = -span // 2 if dtype.kind == INT else 0
    if not least <= (value := operator.index(value)) < least + span:
        raise OverflowError(f"{value} does not fit {dtype.name}")
    return value


def _value_of(bits: int, dtype: DType) -> int:
    width = 8 * dtype.itemsize
    return bits - (1 << width) if dtype.kind == INT and bits >> width - 1 else bits


def _choice(choices: dict[str, int], given: str, name: str) -> int:
    if given not in choices:
        raise ValueError(f"{name} is {given!r}, not one of {', '.join(choices)}")
    return choices[given]


def test_of(comparison: str, value: int, dtype: DType) -> tuple[int, int]:
    return _choice(_COMPARISONS, comparison, "comparison"), _fitting(value, dtype)


def put(dest: Memory, source: Memory, pe: int, *, wait: bool = True) -> None:
    """Copies `source` into PE `pe`'s copy of the symmetric `dest`.

    The data is sure to have arrived after `quiet` or `barrier`. `source` may be changed at once, or
    with `wait=False` only then.
    """
    to, of = _span(dest, "dest", True), _span(source, "source")
    check_pair(to, of)
    job = _job.current()
    if job.streams and (stream := _order(job, "put", to, of, may_queue=True)):
        _native.cuda_copy(job.instance, True, to[0], of[0], to[1], pe, stream)
    elif wait and type(to[3]) is not Scattered and type(of[3]) is not Scattered:
        _native.put(job.instance, to[0], of[0], to[1], pe, 0, 0, 0)
    else:
        _transfer(Copy.PUT if wait else Copy.PUT_LATER, to, of, pe)


def get(dest: Memory, source: Memory, pe: int, *, wait: bool = True) -> None:
    """Copies PE `pe`'s copy of the symmetric `source` into `dest`.

    With `wait=False`, the data is there only after `quiet` or `barrier`.
    """
    to, of = _span(dest, "dest", True), _span(source, "source")
    check_pair(to, of)
    job = _job.current()
    if job.streams and (stream := _order(job, "get", to, of, may_queue=True)):
        _native.cuda_copy(job.instance, False, to[0], of[0], to[1], pe, stream)
    elif wait and type(to[3]) is not Scattered and type(of[3]) is not Scattered:
        _native.get(job.instance, to[0], of[0], to[1], pe)
    else:
        _transfer(Copy.GET if wait else Copy.GET_LATER, of, to, pe)


def put_rows(dest: Memory, source: Memory, rows: Memory, pe: Memory, *, wait: bool = True) -> None:
    """Puts each row i of `source` into the row `rows`[i] of the symmetric `dest`.

    `pe` is one PE, or one for each row. If a row is named twice for one PE, it may get either
    value, or a mixture. `wait` is as in `put`.
    """
    to, of = _span(dest, "dest", True), _span(source, "source")
    _transfer_rows(Copy.PUT if wait else Copy.PUT_LATER, to, of, rows, pe)


def get_rows(dest: Memory, source: Memory, rows: Memory, pe: Memory, *, wait: bool = True) -> None:
    """Gets the row `rows`[i] of the symmetric `source` into each row i of `dest`.

    `pe` is one PE, or one for each row. `wait` is as in `get`.
    """
    to, of = _span(dest, "dest", True), _span(source, "source")
    _transfer_rows(Copy.GET if wait else Copy.GET_LATER, of, to, rows, pe)


def _integers(given: Memory, name: str) -> Span:
    if str(getattr(given, "dtype", "")).endswith("bool"):
        raise TypeError(f"{name} is a mask; give the indices, as from nonzero()")
    if not isinstance(given, list | tuple | range):
        span = span_of(given, name)
        if len(layout_of(span[3]).shape) != 1:
            raise ValueError(f"{name} must have one dimension")
        if span[2] is DTYPES["int64"]:
            return span
    return span_of(array.array("q", given.tolist() if hasattr(given, "tolist") else given), name)


def _transfer_rows(copy: Copy, symmetric: Span, local: Span, rows: Memory, pe: Memory) -> None:
    shape = layout_of(symmetric[3]).shape
    if not shape:
        raise ValueError("the symmetric array has no dimensions, and so no rows")
    indices = _integers(rows, "rows")
    count = indices[1] // 8
    is_many = isinstance(pe, list | tuple | range) or len(getattr(pe, "shape", ())) > 0
    pes = _integers(pe, "pe") if is_many else (0, indices[1], None, None)
    if pes[1] != indices[1]:
        raise ValueError(f"there are {count} rows, and {pes[1] // 8} PEs for them")
    chosen: Span = 0, symmetric[1] // max(shape[0], 1) * count, symmetric[2], None
    check_pair(*((chosen, local) if copy in (Copy.PUT, Copy.PUT_LATER) else (local, chosen)))
    if count:
        _order(_job.current(), "a transfer of rows", symmetric, local)
        _transfer(copy, symmetric, local, 0 if is_many else int(pe), indices[0], pes[0], count)


def _transfer(copy: Copy, symmetric: Span, local: Span, pe: int, *rows: int) -> None:
    job, layout = _job.current(), layout_of(symmetric[3])
    at, owner = local[0], local[3]
    is_packed = type(owner) is Scattered
    if type(owner) is Scattered:
        # Two arrays in Fortran's order need no copy.
        turned = owner.layout.transposed()
        if not rows and owner.layout.shape == layout.shape and turned.is_contiguous():
            layout, is_packed = layout.transposed(), False
        else:
            at = owner.pack("source" if copy in (Copy.PUT, Copy.PUT_LATER) else "dest")
    _native.transfer(job.instance, copy, layout, at, pe, *rows)
    if copy in (Copy.PUT_LATER, Copy.GET_LATER):
        unpacks = is_packed and copy == Copy.GET_LATER
        job.keep((symmetric, local), partial(unpack, owner) if unpacks else None)
    elif is_packed and copy == Copy.GET:
        unpack(owner)


def put_signal(
    dest: Memory, source: Memory, signal: Memory, value: int, pe: int, op: SignalOp = "set"
) -> None:
    """Copies `source` into `dest` on PE `pe`, and then updates the word `signal` there.

    The word is one symmetric uint64. With the `op` "set" it becomes `value`, and with "add" it
    grows by that. Whoever sees the signal also sees the data.
    """
    to, of = _span(dest, "dest", True), _span(source, "source")
    check_pair(to, of)
    word, dtype = word_of(signal, "signal", ("uint64",))
    update = _fitting(value, dtype), _choice(_SIGNAL_OPS, op, "op")
    job = _job.current()
    stream = job.streams and _order(job, "put_signal", to, of, word, may_queue=True)
    if type(to[3]) is Scattered or type(of[3]) is Scattered:
        _transfer(Copy.PUT, to, of, pe)
        _native.fence(job.instance)
        _native.signal(job.instance, word[0], *update, pe)
    elif to[0] <= word[0] < to[0] + to[1]:
        raise ValueError("signal lies inside dest")
    elif stream:
        _native.cuda_copy(job.instance, True, to[0], of[0], to[1], pe, stream)
        _native.cuda_signal(job.instance, word[0], *update, pe, stream)
    else:
        _native.put(job.instance, to[0], of[0], to[1], pe, word[0], *update)


def signal(signal: Memory, value: int, pe: int, op: SignalOp = "set") -> None:
    """Updates `signal`, which is one symmetric uint64, atomically on PE `pe`.

    With the `op` "set" it becomes `value`, and with "add" it grows by that.
    """
    word, dtype = word_of(signal, "signal", ("uint64",))
    update = _fitting(value, dtype), _choice(_SIGNAL_OPS, op, "op")
    job = _job.current()
    if job.streams and (stream := _order(job, "signal", word, may_queue=True)):
        _native.cuda_signal(job.instance, word[0], *update, pe, stream)
    else:
        _native.signal(job.instance, word[0], *update, pe)


def wait_until(
    word: Memory, comparison: Comparison, value: int, timeout: float | None = None
) -> int:
    """Waits until this PE's `word` stands in a `comparison`, such as ">=", to `value`.

    The word is one symmetric int32, int64 or uint64. Returns the value seen. After `timeout`
    seconds, by default those of `init`, it raises TimeoutError, and the job goes on.
    """
    job = _job.current()
    span, dtype = word_of(word, "word", _WAIT_TYPES)
    is_endless = timeout is None
    timeout = job.timeout if timeout is None else _job.seconds_from(timeout)
    test = test_of(comparison, value, dtype)
    if job.streams:
        _order(job, "wait_until", span)
    holds, bits = _native.wait_until(job.instance, span[0], dtype.code, *test, timeout, is_endless)
    if job.on_hearing:
        job.on_hearing()
    seen = _value_of(bits, dtype)
    if not holds:
        text = f"after {timeout:g} s the word is {seen}, not {comparison} {value}"
        raise TimeoutError(f"PE {job.instance.pe}: wait_until: {text}")
    return seen


def fence() -> None:
    """Later puts, signals and atomics take effect after earlier ones to the same PE."""
    job = _job.current()
    if not job.streams:
        _native.fence(job.instance)
    elif not job.streams.current().is_capturing:
        # The host's calls and a stream's take different ways, so only completing them orders them.
        job.quiet("fence")


def quiet() -> None:
    """Waits until all of this PE's puts and signals have arrived, and all its gets are there."""
    _job.current().quiet()


def _bits_of(value: Number, dtype: DType) -> int:
    if dtype.kind != FLOAT:
        return _fitting(value, dtype)
    # The array refuses what is not a number, and `pack` what is too large.
    return int.from_bytes(struct.pack("<" + dtype.format, array.array("d", [value])[0]), "little")


def _atomic(kind: Atomic, word: Memory, pe: int, value: Number = 0, expected: int = 0) -> Number:
    span, dtype = word_of(word, "word", _INTEGER_TYPES if kind in _ON_INTEGERS else _ATOMIC_TYPES)
    operands = _bits_of(value, dtype), _bits_of(expected, dtype)
    job = _job.current()
    if job.streams:
        _order(job, "an atomic", span)
    old = _native.atomic(job.instance, kind, span[0], dtype.itemsize, dtype.code, *operands, pe)
    if job.on_hearing:
        job.on_hearing()
    if dtype.kind == FLOAT:
        return struct.unpack("<" + dtype.format, old.to_bytes(dtype.itemsize, "little"))[0]
    return _value_of(old, dtype)


def atomic_fetch(word: Memory, pe: int) -> Number:
    """Reads `word` on PE `pe` atomically, and returns its value.

    In every atomic, the word is one symmetric number of 32 or 64 bits. The compare-and-swap and the
    bitwise atomics take only integers.
    """
    return _atomic(Atomic.FETCH, word, pe)


def atomic_swap(word: Memory, value: Number, pe: int) -> Number:
    """Sets `word` on PE `pe` to `value`, and returns its old value."""
    return _atomic(Atomic.SWAP, word, pe, value)


def atomic_compare_swap(word: Memory, expected: int, value: int, pe: int) -> int:
    """Sets `word` on PE `pe` to `value` if it is `expected`. Returns its old value either way."""
    return int(_atomic(Atomic.COMPARE_SWAP, word, pe, value, expected))


def atomic_fetch_add(word: Memory, value: Number, pe: int) -> Number:
    """Adds `value` to `word` on PE `pe`, and returns its old value."""
    return _atomic(Atomic.FETCH_ADD, word, pe, value)


def atomic_fetch_and(word: Memory, value: int, pe: int) -> int:
    """Clears the bits of `word` on PE `pe` that `value` lacks, and returns its old value."""
    return int(_atomic(Atomic.FETCH_AND, word, pe, value))


def atomic_fetch_or(word: Memory, value: int, pe: int) -> int:
    """Sets the bits of `word` on PE `pe` that `value` has, and returns its old value."""
    return int(_atomic(Atomic.FETCH_OR, word, pe, value))


def atomic_fetch_xor(word: Memory, value: int, pe: int) -> int:
    """Flips the bits of `word` on PE `pe` that `value` has, and returns its old value."""
    return int(_atomic(Atomic.FETCH_XOR, word, pe, value))


def atomic_fetch_min(word: Memory, value: Number, pe: int) -> Number:
    """Lowers `word` on PE `pe` to `value` if that is less, and returns its old value.

    Here and in `atomic_fetch_max`, a NaN wins, and -0.0 is below 0.0.
    """
    return _atomic(Atomic.FETCH_MIN, word, pe, value)


def atomic_fetch_max(word: Memory, value: Number, pe: int) -> Number:
    """Raises `word` on PE `pe` to `value` if that is greater, and returns its old value."""
    return _atomic(Atomic.FETCH_MAX, word, pe, value)


def atomic_add(word: Memory, value: Number, pe: int) -> None:
    """Adds `value` to `word` on PE `pe`. That is complete after `quiet` or `barrier`."""
    _atomic(Atomic.ADD, word, pe, value)


def atomic_min(word: Memory, value: Number, pe: int) -> None:
    """Lowers `word` on PE `pe` to `value` if that is less, by the next `quiet` or `barrier`."""
    _atomic(Atomic.MIN, word, pe, value)


def atomic_max(word: Memory, value: Number, pe: int) -> None:
    """Raises `word` on PE `pe` to `value` if that is greater, by the next `quiet` or `barrier`."""
    _atomic(Atomic.MAX, word, pe, value)
