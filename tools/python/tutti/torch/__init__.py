"""Integration with torch.distributed: communicators for process groups, and DTensor operations."""

from tutti.torch._dtensor import redistribute
from tutti.torch._groups import communicator
from tutti.torch._slice import slice

__all__ = ["communicator", "redistribute", "slice"]
