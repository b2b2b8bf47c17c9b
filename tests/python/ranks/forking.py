"""Runs each check of a script in newly forked ranks, so that a check may break its process group.

    python SCRIPT [--ranks N] [--hosts H] [--device cpu|cuda] [CHECK...]

Forking saves each rank the seconds that importing PyTorch takes.
"""

import argparse
import ctypes
import faulthandler
import os
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import tutti  # Before PyTorch: see fake_cuda.py.

# isort: split
import torch
import torch.distributed as dist
import tutti.torch

EXIT_AS_PLANNED = 42
ON_FAKE_CUDA = hasattr(ctypes.CDLL("libtutti.so.0.1"), "cudaGraphLaunch")


@dataclass
class Rank:
    """What a check gets."""

    rank: int
    ranks: int
    hosts: int
    folder: Path  # Shared by the ranks.
    place: object  # Copies a CPU tensor to the device under test.

    def init(self, backend="tutti", timeout=60, **keywords):
        options = tutti.torch.BackendOptions(host_id=self.rank * self.hosts // self.ranks)
        dist.init_process_group(
            backend,
            store=self.store(),
            rank=self.rank,
            world_size=self.ranks,
            timeout=timedelta(seconds=timeout),
            **{"pg_options": options, **keywords},
        )

    def store(self):
        return dist.FileStore(str(self.folder / "store"), -1)

    def signal(self, name):
        """Lets `await_signal` return, without any use of the process group."""
        (self.folder / name).touch()

    def await_signal(self, name):
        while not (self.folder / name).exists():
            time.sleep(0.002)

    def meet(self, name):
        self.signal(f"{name}{self.rank}")
        for rank in range(self.ranks):
            self.await_signal(f"{name}{rank}")


@contextmanager
def raises(text):
    try:
        yield
    except RuntimeError as error:
        if text not in str(error):
            raise AssertionError(f"the error does not contain {text!r}") from error
    else:
        raise AssertionError(f"there was no error that contains {text!r}")


def _placer(device, rank):
    if device == "cuda" and ON_FAKE_CUDA:
        import fake_cuda

        return fake_cuda.install(rank)
    if device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    return lambda tensor: tensor.to(device, copy=True)


def _run_check(check, options):
    """Returns whether the check passes on all ranks."""
    with tempfile.TemporaryDirectory() as folder:
        children = []
        for rank in range(options.ranks):
            if child := os.fork():
                children.append(child)
                continue
            faulthandler.dump_traceback_later(options.seconds, exit=True)
            status = 1
            try:
                place = _placer(options.device, rank)
                check(Rank(rank, options.ranks, options.hosts, Path(folder), place))
                if dist.is_initialized():
                    dist.destroy_process_group()
                status = 0
            except BaseException:
                print(f"rank {rank} of {check.__name__}:", traceback.format_exc(), file=sys.stderr)
            os._exit(status)
        statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    return set(statuses) <= {0, EXIT_AS_PLANNED}


def main(namespace):
    parser = argparse.ArgumentParser()
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=int, default=300, help="the time limit of each check")
    parser.add_argument("checks", nargs="*")
    options = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    has_failed = False
    for name in options.checks or [name for name in namespace if name.startswith("check_")]:
        has_passed = _run_check(namespace[name], options)
        print("passed" if has_passed else "FAILED", name, flush=True)
        has_failed |= not has_passed
    sys.exit(has_failed)
