"""Completes the chunks of an output, and writes its .metadata."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import torch
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    StorageMeta,
    TensorProperties,
    TensorStorageMetadata,
)

from tutti._dcp.chunk_zip import BLOCK_BYTES, LEADING_BYTES, complete_chunk
from tutti._dcp.contents import (
    METADATA_NAME,
    Chunk,
    FileError,
    Tensor,
    torch_type,
    values_per_element,
)
from tutti._dcp.reader import Source

_OTHER_VALUES_NAME = "__0_1.distcp"
_FORMAT_VERSION = "1.0.0"


@contextlib.contextmanager
def _writing(folder: Path, name: str, mode: str) -> Iterator[IO[bytes]]:
    try:
        with open(folder / name, mode) as file:
            yield file
    except OSError as error:
        raise FileError(name, errno=error.errno or errno.EIO) from error


def finish(
    folder: Path,
    files: Sequence[str],
    tensors: Sequence[Any],
    source: Source | None,
    poll: Callable[[], None],
) -> None:
    """`tensors` has the fields of each Tensor, whose data is already in `files`."""
    metadata = Metadata({}, storage_data={}, storage_meta=StorageMeta())
    vars(metadata)["version"] = _FORMAT_VERSION  # Older versions of PyTorch lack this field.
    if source is None:
        metadata.planner_data = {fields[0]: (fields[0],) for fields in tensors}
    else:
        # This keeps the order of the values. The entries of the tensors are replaced below.
        metadata.state_dict_metadata.update(source.metadata.state_dict_metadata)
        metadata.planner_data = source.metadata.planner_data
        _copy_other_values(folder, source, metadata, poll)
    for fields in tensors:
        _finish_tensor(folder, files, Tensor(*fields), metadata, poll)
    with _writing(folder, METADATA_NAME, "xb") as file:
        pickle.dump(metadata, file, protocol=4)


def _finish_tensor(
    folder: Path, files: Sequence[str], tensor: Tensor, metadata: Metadata, poll: Callable[[], None]
) -> None:
    dtype = torch_type(tensor.type)
    packing = values_per_element(dtype)
    properties = TensorProperties(dtype=dtype)
    dims = len(tensor.shape)
    if isinstance(earlier := metadata.state_dict_metadata.get(tensor.name), TensorStorageMetadata):
        properties.requires_grad = earlier.properties.requires_grad
        dims = len(earlier.size)  # A packed scalar has gained a dimension.

    def packed(sizes: Sequence[int]) -> torch.Size:
        return torch.Size([*sizes[:-1], sizes[-1] // packing] if dims > 0 else [])

    chunks = []
    for number, chunk in enumerate(Chunk(*fields) for fields in tensor.chunks):
        start, shape, name = packed(chunk.start), packed(chunk.shape), files[chunk.file]
        with _writing(folder, name, "r+b") as file:
            length = complete_chunk(file.fileno(), chunk.offset, dtype, shape, poll)
        chunks.append(ChunkStorageMetadata(start, shape))
        info = _StorageInfo(name, chunk.offset - LEADING_BYTES, length)
        metadata.storage_data[MetadataIndex(tensor.name, start, number)] = info
    stored = TensorStorageMetadata(properties, packed(tensor.shape), chunks)
    metadata.state_dict_metadata[tensor.name] = stored


def _copy_other_values(
    folder: Path, source: Source, metadata: Metadata, poll: Callable[[], None]
) -> None:
    """Copies the bytes of the values that are not tensors, without loading them."""
    for name in source.other_values:
        info = source.storage(name)
        end = info.offset + info.length
        with (
            _writing(folder, _OTHER_VALUES_NAME, "ab") as output,
            open(source.folder / info.relative_path, "rb") as input,
        ):
            copy = dataclasses.replace(info, relative_path=_OTHER_VALUES_NAME, offset=output.tell())
            for block in range(info.offset, end, BLOCK_BYTES):
                poll()
                output.write(os.pread(input.fileno(), min(BLOCK_BYTES, end - block), block))
        metadata.storage_data[MetadataIndex(name)] = copy
