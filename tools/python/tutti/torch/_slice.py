"""Slices a DTensor without gathering it, with autograd support."""

import builtins
import operator
from itertools import pairwise
from types import EllipsisType
from typing import Any, SupportsIndex, cast

import torch
import torch.distributed as dist
from torch._compile import _disable_dynamo
from torch.autograd.function import once_differentiable
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from tutti._native import Reshard, UsageError
from tutti.torch._dtensor import require_dtensor
from tutti.torch._groups import skipping_on_error
from tutti.torch._layouts import (
    LayoutText,
    layout_text,
    local_shape,
    members_of,
    notation,
    parse,
    placements_of,
    shard_order,
    to_dtensor,
)
from tutti.torch._operators import pad, reshard
from tutti.torch._steps import Distribution, is_plain, redistribute_local

Item = SupportsIndex | builtins.slice | EllipsisType | None


def slice(dtensor: DTensor, index: Item | tuple[Item, ...]) -> DTensor:
    """Returns `dtensor[index]`, sharded over the same mesh dimensions as `dtensor`.

    The result is differentiable. Write the index as, for example, `numpy.s_[..., :4]`. Every rank
    of the mesh must make the call.
    """
    require_dtensor(dtensor)
    if torch.compiler.is_dynamo_compiling():
        from tutti.torch._dynamo import trace_slice

        return trace_slice(dtensor, index)
    with skipping_on_error(members_of(dtensor.device_mesh), dtensor.device.type):
        return apply_slice(dtensor, index)


def apply_slice(tensor: DTensor, index: Item | tuple[Item, ...]) -> DTensor:
    items = index if isinstance(index, tuple) else (index,)
    return cast(DTensor, _Slice.apply(tensor, ",".join(map(_index_text, items)) or "..."))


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
        # The result's placements depend on the sizes, so torch.compile must specialize on them.
        ctx.shape = tuple(map(int, tensor.shape))
        local, placements = _simplify(tensor, ctx.shape)
        source = layout_text(ctx.shape, mesh, [*map(notation, placements)], members)
        move = Reshard.sliced(parse(source), text)
        ctx.placements = [Replicate() if old.is_partial() else old for old in placements]
        ctx.picks = [range(start, start + count * step, step) for start, count, step in move.picks]

        target = LayoutText(move.target.shape, source.mesh, move.target.placements)
        placements = placements_of(move.target)
        result_shape = local_shape(target.shape, mesh, placements)
        local = reshard(local, members, source, target, result_shape, text)
        return to_dtensor(local, target.shape, mesh, placements)

    @staticmethod
    @_disable_dynamo  # A compiled function may call backward() on an eager result.
    @once_differentiable
    def backward(ctx: Any, gradient: DTensor) -> tuple[DTensor, None]:
        """Sends each rank the part of the gradient within its shard, and pads that with zeros."""
        mesh = gradient.device_mesh
        members = members_of(mesh)
        if dist.get_rank() not in members:
            empty = gradient._local_tensor.new_empty(0)
            return to_dtensor(empty, ctx.shape, mesh, ctx.placements), None

        rank = members.index(dist.get_rank())
        shape = tuple(map(int, gradient.shape))
        local, placements = _simplify(gradient, shape)
        source = layout_text(shape, mesh, [*map(notation, placements)], members)
        target = _gradient_layout(ctx.shape, mesh, ctx.placements, ctx.picks)
        sliced = parse(target)
        unsliced = parse(layout_text(ctx.shape, mesh, [*map(notation, ctx.placements)], members))
        local = reshard(local, members, source, target, sliced.local_shape(rank))
        for dim, pick in enumerate(ctx.picks):
            if pick != range(ctx.shape[dim]):
                local = pad(local, dim, pick, sliced.ranges(rank, dim), unsliced.ranges(rank, dim))
        return to_dtensor(local, ctx.shape, mesh, ctx.placements), None


def _simplify(tensor: DTensor, shape: tuple[int, ...]) -> tuple[torch.Tensor, list[Placement]]:
    """Returns the local tensor and the placements, in a form that one reshard can take.

    That form has the default shard order, and at most one kind of Partial, which is no subclass.
    """
    mesh, placements = tensor.device_mesh, list(tensor.placements)
    partials = [placement for placement in placements if placement.is_partial()]
    if not all(is_plain(partial) and partial == partials[0] for partial in partials):
        placements = [Replicate() if old.is_partial() else old for old in placements]
    source = Distribution(mesh, tensor.placements, shard_order(tensor))
    local = tensor._local_tensor.detach()
    if partials or source.order:
        local = redistribute_local(local, shape, source, Distribution(mesh, placements))
    return local, placements


def _gradient_layout(
    shape: tuple[int, ...], mesh: DeviceMesh, placements: list[Placement], picks: list[range]
) -> LayoutText:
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
    return layout_text(tuple(map(len, picks)), mesh, notations, members_of(mesh))
