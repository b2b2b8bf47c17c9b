"""Converts between PyTorch's meshes and placements and tutti's layout notation."""

import re
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from tutti._native import Layout, UsageError
from tutti.torch._groups import Members


@lru_cache(maxsize=256)
def members_of(*meshes: DeviceMesh) -> Members:
    return tuple(sorted({rank for mesh in meshes for rank in mesh.mesh.flatten().tolist()}))


def notation(placement: Placement) -> str:
    # Compare exact types, because the subclasses of Partial have different semantics.
    if type(placement) is Replicate:
        return "R"
    if type(placement) is Shard:
        return f"S({placement.dim})"
    if type(placement) is _StridedShard:
        return f"SS({placement.dim},{placement.split_factor})"
    if type(placement) is Partial:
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


@lru_cache(maxsize=1024)
def make_layout(
    shape: tuple[int, ...], mesh: DeviceMesh, placements: tuple[str, ...], members: Members
) -> Layout:
    """Returns a layout whose ranks are numbered as in the communicator of `members`."""
    ranks = torch.searchsorted(torch.tensor(members, device="cpu"), mesh.mesh.long().contiguous())
    return Layout(str(list(shape)), str(ranks.tolist()), ",".join(placements))


def layout_like(
    tensor: DTensor, mesh: DeviceMesh, placements: Sequence[Placement], members: Members
) -> Layout:
    return make_layout(tuple(tensor.shape), mesh, tuple(map(notation, placements)), members)


def layout_of(tensor: DTensor, members: Members) -> Layout:
    order = tensor._spec.shard_order or ()
    if any(list(entry.mesh_dims) != sorted(entry.mesh_dims) for entry in order):
        raise UsageError("this DTensor has a shard order that its placements do not show")
    return layout_like(tensor, tensor.device_mesh, tensor.placements, members)
