"""Hands a model's KV cache from a prefill process to a decode process that starts later.

    python kv_cache.py [--model NAME] [--prompt TEXT]

This starts both, and compares their text with that of one process. It needs transformers. To start
them yourself, run `kv_cache.py prefill TICKET`, and then `kv_cache.py decode TICKET`. The ticket is
a file that stands in for a server's scheduler. Across machines, give prefill an `--interface`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import isomem


class Model:
    def __init__(self, name: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name).eval()
        self.cache = DynamicCache(config=self.network.config)

    def step(self, tokens: list[int]) -> int:
        """Adds the tokens to the cache, and gives the likeliest next one."""
        output = self.network(torch.tensor([tokens]), cache=self.cache, use_cache=True)
        return int(output.logits[0, -1].argmax())

    def prefill(self, prompt: str) -> int:
        return self.step(self.tokenizer.encode(prompt))

    def decode(self, token: int, count: int) -> str:
        tokens = [token]
        while len(tokens) < count:
            tokens.append(self.step(tokens[-1:]))
        return str(self.tokenizer.decode(tokens))


def prefill(args: argparse.Namespace) -> None:
    model = Model(args.model)
    token = model.prefill(args.prompt)
    tensors = [part for layer in model.cache.layers for part in (layer.keys, layer.values)]
    with isomem.Endpoint(args.interface) as endpoint:
        regions = [endpoint.register(tensor.contiguous()) for tensor in tensors]
        ticket = {
            "address": endpoint.address.hex(),
            "token": token,
            "tensors": [
                (tensor.shape, region.descriptor.hex())
                for tensor, region in zip(tensors, regions, strict=True)
            ],
        }
        # Whoever can read the ticket can read the cache, so the file is private.
        with tempfile.NamedTemporaryFile("w", dir=args.ticket.parent, delete=False) as file:
            json.dump(ticket, file)
        Path(file.name).replace(args.ticket)
        print(f"The cache has {sum(region.nbytes for region in regions):,} bytes", flush=True)
        endpoint.receive(timeout=600)
    # The regions are revoked here, so their memory is free for the next request.


def decode(args: argparse.Namespace) -> None:
    model = Model(args.model)
    ticket: dict[str, Any] = json.loads(args.ticket.read_text())
    tensors = [torch.empty(shape, dtype=model.network.dtype) for shape, _ in ticket["tensors"]]
    with isomem.Endpoint() as endpoint:
        peer = endpoint.connect(bytes.fromhex(ticket["address"]))
        transfers = [
            peer.read(tensor, bytes.fromhex(descriptor), wait=False)
            for tensor, (_, descriptor) in zip(tensors, ticket["tensors"], strict=True)
        ]
        for transfer in transfers:
            transfer.wait()
        peer.notify(b"taken")
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        model.cache.update(keys, values, layer)
    print(json.dumps(model.decode(ticket["token"], args.tokens)))


def compare(args: argparse.Namespace) -> None:
    command = [sys.executable, __file__, *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        ticket = os.fspath(Path(folder) / "ticket")
        first = subprocess.Popen([*command, "prefill", ticket], stdout=subprocess.PIPE, text=True)
        try:
            if not (first.stdout and (line := first.stdout.readline())):
                sys.exit("[FAILED] The prefill process has ended early")
            print(line, end="")
            apart = json.loads(subprocess.check_output([*command, "decode", ticket]))
        finally:
            first.kill()
            first.wait()
    model = Model(args.model)
    together = model.decode(model.prefill(args.prompt), args.tokens)
    print(args.prompt + apart)
    if apart != together:
        sys.exit(f"[FAILED] One process writes: {together}")
    print("[SUCCESS] One process writes the same text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("role", nargs="?", choices=["prefill", "decode"])
    parser.add_argument("ticket", nargs="?", type=Path, default=Path("ticket.json"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", default="The three primary colours are")
    parser.add_argument("--tokens", type=int, default=24)
    parser.add_argument("--interface", help="at which other machines reach the prefill process")
    args = parser.parse_args()
    with torch.inference_mode():
        {"prefill": prefill, "decode": decode, None: compare}[args.role](args)


if __name__ == "__main__":
    main()
