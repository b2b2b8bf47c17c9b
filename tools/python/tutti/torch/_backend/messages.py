"""Sends and receives of host tensors, through the group's own communicator."""

import ctypes
import threading
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from tutti import _c10d
from tutti.torch._backend.tensors import buffer_of, copy, readable, writable
from tutti.torch._backend.work import Work, has_ended
from tutti.torch._threads import poll


class InternalTag(IntEnum):
    """The tags of the backend's own messages. Users cannot pass negative ones."""

    SELF = -1
    # These two connect a channel whose sender is the lower rank, and the higher one.
    CHANNEL_UP = -2
    CHANNEL_DOWN = -3
    FIRST_GPU = -4  # Connects the group's first GPU. The next one has the next lower tag.


class HostMessage:
    """A posted send or receive of a host tensor. Implements `work.Operation`.

    It must be kept until it has ended, because it owns the memory that the communicator accesses.
    """

    def __init__(
        self, comm: _c10d.Communicator, is_send: bool, tensor: Tensor, peer: int | None, tag: int
    ) -> None:
        data = readable(tensor) if is_send else writable(tensor)
        # Until the end: the tensor that gets the result, and the one that the communicator uses.
        self._tensors: tuple[Tensor, Tensor] | None = (data if is_send else tensor, data)
        self._lock = threading.Lock()
        self.request = comm.post(is_send, buffer_of(data), peer, tag)

    def wait(self, timeout: float | None, /) -> bool:
        if timeout is None:
            self.request.wait()
        elif not poll(self.request.test, timeout):
            return False
        with self._lock:
            if self._tensors is not None:
                copy(*self._tensors)
                self._tensors = None
        return True


class PendingMessages:
    """Keeps each message until it has ended, even if its Work is dropped."""

    def __init__(self, comm: _c10d.Communicator) -> None:
        self._comm = comm
        self._messages: list[HostMessage] = []
        self._next_sweep = 0  # The length at which `post` next looks for ended messages.
        self._lock = threading.Lock()

    def post(self, is_send: bool, tensor: Tensor, peer: int | None, tag: int) -> HostMessage:
        if len(self._messages) >= self._next_sweep:
            self.is_idle()
        with self._lock:
            self._messages.append(HostMessage(self._comm, is_send, tensor, peer, tag))
            return self._messages[-1]

    def is_idle(self) -> bool:
        with self._lock:
            self._messages = [message for message in self._messages if not has_ended(message)]
            self._next_sweep = 2 * len(self._messages)
            return not self._messages


class MessageWork(Work):
    def __init__(self, message: HostMessage, tensor: Tensor) -> None:
        super().__init__(message, [tensor])
        self._request = message.request

    def source_rank(self) -> int:
        return self._request.source


def allgather(
    comm: _c10d.Communicator, members: Sequence[int], index: int, tag: int, own: bytes
) -> bytes:
    """Gathers bytes from `members` with Bruck's algorithm. This rank is `members[index]`.

    Unlike a collective, this needs no other rank, and has no place in the order of calls.
    """
    count, distance = len(members), 1
    gathered = torch.frombuffer(bytearray(own) * count, dtype=torch.uint8).view(count, -1)
    while distance < count:
        rows = min(distance, count - distance)
        before, after = members[index - distance], members[(index + distance) % count]
        send = HostMessage(comm, True, gathered[:rows], before, tag)
        HostMessage(comm, False, gathered[distance : distance + rows], after, tag).wait(None)
        send.wait(None)
        distance *= 2
    result = gathered.roll(index, dims=0)
    return ctypes.string_at(result.data_ptr(), result.nbytes)
