"""Compares tutti.torch.redistribute with DTensor's own on gloo, alternating in the same processes.

torchrun --standalone --nproc-per-node 2 tools/bench/versus_dtensor.py [SIDE]
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import tutti.torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

SAMPLES = 15


def milliseconds(work: Callable[[], DTensor]) -> float:
    """Returns the slowest rank's time for `work`, including the allocation of the result."""
    dist.barrier()
    start = time.perf_counter()
    result = work().to_local()
    elapsed = torch.tensor(time.perf_counter() - start)
    del result
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return 1e3 * float(elapsed)


def compare(mesh: DeviceMesh, side: int, source: Placement, target: Placement) -> str:
    rows = side // mesh.size() if source.is_shard() else side
    tensor = DTensor.from_local(torch.randint(100, (rows, side)).float(), mesh, [source])
    candidates: list[Callable[[], DTensor]] = [
        lambda: tutti.torch.redistribute(tensor, mesh, [target]),
        lambda: tensor.redistribute(mesh, [target]),
    ]
    if not torch.equal(*(candidate().to_local() for candidate in candidates)):
        sys.exit(f"the results for {source} to {target} differ")
    samples = [[milliseconds(candidate) for candidate in candidates] for _ in range(SAMPLES)]
    tutti_ms, torch_ms = map(statistics.median, zip(*samples, strict=True))
    title = f"{source} to {target}"
    return f"{title:<16}{tutti_ms:>10.1f}{torch_ms:>12.1f}{torch_ms / tutti_ms:>8.1f}x"


def main() -> None:
    side = int(sys.argv[1]) if len(sys.argv) > 1 else 4096
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    mesh = DeviceMesh("cpu", list(range(dist.get_world_size())))
    moves: list[tuple[Placement, Placement]] = [
        (Shard(0), Shard(1)),
        (Shard(0), Replicate()),
        (Partial(), Shard(0)),
        (Partial(), Replicate()),
    ]
    rows = [compare(mesh, side, source, target) for source, target in moves]
    if dist.get_rank() == 0:
        print(f"{'':<16}{'tutti, ms':>10}{'DTensor, ms':>12}{'ratio':>9}", *rows, sep="\n")
    # A gloo thread that is still releasing a tensor when Python exits aborts the process.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
