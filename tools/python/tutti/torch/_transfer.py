"""Copies many tensors from one set of layouts to another: planned once, and run many times."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed.distributed_c10d import _get_default_store

from tutti import _c10d
from tutti._native import TensorExpr, Topology, TransferTraffic, UsageError
from tutti.torch._backend.arguments import Member
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.group import Group
from tutti.torch._backend.options import BackendOptions
from tutti.torch._groups import default_timeout
from tutti.torch._rendezvous import Rendezvous, TwoJobRendezvous
from tutti.torch._transfer_tensors import Tensors, TransferSide, devices_of

_T = TypeVar("_T")

# The communicator's own pool. A transfer has other staging memory, and runs no schedule.
_POOL_BYTES = 16 << 20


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
    timeout: float | timedelta | None = None,
    host_id: int = 0,
) -> TransferPlan:
    """Plans and verifies a copy of the `source` tensors into the `target` tensors.

    Every rank of the job must make the call. Both arguments map names to the tensors that this rank
    has: a DTensor, a pair of a local tensor and its `tutti.Layout`, or a plain tensor, which counts
    as replicated on the ranks that list it. An argument may also be a module, or a function that
    returns such a mapping. A target is a copy of the source with its name, unless `expressions` has
    that name.

    Two separate jobs meet in `store`. One passes None as its target, and the other as its source.
    Each numbers its own ranks from 0. `rank` and `world_size` default to those of the default
    process group. docs/transfer.md describes the other options.
    """
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    seconds = default_timeout() if seconds is None else seconds
    rendezvous, rank = _meet(source, target, store, rank, world_size, seconds)

    errors: list[str] = []
    expressions = _checked("expressions", expressions, Mapping, errors) or {}
    topology = _checked("topology", topology, Topology, errors)
    staging_bytes = _checked("staging_bytes", staging_bytes, int, errors)
    sources, targets = TransferSide("source", source), TransferSide("target", target)
    source_tensors, target_tensors = sources.look_up(errors), targets.look_up(errors)
    device = _choose_device(rendezvous, devices_of(source_tensors) + devices_of(target_tensors))
    ranks = rank, rendezvous.rank
    descs = (
        sources.describe(source_tensors, {}, device, ranks, errors),
        targets.describe(target_tensors, expressions, device, ranks, errors),
    )

    def plan(comm: _c10d.Communicator) -> _c10d.TransferPlan:
        native = comm.plan_transfer(
            *descs, topology, bool(allow_unused_sources), staging_bytes, errors
        )
        # Only the plan knows the targets of all ranks. An empty one shares these last errors.
        names = set(native.schedule._target_names)
        unknown = [
            f"the expression {name!r} is for no target" for name in expressions if name not in names
        ]
        comm.plan_transfer([], [], None, False, None, unknown)
        return native

    connection = _Connection(rendezvous, device, seconds, host_id)
    try:
        return TransferPlan(connection, connection.call(plan), sources, targets)
    except BaseException:
        connection.group.shutdown()
        raise


class TransferPlan:
    """The result of `plan_transfer`. It owns a communicator and staging memory until `close`."""

    def __init__(
        self,
        connection: _Connection,
        native: _c10d.TransferPlan,
        sources: TransferSide,
        targets: TransferSide,
    ) -> None:
        self.rank: int = connection.group.member.rank
        """This rank's index in `traffic`. With two jobs, the source's ranks come first."""
        self.traffic: list[TransferTraffic] = native.schedule.traffic
        """The bytes that each rank moves in one run."""
        self.staging_bytes: int = native.staging_bytes
        """What this rank has allocated for data in transit."""
        self._connection = connection
        self._native: _c10d.TransferPlan | None = native
        self._sources = sources
        self._targets = targets
        self._shut_down = weakref.finalize(self, connection.group.shutdown)

    def run(self, source: Tensors | None = None, target: Tensors | None = None) -> None:
        """Writes the targets in place, and returns when that is done on all ranks.

        The tensors are looked up again at each run, by default in the arguments that were planned.
        If any rank has one that is not as planned, all ranks raise a UsageError, nothing is
        written, and the plan stays usable.
        """
        native, device = self._native, self._connection.device
        if native is None:
            raise UsageError("the transfer plan is closed")
        errors: list[str] = []
        sources, _read = self._sources.bind(self._sources.look_up(errors, source), device, errors)
        targets, written = self._targets.bind(self._targets.look_up(errors, target), device, errors)
        self._connection.call(lambda comm: comm.run_transfer(native, sources, targets, errors))
        # Autograd must notice that a saved tensor has changed, as after `copy_`.
        torch.autograd.graph.increment_version([t for t in written if not t.is_inference()])
        self._connection.group.comms.host.native.barrier()

    def close(self) -> None:
        self._native = None
        self._shut_down()

    def __enter__(self) -> TransferPlan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Connection:
    """The communicators of one plan."""

    def __init__(
        self, rendezvous: Rendezvous, device: torch.device, timeout: float, host_id: int
    ) -> None:
        member = Member(rendezvous.rank, rendezvous.ranks)
        options = BackendOptions(staging_bytes=_POOL_BYTES, host_id=host_id)
        self.group = Group(Communicators(rendezvous.store, member, timeout, options))
        self.device = device
        self._help = ""
        if isinstance(rendezvous, TwoJobRendezvous):
            self._help = (
                f"\nhelp: rank {rendezvous.source_ranks} here is rank 0 of the target's job"
            )

    def call(self, work: Callable[[_c10d.Communicator], _T]) -> _T:
        """Calls `work` with the communicator of the transfer's device."""
        results: list[_T] = []
        call = Call(lambda comm: results.append(work(comm.native)), [], [])
        try:
            if self.device.type == "cpu":
                call.run(self.group.comms.host)
            else:
                self.group.comms.gpu(self.device).run(call)
        except UsageError as error:
            raise UsageError(f"{error}{self._help}") from None
        return results[0]


def _checked(name: str, value: _T | None, kind: type, errors: list[str]) -> _T | None:
    if value is None or isinstance(value, kind):
        return value
    errors.append(f"{name} must be of type {kind.__name__}, not {type(value).__name__}")
    return None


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
