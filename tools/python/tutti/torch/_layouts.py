"""Converts between PyTorch's meshes and placements and tutti's layout notation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._python_dispatch import _disable_current_modes

from tutti._native import Layout, UsageError
from tutti.torch._groups import Members


class LayoutText(NamedTuple):
    """A layout as plain values, which a compiled graph can hold. Its sizes may be symbolic."""

    shape: tuple[int, ...]
    mesh: str
    placements: str


@lru_cache(maxsize=1024)
def parse(text: LayoutText) -> Layout:
    return Layout(str(list(text.shape)), text.mesh, text.placements)


def layout_text(
    shape: Sequence[int],
    mesh: DeviceMesh,
    notations: Sequence[str],
    members: Members | None,
    order: tuple[int, ...] | None = None,
) -> LayoutText:
    """Returns a layout whose ranks are numbered as in the communicator of `members`, if any.

    The placements apply in the `order` of their mesh dimensions, by default from left to right.
    """
    ordered = notations if order is None else [notations[dim] for dim in order]
    return LayoutText(tuple(shape), _mesh_text(mesh, members, order), ",".join(ordered))


@lru_cache(maxsize=256)
def _mesh_text(mesh: DeviceMesh, members: Members | None, order: tuple[int, ...] | None) -> str:
    # While torch.compile traces, its modes would turn the ranks into a tensor with no values.
    with _disable_current_modes():
        ranks = mesh.mesh if order is None else mesh.mesh.permute(order)
        if members is None:
            return str(ranks.tolist())
        known = torch.tensor(members, device="cpu")
        return str(torch.searchsorted(known, ranks.long().contiguous()).tolist())


@lru_cache(maxsize=256)
def members_of(*meshes: DeviceMesh) -> Members:
    with _disable_current_modes():
        return tuple(sorted({rank for mesh in meshes for rank in mesh.mesh.flatten().tolist()}))


def shard_order(tensor: DTensor) -> tuple[int, ...] | None:
    """Returns the mesh dimensions in the order in which they shard, or None for left to right."""
    entries = getattr(tensor._spec, "shard_order", None) or ()  # PyTorch 2.8 has no shard order.
    if all(list(entry.mesh_dims) == sorted(entry.mesh_dims) for entry in entries):
        return None
    sharding = [dim for entry in entries for dim in entry.mesh_dims]
    return (*sharding, *(dim for dim in range(len(tensor.placements)) if dim not in sharding))


def normalize(placements: Sequence[Placement], mesh: DeviceMesh, ndim: int) -> list[Placement]:
    """Checks the placements of a tensor with `ndim` dimensions, and resolves negative dims."""
    if len(placements) != mesh.ndim:
        raise UsageError(
            f"a mesh with {mesh.ndim} dimensions needs as many placements, not {list(placements)}"
        )
    normalized = list(placements)
    for index, placement in enumerate(placements):
        if isinstance(placement, Shard | _StridedShard):
            if not -ndim <= placement.dim < ndim:
                raise UsageError(f"{placement!r} is out of range: the tensor has {ndim} dimensions")
            if placement.dim < 0 and isinstance(placement, _StridedShard):
                factor = placement.split_factor
                normalized[index] = _StridedShard(placement.dim + ndim, split_factor=factor)
            elif placement.dim < 0:
                normalized[index] = Shard(placement.dim + ndim)
        elif not isinstance(placement, Replicate | Partial):
            raise UsageError(f"tutti has no placement like {placement!r}")
    return normalized


def notation(placement: Placement, first_dim: int = 0) -> str:
    """Returns `placement` in tutti's notation, with tensor dimensions counted from `first_dim`."""
    if isinstance(placement, Replicate):
        return "R"
    if isinstance(placement, _StridedShard):  # A subclass of Shard in PyTorch 2.8.
        return f"SS({first_dim + placement.dim},{int(placement.split_factor)})"
    if isinstance(placement, Shard):
        return f"S({first_dim + placement.dim})"
    if isinstance(placement, Partial):
        return f"P({placement.reduce_op.replace('product', 'prod')})"
    raise UsageError(f"tutti has no placement like {placement!r}")


def placements_of(layout: Layout) -> list[Placement]:
    placements: list[Placement] = []
    for kind, first, second in re.findall(r"(SS|S|P|R)(?:\((\w+),?(\d*)\))?", layout.placements):
        if kind == "S":
            placements.append(Shard(int(first)))
        elif kind == "SS":
            placements.append(_StridedShard(int(first), split_factor=int(second)))
        elif kind == "P":
            placements.append(Partial(first.replace("prod", "product")))
        else:
            placements.append(Replicate())
    return placements


def local_shape(
    shape: Sequence[int], mesh: DeviceMesh, placements: Sequence[Placement]
) -> list[int]:
    """Returns this rank's local shape. Unlike `Layout.local_shape`, it accepts symbolic sizes."""
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        return [0]
    sizes = list(shape)
    for mesh_dim, (placement, index) in enumerate(zip(placements, coordinate, strict=True)):
        if isinstance(placement, _StridedShard):
            size, ranks = sizes[placement.dim], mesh.size(mesh_dim)
            factor = int(placement.split_factor)
            piece = max(1, (size + factor - 1) // factor)
            in_full_pieces = size // piece * _shard_size(piece, ranks, index)
            sizes[placement.dim] = in_full_pieces + _shard_size(size % piece, ranks, index)
        elif isinstance(placement, Shard):
            sizes[placement.dim] = _shard_size(sizes[placement.dim], mesh.size(mesh_dim), index)
    return sizes


def _shard_size(size: int, ranks: int, index: int) -> int:
    if size % ranks == 0:
        return size // ranks
    full = (size + ranks - 1) // ranks
    rest = size - index * full
    return full if rest >= full else rest if rest > 0 else 0


def to_dtensor(
    local: torch.Tensor, shape: Sequence[int], mesh: DeviceMesh, placements: Sequence[Placement]
) -> DTensor:
    """Returns a contiguous DTensor of the global `shape`, outside autograd."""
    strides: list[Any] = [1] * len(shape)
    for dim in reversed(range(1, len(shape))):
        strides[dim - 1] = strides[dim] * torch.sym_max(shape[dim], 1)
    meta = TensorMeta(torch.Size(shape), tuple(strides), local.dtype)
    return DTensor(local, DTensorSpec(mesh, tuple(placements), meta), requires_grad=False)
