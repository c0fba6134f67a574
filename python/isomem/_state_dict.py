"""Writes a state_dict into another process's model. Its descriptor is JSON: for each name, the
tensor's type, shape and strides, and the descriptor of its region."""

import json
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from . import _native
from ._endpoint import NOTIFICATION_MAX, Endpoint, Peer, Region, Transfer

_VERSION = 1
# Converted copies of tensors are kept for transfers under way only up to this many bytes.
_COPIES_MOST = 256 << 20


class _Target(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    descriptor: bytes


def _plain(name: str, value: object) -> torch.Tensor:
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        raise TypeError(f"'{name}' is a {type(value).__name__}, and not a plain tensor")
    tensor: torch.Tensor = value
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
        raise TypeError(f"'{name}' is sparse, quantized or on the meta device")
    return tensor.detach()


def _in_memory_order(tensor: torch.Tensor) -> torch.Tensor:
    """This is contiguous unless the tensor has gaps or shares elements."""
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))


def register(endpoint: Endpoint, state_dict: Mapping[str, Any]) -> tuple[list[Region], bytes]:
    regions: dict[tuple[int, int], Region] = {}  # Tied weights share one.
    tensors = {}
    try:
        for name, value in state_dict.items():
            tensor = _plain(name, value)
            memory = _in_memory_order(tensor)
            if not memory.is_contiguous():
                raise ValueError(f"'{name}' has gaps or repeats in memory; make it contiguous")
            if (place := (tensor.data_ptr(), tensor.nbytes)) not in regions:
                regions[place] = endpoint.register(memory, writable=True)
            dtype = str(tensor.dtype).removeprefix("torch.")
            tensors[name] = (dtype, tensor.shape, tensor.stride(), regions[place].descriptor.hex())
    except BaseException:
        for region in regions.values():
            region.revoke()
        raise
    return list(regions.values()), json.dumps({"version": _VERSION, "tensors": tensors}).encode()


def _parse(descriptor: bytes) -> dict[str, _Target]:
    try:
        content = json.loads(descriptor)
        if content["version"] != _VERSION:
            raise ValueError(f"it has version {content['version']}, and not {_VERSION}")
        targets = {}
        for name, (dtype, shape, strides, region) in content["tensors"].items():
            target = _Target(
                vars(torch)[dtype], tuple(shape), tuple(strides), bytes.fromhex(region)
            )
            model = torch.empty_strided(shape, strides, dtype=target.dtype, device="meta")
            nbytes = _native.region_info(target.descriptor)[1]
            if model.nbytes != nbytes or not _in_memory_order(model).is_contiguous():
                raise ValueError(f"'{name}' does not fit its region")
            targets[name] = target
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise ValueError(f"the descriptor is not one of register_state_dict(): {error}") from None
    return targets


def _check_match(sources: dict[str, torch.Tensor], targets: dict[str, _Target]) -> None:
    faults = [f"'{name}' is missing here" for name in targets if name not in sources]
    for name, source in sources.items():
        if name not in targets:
            faults.append(f"the peer has no '{name}'")
        elif (shape := tuple(source.shape)) != targets[name].shape:
            faults.append(f"'{name}' has the shape {shape} here, and {targets[name].shape} there")
    if faults:
        more = f"; and {len(faults) - 5} more" * (len(faults) > 5)
        raise ValueError(f"the state_dict does not match the peer's: {'; '.join(faults[:5])}{more}")


def _laid_out(source: torch.Tensor, target: _Target) -> torch.Tensor:
    source = source.resolve_conj().resolve_neg()
    if (source.dtype, source.stride()) != (target.dtype, target.strides):
        source = source.new_empty_strided(target.shape, target.strides, dtype=target.dtype).copy_(
            source
        )
    if source.is_cuda:
        torch.cuda.current_stream(source.device).synchronize()
    return _in_memory_order(source)


def write(
    peer: Peer,
    state_dict: Mapping[str, Any],
    descriptor: bytes,
    notification: bytes | None,
    seconds: float,
) -> None:
    deadline = time.monotonic() + seconds
    if notification is not None and (length := len(notification)) > NOTIFICATION_MAX:
        raise ValueError(
            f"the notification has {length} bytes, and the limit is {NOTIFICATION_MAX}"
        )
    if not isinstance(notification, bytes | None):
        raise TypeError(f"the notification is a {type(notification).__name__}, and not bytes")
    targets = _parse(descriptor)
    sources = {name: _plain(name, value) for name, value in state_dict.items()}
    _check_match(sources, targets)
    under_way: deque[tuple[Transfer, int]] = deque()
    copied = 0

    def finish_oldest() -> int:
        if not under_way[0][0]._native.wait(deadline - time.monotonic()):
            raise TimeoutError(f"the state_dict was not written within {seconds} s")
        return under_way.popleft()[1]

    try:
        # Of the names of tied weights, the last one counts, as in load_state_dict().
        for name in {target.descriptor: name for name, target in targets.items()}.values():
            memory = _laid_out(sources[name], targets[name])
            extra = memory.nbytes * (memory.data_ptr() != sources[name].data_ptr())
            under_way.append((peer.write(memory, targets[name].descriptor, wait=False), extra))
            copied += extra
            while copied > _COPIES_MOST:
                copied -= finish_oldest()
        while under_way:
            finish_oldest()
        if notification is not None:
            under_way.append((peer.notify(notification, wait=False), 0))
            finish_oldest()
    finally:
        for transfer, _ in under_way:
            transfer.cancel()
