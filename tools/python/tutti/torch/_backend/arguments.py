"""Checks the arguments of a call. Each function raises a UsageError that names the argument."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from tutti._native import UsageError

Item = TypeVar("Item")


class Member(NamedTuple):
    """This rank's place in its group."""

    rank: int
    ranks: int


def only(items: Sequence[Item]) -> Item:
    """Unwraps an argument. PyTorch passes a list, with one item for each device of the process."""
    if len(items) != 1:
        raise UsageError(f"a call takes the tensors of one device, not of {len(items)}")
    return items[0]


def check_rank(member: Member, rank: int, role: str) -> int:
    if not 0 <= rank < member.ranks:
        raise UsageError(f"the {role} {rank} is not one of the ranks 0 to {member.ranks - 1}")
    return rank


def check_alike(first: Tensor, others: Sequence[Tensor] = ()) -> None:
    """Raises unless the tensors are dense, on the CPU or one GPU, and of one dtype."""
    if first.layout is not torch.strided:
        raise UsageError(f"this call takes dense tensors, not one with the layout {first.layout}")
    if not first.is_cpu and not first.is_cuda:
        raise UsageError(f"tutti works on cpu and cuda, not on {first.device}")
    for other in others:
        if other.dtype is not first.dtype:
            raise UsageError(f"the tensors differ in dtype: {first.dtype} and {other.dtype}")
        if other.device != first.device:
            raise UsageError(f"the tensors are on {first.device} and on {other.device}")
        if other.layout is not torch.strided:
            check_alike(other)


def check_parts(member: Member, role: str, whole: Tensor, part_role: str, part: Tensor) -> None:
    """Checks that `whole` is as large as one `part` for each rank."""
    check_alike(whole, [part])
    if whole.numel() != member.ranks * part.numel():
        raise UsageError(
            f"the {role} has {whole.numel()} elements, but must have {member.ranks} times the "
            f"{part.numel()} of the {part_role}"
        )


def piece_counts(member: Member, role: str, pieces: list[Tensor]) -> list[int]:
    """Returns the size of each tensor in a list that must have one for each rank."""
    if len(pieces) != member.ranks:
        raise UsageError(
            f"the {role} list needs a tensor for each of {member.ranks} ranks, not {len(pieces)}"
        )
    return [piece.numel() for piece in pieces]


def check_pieces(
    member: Member, role: str, pieces: list[Tensor], own_role: str, own: Tensor
) -> list[int]:
    """Like `piece_counts`, for a list in which this rank's tensor must be as large as `own`."""
    check_alike(own, pieces)
    counts = piece_counts(member, role, pieces)
    if counts[member.rank] != own.numel():
        raise UsageError(
            f"the {own_role} has {own.numel()} elements, but tensor {member.rank} of the {role} "
            f"list has {counts[member.rank]}"
        )
    return counts


def check_root_list(
    member: Member, root: int, role: str, lists: list[list[Tensor]], own_role: str, own: Tensor
) -> list[Tensor]:
    """Returns the list of a gather or a scatter, which is empty on all ranks but the root."""
    if member.rank != root:
        check_alike(own)
        return []
    pieces = list(only(lists))
    counts = check_pieces(member, role, pieces, own_role, own)
    if len(set(counts)) > 1:
        raise UsageError(f"the tensors of the {role} list must be equally large, not {counts}")
    return pieces


def split_counts(member: Member, role: str, tensor: Tensor, rows: list[int]) -> list[int]:
    """Returns the elements for each rank, given its rows. An empty list means equal parts."""
    shape = tensor.shape
    height = shape[0] if shape else 1
    if not rows:
        if height % member.ranks != 0:
            raise UsageError(f"the {role}'s {height} rows do not divide among {member.ranks} ranks")
        return [tensor.numel() // member.ranks] * member.ranks
    if len(rows) != member.ranks or min(rows) < 0 or sum(rows) != height:
        raise UsageError(
            f"the {role}'s split sizes {rows} must be {member.ranks} numbers that are not "
            f"negative, and that add up to its {height} rows"
        )
    width = shape[1:].numel()
    return [count * width for count in rows]
