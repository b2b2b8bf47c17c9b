"""Loads pickles. A pickle can call whatever it names, so only known names are allowed."""

from __future__ import annotations

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import IO, Any

import torch
from torch.distributed.checkpoint import filesystem, metadata

_METADATA_CLASSES = [
    metadata.BytesStorageMetadata,
    metadata.ChunkStorageMetadata,
    metadata.Metadata,
    metadata.MetadataIndex,
    metadata.StorageMeta,
    metadata.TensorProperties,
    metadata.TensorStorageMetadata,
    metadata._MEM_FORMAT_ENCODING,
    filesystem._StorageInfo,
]

METADATA_NAMES: dict[str, object] = {
    **{f"{known.__module__}.{known.__name__}": known for known in _METADATA_CLASSES},
    "torch.serialization._get_layout": torch.serialization._get_layout,
    "pathlib.PosixPath": PurePosixPath,
    "pathlib._local.PosixPath": PurePosixPath,
}

_COMMON_NAMES: dict[str, object] = {
    **{f"torch.{key}": value for key, value in vars(torch).items() if type(value) is torch.dtype},
    "torch.Size": torch.Size,
    "collections.OrderedDict": OrderedDict,
}


class RestrictedUnpickler(pickle.Unpickler):
    """`names` maps each allowed name to what stands for it. Types and sizes are always allowed."""

    def __init__(self, file: IO[bytes], names: Mapping[str, object]) -> None:
        super().__init__(file)
        self._names = names

    def find_class(self, module: str, name: str) -> Any:
        key = f"{module}.{name}"
        known = self._names.get(key, _COMMON_NAMES.get(key))
        if known is None:
            raise pickle.UnpicklingError(f"it names '{key}', which tutti does not load")
        return known

    def persistent_load(self, pid: Any) -> Any:
        return pid
