"""Trains a small transformer with DDP, FSDP2 or tensor parallelism, on the backend "tutti".

    python train_transformer.py none
    torchrun --standalone --nproc-per-node 4 train_transformer.py ddp fsdp tp

Each strategy starts from the same weights and sees the same batches, so all print the same losses
as `none`, which trains in one process.
"""

import argparse
import os
from collections.abc import Iterator
from itertools import islice

import torch
import torch.distributed as dist
import tutti.torch  # noqa: F401  Only older versions of PyTorch need this import.
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

VOCABULARY, LENGTH, BATCH, HEAD_WIDTH = 64, 16, 8, 16


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        # With tensor parallelism, each rank has only some of the heads.
        query, key, value = (
            layer(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        result: Tensor = x + self.down(functional.gelu(self.up(self.mlp_norm(x))))
        return result


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.tokens(tokens) + self.positions.weight))
        return logits


def parallelize(model: Transformer, strategy: str, mesh: DeviceMesh) -> nn.Module:
    if strategy == "ddp":
        return DistributedDataParallel(model, process_group=mesh.get_group())
    if strategy == "fsdp":
        for module in (*model.blocks, model):
            fully_shard(module, mesh=mesh)
    if strategy == "tp":
        for block in model.blocks:
            by_columns = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
            by_rows = {name: RowwiseParallel() for name in ("mix", "down")}
            parallelize_module(block, mesh, {**by_columns, **by_rows})
    return model


def train(
    strategy: str, device: torch.device, group: dist.ProcessGroup | None, width: int = 64
) -> Iterator[float]:
    """Yields the loss of each step. The model learns to continue arithmetic progressions."""
    torch.manual_seed(0)
    transformer = Transformer(width, depth=2).to(device)
    model: nn.Module = transformer
    if group is not None:
        model = parallelize(transformer, strategy, DeviceMesh.from_group(group, device.type))
    optimizer = torch.optim.SGD(model.parameters(), lr=3 / width, momentum=0.9, foreach=False)
    batches = torch.Generator().manual_seed(1)
    splits_batch = strategy in ("ddp", "fsdp")
    while True:
        start, stride = torch.randint(VOCABULARY, (2, BATCH, 1), generator=batches)
        text = ((start + stride % 2 * torch.arange(LENGTH + 1)) % VOCABULARY).to(device)
        if splits_batch:
            text = text.chunk(dist.get_world_size(group))[dist.get_rank(group)]
        loss = functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if splits_batch:
            dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG, group)
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("strategies", nargs="+", choices=["none", "ddp", "fsdp", "tp"])
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()

    device = torch.device(options.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    if set(options.strategies) != {"none"}:
        if os.environ.get("WORLD_SIZE") not in ("1", "2", "4"):
            parser.error("start 1, 2 or 4 ranks with torchrun, because the model has 4 heads")
        dist.init_process_group("tutti")
    for strategy in options.strategies:
        losses = islice(train(strategy, device, dist.group.WORLD), options.steps)
        line = " ".join(f"{loss:.4f}" for loss in losses)
        if os.environ.get("RANK", "0") == "0":
            print(f"{strategy:4} {line}", flush=True)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
