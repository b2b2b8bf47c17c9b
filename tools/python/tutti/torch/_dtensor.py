"""Redistributes DTensors with tutti's reshard, with autograd support."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import torch
from torch._compile import _disable_dynamo
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate

from tutti._native import UsageError
from tutti.torch._groups import skipping_on_error
from tutti.torch._layouts import members_of, normalize, shard_order, to_dtensor
from tutti.torch._steps import Distribution, redistribute_local, same_placement, same_placements


def redistribute(
    dtensor: DTensor,
    device_mesh: DeviceMesh | None = None,
    placements: Sequence[Placement] | None = None,
    *,
    async_op: bool = False,
    forward_dtype: torch.dtype | None = None,
    backward_dtype: torch.dtype | None = None,
    mesh: DeviceMesh | None = None,
) -> DTensor:
    """Returns the same tensor with other placements, on its own mesh or on any other.

    The result is differentiable. Every rank of either mesh must make the call. By default the mesh
    and the placements stay as they are. The tensor is cast to `forward_dtype` before it moves. Its
    gradient moves as `backward_dtype`, and is then cast to the tensor's dtype. `async_op` changes
    nothing: on the CPU the result is complete on return, and on a GPU the call is always queued on
    the current stream. `mesh` is an alias for `device_mesh`, from release 0.1.
    """
    require_dtensor(dtensor)
    if device_mesh is None:
        device_mesh = dtensor.device_mesh if mesh is None else mesh
    elif mesh is not None:
        raise TypeError("redistribute() got both 'device_mesh' and its alias 'mesh'")
    placements = dtensor.placements if placements is None else placements
    if torch.compiler.is_dynamo_compiling():
        from tutti.torch._dynamo import trace_redistribute

        return trace_redistribute(dtensor, device_mesh, placements, forward_dtype, backward_dtype)

    if not isinstance(device_mesh, DeviceMesh):
        raise UsageError(f"device_mesh must be a DeviceMesh, not {device_mesh!r}")
    with skipping_on_error(members_of(dtensor.device_mesh, device_mesh), dtensor.device.type):
        return apply_redistribute(dtensor, device_mesh, placements, forward_dtype, backward_dtype)


def apply_redistribute(
    tensor: DTensor,
    mesh: DeviceMesh,
    placements: Sequence[Placement],
    forward_dtype: torch.dtype | None,
    backward_dtype: torch.dtype | None,
) -> DTensor:
    if mesh.device_type != tensor.device_mesh.device_type:
        raise UsageError(f"the tensor is on {tensor.device}, but the mesh on {mesh.device_type}")
    for name, dtype in (("forward_dtype", forward_dtype), ("backward_dtype", backward_dtype)):
        if not isinstance(dtype, torch.dtype | None):
            raise UsageError(f"{name} must be a torch.dtype, not {dtype!r}")
    target = Distribution(mesh, normalize(tuple(placements), mesh, tensor.ndim))
    dtype = forward_dtype or tensor.dtype
    result = _Redistribute.apply(tensor, target, dtype, dtype, backward_dtype or tensor.dtype)
    return cast(DTensor, result)


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        tensor: DTensor,
        target: Distribution,
        move_dtype: torch.dtype,
        result_dtype: torch.dtype,
        backward_dtype: torch.dtype,
    ) -> DTensor:
        source = Distribution(tensor.device_mesh, tensor.placements, shard_order(tensor))
        ctx.source, ctx.dtypes = source, (backward_dtype, tensor.dtype, backward_dtype)
        local = tensor._local_tensor.detach().to(move_dtype)
        if same_placements(source, target):
            # The local tensor stays as it is, and so do the strides and the shard order.
            spec = tensor._spec
            assert spec.tensor_meta is not None
            spec = replace(spec, tensor_meta=spec.tensor_meta._replace(dtype=result_dtype))
            return DTensor(local.to(result_dtype), spec, requires_grad=False)
        local = redistribute_local(local, tensor.shape, source, target)
        return to_dtensor(local.to(result_dtype), tensor.shape, target.mesh, target.placements)

    @staticmethod
    @_disable_dynamo  # A compiled function may call backward() on an eager result.
    def backward(ctx: Any, gradient: DTensor) -> tuple[DTensor, None, None, None, None]:
        # The gradient gets the input's placements, with one exception, as in PyTorch. Where the
        # input was Partial and the gradient is not, it becomes Replicate, because making it Partial
        # would only cost a reduction later.
        mesh = ctx.source.mesh
        placements = [
            old
            if not old.is_partial()
            or (gradient.device_mesh == mesh and same_placement(old, gradient.placements[dim]))
            else Replicate()
            for dim, old in enumerate(ctx.source.placements)
        ]
        result = _Redistribute.apply(gradient, Distribution(mesh, placements), *ctx.dtypes)
        return result, None, None, None, None


def require_dtensor(tensor: object) -> None:
    if not isinstance(tensor, DTensor):
        raise UsageError(f"this call needs a DTensor, not a {type(tensor).__name__}")
