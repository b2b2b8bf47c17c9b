"""Times the sync of a Llama's weights from FSDP's layout to tensor parallelism, in three ways.

torchrun --standalone --nproc-per-node 4 tools/bench/transfer_versus_full_tensor.py [HIDDEN_SIZE]

The ways alternate in the same processes: a transfer; `full_tensor()` on gloo and a copy for each
tensor; and one plain copy of as many bytes as the rank's targets have, which moves nothing between
ranks. With a cast, that copy does the same cast.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator

import torch
import torch.distributed as dist
import tutti.torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, ones

SAMPLES = 5


def weights(hidden: int) -> Iterator[tuple[str, tuple[int, ...], Placement]]:
    """Yields each weight's name, shape and placement under tensor parallelism."""
    inner = hidden * 7 // 2
    yield "embed", (8 * hidden, hidden), Shard(0)
    yield "head", (8 * hidden, hidden), Shard(0)
    for layer in range(8):
        for name in ("attention_norm", "mlp_norm"):
            yield f"{layer}.{name}", (hidden,), Replicate()
        for name, rows in (("q", hidden), ("k", hidden // 4), ("v", hidden // 4)):
            yield f"{layer}.{name}", (rows, hidden), Shard(0)
        for name in ("gate", "up"):
            yield f"{layer}.{name}", (inner, hidden), Shard(0)
        yield f"{layer}.out", (hidden, hidden), Shard(1)
        yield f"{layer}.down", (hidden, inner), Shard(1)


def milliseconds(work: Callable[[], object]) -> float:
    """Returns the time from the first rank's start to the last rank's end."""
    dist.barrier()
    start = time.monotonic()
    work()
    times = torch.tensor([-start, time.monotonic()], dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return 1e3 * float(times.sum())


def own_part(whole: torch.Tensor, tensor: DTensor) -> torch.Tensor:
    mesh, (placement,) = tensor.device_mesh, tensor.placements
    if isinstance(placement, Shard):
        return whole.chunk(mesh.size(), placement.dim)[mesh.mesh.tolist().index(dist.get_rank())]
    return whole


def lacking_bytes(source: DTensor, target: DTensor) -> int:
    """Returns the size of the target's elements that this rank has no source for."""
    is_lacking = torch.ones(source.shape, dtype=torch.bool)
    own_part(is_lacking, source).fill_(False)
    return int(own_part(is_lacking, target).sum()) * min(source.itemsize, target.itemsize)


def compare(hidden: int, engine_ranks: list[int], dtype: torch.dtype) -> list[float]:
    trainer, engine = (DeviceMesh("cpu", ranks) for ranks in (sorted(engine_ranks), engine_ranks))
    source, target = {}, {}
    for name, shape, placement in weights(hidden):
        source[name] = ones(shape, dtype=dtype, device_mesh=trainer, placements=[Shard(0)])
        source[name].to_local().uniform_()
        target[name] = ones(shape, dtype=torch.bfloat16, device_mesh=engine, placements=[placement])
    elements = sum(tensor.to_local().numel() for tensor in target.values())
    plain_source, plain_target = torch.ones(elements, dtype=dtype), torch.ones(elements).bfloat16()

    def gather_and_copy() -> None:
        for name, tensor in target.items():
            tensor.to_local().copy_(own_part(source[name].full_tensor(), tensor))

    with tutti.torch.plan_transfer(source, target) as plan:
        plan.run()
        for name, tensor in target.items():
            if not own_part(source[name].full_tensor(), tensor).bfloat16().equal(tensor.to_local()):
                sys.exit(f"the transfer of {name} is wrong")
        ways = plan.run, gather_and_copy, lambda: plain_target.copy_(plain_source)
        samples = [[milliseconds(way) for way in ways] for _ in range(SAMPLES)]
    dist.all_reduce(least := torch.tensor(sum(lacking_bytes(source[n], target[n]) for n in source)))
    transfer, gathering, copying = map(statistics.median, zip(*samples, strict=True))
    gigabytes = sum(tensor.numel() * tensor.itemsize for tensor in source.values()) / 1e9
    received = sum(rank.received_bytes for rank in plan.traffic) / int(least)
    return [gigabytes, transfer, gathering / transfer, transfer / copying, received]


def main() -> None:
    hidden = int(sys.argv[1]) if len(sys.argv) > 1 else 2048
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    ranks = list(range(dist.get_world_size()))
    titles = "model, GB", "transfer, ms", "speedup", "time / copy", "bytes / min"
    lines = [" " * 26 + "".join(f"{title:>14}" for title in titles)]
    # With the ranks of the engine rotated, no shard of rows stays where it is.
    for order, engine_ranks in (("same", ranks), ("rotated", ranks[1:] + ranks[:1])):
        for name, dtype in (("bf16", torch.bfloat16), ("f32", torch.float32)):
            figures = "".join(f"{figure:14.2f}" for figure in compare(hidden, engine_ranks, dtype))
            lines.append(f"{f'{name} to bf16, {order} mesh':26}{figures}")
    if dist.get_rank() == 0:
        print(*lines, sep="\n")
    # A gloo thread that is still releasing a tensor when Python exits aborts the process.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
