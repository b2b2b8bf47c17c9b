"""The zip from torch.save that holds one chunk.

torch.load and torch.save need the whole chunk in memory, so this module uses zipfile instead.
"""

from __future__ import annotations

import io
import os
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tutti._dcp.pickles import RestrictedUnpickler

BLOCK_BYTES = 1 << 18
# As dcp_leading_bytes in tools/checkpoint/dcp.h. It is the size of the data's zip64 header.
LEADING_BYTES = 64
_MAX_PICKLE_BYTES = 1 << 20


class SavedTensor(NamedTuple):
    """A tensor in a zip. `offset` is that of its first element in the file."""

    dtype: torch.dtype
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int


class _FileRange(io.RawIOBase):
    """A part of a file, whose positions count from the part's start."""

    def __init__(self, descriptor: int, start: int, length: int = 0) -> None:
        self._descriptor = descriptor
        self._start = start
        self._position = 0
        self.length = length
        self.skips_writes = False

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.length)[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self.length - self._position, 0)
        size = left if size < 0 else min(size, left)
        data = os.pread(self._descriptor, size, self._start + self._position)
        self._position += len(data)
        return data

    def write(self, data: Any) -> int:
        written = len(data) if self.skips_writes else 0
        while written < len(data):
            offset = self._start + self._position + written
            written += os.pwrite(self._descriptor, data[written:], offset)
        self._position += written
        self.length = max(self.length, self._position)
        return written


class _PickledTensor(NamedTuple):
    dtype: torch.dtype
    record: str
    first: int
    shape: Sequence[int]
    strides: Sequence[int]
    flags: dict[str, bool] | None


def _rebuild_v2(
    storage: Any, first: Any, shape: Any, strides: Any, _grad: Any, _hooks: Any, flags: Any = None
) -> _PickledTensor:
    return _PickledTensor(storage[1], storage[2], first, shape, strides, flags)


def _rebuild_v3(*arguments: Any) -> _PickledTensor:
    return _rebuild_v2(*arguments[:6], *arguments[7:])._replace(dtype=arguments[6])


_CHUNK_NAMES: dict[str, object] = {
    **{
        f"torch.{name}": dtype for dtype, name in torch.storage._dtype_to_storage_type_map().items()
    },
    "torch.storage.UntypedStorage": torch.uint8,
    "torch._utils._rebuild_tensor_v2": _rebuild_v2,
    "torch._utils._rebuild_tensor_v3": _rebuild_v3,
    "torch._utils._rebuild_parameter": lambda tensor, _grad, _hooks: tensor,
}


def read_chunk(descriptor: int, start: int, length: int) -> SavedTensor:
    """Finds the tensor in the zip at a range of a file. Reads none of its data."""
    part = _FileRange(descriptor, start, length)
    with zipfile.ZipFile(part) as archive:
        records = {info.filename.partition("/")[2]: info for info in archive.infolist()}

        def read_small(name: str) -> bytes:
            with archive.open(records[name]) as record:
                return record.read(_MAX_PICKLE_BYTES)

        if "byteorder" in records and read_small("byteorder") != b"little":
            raise ValueError("it is big-endian")
        tensor = RestrictedUnpickler(io.BytesIO(read_small("data.pkl")), _CHUNK_NAMES).load()
    if not isinstance(tensor, _PickledTensor):
        raise ValueError("it is not a tensor")
    if any((tensor.flags or {}).values()):
        raise ValueError("it is a conjugate or negative view")
    data = records[f"data/{tensor.record}"]
    if data.compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed")

    # A record's data follows a header of 30 bytes, which ends with the lengths of two more fields.
    part.seek(data.header_offset + 26)
    data_start: int = data.header_offset + 30 + sum(struct.unpack("<HH", part.read(4)))
    numbers = [tensor.first, *tensor.shape, *tensor.strides]
    if not all(type(number) is int and 0 <= number < 2**60 for number in numbers):
        raise ValueError("its sizes or strides are invalid")
    reach = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True))
    end = (tensor.first + reach + 1) * tensor.dtype.itemsize if all(tensor.shape) else 0
    if end > data.file_size or data_start + data.file_size > length:
        raise ValueError("its data is shorter than its shape needs")
    offset = start + data_start + (tensor.first * tensor.dtype.itemsize if end else 0)
    return SavedTensor(tensor.dtype, tensor.shape, tensor.strides, offset)


class _TensorPickler(pickle.Pickler):
    """Pickles a meta tensor as torch.save does a tensor in host memory."""

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, torch.UntypedStorage):
            return None
        return ("storage", torch.UntypedStorage, "0", "cpu", value.nbytes())

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        view = (value.untyped_storage(), 0, tuple(value.shape), value.stride())
        return torch._utils._rebuild_tensor_v3, (*view, False, OrderedDict(), value.dtype)


def complete_chunk(
    descriptor: int, offset: int, dtype: torch.dtype, shape: torch.Size, poll: Callable[[], None]
) -> int:
    """Writes a zip around the data at `offset`, and returns the zip's length."""
    pickled = io.BytesIO()
    _TensorPickler(pickled, protocol=2).dump(torch.empty(shape, dtype=dtype, device="meta"))
    end = offset + shape.numel() * dtype.itemsize
    part = _FileRange(descriptor, offset - LEADING_BYTES)
    with zipfile.ZipFile(part, "w") as archive:
        with archive.open(zipfile.ZipInfo("archive/data/0"), "w", force_zip64=True) as record:
            assert part.tell() == LEADING_BYTES
            # The data is in place. It passes through zipfile only for the checksum.
            part.skips_writes = True
            try:
                for block in range(offset, end, BLOCK_BYTES):
                    poll()
                    record.write(os.pread(descriptor, min(BLOCK_BYTES, end - block), block))
            finally:
                part.skips_writes = False
        records = {"data.pkl": pickled.getvalue(), "byteorder": b"little", "version": b"3\n"}
        for name, text in records.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), text)
    return part.length
