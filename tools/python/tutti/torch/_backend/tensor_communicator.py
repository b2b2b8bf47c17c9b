"""Runs collectives on plain tensors, whichever way their input and output overlap."""

import ctypes
import os

from torch import Tensor

from tutti import _c10d
from tutti.torch._backend.tensors import buffer_of, copy, flat, overlap

# All ranks must agree on whether a call is in place. PyTorch does not require that, so the mode
# depends on the collective alone. The others run out of place, because in place they may overwrite
# their input.
_IN_PLACE = {"allreduce", "broadcast", "allgather"}


class TensorCommunicator:
    """A native communicator, for the tensors of one device."""

    def __init__(self, native: _c10d.Communicator, rank: int, ranks: int) -> None:
        self.native = native
        self.rank = rank
        self.ranks = ranks
        self._has_schedules = bool(os.environ.get("TUTTI_SCHEDULES"))

    def call(
        self, kind: str, input: Tensor | None, output: Tensor | None, op: str = "sum", root: int = 0
    ) -> None:
        """Runs a standard collective. None stands for a buffer that only the root has."""
        in_place = kind in _IN_PLACE
        if self._has_schedules:
            # Switch modes if only that lets one of the user's schedules run.
            query = kind, *_buffers(input, output), root
            if not self.native.has_schedule(*query, in_place):
                in_place ^= self.native.has_schedule(*query, not in_place)

        result = output
        if in_place:
            if input is not output:
                input, result = self._overlay(input, output)
        elif input is not None and output is not None and overlap(input, output):
            result = output.new_empty(output.shape)
        source, target = _buffers(input, result)
        self.native.call(kind, source, target, op, root, in_place)
        if result is not output and output is not None and result is not None:
            copy(output, result)

    def _overlay(
        self, input: Tensor | None, output: Tensor | None
    ) -> tuple[Tensor | None, Tensor | None]:
        """Returns buffers for an in-place call: the smaller is this rank's part of the larger."""
        if input is None:
            return None, output
        count = input.numel()
        if output is None or output.numel() < count:
            whole = flat(input).clone()
            return whole, None if output is None else whole.view(self.ranks, -1)[self.rank]
        start = 0 if output.numel() == count else self.rank * count
        part = flat(output)[start : start + count]
        if part.data_ptr() != input.data_ptr():
            if input.is_cpu:
                ctypes.memmove(part.data_ptr(), input.data_ptr(), input.nbytes)
            else:
                copy(part, input.detach().clone() if overlap(part, input) else input)
        return part, output


def _buffers(input: Tensor | None, output: Tensor | None) -> "tuple[_c10d.Buffer, _c10d.Buffer]":
    source = None if input is None else buffer_of(input)
    target = source if output is input else None if output is None else buffer_of(output)
    present = source or target
    assert present is not None
    absent = 0, 0, present[2]
    return source or absent, target or absent
