"""Each row of the table of frameworks in docs/pytorch.md, against the same steps in one process."""

import os
import socket
import tempfile

import deepspeed
import lightning
import ranks
import torch
import torch.distributed as dist
from accelerate import Accelerator
from lightning.pytorch.strategies import DDPStrategy
from ranks import scenario
from torch.testing import assert_close
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

STEPS, RATE = 3, 0.1
# One step takes all rows, so the order in which a framework deals them out does not matter.
ROWS = [{"x": row} for row in torch.linspace(-1, 1, 24).view(6, 4)]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.layer = torch.nn.Linear(4, 3)

    def forward(self, x):
        return {"loss": self.layer(x).square().mean()}

    def training_step(self, batch, _index):
        return self(**batch)["loss"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), RATE)


def as_under_torchrun(rank):
    if rank == 0:
        with socket.create_server(("127.0.0.1", 0)) as free:
            ranks.store.set("port", str(free.getsockname()[1]))
    os.environ.update(
        dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
        **dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], "3"),
        GROUP_RANK="0",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=ranks.store.get("port").decode(),
        TORCHELASTIC_RUN_ID="test",
    )


def assert_we_were_used():
    assert dist.get_backend() == "isomem"
    assert any(
        group._get_sequence_number_for_group() for group in dist.distributed_c10d._world.pg_map
    )


def assert_trained(weight):
    assert_we_were_used()
    optimizer = (right := Model()).configure_optimizers()
    for _ in range(STEPS):
        optimizer.zero_grad()
        right(torch.stack([row["x"] for row in ROWS]))["loss"].backward()
        optimizer.step()
    assert_close(weight, right.layer.weight)


@scenario()
def trainer(rank):
    as_under_torchrun(rank)
    dist.init_process_group("isomem")
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            use_cpu=True,
            per_device_train_batch_size=2,
            max_steps=STEPS,
            optim="sgd",
            learning_rate=RATE,
            lr_scheduler_type="constant",
            max_grad_norm=0,
            save_strategy="no",
            disable_tqdm=True,
        )
        Trainer(model := Model(), arguments, train_dataset=ROWS).train()
    assert_trained(model.layer.weight)


@scenario()
def tp_plan(rank):
    as_under_torchrun(rank)
    torch.manual_seed(1)
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_attention_heads": 6}
    whole = LlamaForCausalLM(LlamaConfig(vocab_size=60, num_hidden_layers=2, **sizes)).eval()
    with tempfile.TemporaryDirectory() as folder:
        whole.save_pretrained(folder)
        dist.init_process_group("isomem")
        split = LlamaForCausalLM.from_pretrained(folder, tp_plan="auto")
    tokens = torch.arange(8)[None]
    assert_close(split(tokens).logits, whole(tokens).logits)
    assert_we_were_used()


@scenario()
def accelerate(rank):
    as_under_torchrun(rank)
    dist.init_process_group("isomem")
    accelerator, model = Accelerator(cpu=True), Model()
    wrapped, optimizer, loader = accelerator.prepare(
        model, model.configure_optimizers(), DataLoader(ROWS, 2)
    )
    for batch in [*loader] * STEPS:
        optimizer.zero_grad()
        accelerator.backward(wrapped(**batch)["loss"])
        optimizer.step()
    assert accelerator.gather(torch.tensor([rank])).tolist() == [0, 1, 2]
    assert_trained(model.layer.weight)


@scenario()
def lightning_ddp(rank):
    as_under_torchrun(rank)
    strategy = DDPStrategy(process_group_backend="isomem")
    options = {"accelerator": "cpu", "devices": 3, "max_epochs": STEPS, "barebones": True}
    lightning.Trainer(strategy=strategy, **options).fit(model := Model(), DataLoader(ROWS, 2))
    assert_trained(model.layer.weight)


@scenario()
def deepspeed_zero(rank):
    as_under_torchrun(rank)
    deepspeed.init_distributed("isomem")
    for stage in 1, 2, 3:
        model = Model()
        config = {
            "train_micro_batch_size_per_gpu": 2,
            "gradient_clipping": 0,
            "zero_optimization": {"stage": stage, "reduce_bucket_size": 1000},
            "zero_allow_untested_optimizer": True,
        }
        optimizer = model.configure_optimizers()
        engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
        for _ in range(STEPS):
            engine.backward(engine(torch.stack([row["x"] for row in ROWS[rank::3]]))["loss"])
            engine.step()
        with deepspeed.zero.GatheredParameters(model.layer.weight):
            assert_trained(model.layer.weight.clone())
