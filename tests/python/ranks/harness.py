"""Runs the checks of a script that torchrun starts once per rank."""

import os

import torch.distributed as dist


def run_checks(namespace):
    """Runs each function named check_* on every rank."""
    dist.init_process_group("gloo")
    for name, check in namespace.items():
        if name.startswith("check_"):
            check(dist.get_rank(), dist.get_world_size())
            dist.barrier()
            if dist.get_rank() == 0:
                print("passed", name, flush=True)
    dist.destroy_process_group()


def trials(default):
    count = int(os.environ.get("TUTTI_TRIALS", default))
    if count < 1:
        raise ValueError(f"TUTTI_TRIALS must be at least 1, but is {count}")
    return count
