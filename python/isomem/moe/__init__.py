"""Dispatch and combine for a mixture of experts, on torch's tensors and with autograd.

    layer = isomem.moe.Layer(64)  # 64 experts, spread over the ranks of the default group
    routing = layer.route(top_experts, top_weights)
    rows = routing.dispatch(tokens)  # expert by expert, routing.counts of each
    output = routing.combine(run_experts(rows, routing.counts))

Importing this also tells transformers of `ep_implementation="isomem"`, and defines `TokenSwitch`
where torch has its base class.
"""

from importlib.util import find_spec

from ._layer import Layer, Pending, Routing

__all__ = ["Layer", "Pending", "Routing"]

if find_spec("torch.distributed._token_switch"):
    from ._token_switch import TokenSwitch

    __all__ += ["TokenSwitch"]

if find_spec("transformers"):
    try:
        from . import _transformers  # noqa: F401
    except ImportError as error:
        # An older transformers takes no implementations of expert parallelism.
        if not (error.name or "").startswith("transformers"):
            raise
