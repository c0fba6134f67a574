"""Tensor-parallel decoding of GPT-2 on isomem, beside gloo.

    pip install huggingface_hub safetensors tokenizers
    torchrun --nproc-per-node 2 decode.py

Each rank has some of the attention heads, of the hidden units and of the vocabulary. A token takes
two allreduces in each layer, and one to choose the word.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import TypeAlias

import torch
import torch.distributed as dist
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timing import ALONE, median_seconds
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]
Group: TypeAlias = dist.ProcessGroup | None  # with None, nothing is communicated
SILENT = "no communication"


class Layer:
    """One rank's part of a transformer block."""

    def __init__(self, weights: Weights, heads: int, rank: int, ranks: int) -> None:
        def columns(name: str, thirds: int = 1) -> tuple[Tensor, Tensor]:
            bias, weight = (
                weights[f"{name}.{kind}"].unflatten(-1, (thirds, ranks, -1))[..., rank, :]
                for kind in ("bias", "weight")
            )
            return bias.flatten().clone(), weight.flatten(1).clone()

        def rows(name: str) -> tuple[Tensor, Tensor]:
            bias, weight = weights[f"{name}.bias"], weights[f"{name}.weight"]
            return bias * (rank == 0), weight.chunk(ranks)[rank].clone()

        self.heads = heads // ranks
        self.norms = [(weights[f"ln_{i}.weight"], weights[f"ln_{i}.bias"]) for i in (1, 2)]
        self.attend, self.mix = columns("attn.c_attn", 3), rows("attn.c_proj")
        self.widen, self.narrow = columns("mlp.c_fc"), rows("mlp.c_proj")

    def forward(self, state: Tensor, cache: Tensor, start: int, group: Group) -> Tensor:
        end = start + len(state)
        projected = linear(norm(state, self.norms[0]), self.attend)
        query, key, value = projected.view(len(state), 3, self.heads, -1).permute(1, 2, 0, 3)
        cache[0, :, start:end], cache[1, :, start:end] = key, value
        seen = functional.scaled_dot_product_attention(
            query[None], cache[:1, :, :end], cache[1:, :, :end], is_causal=start == 0
        )
        state = state + total(linear(seen[0].transpose(0, 1).flatten(1), self.mix), group)
        hidden = functional.gelu(linear(norm(state, self.norms[1]), self.widen), approximate="tanh")
        return state + total(linear(hidden, self.narrow), group)


def norm(state: Tensor, weight_and_bias: tuple[Tensor, Tensor]) -> Tensor:
    return functional.layer_norm(state, state.shape[1:], *weight_and_bias)


def linear(state: Tensor, bias_and_weight: tuple[Tensor, Tensor]) -> Tensor:
    return torch.addmm(bias_and_weight[0], state, bias_and_weight[1])


def total(part: Tensor, group: Group) -> Tensor:
    if group is not None:
        dist.all_reduce(part, group=group)
    return part


class Model:
    def __init__(self, weights: Weights, config: dict[str, int], rank: int, ranks: int) -> None:
        self.layers = [
            Layer(below(weights, f"h.{i}."), config["n_head"], rank, ranks)
            for i in range(config["n_layer"])
        ]
        self.rank, self.ranks = rank, ranks
        self.head_size = config["n_embd"] // config["n_head"]
        self.words, self.places = weights["wte.weight"], weights["wpe.weight"]
        self.last_norm = weights["ln_f.weight"], weights["ln_f.bias"]
        parts = self.words.chunk(ranks)
        self.our_words, self.first_word = parts[rank].clone(), rank * len(parts[0])

    def next_token(self, state: Tensor, group: Group) -> int:
        score, word = (self.our_words @ norm(state[-1:], self.last_norm)[0]).max(0)
        best = torch.zeros(self.ranks, 2)
        best[self.rank] = torch.stack([score, word + self.first_word])
        total(best, group)
        return int(best[best[:, 0].argmax(), 1])

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def decode(self, prompt: list[int], count: int, group: Group) -> list[int]:
        tokens, start = list(prompt), 0
        shape = 2, self.layers[0].heads, len(prompt) + count, self.head_size
        caches = torch.empty(len(self.layers), *shape)
        for _ in range(count):
            state = self.words[tokens[start:]] + self.places[start : len(tokens)]
            for layer, cache in zip(self.layers, caches, strict=True):
                state = layer.forward(state, cache, start, group)
            start = len(tokens)
            tokens.append(self.next_token(state, group))
        return tokens


def below(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): weight for name, weight in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="any model of this family")
    parser.add_argument("--prompt", default="The fastest way to share memory between processes is")
    parser.add_argument("--tokens", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()

    dist.init_process_group("isomem")
    gloo = dist.new_group(backend="gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    config = json.loads(Path(hf_hub_download(args.model, "config.json")).read_text())
    if config["model_type"] != "gpt2" or config["n_head"] % ranks:
        sys.exit(f"{args.model} must be a GPT-2 whose heads divide among {ranks} ranks")
    tokenizer = Tokenizer.from_file(hf_hub_download(args.model, "tokenizer.json"))
    prompt = tokenizer.encode(args.prompt).ids
    if not 0 < len(prompt) <= config["n_positions"] - args.tokens:
        sys.exit(f"give a prompt, and at most {config['n_positions']} tokens in all")
    weights = below(load_file(hf_hub_download(args.model, "model.safetensors")), "transformer.")
    part, whole = Model(weights, config, rank, ranks), Model(weights, config, 0, 1)
    texts: dict[str, str] = {}

    def decode(name: str, model: Model, group: Group) -> None:
        texts[name] = tokenizer.decode(model.decode(prompt, args.tokens, group))

    groups = {"isomem": dist.group.WORLD, "gloo": gloo, SILENT: None}
    ways = {name: partial(decode, name, part, group) for name, group in groups.items()}
    seconds = median_seconds(
        {**ways, ALONE: partial(decode, ALONE, whole, None)}, args.rounds, gloo
    )
    dist.destroy_process_group()
    if rank == 0:
        print(texts["isomem"])
        for name, time in seconds.items():
            print(
                f"{name:17}{args.tokens / time:7.1f} tokens a second, {seconds[SILENT] / time:.0%}"
            )
        if not texts["isomem"] == texts["gloo"] == texts[ALONE]:
            sys.exit(f"[FAILED] The texts differ: {texts}")
        print("[SUCCESS] gloo and one process give the same text")


if __name__ == "__main__":
    main()
