"""isomem.moe against the same layer in one process, forward and backward."""

import itertools

import torch
import torch.distributed as dist
from checks import check, raises
from torch.testing import assert_close

import isomem.moe

RANK, SIZE = dist.get_rank(), dist.get_world_size()
EXPERTS, TOP, HIDDEN = 7, 3, 12


def batch_of(rank, seed):
    """Tokens, choices and weights. In some seeds a rank is idle, or one expert gets all."""
    random = torch.Generator().manual_seed(seed * 100 + rank)
    count = 0 if seed % 4 == rank else 5 + rank
    choices = torch.randint(-1, 1 if seed % 3 == 2 else EXPERTS, (count, TOP), generator=random)
    tokens = torch.randn(count, HIDDEN, generator=random).requires_grad_()
    return tokens, choices, torch.rand(count, TOP, generator=random).requires_grad_()


def gains_of():
    return torch.linspace(0.5, 2, EXPERTS * HIDDEN).view(EXPERTS, HIDDEN).requires_grad_()


def compare(seed, run, local):
    """`run` takes a batch and the gains of this rank's `local` experts, and gives the sums."""
    gains, batches = gains_of(), [batch_of(rank, seed) for rank in range(SIZE)]
    right = [
        ((x[:, None] * gains[choices]).tanh() * (w * (choices >= 0))[..., None]).sum(1)
        for x, choices, w in batches
    ]
    sum(each.square().sum() for each in right).backward()
    ours, (tokens, choices, weights) = gains_of(), batch_of(RANK, seed)
    sums = run(tokens, choices, weights, ours[local])
    with torch.autocast("cpu"):
        sums.square().sum().backward()
    assert_close(sums, right[RANK])
    assert_close(tokens.grad, batches[RANK][0].grad)
    assert_close(weights.grad, batches[RANK][2].grad)
    assert_close(ours.grad[local], gains.grad[local])


def run_flat(rows, experts, weights, gains):
    return ((rows[:, None] * gains[experts]).tanh() * weights[..., None]).sum(1)


@check
def layers_match_one_process():
    maps = [None, [(expert * 5 + 1) % SIZE for expert in range(EXPERTS)]]
    groups = [None, dist.new_group(backend="gloo")]
    for seed, (ranks, group, alignment, wait) in enumerate(
        itertools.product(maps, groups, [0, 1, 4], [True, False])
    ):
        layout = "grouped" if alignment else "flat"
        layer = isomem.moe.Layer(
            EXPERTS, group, expert_ranks=ranks, layout=layout, alignment=alignment
        )

        def run(tokens, choices, weights, gains, layer=layer, wait=wait, alignment=alignment):
            routing = layer.route(choices.int(), weights, wait)
            rows = routing.dispatch(tokens.T.contiguous().T, wait=wait)
            rows = rows if wait else rows.wait()
            if alignment:
                assert not (routing.starts % alignment).any()
                assert routing.counts.sum() == (routing.experts >= 0).sum()
                rows = (rows * gains.repeat_interleave(routing.starts.diff(), 0)).tanh()
            else:
                rows = run_flat(rows, routing.experts, routing.weights, gains)
            sums = routing.combine(rows, wait=wait)
            return sums if wait else sums.wait()

        compare(seed, run, layer.local_experts)


@check
def float8_travels_with_its_scales():
    tokens, choices, weights = (each.detach() for each in batch_of(RANK, 1))
    tokens, scales = tokens.to(torch.float8_e4m3fn), torch.rand(len(tokens), 3)
    routing = isomem.moe.Layer(EXPERTS).route(choices, weights)
    sums = routing.combine(*routing.dispatch(tokens, scales), dtype=torch.float32)
    factors = (weights * (choices >= 0)).sum(1, keepdim=True)
    assert_close(sums, tokens.float() * scales.repeat_interleave(HIDDEN // 3, 1) * factors)


@check
def batches_overlap_and_finish_in_any_order():
    layers = [isomem.moe.Layer(EXPERTS) for _ in range(2)]
    batches = []
    for seed in range(12):
        tokens, choices, weights = batch_of(RANK, seed)
        weights = weights.detach().bfloat16().T.contiguous().T.requires_grad_()
        # Layers with the same arguments stand for each other.
        with torch.set_grad_enabled(seed % 2 == 0):
            routing = layers[seed * RANK % 2].route(choices, weights, wait=False)
        batches.append((routing, tokens, choices >= 0, weights))
    order = torch.randperm(12, generator=torch.Generator().manual_seed(RANK)).tolist()
    batches[0][0].dispatch(batches[0][1], wait=False)  # Nobody waits for this one.
    pending = [routing.dispatch(tokens, wait=False) for routing, tokens, *_ in batches]
    rows = {i: pending[i].wait() for i in order}
    pending = [batch[0].combine(rows[i], wait=False) for i, batch in enumerate(batches)]
    loss = sum(pending[i].wait().sum() for i in order)
    loss.backward(retain_graph=True)
    loss.backward()
    for (_, tokens, used, weights), sums in zip(batches, pending, strict=True):
        factors = (weights.float() * used).sum(1, keepdim=True)
        assert_close(sums.wait(), tokens * factors)
        assert_close(tokens.grad, 2 * factors.expand_as(tokens))
        assert_close(weights.grad, (2 * tokens.sum(1, keepdim=True) * used).bfloat16())


@check
def the_token_switch_matches_one_process():
    if not hasattr(isomem.moe, "TokenSwitch"):
        assert torch.__version__ < "2.16"
        return
    switch = isomem.moe.TokenSwitch(dist.group.WORLD, EXPERTS)
    local = isomem.moe.Layer(EXPERTS).local_experts
    for seed, layout in itertools.product(range(4), ["flat", "expert_major"]):

        def run(tokens, choices, weights, gains, layout=layout):
            counts = torch.zeros(len(local), dtype=torch.int32)
            routing = switch.create_routing(choices, counts, layout=layout)
            rows, factors, experts = switch.dispatch(routing, tokens, weights, 9)
            if layout == "flat":
                return switch.combine(routing, run_flat(rows, experts, factors, gains))
            count = int(counts.sum())
            rows = (rows[:count] * gains.repeat_interleave(counts, 0)).tanh()
            return switch.combine(routing, rows * factors[:count, None])

        compare(seed, run, local)


@check
def mistakes_are_named():
    layer, choices = isomem.moe.Layer(EXPERTS), torch.zeros(4, 2, dtype=torch.long)
    with raises(ValueError, "expert 1 is put on PE 99"):
        isomem.moe.Layer(2, expert_ranks=[0, 99])
    with raises(ValueError, "give integers"):
        layer.route(choices.float())
    with raises(ValueError, "give integers"):
        layer.route(choices.bool())
    routing = layer.route(choices)
    with raises(ValueError, "(5, 8)", "4 rows"):
        routing.dispatch(torch.zeros(5, 8))
    with raises(ValueError, "float64"):
        routing.dispatch(torch.zeros(4, 8, dtype=torch.float64))
    with raises(ValueError, "dense"):
        routing.dispatch(torch.zeros(4, 8).to_sparse())
    with raises(ValueError, "on the CPU"):
        routing.dispatch(torch.zeros(4, 8, device="meta"))
    layer = isomem.moe.Layer(EXPERTS, dist.new_group())
    choices[3, 1] = EXPERTS if RANK == 1 else 0
    with raises(dist.DistBackendError, "token 3 chooses expert 7 in slot 1"):
        layer.route(choices)
