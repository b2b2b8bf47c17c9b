"""The methods that torch.distributed calls on a backend."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import Backend as C10dBackend
from torch._C._distributed_c10d import BarrierOptions, Store

from tutti._native import UsageError
from tutti.torch._backend import collectives
from tutti.torch._backend.arguments import Member
from tutti.torch._backend.collectives import Call, Tensors, one_by_one
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.group import Group
from tutti.torch._backend.work import AllOf, Work


def _method(prepare: Callable[..., Call]) -> Callable[..., Work | None]:
    """Returns the method for a function of `collectives`. Its last argument is the options."""

    def method(self: Methods, *arguments: Any) -> Work | None:
        work = self._group.collective(prepare, arguments[-1], *arguments[:-1])
        return None if work is None else self._track(work)

    return method


def _allreduce_one(member: Member, opts: Any, tensor: Tensor) -> Call:
    return collectives.allreduce(member, opts, [tensor])


def _allgather_coalesced(
    member: Member, opts: Any, outputs: list[Tensors], inputs: Tensors
) -> Call:
    """`outputs` has a list for each rank, which has a tensor for each input."""
    if any(len(of_rank) != len(inputs) for of_rank in outputs):
        raise UsageError(f"each output list needs a tensor for each of {len(inputs)} inputs")
    by_input = [[[of_rank[index] for of_rank in outputs]] for index in range(len(inputs))]
    return one_by_one(collectives.allgather, member, opts, by_input, [[t] for t in inputs])


class Methods:
    """What the Backend and the ProcessGroup of older versions have in common."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._coalesced: list[Work] | None = None

    allreduce = _method(collectives.allreduce)
    allreduce_sparse = _method(collectives.allreduce)
    allreduce_coalesced = _method(partial(one_by_one, _allreduce_one))
    broadcast = _method(collectives.broadcast)
    reduce = _method(collectives.reduce)
    allgather = _method(collectives.allgather)
    allgather_coalesced = _method(_allgather_coalesced)
    all_gather_single = _method(collectives.all_gather_single)
    all_gather_single_coalesced = _method(partial(one_by_one, collectives.all_gather_single))
    reduce_scatter = _method(collectives.reduce_scatter)
    reduce_scatter_single = _method(collectives.reduce_scatter_single)
    reduce_scatter_single_coalesced = _method(
        partial(one_by_one, collectives.reduce_scatter_single)
    )
    gather = _method(collectives.gather)
    gather_single = _method(collectives.gather_single)
    scatter = _method(collectives.scatter)
    alltoall = _method(collectives.alltoall)
    all_to_all_single = _method(collectives.all_to_all_single)

    # Their names in older versions.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None) -> Work:
        opts = BarrierOptions() if opts is None else opts
        return self._track(self._group.barrier(opts.timeout, opts.asyncOp))

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        return self._track(self._group.message(True, tensors, peer, tag))

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Work:
        return self._track(self._group.message(False, tensors, peer, tag))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._track(self._group.message(False, tensors, None, tag))

    # Calls between these two start at once, since sends and receives never wait for each other.

    def start_coalescing(self) -> None:
        self._coalesced = []

    def end_coalescing(self) -> Work:
        works, self._coalesced = self._coalesced or [], None
        return Work(AllOf(works), [tensor for work in works for tensor in work.result()])

    def getBackendName(self) -> str:  # noqa: N802
        return "tutti"

    def _get_sequence_number_for_group(self) -> int:
        return self._group.collective_count

    def _set_sequence_number_for_group(self) -> None:
        """The count starts at 0 on all ranks."""

    def set_timeout(self, timeout: timedelta) -> None:
        self._group.comms.set_timeout(timeout.total_seconds())

    def abort(self) -> None:
        self._group.abort()
        self._group.shutdown()

    def shutdown(self) -> None:
        self._group.shutdown()

    def _track(self, work: Work) -> Work:
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work


class Backend(Methods, C10dBackend):
    supports_splitting = True

    def __init__(self, group: Group) -> None:
        Methods.__init__(self, group)
        C10dBackend.__init__(self, *group.member)

    @property
    def options(self) -> C10dBackend.Options:
        return C10dBackend.Options("tutti", timedelta(seconds=self._group.comms.timeout))

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool = False) -> None:
        # The error of a timeout always names all ranks that are late.
        self.barrier(opts).wait()

    def split(self, store: Store, ranks: list[int], opts: Any) -> Backend | None:
        if self.rank() not in ranks:
            return None
        member = Member(ranks.index(self.rank()), len(ranks))
        timeout, options = opts._timeout.total_seconds(), self._group.comms.options
        return Backend(Group(Communicators(store, member, timeout, options)))

    def perform_nocolor_split(self, device: torch.device) -> None:
        """PyTorch calls this on the ranks outside a new group, which need not take part."""

    def eager_connect_single_device(self, device: torch.device | None) -> None:
        if device is not None and device.type == "cuda":
            self._group.connect_gpu(device)
