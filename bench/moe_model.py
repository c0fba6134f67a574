"""Generates text with a real mixture of experts, and prints it with its tokens a second.

    OMP_NUM_THREADS=1 python moe_model.py                   one process
    torchrun --nproc-per-node 2 moe_model.py BACKEND WAY... ep_implementations, which take turns

BACKEND carries all collectives but those of the way "isomem".
"""

import statistics
import sys
import time

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.distributed import DistributedConfig

import isomem.moe  # noqa: F401

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
QUESTION = [{"role": "user", "content": "Why is the sky blue?"}]
TOKENS, TURNS = 16, 3


def load(way: str) -> torch.nn.Module:
    size = dist.get_world_size() if way else 0
    plan = DistributedConfig(tp_size=size, ep_size=size, ep_implementation=way) if way else None
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, distributed_config=plan)


def main() -> None:
    if len(sys.argv) > 1:
        dist.init_process_group(sys.argv[1])
    models = {way: load(way) for way in sys.argv[2:] or [""]}
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt"
    )
    rates: dict[str, list[float]] = {way: [] for way in models}
    texts = {}
    for _ in range(TURNS):
        for way, model in models.items():
            start = time.perf_counter()
            tokens = model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)
            rates[way].append(TOKENS / (time.perf_counter() - start))
            texts[way] = tokenizer.decode(tokens[0, -TOKENS:])
    if not dist.is_initialized() or dist.get_rank() == 0:
        for way, text in texts.items():
            print(f"{way or 'alone'}: {statistics.median(rates[way]):.2f} tokens/s: {text!r}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
