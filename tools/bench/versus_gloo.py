"""Times collectives and training steps through torch.distributed, on tutti and on gloo.

    torchrun --standalone --nproc-per-node 2 tools/bench/versus_gloo.py [collectives] [steps]

Both backends run in the same processes, in turns. A time is the median over the turns, of the mean
time of a call on the slowest rank. The size is that of a collective's larger buffer.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import tutti.torch  # noqa: F401  Only older versions of PyTorch need this import.

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from train_transformer import train

Run = Callable[[], object]


def seconds_per_call(run: Run, calls: int) -> float:
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    elapsed = torch.tensor((time.perf_counter() - start) / calls)
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return elapsed.item()


def compare(name: str, runs: list[Run], turns: int, turn_seconds: float) -> float:
    """Prints the times of `runs`, which are tutti's and gloo's, and returns their ratio."""
    for run in runs:
        run()
    calls = [max(1, int(turn_seconds / seconds_per_call(run, 3))) for run in runs]
    samples = [list(map(seconds_per_call, runs, calls)) for _ in range(turns)]
    own, gloo = map(statistics.median, zip(*samples, strict=True))
    report(f"{name:28} {own * 1e6:10.1f} {gloo * 1e6:10.1f} {gloo / own:7.2f}")
    return float(gloo / own)


def report(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def collectives(size: int, group: dist.ProcessGroup) -> dict[str, Run]:
    ranks = group.size()
    part = torch.zeros(max(1, size // 4 // ranks))
    whole, other = torch.zeros(ranks * len(part)), torch.zeros(ranks * len(part))
    # These two have new names in later versions.
    all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    return {
        "all_reduce": partial(dist.all_reduce, whole, group=group),
        "all_gather": partial(all_gather, whole, part, group=group),
        "reduce_scatter": partial(reduce_scatter, part, whole, group=group),
        "all_to_all": partial(dist.all_to_all_single, other, whole, group=group),
        "broadcast": partial(dist.broadcast, whole, 0, group=group),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["collectives", "steps"])
    parser.add_argument("--max-bytes", type=int, default=16 << 20)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--width", type=int, default=512, help="of the transformer")
    options = parser.parse_args()

    dist.init_process_group("tutti")
    groups: list[Any] = [dist.new_group(backend=backend) for backend in ("tutti", "gloo")]
    report(f"{'microseconds':28} {'tutti':>10} {'gloo':>10} {'ratio':>7}")
    if "collectives" in options.parts:
        ratios = []
        size = 8
        while size <= options.max_bytes:
            own, gloo = (collectives(size, group) for group in groups)
            for name in own:
                runs = [own[name], gloo[name]]
                ratios.append(compare(f"{name} {size} B", runs, options.turns, turn_seconds=0.03))
            size *= 8
        report(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    if "steps" in options.parts:
        for strategy in ("ddp", "fsdp"):
            trainings = [
                train(strategy, torch.device("cpu"), group, options.width) for group in groups
            ]
            runs = [partial(next, training) for training in trainings]
            compare(f"{strategy} step", runs, options.turns, turn_seconds=0.3)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
