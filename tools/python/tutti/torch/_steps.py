"""Divides a redistribution into reshards. One is enough unless it mixes kinds of Partial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Placement, Replicate

from tutti._native import UsageError
from tutti.torch._layouts import layout_text, local_shape, members_of, notation
from tutti.torch._operators import reshard


@dataclass
class Distribution:
    """Where a tensor's elements are. `order` is the result of `shard_order`."""

    mesh: DeviceMesh
    placements: Sequence[Placement]
    order: tuple[int, ...] | None = None


def same_placement(first: Placement, second: Placement) -> bool:
    # PyTorch's == ignores some subclasses, and in 2.8 a _MaskPartial in use differs from itself.
    return first is second or (type(first) is type(second) and first == second)


def same_placements(first: Distribution, second: Distribution) -> bool:
    return first.mesh == second.mesh and all(
        map(same_placement, first.placements, second.placements)
    )


def is_plain(partial: Placement) -> bool:
    """Returns whether a Partial placement means no more than its `reduce_op`."""
    return getattr(type(partial), "_reduce_value", None) is Partial._reduce_value


def redistribute_local(
    local: torch.Tensor, shape: Sequence[int], source: Distribution, target: Distribution
) -> torch.Tensor:
    """Returns this rank's local tensor under `target`, given the one under `source`."""
    kept = _kept_dims(source, target)
    created = [p for dim, p in enumerate(target.placements) if p.is_partial() and dim not in kept]
    for partial in created:
        if not is_plain(partial):
            raise UsageError(f"cannot redistribute {list(source.placements)} to {partial!r}")

    reductions = _reductions(source, kept)
    for partial, dims in reductions:
        is_last = dims is reductions[-1][1]
        if is_last and all(same_placement(partial, other) for other in created):
            step = target
        else:
            reduced = [Replicate() if d in dims else p for d, p in enumerate(source.placements)]
            step = replace(source, placements=reduced)
        local, source = _reduce(local, shape, source, step, partial, dims), step
    return _move(local, shape, source, target)


def _kept_dims(source: Distribution, target: Distribution) -> list[int]:
    """Returns the mesh dimensions along which each rank keeps its own Partial term."""
    return [
        dim
        for dim, (old, new) in enumerate(zip(source.placements, target.placements, strict=False))
        if old.is_partial() and same_placement(old, new) and source.mesh == target.mesh
    ]


def _reductions(source: Distribution, kept: list[int]) -> list[tuple[Placement, list[int]]]:
    """Returns the Partial placements to reduce, in order, each with its mesh dimensions."""
    placements = source.placements
    dims = [dim for dim, p in enumerate(placements) if p.is_partial() and dim not in kept]
    # Reductions need not commute. PyTorch goes from right to left if the tensor is sharded.
    if len(dims) > 1 and any(
        p.is_shard() and source.mesh.size(dim) > 1 for dim, p in enumerate(placements)
    ):
        dims.reverse()
    groups = groupby(dims, lambda dim: (type(placements[dim]), placements[dim]))
    return [(partial, list(group)) for (_, partial), group in groups]


def _reduce(
    local: torch.Tensor,
    shape: Sequence[int],
    source: Distribution,
    target: Distribution,
    partial: Any,
    dims: list[int],
) -> torch.Tensor:
    """Moves the tensor to `target`, reducing over `dims`, whose placement is `partial`."""
    if is_plain(partial):
        return _move(local, shape, source, target)

    # PyTorch's subclasses are recognized by their attributes, because their names and modules
    # change between releases.
    if hasattr(partial, "_pre_reduce_transform"):  # _NormPartial
        powers = _move(partial._pre_reduce_transform(local), shape, source, target)
        norm: torch.Tensor = partial._post_reduce_transform(powers)
        return norm.to(local.dtype)

    own_dims = dims if source.mesh.get_coordinate() is not None else []
    if hasattr(partial, "mask_buffer"):  # _MaskPartial
        for dim in own_dims:
            local = _apply_mask(local, source.placements[dim])
        return _move(local, shape, source, target)

    # Any other subclass defines its reduction only through this method.
    for dim in own_dims:
        local = partial._reduce_value(local, source.mesh, dim)
    reduced = [Replicate() if dim in dims else p for dim, p in enumerate(source.placements)]
    return _move(local, shape, replace(source, placements=reduced), target)


def _apply_mask(local: torch.Tensor, partial: Any) -> torch.Tensor:
    """Zeroes the elements that another rank looked up, and releases the mask, as PyTorch does."""
    mask = partial.mask_buffer.data
    if mask is None:
        raise UsageError(f"{partial!r} has no mask: a tensor with it can be reduced only once")
    partial.mask_buffer.release_mask()
    return local.masked_fill(mask if mask.ndim == local.ndim else mask.unsqueeze(-1), 0)


def _move(
    local: torch.Tensor, shape: Sequence[int], source: Distribution, target: Distribution
) -> torch.Tensor:
    """Runs one reshard, unless there is nothing to do."""
    if source.order == target.order and same_placements(source, target):
        return local
    # A step that keeps a shard order changes no shard, so the local shape stays too.
    result_shape = (
        local.shape if target.order else local_shape(shape, target.mesh, target.placements)
    )

    # The terms of a Partial placement that stays are separate tensors. They are described as the
    # shards of an extra first dimension, so that they may have any reduction and any shard order.
    kept = _kept_dims(source, target)
    if kept:
        shape = (math.prod(source.mesh.size(dim) for dim in kept), *shape)
    members = members_of(source.mesh, target.mesh)
    old, new = (
        layout_text(
            shape,
            side.mesh,
            [
                "S(0)" if dim in kept else notation(placement, first_dim=1 if kept else 0)
                for dim, placement in enumerate(side.placements)
            ],
            members,
            side.order,
        )
        for side in (source, target)
    )
    return reshard(local, members, old, new, result_shape)
