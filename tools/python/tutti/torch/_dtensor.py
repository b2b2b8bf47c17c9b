"""Redistributes DTensors with tutti's reshard, with autograd support."""

from collections.abc import Sequence
from typing import Any, cast

import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate

from tutti._native import Layout, Reshard, UsageError, prefer_huge_pages
from tutti.torch._groups import Members, shared_communicator
from tutti.torch._layouts import layout_like, layout_of, members_of, placements_of


def redistribute(
    dtensor: DTensor,
    mesh: DeviceMesh | None = None,
    placements: Sequence[Placement] | None = None,
) -> DTensor:
    """Returns the same tensor with other placements, on its own mesh or on any other.

    The result is differentiable. Every rank of either mesh must make the call. By default the mesh
    and the placements stay as they are.
    """
    require_dtensor(dtensor)
    mesh = dtensor.device_mesh if mesh is None else mesh
    if mesh.device_type != dtensor.device_mesh.device_type:
        raise UsageError(f"the tensor is on {dtensor.device}, but the mesh on {mesh.device_type}")
    placements = dtensor.placements if placements is None else placements
    return cast(DTensor, _Redistribute.apply(dtensor, mesh, tuple(placements)))


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tensor: DTensor, mesh: DeviceMesh, placements: tuple[Placement, ...]
    ) -> DTensor:
        ctx.mesh, ctx.placements = tensor.device_mesh, tensor.placements
        members = members_of(tensor.device_mesh, mesh)
        source = layout_of(tensor, members)
        target = layout_like(tensor, mesh, placements, members)
        if mesh == tensor.device_mesh and source.placements == target.placements:
            return to_dtensor(tensor.to_local(), mesh, target)
        return to_dtensor(run_reshard(tensor, Reshard(source, target), mesh, members), mesh, target)

    @staticmethod
    def backward(ctx: Any, gradient: DTensor) -> tuple[DTensor, None, None]:
        # The gradient gets the input's placements, with one exception, as in PyTorch. Where the
        # input was Partial and the gradient is not, it becomes Replicate, because making it Partial
        # would only cost a reduction later.
        current = gradient.placements if gradient.device_mesh == ctx.mesh else ()
        placements = [
            Replicate() if old.is_partial() and old not in current[dim : dim + 1] else old
            for dim, old in enumerate(ctx.placements)
        ]
        return redistribute(gradient, ctx.mesh, placements), None, None


def require_dtensor(tensor: object) -> None:
    if not isinstance(tensor, DTensor):
        raise UsageError(f"this call needs a DTensor, not a {type(tensor).__name__}")


def run_reshard(
    tensor: DTensor, reshard: Reshard, mesh: DeviceMesh, members: Members
) -> torch.Tensor:
    """Runs `reshard`, and returns this rank's local result, which is empty outside `mesh`."""
    local = tensor.to_local()
    if isinstance(local, AsyncCollectiveTensor):
        local = local.wait()
    if dist.get_rank() not in members:
        return local.new_empty(0)
    comm = shared_communicator(members, mesh.device_type)
    is_receiver = dist.get_rank() in members_of(mesh)
    result = local.new_empty(reshard.target.local_shape(comm.rank) if is_receiver else 0)
    if result.is_cpu:
        prefer_huge_pages(result)
    comm._reshard(reshard, local.detach().resolve_conj().resolve_neg().contiguous(), result)
    return result


def to_dtensor(local: torch.Tensor, mesh: DeviceMesh, layout: Layout) -> DTensor:
    meta = torch.empty(layout.shape, device="meta")
    return DTensor.from_local(
        local, mesh, placements_of(layout), shape=meta.shape, stride=meta.stride()
    )
