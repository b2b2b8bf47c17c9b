"""The backend for PyTorch before 2.16, as a subclass of ProcessGroup.

Up to 2.13, a Python class cannot derive from Backend. In 2.14 and 2.15 it can, but its Works then
lose `is_completed` and `source_rank`. A ProcessGroup replaces the whole group, so it must also
stand in for the parts of that class that rely on a Backend.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.distributed_c10d import _world

from tutti.torch._backend.c10d import Methods
from tutti.torch._backend.group import Group
from tutti.torch._backend.work import AllOf, Work

NEEDS_PROCESS_GROUP = torch.__version__ < "2.16"

# The options of each collective, which a caller may omit, and the number of arguments before them.
_SIGNATURES: dict[str, tuple[type, int]] = {
    "allreduce": (c10d.AllreduceOptions, 1),
    "allreduce_coalesced": (c10d.AllreduceCoalescedOptions, 1),
    "broadcast": (c10d.BroadcastOptions, 1),
    "reduce": (c10d.ReduceOptions, 1),
    "allgather": (c10d.AllgatherOptions, 2),
    "allgather_coalesced": (c10d.AllgatherOptions, 2),
    "allgather_into_tensor_coalesced": (c10d.AllgatherOptions, 2),
    "_allgather_base": (c10d.AllgatherOptions, 2),
    "reduce_scatter": (c10d.ReduceScatterOptions, 2),
    "reduce_scatter_tensor_coalesced": (c10d.ReduceScatterOptions, 2),
    "_reduce_scatter_base": (c10d.ReduceScatterOptions, 2),
    "gather": (c10d.GatherOptions, 2),
    "scatter": (c10d.ScatterOptions, 2),
    "alltoall": (c10d.AllToAllOptions, 2),
    "alltoall_base": (c10d.AllToAllOptions, 4),
    "all_gather_single": (c10d.AllgatherOptions, 2),
    "all_gather_single_coalesced": (c10d.AllgatherOptions, 2),
    "reduce_scatter_single": (c10d.ReduceScatterOptions, 2),
    "reduce_scatter_single_coalesced": (c10d.ReduceScatterOptions, 2),
    "gather_single": (c10d.GatherOptions, 2),
    "all_to_all_single": (c10d.AllToAllOptions, 4),
}


def _unwrapped(argument: Any) -> Any:
    """Waits for the results of functional collectives, as the dispatcher would."""
    if isinstance(argument, list):
        return list(map(_unwrapped, argument))
    return argument.trigger_wait() if isinstance(argument, AsyncCollectiveTensor) else argument


def _with_overloads(name: str, options: type, count: int) -> Callable[..., Work]:
    """Returns a collective that takes what ProcessGroup's takes, and always returns a Work."""
    method = getattr(Methods, name)
    takes_lists = not name.endswith(("_base", "_single"))

    def collective(self: ProcessGroup, *arguments: Any, **keywords: Any) -> Work:
        opts = arguments[count] if len(arguments) > count else keywords.get("opts", options())
        is_full_form = (
            isinstance(opts, options)
            and len(arguments) >= count
            and keywords.keys() <= {"opts"}
            and (not takes_lists or all(isinstance(item, list) for item in arguments[:count]))
        )
        if not is_full_form:
            # C++ converts a short form, such as `allreduce(tensor)`, and calls this again.
            work: Work = getattr(dist.ProcessGroup, name)(self, *arguments, **keywords)
            return work
        return method(self, *map(_unwrapped, arguments[:count]), opts) or _DONE

    return collective


_DONE = Work(AllOf([]), [])


class ProcessGroup(Methods, dist.ProcessGroup):  # type: ignore[misc]
    supports_splitting = False
    supports_coalescing = False
    group_name: Any = ""
    group_desc = ""

    def __init__(self, group: Group) -> None:
        Methods.__init__(self, group)
        dist.ProcessGroup.__init__(self, *group.member)

    @property
    def _device_types(self) -> list[torch.device]:
        # While PyTorch 2.15 creates a group, it attaches a flight recorder if there are any
        # devices, and that fails without a Backend.
        is_created = self in _world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_created else []

    def _get_backend(self, device: torch.device) -> Any:
        return self

    def send(self, tensors: list[torch.Tensor], peer: int, tag: int) -> Work:
        return super().send(_unwrapped(tensors), peer, tag)

    def recv(self, tensors: list[torch.Tensor], peer: int, tag: int) -> Work:
        return super().recv(_unwrapped(tensors), peer, tag)

    def _set_group_name(self, name: str) -> None:
        self.group_name = name

    def _set_group_desc(self, description: str) -> None:
        self.group_desc = description

    def _start_coalescing(self, device: torch.device) -> None:
        self.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> Work:
        return self.end_coalescing()

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        self._group.barrier(timeout).wait()


for _name, _signature in _SIGNATURES.items():
    setattr(ProcessGroup, _name, _with_overloads(_name, *_signature))
