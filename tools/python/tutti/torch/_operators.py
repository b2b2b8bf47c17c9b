"""The operations on local tensors, each with a PyTorch operator that stands for it in a graph.

Compiled graphs are cached on disk and shared between ranks and runs. So the operators take only
plain values, and those determine the shape of the result without a look at the caller's rank.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from torch._higher_order_ops.effects import _EffectType, _register_effectful_op
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils.checkpoint import CheckpointPolicy

from tutti._native import Reshard, prefer_huge_pages
from tutti.torch._groups import Members, shared_communicator
from tutti.torch._layouts import LayoutText, parse

# The other dtypes move as integers of the same width, because DLPack lacks some of them.
_COMMON_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.bfloat16, torch.half, torch.float, torch.double, torch.cfloat, torch.cdouble),
}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def reshard(
    local: torch.Tensor,
    members: Members,
    source: LayoutText,
    target: LayoutText,
    result_shape: Sequence[int],
    index: str = "",
) -> torch.Tensor:
    """Moves `source[index]` to `target`, and returns this rank's part, which has `result_shape`."""
    if isinstance(local, AsyncCollectiveTensor):
        local = local.wait()
    if dist.get_rank() not in members:
        return local.new_empty(0)
    local = local.resolve_conj().resolve_neg()
    arguments = (local, members, *source, *target, result_shape, index)
    if _has_values(local):
        return _reshard(*arguments)
    with _never_recomputed():
        result: torch.Tensor = _reshard_operator(*arguments)
    return result


def pad(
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
    bounds = ([bound for pair in ranges for bound in pair] for ranges in (held, wanted))
    run = _pad if _has_values(local) else _pad_operator
    return run(local, dim, pick.start, pick.step, *bounds)


def _has_values(tensor: torch.Tensor) -> bool:
    """Returns whether the dispatcher can be bypassed. Tracing uses subclasses of Tensor."""
    return type(tensor) is torch.Tensor and not tensor.is_meta


@contextmanager
def _never_recomputed() -> Iterator[None]:
    """Exempts the traced calls from activation checkpointing, which cannot repeat an effect."""
    mode = get_proxy_mode()
    nodes: Any = () if mode is None else mode.tracer.graph.nodes
    count = len(nodes)
    yield
    for node in islice(reversed(nodes), len(nodes) - count):
        if "recompute" in node.meta:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _reshard(
    local: torch.Tensor,
    members: Sequence[int],
    shape: Sequence[int],
    mesh: str,
    placements: str,
    target_shape: Sequence[int],
    target_mesh: str,
    target_placements: str,
    result_shape: Sequence[int],
    index: str,
) -> torch.Tensor:
    move = _parse_reshard(
        LayoutText(tuple(shape), mesh, placements),
        LayoutText(tuple(target_shape), target_mesh, target_placements),
        index,
    )
    result = local.new_empty(result_shape)
    arrays = [local.detach().contiguous(), result]
    if local.dtype not in _COMMON_DTYPES and not move.reduces:
        arrays = [array.view(_INTEGERS[local.itemsize]) for array in arrays]
    if result.is_cpu:
        prefer_huge_pages(arrays[1])
    shared_communicator(tuple(members), local.device.type)._reshard(move, *arrays)
    return result


@lru_cache(maxsize=1024)
def _parse_reshard(source: LayoutText, target: LayoutText, index: str) -> Reshard:
    if index:
        return Reshard.sliced(parse(source), index)
    if source.shape != target.shape:
        return Reshard.reshaped(parse(source), parse(target))
    return Reshard(parse(source), parse(target))


def _pad(
    local: torch.Tensor, dim: int, start: int, step: int, held: Sequence[int], wanted: Sequence[int]
) -> torch.Tensor:
    def indices(bounds: Sequence[int]) -> torch.Tensor:
        ranges = [(0, 0), *zip(bounds[::2], bounds[1::2], strict=True)]
        return torch.cat([torch.arange(*pair, device=local.device) for pair in ranges])

    have, want = start + indices(held) * step, indices(wanted)
    useful = torch.isin(have, want).nonzero().flatten()
    padded = local.new_zeros((*local.shape[:dim], len(want), *local.shape[dim + 1 :]))
    return padded.index_copy_(
        dim, torch.searchsorted(want, have[useful]), local.index_select(dim, useful)
    )


_reshard_operator = torch.library.custom_op("tutti::reshard", _reshard, mutates_args=())
_pad_operator = torch.library.custom_op("tutti::pad", _pad, mutates_args=())

# Every rank must make the same calls in the same order. An ordered effect keeps the compiler from
# dropping, merging, reordering or repeating a call, whatever this rank does with its result.
_register_effectful_op(torch.ops.tutti.reshard.default, _EffectType.ORDERED)


@_reshard_operator.register_fake
def _fake_reshard(local: torch.Tensor, *arguments: Sequence[int]) -> torch.Tensor:
    *_, result_shape, _index = arguments
    return local.new_empty(result_shape)


@_pad_operator.register_fake
def _fake_pad(
    local: torch.Tensor, dim: int, start: int, step: int, held: Sequence[int], wanted: Sequence[int]
) -> torch.Tensor:
    size = sum(wanted[1::2]) - sum(wanted[::2])
    return local.new_empty((*local.shape[:dim], size, *local.shape[dim + 1 :]))
