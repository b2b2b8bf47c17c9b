"""The torch.distributed backend "tutti", communicators for process groups, and DTensor calls."""

from tutti.torch._backend import BackendOptions
from tutti.torch._backend import register as _register
from tutti.torch._dtensor import redistribute
from tutti.torch._groups import communicator
from tutti.torch._slice import slice
from tutti.torch._transfer import TransferPlan, plan_transfer

__all__ = [
    "BackendOptions",
    "TransferPlan",
    "communicator",
    "plan_transfer",
    "redistribute",
    "slice",
]

_register()
