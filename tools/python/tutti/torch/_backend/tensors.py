"""Presents torch tensors to a communicator, which takes only contiguous memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from tutti._c10d import Buffer

TYPE_NAMES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.uint32: "u32",
    torch.int64: "i64",
    torch.uint64: "u64",
    torch.bool: "bool",
    torch.float8_e4m3fn: "f8e4m3",
    torch.float8_e5m2: "f8e5m2",
    torch.complex64: "c64",
    torch.complex128: "c128",
}
# The types that pass as several elements of another.
COMPONENT_NAMES = {torch.complex32: "f16"}
# The types that can only be moved. Any type that is in no table passes as bytes.
_OPAQUE_NAMES = {
    torch.uint16: "u16",
    torch.float8_e4m3fnuz: "f8e4m3fnuz",
    torch.float8_e5m2fnuz: "f8e5m2fnuz",
    torch.float8_e8m0fnu: "f8e8m0fnu",
    torch.float4_e2m1fn_x2: "f4e2m1x2",
}
_ELEMENT_NAMES = TYPE_NAMES | _OPAQUE_NAMES


def buffer_of(tensor: Tensor) -> Buffer:
    """Describes the memory of a plain tensor."""
    name = _ELEMENT_NAMES.get(tensor.dtype)
    if name is not None:
        return tensor.data_ptr(), tensor.numel(), name
    count = tensor.numel() * components(tensor.dtype)
    return tensor.data_ptr(), count, COMPONENT_NAMES.get(tensor.dtype, "raw byte")


def components(dtype: torch.dtype) -> int:
    """Returns how many elements of a Buffer stand for one element of a tensor."""
    return 1 if dtype in _ELEMENT_NAMES else 2 if dtype in COMPONENT_NAMES else dtype.itemsize


def is_plain(tensor: Tensor) -> bool:
    """Returns whether the tensor's memory holds its values, in row-major order and without gaps."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def readable(tensor: Tensor) -> Tensor:
    """Returns the tensor if it is plain, and otherwise a plain copy."""
    if is_plain(tensor):
        return tensor
    plain = tensor.new_empty(tensor.shape)
    copy(plain, tensor)
    return plain


def writable(tensor: Tensor) -> Tensor:
    """Returns the tensor if it is plain, and otherwise plain memory for its new values."""
    return tensor if is_plain(tensor) else tensor.new_empty(tensor.shape)


def copy(target: Tensor, source: Tensor) -> None:
    """Copies between two tensors with equally many elements, unseen by autograd."""
    if target is not source:
        # Only inference mode allows writing a tensor that was made in it.
        with torch.inference_mode():
            target.data.copy_(source.data.reshape(target.shape))


def flat(tensor: Tensor) -> Tensor:
    """Returns a plain tensor as one dimension."""
    return tensor.detach().view(-1)


def concatenate(pieces: Sequence[Tensor]) -> Tensor:
    counts = [piece.numel() for piece in pieces]
    whole = pieces[0].new_empty(sum(counts))
    for part, piece in zip(whole.split(counts), pieces, strict=True):
        copy(part.view(piece.shape), piece)
    return whole


def distribute(whole: Tensor, pieces: Sequence[Tensor]) -> None:
    """The inverse of `concatenate`."""
    for part, piece in zip(whole.split([piece.numel() for piece in pieces]), pieces, strict=True):
        copy(piece, part)


def overlap(first: Tensor, second: Tensor) -> bool:
    """Returns whether two plain tensors share memory."""
    return -second.nbytes < second.data_ptr() - first.data_ptr() < first.nbytes
