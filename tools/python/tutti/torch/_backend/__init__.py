"""The torch.distributed backend "tutti".

A call passes through these modules in turn:

- `c10d` has the methods that PyTorch calls, and `legacy` adapts them to older versions.
- `collectives` checks the arguments, and turns them into a `Call` on a communicator.
- `group` starts the call on one of its `communicators`, and handles failure and shutdown.
- `call_queue` runs asynchronous calls on a background thread, and `cuda` on a side stream.
- `work` makes the handle that PyTorch gets for an asynchronous call.

Sends and receives are in `messages` and `cuda_messages`. `gloo_carrier` reaches other hosts.
"""

from typing import Any

import torch.distributed as dist

from tutti.torch._backend.arguments import Member
from tutti.torch._backend.c10d import Backend
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.group import Group
from tutti.torch._backend.legacy import NEEDS_PROCESS_GROUP, ProcessGroup
from tutti.torch._backend.options import BackendOptions

__all__ = ["BackendOptions", "register"]

_default_group_options = BackendOptions()


def register() -> None:
    """Makes the name "tutti" known to PyTorch, which calls this through the entry point."""
    dist.Backend.register_backend("tutti", _create, extended_api=True, devices=["cpu", "cuda"])


def _create(request: Any, pg_options: object) -> Backend | ProcessGroup:
    global _default_group_options
    is_default_group = not request.global_ranks_in_group
    # DeviceMesh passes no options to its groups, and an unchanged script may pass those of NCCL.
    if not isinstance(pg_options, BackendOptions):
        pg_options = BackendOptions() if is_default_group else _default_group_options
    if is_default_group:
        _default_group_options = pg_options
    timeout = request.timeout.total_seconds()
    member = Member(request.group_rank, request.group_size)
    group = Group(Communicators(request.store, member, timeout, pg_options))
    return ProcessGroup(group) if NEEDS_PROCESS_GROUP else Backend(group)
