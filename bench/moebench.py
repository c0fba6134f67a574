"""An MoE layer's dispatch and combine in one of several ways, which versus-moe runs in turns.

A row is EXPERTS_TOKENS_HIDDEN: each rank has so many tokens of bfloat16, and each token chooses 8
experts. A round routes anew, leaves a rank's rows in one tensor, expert by expert, with their
counts, and returns each token's weighted sum. The experts do nothing while the clock runs.

  isomem        isomem.moe
  usual         all_to_all_single on the backend isomem; a row travels once for each expert
  dedup         the same, but a token travels once to each rank, and is summed there
  transformers  its "all_to_all" on gloo
  limit         no exchange: each rank writes as many rows once, and reads them once

The two ways on all_to_all_single reuse their buffers, and sum with embedding_bag, in one pass. For
all ways, malloc keeps its pages.
"""

import ctypes
import os
import socket
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import embedding_bag

TOP = 8
Run = Callable[[Tensor, Tensor], Tensor]  # the experts, on rows and their counts
_buffers: dict[str, Tensor] = {}


def buffer(name: str, rows: int, hidden: int) -> Tensor:
    if len(_buffers.get(name, ())) < rows * hidden + 1:
        _buffers.pop(name, None)
        _buffers[name] = torch.zeros((rows + rows // 16 + 8) * hidden, dtype=torch.bfloat16)
    return _buffers[name][: rows * hidden].view(rows, hidden)


def gather(name: str, source: Tensor, rows: Tensor) -> Tensor:
    return torch.index_select(source, 0, rows, out=buffer(name, len(rows), source.shape[1]))


def exchange(out: Tensor, source: Tensor, *splits: list[int]) -> Tensor:
    dist.all_to_all_single(out, source, *splits)
    return out


def inverse(order: Tensor) -> Tensor:
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))


class Ways:
    def __init__(self, experts: int) -> None:
        self.rank, self.size, self.experts = dist.get_rank(), dist.get_world_size(), experts
        self.local = experts // self.size
        if sys.argv[1] == "isomem":
            import isomem.moe

            self.layer = isomem.moe.Layer(experts)
        if sys.argv[1] == "transformers":
            from transformers.distributed.expert_parallel import AllToAllEP

            mesh = dist.init_device_mesh("cpu", (self.size, 1), mesh_dim_names=("ep", "tp"))
            module = torch.nn.Identity()
            module.num_experts = self.local
            self.theirs = AllToAllEP(module, mesh["ep"], mesh["tp"])

    def isomem(self, tokens: Tensor, choices: Tensor, weights: Tensor, run: Run) -> Tensor:
        routing = self.layer.route(choices, weights)
        return routing.combine(run(routing.dispatch(tokens), routing.counts))

    def usual(self, tokens: Tensor, choices: Tensor, weights: Tensor, run: Run) -> Tensor:
        hidden, order = tokens.shape[1], choices.flatten().argsort(stable=True)
        counts = torch.bincount(choices.flatten(), minlength=self.experts)
        theirs = exchange(torch.empty_like(counts), counts)
        sent, got = (each.view(self.size, -1).sum(1).tolist() for each in (counts, theirs))
        packed = gather("packed", tokens, order // TOP)
        arrived = exchange(buffer("arrived", sum(got), hidden), packed, got, sent)
        experts = torch.arange(self.local).repeat(self.size).repeat_interleave(theirs)
        by_expert = experts.argsort(stable=True)
        rows = run(gather("rows", arrived, by_expert), theirs.view(self.size, -1).sum(0))
        back = exchange(packed, gather("arrived", rows, inverse(by_expert)), sent, got)
        bags = inverse(order).view(-1, TOP)
        return embedding_bag(bags, back, mode="sum", per_sample_weights=weights)

    def dedup(self, tokens: Tensor, choices: Tensor, weights: Tensor, run: Run) -> Tensor:
        needed = torch.zeros(len(tokens), self.size, dtype=torch.bool)
        token = needed.scatter_(1, choices // self.local, True).T.nonzero()[:, 1]
        counts = needed.sum(0)
        sent, got = counts.tolist(), exchange(torch.empty_like(counts), counts).tolist()
        routes = torch.cat([choices.to(torch.int16), weights.view(torch.int16)], 1)[token]
        routes = exchange(routes.new_empty(sum(got), 2 * TOP), routes, got, sent)
        packed = gather("packed", tokens, token)
        arrived = exchange(buffer("arrived", sum(got), tokens.shape[1]), packed, got, sent)
        mine = routes[:, :TOP] // self.local == self.rank
        experts = (routes[:, :TOP][mine] % self.local).long()
        order, factors = experts.argsort(stable=True), routes[:, TOP:][mine].view(torch.bfloat16)
        starts = mine.sum(1).cumsum(0) - mine.sum(1)
        rows = gather("rows", arrived, mine.nonzero()[:, 0][order])
        rows = run(rows, torch.bincount(experts, minlength=self.local))
        sums = embedding_bag(inverse(order), rows, starts, mode="sum", per_sample_weights=factors)
        back = exchange(packed, sums, sent, got)
        copies = torch.bincount(token, minlength=len(tokens))
        return embedding_bag(
            token.argsort(stable=True), back, copies.cumsum(0) - copies, mode="sum"
        )

    def transformers(self, tokens: Tensor, choices: Tensor, weights: Tensor, _run: Run) -> Tensor:
        self.theirs.experts_forward = lambda rows, *_: rows
        return self.theirs(tokens, choices, weights)

    def limit(self, tokens: Tensor, _choices: Tensor, _weights: Tensor, _run: Run) -> Tensor:
        rows = buffer("rows", len(tokens) * TOP, tokens.shape[1])
        ctypes.memset(rows.data_ptr(), 1, rows.nbytes)
        _libc.memchr(ctypes.c_void_p(rows.data_ptr()), 0, ctypes.c_size_t(rows.nbytes))
        return tokens


_libc = ctypes.CDLL(None)
ways_of = cache(Ways)


@cache
def tokens_of(count: int, hidden: int) -> Tensor:
    return torch.randn(count, hidden, dtype=torch.bfloat16)


def choose(count: int, experts: int) -> tuple[Tensor, Tensor]:
    weights, choices = torch.rand(count, experts).topk(TOP)
    return choices, weights.softmax(1).to(torch.bfloat16)


@cache
def check(experts: int) -> None:
    """Here the experts multiply their rows, except in the ways that run none."""
    ways, tokens, (choices, weights) = ways_of(experts), tokens_of(50, 64), choose(50, experts)
    gains = 1 + torch.arange(experts) / 16 * (sys.argv[1] not in ("transformers", "limit"))
    own = gains.view(ways.size, -1)[ways.rank].to(torch.bfloat16)
    sums = getattr(ways, sys.argv[1])(
        tokens, choices, weights, lambda rows, counts: rows * own.repeat_interleave(counts)[:, None]
    )
    right = tokens * (gains[choices] * weights).sum(1, keepdim=True)
    torch.testing.assert_close(sums.float(), right, rtol=0.03, atol=0.01)


def seconds_for(row: str, rounds: int) -> float:
    """The median round, on its slowest rank."""
    experts, count, hidden = map(int, row.split("_"))
    check(experts)
    way, tokens, times = getattr(ways_of(experts), sys.argv[1]), tokens_of(count, hidden), []
    for _ in range(rounds):
        choices, weights = choose(count, experts)
        tokens.neg_()  # as if a layer before had just written them
        dist.barrier()
        start = time.perf_counter()
        way(tokens, choices, weights, lambda rows, _: rows)
        times.append(time.perf_counter() - start)
    dist.all_reduce(slowest := torch.tensor(times), dist.ReduceOp.MAX)
    return float(statistics.median(slowest.tolist()))


def main() -> None:
    for setting, value in (-4, 0), (-1, 2**31 - 1):  # M_MMAP_MAX and M_TRIM_THRESHOLD
        _libc.mallopt(setting, value)
    torch.set_num_threads(1)
    dist.init_process_group("gloo" if sys.argv[1] == "transformers" else "isomem")
    torch.manual_seed(dist.get_rank())
    seen = set()
    # orders.h describes these messages.
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as orders:
        orders.connect(os.environ["TURNS_SOCKET"])
        orders.send(f"{dist.get_rank()} {dist.get_world_size()}".encode())
        while order := orders.recv(128).decode():
            row = order.split()[1]
            rounds = {"1": 101, "128": 7}.get(row.split("_")[1], 1)
            if row not in seen:
                seen.add(row)
                seconds_for(row, 1)  # The buffers get their pages.
            orders.send(str(seconds_for(row, rounds) * 1e9).encode())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
