"""Syncs a Llama's weights from an FSDP2 trainer to a tensor-parallel engine, after each step.

    torchrun --standalone --nproc-per-node 4 sync_llama_weights.py [--model NAME]

The trainer is the Llama of the transformers package: a small random one, or a pretrained one. The
engine holds plain tensors, as vLLM does: with fused projections, key and value heads that are
repeated if the ranks outnumber them, and a padded vocabulary. Both must give the same logits.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
import tutti.torch
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM
from tutti import Layout, TensorExpr


def engine_weights(config: Any, ranks: int) -> Iterator[tuple[str, list[int], str, TensorExpr]]:
    """Yields the name, the whole shape, the placement and the value of each weight."""
    hidden, inner, head = config.hidden_size, config.intermediate_size, config.head_dim
    vocabulary = -(-config.vocab_size // (64 * ranks)) * 64 * ranks
    for name, source in (("embed", "model.embed_tokens.weight"), ("head", "lm_head.weight")):
        yield name, [vocabulary, hidden], "S(0)", TensorExpr(source).pad(0, vocabulary)
    yield "norm", [hidden], "R", TensorExpr("model.norm.weight")

    repeats = max(1, ranks // config.num_key_value_heads)
    q_rows, kv_rows = config.num_attention_heads * head, config.num_key_value_heads * head * repeats
    for layer in range(config.num_hidden_layers):

        def weight(name: str, layer: int = layer) -> TensorExpr:
            return TensorExpr(f"model.layers.{layer}.{name}.weight")

        k, v = (
            weight(f"self_attn.{name}_proj").repeat_interleave(repeats, 0, block_size=head)
            for name in "kv"
        )
        qkv = TensorExpr.cat([weight("self_attn.q_proj"), k, v], shards=ranks)
        gate_up = TensorExpr.cat([weight("mlp.gate_proj"), weight("mlp.up_proj")], shards=ranks)
        yield f"{layer}.attention_norm", [hidden], "R", weight("input_layernorm")
        yield f"{layer}.qkv", [q_rows + 2 * kv_rows, hidden], "S(0)", qkv
        yield f"{layer}.out", [hidden, q_rows], "S(1)", weight("self_attn.o_proj")
        yield f"{layer}.mlp_norm", [hidden], "R", weight("post_attention_layernorm")
        yield f"{layer}.gate_up", [2 * inner, hidden], "S(0)", gate_up
        yield f"{layer}.down", [hidden, inner], "S(1)", weight("mlp.down_proj")


class Engine:
    """A tensor-parallel Llama for inference."""

    def __init__(self, config: Any, device: torch.device) -> None:
        self.config, self.rank, self.ranks = config, dist.get_rank(), dist.get_world_size()
        self.weights: dict[str, tuple[Tensor, Layout]] = {}
        self.expressions: dict[str, TensorExpr] = {}
        for name, shape, placement, value in engine_weights(config, self.ranks):
            layout = Layout(str(shape), str(self.ranks), placement)
            self.weights[name] = torch.empty(layout.local_shape(self.rank), device=device), layout
            self.expressions[name] = value

    def logits(self, tokens: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """`cos` and `sin` are the tables of the rotary position embedding."""
        table = self.weights["embed"][0]
        rows = tokens - self.rank * len(table)
        is_own = (rows >= 0) & (rows < len(table))
        dist.all_reduce(x := table[rows * is_own] * is_own[..., None])
        for layer in range(self.config.num_hidden_layers):
            qkv = self._linear(f"{layer}.qkv", self._norm(f"{layer}.attention_norm", x))
            dist.all_reduce(update := self._linear(f"{layer}.out", self._attend(qkv, cos, sin)))
            x = x + update
            gate_up = self._linear(f"{layer}.gate_up", self._norm(f"{layer}.mlp_norm", x))
            gate, up = gate_up.chunk(2, -1)
            dist.all_reduce(update := self._linear(f"{layer}.down", functional.silu(gate) * up))
            x = x + update
        own = self._linear("head", self._norm("norm", x))
        dist.all_gather(parts := [torch.empty_like(own) for _ in range(self.ranks)], own)
        return torch.cat(parts, -1)[..., : self.config.vocab_size]

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[name][0])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], self.weights[name][0], self.config.rms_norm_eps)

    def _attend(self, qkv: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return heads * cos + torch.cat([-second, first], -1) * sin

        heads = qkv.unflatten(-1, (-1, self.config.head_dim)).transpose(1, 2)
        q_heads = self.config.num_attention_heads // self.ranks
        k, v = heads[:, q_heads:].chunk(2, 1)
        mixed = functional.scaled_dot_product_attention(
            rotate(heads[:, :q_heads]), rotate(k), v, is_causal=True, enable_gqa=True
        )
        return mixed.transpose(1, 2).flatten(2)


def make_trainer(name: str | None, device: torch.device) -> Any:
    torch.manual_seed(0)
    if name is None:
        sizes = {"vocab_size": 1000, "hidden_size": 128, "intermediate_size": 256}
        counts = {"num_hidden_layers": 2, "num_attention_heads": 8, "num_key_value_heads": 1}
        model = LlamaForCausalLM(LlamaConfig(**sizes, **counts))
    else:
        model = LlamaForCausalLM.from_pretrained(name, dtype=torch.float32)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*model.to(device).model.layers, model):
        fully_shard(module, mesh=mesh)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a Llama's folder, or its name on the Hugging Face Hub")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    device = torch.device(options.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("tutti")

    trainer = make_trainer(options.model, device)
    engine = Engine(trainer.config, device)
    optimizer = torch.optim.SGD(trainer.parameters(), lr=0.02, foreach=False)
    tokens = torch.randint(trainer.config.vocab_size, (2, 16)).to(device)
    positions = torch.arange(16, device=device)[None]
    cos, sin = trainer.model.rotary_emb(positions.float(), positions)

    plan = tutti.torch.plan_transfer(trainer, engine.weights, expressions=engine.expressions)
    for step in range(options.steps):
        plan.run()
        output = trainer(tokens, labels=tokens)
        difference = (engine.logits(tokens, cos, sin) - output.logits).abs().max().item()
        if not difference < 1e-4 * output.logits.abs().max().item():
            sys.exit(f"step {step}: the logits differ by {difference}")
        if dist.get_rank() == 0:
            print(f"step {step}: loss {output.loss.item():.3f}, logits within {difference:.0e}")
        output.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    plan.close()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
