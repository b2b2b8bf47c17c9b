"""Copies many tensors from one set of layouts to another: planned once, and run many times."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed.distributed_c10d import _get_default_store, default_pg_timeout

from tutti import _c10d
from tutti._native import TensorExpr, Topology, TransferTraffic, UsageError
from tutti.torch._backend.arguments import Member
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.group import Group
from tutti.torch._backend.options import BackendOptions
from tutti.torch._rendezvous import Rendezvous, TwoJobRendezvous
from tutti.torch._transfer_tensors import Tensors, TransferSide, devices_of

_Result = TypeVar("_Result")

# A transfer has its own staging memory, and runs no schedule that needs the communicator's.
_MIN_STAGING_BYTES = 16 << 20


def plan_transfer(
    source: Tensors | None,
    target: Tensors | None,
    *,
    expressions: Mapping[str, TensorExpr | str] | None = None,
    allow_unused_sources: bool = False,
    staging_bytes: int | None = None,
    topology: Topology | None = None,
    store: Store | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    timeout: float = default_pg_timeout.total_seconds(),
    host_id: int = 0,
) -> TransferPlan:
    """Plans and verifies a copy of the `source` tensors into the `target` tensors.

    Every rank of the job must make the call. Both arguments map names to the tensors that this rank
    has: a DTensor, a pair of a local tensor and its `tutti.Layout`, or a plain tensor, which counts
    as replicated on the ranks that list it. A target is a copy of the source with its name, unless
    `expressions` has that name.

    Two separate jobs meet in `store`. One passes None as its target, and the other as its source.
    Each numbers its own ranks from 0. `rank` and `world_size` default to those of the default
    process group. docs/transfer.md describes the other options.
    """
    rendezvous, rank = _meet(source, target, store, rank, world_size, timeout)
    device = _choose_device(rendezvous, devices_of(source) + devices_of(target))
    member = Member(rendezvous.rank, rendezvous.ranks)
    options = BackendOptions(staging_bytes=_MIN_STAGING_BYTES, host_id=host_id)
    group = Group(Communicators(rendezvous.store, member, timeout, options))
    try:
        errors: list[str] = []
        sources = TransferSide("source", {} if source is None else source, device)
        targets = TransferSide("target", {} if target is None else target, device)
        source_descs = sources.describe({}, rank, member.rank - rank, errors)
        target_descs = targets.describe(expressions or {}, rank, member.rank - rank, errors)
        native = _call(
            group,
            device,
            lambda comm: comm.plan_transfer(
                source_descs, target_descs, topology, allow_unused_sources, staging_bytes, errors
            ),
        )
    except BaseException:
        group.shutdown()
        raise
    return TransferPlan(group, device, native, sources, targets)


class TransferPlan:
    """The result of `plan_transfer`. It owns a communicator and staging memory until `close`."""

    def __init__(
        self,
        group: Group,
        device: torch.device,
        native: _c10d.TransferPlan,
        sources: TransferSide,
        targets: TransferSide,
    ) -> None:
        self.rank: int = group.member.rank
        """This rank's index in `traffic`. With two jobs, the source's ranks come first."""
        self.traffic: list[TransferTraffic] = native.schedule.traffic
        """The bytes that each rank moves in one run."""
        self.staging_bytes: int = native.staging_bytes
        """What this rank has allocated for data in transit."""
        self._group = group
        self._device = device
        self._native: _c10d.TransferPlan | None = native
        self._sources = sources
        self._targets = targets
        self._shut_down = weakref.finalize(self, group.shutdown)

    def run(self, source: Tensors | None = None, target: Tensors | None = None) -> None:
        """Writes the targets in place, and returns when that is done on all ranks.

        The tensors are looked up again at each run, by default in the mappings that were planned.
        If any rank has one that is not as planned, all ranks raise a UsageError, nothing is
        written, and the plan stays usable.
        """
        native = self._native
        if native is None:
            raise UsageError("the transfer plan is closed")
        errors: list[str] = []
        sources, _sources_in_use = self._sources.bind(_or(source, self._sources.tensors), errors)
        targets, written = self._targets.bind(_or(target, self._targets.tensors), errors)
        _call(
            self._group,
            self._device,
            lambda comm: comm.run_transfer(native, sources, targets, errors),
        )
        # Autograd must notice that a saved tensor has changed, as after `copy_`.
        torch.autograd.graph.increment_version([t for t in written if not t.is_inference()])
        self._group.comms.host.native.barrier()

    def close(self) -> None:
        self._native = None
        self._shut_down()

    def __enter__(self) -> TransferPlan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _or(given: Tensors | None, default: Tensors) -> Tensors:
    return default if given is None else given


def _meet(
    source: Tensors | None,
    target: Tensors | None,
    store: Store | None,
    rank: int | None,
    world_size: int | None,
    timeout: float,
) -> tuple[Rendezvous, int]:
    """Returns the meeting of all ranks, and this rank's number in its own job."""
    has_two_jobs = source is None or target is None
    if source is None and target is None:
        raise UsageError("source and target are both None: pass {} for a side with no tensors")
    if store is None and has_two_jobs:
        raise UsageError(
            "None stands for the other job, which needs a store: pass {} for no tensors"
        )
    if (rank is None) != (world_size is None):
        raise UsageError("pass both rank and world_size, or neither")
    if (rank is None or store is None) and not dist.is_initialized():
        raise UsageError("there is no process group: pass store, rank and world_size")
    if rank is None or world_size is None:
        rank, world_size = dist.get_rank(), dist.get_world_size()
    if not 0 <= rank < world_size:
        raise UsageError(f"rank {rank} is out of range for a world_size of {world_size}")
    store = PrefixStore("tutti/transfer", _get_default_store() if store is None else store)
    if not has_two_jobs:
        return Rendezvous(store, rank, range(world_size), timeout), rank
    return TwoJobRendezvous(store, source is None, rank, world_size, timeout), rank


def _choose_device(rendezvous: Rendezvous, devices: list[torch.device]) -> torch.device:
    """Returns a GPU if some ranks have tensors on one, and no rank has them only elsewhere."""
    gpus = [device for device in devices if device.type == "cuda"]
    kinds = set(rendezvous.allgather(b"cuda" if gpus else b"cpu" if devices else b""))
    if kinds - {b""} != {b"cuda"}:
        return torch.device("cpu")
    return gpus[0] if gpus else torch.device("cuda", torch.cuda.current_device())


def _call(
    group: Group, device: torch.device, work: Callable[[_c10d.Communicator], _Result]
) -> _Result:
    if device.type == "cpu":
        return work(group.comms.host.native)
    results: list[_Result] = []
    group.comms.gpu(device).run(Call(lambda comm: results.append(work(comm.native)), [], []))
    return results[0]
