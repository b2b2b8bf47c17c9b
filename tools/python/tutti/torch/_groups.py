"""Creates communicators for sets of torch.distributed ranks.

The ranks exchange their setup data through torch.distributed's default key-value store. Unlike a
collective on the default process group, that needs no call from the ranks outside the set.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore
from torch.distributed.distributed_c10d import _get_default_store, default_pg_timeout

from tutti._communicator import Communicator
from tutti._native import UsageError
from tutti.torch._rendezvous import Rendezvous

# The global ranks of a communicator, in the order of their ranks within it.
Members = tuple[int, ...]

_shared_communicators: WeakKeyDictionary[
    dist.ProcessGroup, dict[tuple[Members, str], Communicator]
] = WeakKeyDictionary()
# The calls that have raised before their communicator existed.
_early_skips: WeakKeyDictionary[dist.ProcessGroup, Counter[tuple[Members, str]]] = (
    WeakKeyDictionary()
)


def communicator(
    group: dist.ProcessGroup | None = None,
    *,
    backend: Literal["cpu", "cuda", "nccl"] = "cpu",
    timeout: float = 60,
    accumulate_in_f32: bool = False,
    batch_invariant: bool = False,
    max_blocks: int = 32,
) -> Communicator:
    """Returns a new communicator with the ranks of `group`, or of the default process group.

    Every member must make the call. On a GPU, the communicator uses torch's current device, and
    queues each operation on torch's current stream. The other options are those of
    `Communicator.from_allgather`.
    """
    group = _world() if group is None else group
    if dist.get_rank(group) < 0:
        raise UsageError(f"rank {dist.get_rank()} is not in that process group")
    return _join(
        tuple(dist.get_process_group_ranks(group)),
        backend,
        timeout,
        accumulate_in_f32=accumulate_in_f32,
        batch_invariant=batch_invariant,
        max_blocks=max_blocks,
    )


def shared_communicator(members: Members, device_type: str) -> Communicator:
    """Returns the communicator for DTensors on these ranks, cached per default process group."""
    if device_type not in ("cpu", "cuda"):
        raise UsageError(f"tutti works on cpu and cuda, not on {device_type}")
    cache = _shared_communicators.setdefault(_world(), {})
    if (members, device_type) not in cache:
        comm = _join(members, "cpu" if device_type == "cpu" else "cuda", default_timeout())
        for _ in range(_early_skips.get(_world(), Counter())[members, device_type]):
            comm._skip_call()
        cache[members, device_type] = comm
    return cache[members, device_type]


@contextmanager
def skipping_on_error(members: Members, device_type: str) -> Iterator[None]:
    """Makes a DTensor call that raises keep its place in the shared communicator's calls."""
    try:
        yield
    except Exception:
        if comm := _shared_communicators.get(_world(), {}).get((members, device_type)):
            comm._skip_call()
        else:
            _early_skips.setdefault(_world(), Counter())[members, device_type] += 1
        raise


def default_timeout() -> float:
    """Returns the timeout of the default process group, or PyTorch's default, in seconds."""
    world: Any = dist.group.WORLD
    for device in () if world is None else world._device_types:
        if options := getattr(world._get_backend(device), "options", None):
            return float(options._timeout.total_seconds())
    return default_pg_timeout.total_seconds()


def _world() -> dist.ProcessGroup:
    if dist.group.WORLD is None:
        raise UsageError("there is no process group: call torch.distributed.init_process_group")
    return dist.group.WORLD


def _join(
    members: Members,
    backend: Literal["cpu", "cuda", "nccl"],
    timeout: float,
    **options: Any,
) -> Communicator:
    name = hashlib.sha256(repr(members).encode()).hexdigest()
    rank = members.index(dist.get_rank())
    store = PrefixStore(f"tutti/{name}", _get_default_store())
    allgather = Rendezvous(store, rank, members, timeout).allgather
    if backend == "cpu":
        return Communicator.from_allgather(
            rank, len(members), allgather, timeout=timeout, **options
        )
    gpu = torch.cuda.current_device() if torch.cuda.is_available() else 0
    return Communicator.from_allgather(
        rank,
        len(members),
        allgather,
        backend=backend,
        timeout=timeout,
        gpu=gpu,
        stream=lambda: torch.cuda.current_stream(gpu).cuda_stream,
        **options,
    )
