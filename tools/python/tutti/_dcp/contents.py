"""What this package and the converter exchange. Shapes and types are as in safetensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

METADATA_NAME = ".metadata"

_TORCH_NAMES = {
    "BOOL": "bool",
    "F4": "float4_e2m1fn_x2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_SAFETENSORS_NAMES = {torch_name: name for name, torch_name in _TORCH_NAMES.items()}


class Chunk(NamedTuple):
    """As StoredChunk in tools/checkpoint/chunks.h."""

    start: Sequence[int]
    shape: Sequence[int]
    rank: int
    file: int
    offset: int
    strides: Sequence[int]


class Tensor(NamedTuple):
    """As ChunkedTensor in tools/checkpoint/chunks.h."""

    name: str
    type: str
    bits: int
    shape: Sequence[int]
    chunks: Sequence[Chunk]


class FileError(Exception):
    """A fault in the checkpoint's file `name`, given as an errno or as a message."""

    def __init__(self, name: str, message: str = "", help: str = "", errno: int = 0) -> None:
        super().__init__(name, errno, message.encode(errors="backslashreplace").decode(), help)


def type_name(dtype: torch.dtype) -> str:
    """Returns the name in safetensors, or else the name in PyTorch."""
    name = str(dtype).removeprefix("torch.")
    return _SAFETENSORS_NAMES.get(name, name)


def torch_type(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, _TORCH_NAMES.get(name, name))
    return dtype


def values_per_element(dtype: torch.dtype) -> int:
    """PyTorch packs two F4 values along the last dimension into each element."""
    return 2 if type_name(dtype) == "F4" else 1
