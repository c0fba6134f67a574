"""Sees every access that a kernel makes, by wrapping the methods of the interpreter's builder.

A pointer remembers the symmetric array from which it was computed, so an access is known to be out
of bounds even if it lands in another array.
"""

import errno
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from triton.runtime.interpreter import interpreter_builder

from .. import _job
from .._errors import Error, find_site
from .races import Access, Place, Races, open_log

Value: TypeAlias = Any  # a tensor of Triton's, or the interpreter's handle of one

_ORIGIN = "isomem.origin"
# The builder's methods that make a pointer of another, and the place of that among their arguments.
_DERIVING = {"addptr": 0, "splat": 1, "broadcast": 0, "expand_dims": 0, "reshape": 0, "trans": 0}
_DERIVING |= {"bitcast": 0}


class Origin(NamedTuple):
    """This PE's copy of a symmetric array."""

    address: int
    size: int


class _Watch:
    def __init__(self, job: _job.Job, distances: Sequence[int | None], base: int) -> None:
        self.job = job
        self.distances = {pe: far for pe, far in enumerate(distances) if far is not None}
        log = open_log(self.distances)
        self.races = log and Races(job, log)
        self.base = base  # any symmetric address, from which all PEs count
        self.is_inside = False  # one of the builder's methods may call another

    def place(self, pointers: Value, mask: Value, kind: Access) -> Place:
        """Raises if an element is out of bounds."""
        addresses = pointers.data.astype(np.int64)
        addresses = addresses.ravel() if mask is None else addresses[mask.data.astype(bool)]
        origin, size = _origin_of(pointers), _size_of(pointers)
        if not origin or not addresses.size:
            return Place(None, addresses, addresses, size)
        first = int(addresses.min()) - origin.address
        pe = min(self.distances, key=lambda pe: abs(first - self.distances[pe]))
        first -= self.distances[pe]
        last = first + int(np.ptp(addresses))
        if first < 0 or last + size > origin.size:
            fail(
                f"a {kind.value} of elements {first // size} to {last // size} on PE {pe} is out "
                f"of bounds, as the symmetric array has {origin.size // size}; check the offsets "
                "and the mask"
            )
        return Place(pe, addresses - self.distances[pe] - self.base, addresses, size)


_watch: _Watch | None = None


def _line() -> str:
    _, file, line = find_site()
    return f"{os.fsdecode(file)}:{line}"


def fail(text: str, code: int = errno.EINVAL) -> NoReturn:
    """Raises, with the PE and the kernel's line."""
    raise Error(f"PE {_job.my_pe()}: {_line()}: {text}", code)


def _size_of(pointers: Value) -> int:
    return int(pointers.get_element_ty().primitive_bitwidth + 7) // 8


def _origin_of(handle: Value) -> Origin | None:
    """A single pointer that was not computed, such as an argument, is looked up by its address."""
    if _ORIGIN in handle.attr or handle.data.size != 1 or not handle.dtype.is_ptr():
        origin: Origin | None = handle.attr.get(_ORIGIN)
        return origin
    at, job = int(handle.data.item()), _job.current()
    arrays = (Origin(*array) for array in job.sizes.items() if array[0] not in job.gpu_blocks)
    return next((array for array in arrays if 0 <= at - array.address < max(array.size, 1)), None)


def check_symmetric(pointer: Value) -> None:
    """Raises unless the pointer, or block of them, is into this PE's symmetric arrays."""
    handle = pointer.handle
    if _origin_of(handle):
        return
    # After a tl.where, for example, each pointer may have another array.
    at, arrays = handle.data.astype(np.int64), _job.current().sizes.items()
    if _ORIGIN in handle.attr or not any(((at >= a) & (at < a + n)).any() for a, n in arrays):
        fail(
            f"the pointer {int(at.flat[0]):#x} is not symmetric; pass a tensor from "
            "isomem.triton.zeros(), or a part of one, and not an ordinary tensor"
        )


def describe(word: Value) -> str:
    """Says where a word is."""
    at, size = int(word.handle.data.item()), _size_of(word.handle)
    if not (origin := _origin_of(word.handle)):
        return f"the word at {at:#x}"
    return f"element {(at - origin.address) // size} of {origin.size // size} (at {at:#x})"


def _derive(method: Callable[..., Any], place: int, given: Sequence[Any]) -> Value:
    result, source = method(*given), given[place]
    if source.dtype.is_ptr() and (_ORIGIN in source.attr or source.data.size == 1):
        result.attr[_ORIGIN] = _origin_of(source)
    return result


def _access(
    watch: _Watch,
    run: Callable[[], Any],
    pointers: Value,
    mask: Value,
    kind: Access,
    order: str = "",
) -> Value:
    """`order` is the name of an atomic's semantics."""
    place = watch.place(pointers, mask, kind)
    if not watch.races or not place.offsets.size or (place.pe is None and not order):
        return run()
    with watch.races.log:
        if race := watch.races.before(kind, place, order):
            fail(race)
        result = run()
        watch.races.after(kind, place, order, _line)
    return result


def _order(semantics: object) -> str:
    return str(getattr(semantics, "name", semantics))


# For each of the builder's methods: the pointers, the mask, the kind and the order.
_ACCESSES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "masked_load": lambda at, mask, *rest: (
        (at, mask, Access.ATOMIC_LOAD, "ACQUIRE") if rest[-1] else (at, mask, Access.LOAD)
    ),
    "masked_store": lambda at, _value, mask, *_: (at, mask, Access.STORE),
    "atomic_load": lambda at, mask, sem, _: (at, mask, Access.ATOMIC_LOAD, _order(sem)),
    "atomic_store": lambda at, _value, mask, sem, _: (at, mask, Access.ATOMIC, _order(sem)),
    "atomic_rmw": lambda _op, at, _value, mask, sem, _: (at, mask, Access.ATOMIC, _order(sem)),
    "atomic_cas": lambda at, _old, _new, sem, _: (at, None, Access.ATOMIC, _order(sem)),
}


def _wrap(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*given: Value) -> Value:
        watch = _watch
        if not watch or watch.is_inside or not _job.is_running(watch.job):
            return method(*given)
        if name in _DERIVING:
            return _derive(method, _DERIVING[name], given)
        if name in _ACCESSES:
            watch.is_inside = True
            try:
                return _access(watch, lambda: method(*given), *_ACCESSES[name](*given))
            finally:
                watch.is_inside = False
        if watch.races:
            (watch.races.start_launch if name == "set_grid_dim" else watch.races.start_program)()
        return method(*given)

    return wrapper


def watch(distances: Sequence[int | None], base: int) -> None:
    """Collective. `distances` has the bytes from this PE's heap to each that is mapped."""
    global _watch
    if not _watch:
        for name in *_DERIVING, *_ACCESSES, "set_grid_dim", "set_grid_idx":
            attribute = name if name.startswith("set_") else f"create_{name}"
            if method := getattr(interpreter_builder, attribute, None):
                setattr(interpreter_builder, attribute, _wrap(name, method))
    if not _watch or _watch.job is not _job.current():
        _watch = _Watch(_job.current(), distances, base)
