"""Slices a DTensor without gathering it, with autograd support."""

import builtins
import operator
from itertools import pairwise
from types import EllipsisType
from typing import Any, SupportsIndex, cast

import torch
import torch.distributed as dist
from torch.autograd.function import once_differentiable
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from tutti._native import Layout, Reshard, UsageError
from tutti.torch._dtensor import require_dtensor, run_reshard, to_dtensor
from tutti.torch._layouts import layout_of, make_layout, members_of, notation

Item = SupportsIndex | builtins.slice | EllipsisType | None


def slice(dtensor: DTensor, index: Item | tuple[Item, ...]) -> DTensor:
    """Returns `dtensor[index]`, sharded over the same mesh dimensions as `dtensor`.

    The result is differentiable. Write the index as, for example, `numpy.s_[..., :4]`. Every rank
    of the mesh must make the call.
    """
    require_dtensor(dtensor)
    items = index if isinstance(index, tuple) else (index,)
    return cast(DTensor, _Slice.apply(dtensor, ",".join(map(_index_text, items)) or "..."))


def _index_text(item: Item) -> str:
    if isinstance(item, builtins.slice):
        parts = (item.start, item.stop, item.step)
        return ":".join("" if part is None else _index_text(part) for part in parts)
    if item is None or item is Ellipsis:
        return "None" if item is None else "..."
    # Reject a tensor that has dimensions. One with a single element has __index__, but indexing
    # with it keeps the dimension, whereas indexing with an integer drops it.
    has_dimensions = hasattr(item, "shape") and len(item.shape) > 0
    if isinstance(item, bool) or not isinstance(item, SupportsIndex) or has_dimensions:
        raise UsageError(f"an index takes integers, slices, ... and None, not {item!r}")
    return str(operator.index(item))


class _Slice(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: DTensor, text: str) -> DTensor:
        mesh = tensor.device_mesh
        members = members_of(mesh)
        reshard = Reshard.sliced(layout_of(tensor, members), text)
        ctx.placements = [Replicate() if old.is_partial() else old for old in tensor.placements]
        ctx.shape = tuple(tensor.shape)
        ctx.picks = [
            range(start, start + count * step, step) for start, count, step in reshard.picks
        ]
        return to_dtensor(run_reshard(tensor, reshard, mesh, members), mesh, reshard.target)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: DTensor) -> tuple[DTensor, None]:
        """Sends each rank the part of the gradient within its shard, and pads that with zeros."""
        mesh = gradient.device_mesh
        members = members_of(mesh)
        input_layout = make_layout(ctx.shape, mesh, tuple(map(notation, ctx.placements)), members)
        gradient_layout = _gradient_layout(ctx.shape, mesh, ctx.placements, ctx.picks)
        local = run_reshard(
            gradient, Reshard.reshaped(layout_of(gradient, members), gradient_layout), mesh, members
        )
        if dist.get_rank() in members:
            rank = members.index(dist.get_rank())
            for dim, pick in enumerate(ctx.picks):
                if pick != range(ctx.shape[dim]):
                    local = _pad(
                        local,
                        dim,
                        pick,
                        gradient_layout.ranges(rank, dim),
                        input_layout.ranges(rank, dim),
                    )
        return to_dtensor(local, mesh, input_layout), None


def _gradient_layout(
    shape: tuple[int, ...], mesh: DeviceMesh, placements: list[Placement], picks: list[range]
) -> Layout:
    """Returns a layout for the gradient of the slice.

    In it, each rank holds at least the elements that the slice took from that rank's input shard.
    """
    dims = [getattr(placement, "dim", None) for placement in placements]
    notations = []
    for placement, dim, ranks in zip(placements, dims, mesh.shape, strict=True):
        if dim is None or picks[dim] == range(shape[dim]):
            notations.append(notation(placement))
        elif type(placement) is Shard and dims.count(dim) == 1 and picks[dim].step > 0:
            pick, shard = picks[dim], -(-shape[dim] // ranks)
            ends = [
                len(range(pick.start, min(pick.stop, n * shard), pick.step))
                for n in range(ranks + 1)
            ]
            notations.append(f"S({dim}:{','.join(str(b - a) for a, b in pairwise(ends))})")
        else:
            notations.append("R")
    return make_layout(tuple(map(len, picks)), mesh, tuple(notations), members_of(mesh))


def _pad(
    local: torch.Tensor,
    dim: int,
    pick: range,
    held: list[tuple[int, int]],
    wanted: list[tuple[int, int]],
) -> torch.Tensor:
    """Scatters `local` along `dim` into a zero-filled shard of the unsliced tensor.

    `held` lists the ranges of the slice that `local` has. `wanted` lists the ranges of the unsliced
    tensor that the result has. `pick` maps an index of the slice to an index of that tensor.
    """

    def indices(ranges: list[tuple[int, int]]) -> torch.Tensor:
        return torch.cat([torch.arange(*pair, device=local.device) for pair in [(0, 0), *ranges]])

    have, want = pick.start + indices(held) * pick.step, indices(wanted)
    useful = torch.isin(have, want).nonzero().flatten()
    padded = local.new_zeros((*local.shape[:dim], len(want), *local.shape[dim + 1 :]))
    return padded.index_copy_(
        dim, torch.searchsorted(want, have[useful]), local.index_select(dim, useful)
    )
