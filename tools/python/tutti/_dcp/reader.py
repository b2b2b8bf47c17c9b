"""Reads a checkpoint's .metadata, and finds the data of each chunk."""

from __future__ import annotations

import contextlib
import errno
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    TensorStorageMetadata,
)

from tutti._dcp.chunk_zip import SavedTensor, read_chunk
from tutti._dcp.contents import (
    METADATA_NAME,
    Chunk,
    FileError,
    Tensor,
    type_name,
    values_per_element,
)
from tutti._dcp.pickles import METADATA_NAMES, RestrictedUnpickler


@contextlib.contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    """Reports any exception as a FileError: a damaged pickle or zip can cause one of any type."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(name, errno=error.errno or errno.EIO) from error
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or repr(error)
        raise FileError(name, f"cannot read {what}: {cause:.300}") from error


class Source:
    """An input. Its `.metadata` is valid, and its files are long enough."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _reading(METADATA_NAME, "the pickle"):
            with open(folder / METADATA_NAME, "rb") as file:
                self.metadata: Metadata = RestrictedUnpickler(file, METADATA_NAMES).load()
            if not isinstance(self.metadata, Metadata):
                raise ValueError("it is not a checkpoint's metadata")
            self.tensor_names: list[str] = []
            self.other_values: list[str] = []
            ends: dict[str, int] = {}
            for name, value in self.metadata.state_dict_metadata.items():
                for index in self._add_value(name, value):
                    info = self._checked_storage(index)
                    end = max(ends.get(info.relative_path, 0), info.offset + info.length)
                    ends[info.relative_path] = end
        self.files = sorted(ends)
        self.file_numbers = {name: number for number, name in enumerate(self.files)}
        for name in self.files:
            with _reading(name, "the file"):
                size = (folder / name).stat().st_size
            if size < ends[name]:
                described = f"{METADATA_NAME} describes {ends[name]}"
                raise FileError(
                    name, f"the file is truncated: it has {size} bytes, but {described}"
                )

    def storage(self, name: str, start: Sequence[int] | None = None) -> _StorageInfo:
        info: _StorageInfo = self.metadata.storage_data[MetadataIndex(name, start)]
        return info

    def _add_value(self, name: str, value: object) -> list[MetadataIndex]:
        """Returns the value's keys in `storage_data`."""
        name.encode()  # Raises unless it is text.
        if isinstance(value, BytesStorageMetadata):
            self.other_values.append(name)
            return [MetadataIndex(name)]
        if not isinstance(value, TensorStorageMetadata):
            raise ValueError(f"'{name}' is neither a tensor nor bytes")
        sizes = [value.size, *(s for chunk in value.chunks for s in (chunk.offsets, chunk.sizes))]
        for size in sizes:
            if len(size) != len(value.size) or not all(0 <= n < 2**60 for n in torch.Size(size)):
                raise ValueError(f"'{name}' has an invalid shape or offset, {list(size)}")
        if not isinstance(value.properties.dtype, torch.dtype):
            raise ValueError(f"'{name}' has no type")
        self.tensor_names.append(name)
        return [MetadataIndex(name, chunk.offsets) for chunk in _chunks_with_data(value)]

    def _checked_storage(self, index: MetadataIndex) -> _StorageInfo:
        info = self.metadata.storage_data.get(index)
        if not isinstance(info, _StorageInfo) or not all(
            type(number) is int and number >= 0 for number in (info.offset, info.length)
        ):
            raise ValueError(f"it gives no range of a file for '{index.fqn}'")
        name = info.relative_path
        if name in ("", ".", "..") or "/" in name or not name.isprintable():
            raise ValueError(f"it names {name!r}, which is not a file in the same folder")
        if info.transform_descriptors and index.offset is not None:
            raise FileError(
                METADATA_NAME,
                f"'{index.fqn}' is stored with {', '.join(info.transform_descriptors)}, and tutti "
                "reads only chunks that are not transformed",
                "load the checkpoint with PyTorch, and save it without extensions",
            )
        return info


def _chunks_with_data(tensor: TensorStorageMetadata) -> list[ChunkStorageMetadata]:
    """An empty chunk may have the offset of another, and then has no entry of its own."""
    return [chunk for chunk in tensor.chunks if all(chunk.sizes)]


def read_tensor(source: Source, name: str, poll: Callable[[], None]) -> Tensor:
    tensor = source.metadata.state_dict_metadata[name]
    assert isinstance(tensor, TensorStorageMetadata)
    dtype = tensor.properties.dtype
    packing = values_per_element(dtype)

    def unpacked(sizes: Sequence[int], of_scalar: int) -> list[int]:
        """Counts the last dimension in values. A packed scalar gains that dimension."""
        if packing == 1:
            return list(sizes)
        return [*sizes[:-1], packing * (sizes[-1] if sizes else of_scalar)]

    chunks = []
    for chunk in _chunks_with_data(tensor):
        poll()
        info = source.storage(name, chunk.offsets)
        what = f"the chunk of '{name}' at byte {info.offset}"
        with _reading(info.relative_path, what):
            with open(source.folder / info.relative_path, "rb", buffering=0) as file:
                saved = read_chunk(file.fileno(), info.offset, info.length)
            if (saved.dtype, list(saved.shape)) != (dtype, list(chunk.sizes)):
                raise ValueError(
                    f"it is {list(saved.shape)} of {saved.dtype}, but {METADATA_NAME} has "
                    f"{list(chunk.sizes)} of {dtype}"
                )
            strides = _unpacked_strides(saved, packing)
        rank = re.match(r"__([0-9]{1,9})_", info.relative_path)
        chunks.append(
            Chunk(
                start=unpacked(chunk.offsets, 0),
                shape=unpacked(chunk.sizes, 1),
                rank=int(rank[1]) if rank else 0,
                file=source.file_numbers[info.relative_path],
                offset=saved.offset,
                strides=strides,
            )
        )
    bits = 8 * dtype.itemsize // packing
    return Tensor(name, type_name(dtype), bits, unpacked(tensor.size, 1), chunks)


def _unpacked_strides(saved: SavedTensor, packing: int) -> list[int]:
    # The stride of a dimension with one index is arbitrary, and is never used.
    strides = [stride if n > 1 else 1 for n, stride in zip(saved.shape, saved.strides, strict=True)]
    if packing == 1:
        return strides
    if strides and strides[-1] != 1:
        raise ValueError("its packed dimension is not contiguous")
    return [*(packing * stride for stride in strides[:-1]), 1]
