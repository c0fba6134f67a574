"""A tiny random model of transformers with ep_implementation="isomem", against one process."""

import os
import sys

import torch
from transformers import AutoModelForCausalLM, GraniteMoeConfig
from transformers.distributed import DistributedConfig

import isomem.moe  # noqa: F401

rank = int(os.environ["RANK"])
sizes = {"hidden_size": 32, "intermediate_size": 16, "vocab_size": 64, "num_hidden_layers": 2}
config = GraniteMoeConfig(
    num_attention_heads=4, num_local_experts=8, initializer_range=0.3, **sizes
)
torch.manual_seed(0)
alone = AutoModelForCausalLM.from_config(config)
alone.save_pretrained(folder := f"{sys.argv[1]}/{rank}")
prompt = torch.randint(3, 64, (1, 7))
text = alone.generate(prompt, max_new_tokens=8, do_sample=False)
alone(text, labels=text).loss.backward()

plan = DistributedConfig(tp_size=2, ep_size=2, ep_implementation="isomem")
spread = AutoModelForCausalLM.from_pretrained(folder, distributed_config=plan)
assert torch.equal(spread.generate(prompt, max_new_tokens=8, do_sample=False), text)
spread(text, labels=text).loss.backward()
for (name, ours), right in zip(spread.named_parameters(), alone.parameters(), strict=True):
    gradient = ours.grad.full_tensor() if hasattr(ours.grad, "full_tensor") else ours.grad
    torch.testing.assert_close(gradient, right.grad, rtol=1e-3, atol=1e-4, msg=name)
print(f"rank {rank} passed on {torch.distributed.get_backend()}\n", end="", flush=True)
torch.distributed.destroy_process_group()
