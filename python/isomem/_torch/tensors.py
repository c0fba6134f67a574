"""From torch's tensors and operators to the library's addresses and codes."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise

import torch
import torch.distributed as dist
from torch import Tensor

from .._types import DTYPES, OPS

Parts = list[tuple[int, int]]
# Something to do once a request is complete, such as a copy to a strided tensor.
Step = Callable[[], object]

_OPS = {
    "SUM": "sum",
    "AVG": "avg",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}
_REDUCTIONS = {
    (getattr(torch, dtype.name), int(getattr(dist.ReduceOp, theirs))): (dtype.code, code)
    for dtype in DTYPES.values()
    for theirs, ours in _OPS.items()
    if (code := OPS.get(dtype.kind, {}).get(ours)) is not None
}
# How a rank combines several tensors of its own. As in gloo, AVG divides by the number of ranks.
_FOLDS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


def reduction(tensor: Tensor, op: dist.ReduceOp) -> tuple[int, int]:
    """The codes of the type and the operator."""
    try:
        return _REDUCTIONS[tensor.dtype, op.op.value]
    except KeyError:
        raise ValueError(
            f"isomem cannot reduce {tensor.dtype} with ReduceOp.{op.op.name}"
        ) from None


def only(tensors: list[Tensor]) -> Tensor:
    if len(tensors) != 1:
        raise ValueError(f"this call takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def check_alike(tensors: list[Tensor]) -> None:
    kinds = {f"{tensor.layout} {tensor.dtype} {list(tensor.shape)}" for tensor in tensors}
    if len(kinds) != 1:
        found = " and ".join(sorted(kinds)) or "none"
        raise ValueError(f"this call needs tensors of one type and shape, and has {found}")


def chosen(tensors: list[Tensor], index: int) -> Tensor:
    check_alike(tensors)
    if not 0 <= index < len(tensors):
        raise ValueError(f"rootTensor is {index}, and the list has {len(tensors)} tensors")
    return tensors[index]


def combined(tensors: list[Tensor], op: dist.ReduceOp) -> Tensor:
    """A new tensor, from two or more."""
    check_alike(tensors)
    reduction(tensors[0], op)
    dtype = tensors[0].dtype
    wide = torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype
    return reduce(_FOLDS[op.op.name], (tensor.detach().to(wide) for tensor in tensors)).to(dtype)


def copies_to(tensors: list[Tensor], value: Tensor) -> list[Step]:
    return [partial(write, tensor, value) for tensor in tensors if tensor is not value]


def readable(tensor: Tensor) -> Tensor:
    if tensor.is_contiguous():
        return tensor
    if tensor.layout is not torch.strided:
        raise ValueError(f"isomem takes a {tensor.layout} tensor only in an all_reduce with SUM")
    return tensor.detach().contiguous()


def write(tensor: Tensor, value: Tensor) -> None:
    """As the library's own writes, this is hidden from autograd."""
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        (tensor if tensor.is_sparse else tensor.data).copy_(value)


def writable(tensor: Tensor, steps: list[Step]) -> Tensor:
    """The tensor, or a contiguous copy, and then a step that copies it back."""
    staged = readable(tensor)
    if staged is not tensor:
        steps.append(partial(write, tensor, staged))
    return staged


def all_writable(tensors: list[Tensor], steps: list[Step]) -> list[Tensor]:
    """Where tensors share memory, the last one's value stays, as in gloo."""
    if all(map(Tensor.is_contiguous, tensors)):
        places = sorted((tensor.data_ptr(), tensor.nbytes) for tensor in tensors if tensor.nbytes)
        if all(start + size <= after for (start, size), (after, _) in pairwise(places)):
            return tensors
    copies = [tensor.new_empty(tensor.shape) for tensor in tensors]
    steps += [partial(write, *pair) for pair in zip(tensors, copies, strict=True)]
    return copies


def overlap(one: Tensor, other: Tensor) -> bool:
    start, other_start = one.data_ptr(), other.data_ptr()
    return bool(start < other_start + other.nbytes and other_start < start + one.nbytes)


def apart(source: Tensor, dests: list[Tensor], in_place: bool = False) -> Tensor:
    """`source`, or a copy if it lies in one of `dests` in a way that the library does not allow."""
    if not in_place:
        for dest in dests:
            if overlap(source, dest):
                return source.detach().clone()
    return source


def parts_of(tensors: list[Tensor]) -> tuple[int, Parts]:
    """Separate tensors as parts of one buffer, which starts at the lowest of them."""
    places = [(tensor.data_ptr(), tensor.nbytes) for tensor in tensors]
    base = min((start for start, size in places if size), default=0)
    return base, [(start - base if size else 0, size) for start, size in places]


def equal_parts(size: int, count: int) -> Parts:
    return [(i * size, size) for i in range(count)]


def split_parts(tensor: Tensor, splits: list[int], count: int, name: str) -> Parts:
    """The first dimension in `count` parts, which are equal if there are no `splits`."""
    rows = len(tensor) if tensor.dim() else 1
    if not splits and rows % count:
        raise ValueError(f"the {rows} rows of {name} do not divide equally among {count} ranks")
    splits = splits or [rows // count] * count
    if len(splits) != count or sum(splits) != rows or min(splits) < 0:
        raise ValueError(f"{name}_split_sizes {splits} must share {rows} rows among {count} ranks")
    row, offset, parts = tensor.nbytes // max(rows, 1), 0, []
    for split in splits:
        parts.append((offset, split * row))
        offset += split * row
    return parts


def check_whole(whole: Tensor, part: Tensor, count: int) -> None:
    if whole.dtype is not part.dtype or whole.numel() != count * part.numel():
        raise ValueError(
            f"{whole.numel()} elements of {whole.dtype} are not {count} parts of "
            f"{part.numel()} elements of {part.dtype}"
        )


def check_equal(tensors: list[Tensor], call: str) -> None:
    """Only the root has this list, so the other ranks could not know of unequal parts."""
    if len(counts := {tensor.numel() for tensor in tensors}) > 1:
        sizes = f"{min(counts)} to {max(counts)} elements"
        raise ValueError(f"{call} needs tensors of one size, not of {sizes}; use all_to_all")


def check_list(tensors: list[Tensor], own: Tensor, rank: int, count: int) -> None:
    if len(tensors) != count:
        raise ValueError(f"the list has {len(tensors)} tensors, and the group {count} ranks")
    if any(tensor.dtype is not own.dtype for tensor in tensors):
        raise ValueError(f"not all tensors of the list are of {own.dtype}")
    check_whole(tensors[rank], own, 1)
