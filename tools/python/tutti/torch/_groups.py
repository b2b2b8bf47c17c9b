"""Communicators of torch.distributed's ranks.

They meet in its store, since any set of ranks can do that without the others.
"""

import hashlib
import itertools
import os
from collections import Counter
from datetime import timedelta
from typing import Literal
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _get_default_store, default_pg_timeout

from tutti._communicator import Communicator
from tutti._native import EnvironmentError, UsageError

Members = tuple[int, ...]

_meetings: Counter[Members] = Counter()
_shared: WeakKeyDictionary[dist.ProcessGroup, dict[tuple[Members, str], Communicator]] = (
    WeakKeyDictionary()
)


def communicator(
    group: dist.ProcessGroup | None = None,
    *,
    backend: Literal["cpu", "cuda", "nccl"] = "cpu",
    timeout: float = 60,
) -> Communicator:
    """A new communicator with the ranks of a process group, or of the default one.

    Every member must call it. On a GPU it uses torch's current device, and each call its current
    stream.
    """
    group = _world() if group is None else group
    if dist.get_rank(group) < 0:
        raise UsageError(f"rank {dist.get_rank()} is not in that process group")
    return _join(tuple(dist.get_process_group_ranks(group)), backend, timeout)


def shared_communicator(members: Members, device_type: str) -> Communicator:
    """The one that all DTensors on these ranks use, for as long as the default group lives."""
    if device_type not in ("cpu", "cuda"):
        raise UsageError(f"tutti works on cpu and cuda, not on {device_type}")
    known = _shared.setdefault(_world(), {})
    if (members, device_type) not in known:
        # Ranks wait for one that loads data or saves a checkpoint as long as PyTorch's own would.
        known[members, device_type] = _join(
            members, "cpu" if device_type == "cpu" else "cuda", default_pg_timeout.total_seconds()
        )
    return known[members, device_type]


def _world() -> dist.ProcessGroup:
    if dist.group.WORLD is None:
        raise UsageError("there is no process group: call torch.distributed.init_process_group")
    return dist.group.WORLD


def _join(
    members: Members, backend: Literal["cpu", "cuda", "nccl"], timeout: float
) -> Communicator:
    _meetings[members] += 1
    # torchrun's store outlives a restart of the workers.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    name = hashlib.sha256(repr((attempt, members, _meetings[members])).encode()).hexdigest()
    store = _get_default_store()
    rank = members.index(dist.get_rank())
    turns = itertools.count()

    def allgather(own: bytes) -> list[bytes]:
        turn = next(turns)
        keys = [f"tutti/{name}/{turn}/{member}" for member in members]
        store.set(keys[rank], own.hex())
        try:
            store.wait(keys, timedelta(seconds=timeout))
        except dist.DistStoreError as error:
            late = [m for m, key in zip(members, keys, strict=True) if not store.check([key])]
            raise EnvironmentError(
                f"timed out after {timeout:g} s: ranks {late} have not joined the communicator"
            ) from error
        return [bytes.fromhex(store.get(key).decode()) for key in keys]

    if backend == "cpu":
        return Communicator.from_allgather(rank, len(members), allgather, timeout=timeout)
    gpu = torch.cuda.current_device() if torch.cuda.is_available() else 0
    return Communicator.from_allgather(
        rank,
        len(members),
        allgather,
        backend=backend,
        timeout=timeout,
        gpu=gpu,
        stream=lambda: torch.cuda.current_stream(gpu).cuda_stream,
    )
