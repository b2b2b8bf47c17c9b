"""Creates and closes the communicators of one process group.

The one for host memory connects when the group is created, as gloo's does. After that the group no
longer needs its store, whose server may be a rank that exits early. The host communicator also
carries the setup data of those on GPUs, which connect at their first use.

Each communicator has its own CallQueue, as with "cpu:gloo,cuda:nccl". A checkpoint's thread relies
on that: it makes calls on the host while the training makes calls on the GPU.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch._C._distributed_c10d import Store

from tutti import _c10d
from tutti._native import UsageError
from tutti.torch._backend import messages
from tutti.torch._backend.arguments import Member
from tutti.torch._backend.call_queue import CallQueue
from tutti.torch._backend.cuda import CudaCommunicator
from tutti.torch._backend.cuda_messages import CHANNEL_STAGING_BYTES
from tutti.torch._backend.gloo_carrier import GlooCarrier
from tutti.torch._backend.messages import InternalTag
from tutti.torch._backend.options import BackendOptions, native_options
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._rendezvous import Rendezvous


class Communicators:
    def __init__(
        self, store: Store, member: Member, timeout: float, options: BackendOptions
    ) -> None:
        self.timeout = timeout
        self.options = options
        self.queue = CallQueue()  # For the collectives on the host.
        self.gpus: dict[torch.device, CudaCommunicator] = {}
        self.channels: dict[tuple[torch.device, bool, int], CudaCommunicator] = {}
        self._member = member
        self._carrier: GlooCarrier | None = None
        self._is_aborted = False
        self._skipped_calls = 0
        self._lock = threading.Lock()  # Guards additions to `gpus` and `channels`.
        self.host = TensorCommunicator(self._connect_host(store), *member)
        self._connected = [self.host.native]

    def gpu(self, device: torch.device) -> CudaCommunicator:
        """Returns the communicator of all ranks for the collectives on `device`."""
        with self._lock:
            if device not in self.gpus:
                rank, ranks = self._member
                tag, skips = InternalTag.FIRST_GPU - len(self.gpus), self._skipped_calls
                connect = partial(
                    self._connect_gpu, device, range(ranks), rank, tag, self.options, skips
                )
                self.gpus[device] = CudaCommunicator(device, connect)
            return self.gpus[device]

    def channel(self, device: torch.device, is_send: bool, peer: int) -> CudaCommunicator:
        """Returns the communicator for the messages to or from `peer`. See `cuda_messages`."""
        key, rank = (device, is_send, peer), self._member.rank
        with self._lock:
            if key not in self.channels:
                members = [rank] if peer == rank else [rank, peer] if is_send else [peer, rank]
                is_up = members[0] < members[-1]
                tag = InternalTag.CHANNEL_UP if is_up else InternalTag.CHANNEL_DOWN
                options = replace(self.options, staging_bytes=CHANNEL_STAGING_BYTES)
                connect = partial(
                    self._connect_gpu, device, members, members.index(rank), tag, options
                )
                self.channels[key] = CudaCommunicator(device, connect)
            return self.channels[key]

    def skip_call(self, guarded: Callable[..., None]) -> None:
        """Queues a skipped call on every communicator for collectives, present and future."""
        with self._lock:
            self._skipped_calls += 1
            gpus = list(self.gpus.values())
        self.queue.submit(partial(guarded, self.host.native.skip_call))
        for gpu in gpus:
            gpu.queue.submit(partial(guarded, gpu.skip_call))

    def is_idle(self) -> bool:
        with self._lock:
            others = [*self.gpus.values(), *self.channels.values()]
        return self.queue.is_idle() and all(other.queue.is_idle() for other in others)

    def set_timeout(self, seconds: float) -> None:
        for native in self._connected:
            native.set_timeout(seconds, seconds)
        self.timeout = seconds

    def abort(self) -> None:
        self._is_aborted = True
        for native in self._connected:
            with suppress(UsageError):  # It may be closed.
                native.abort()

    def close(self, grace_period: float) -> None:
        # A GPU communicator frees its memory only once its peers have unmapped it. Past the timeout
        # it leaks the memory instead.
        self.set_timeout(grace_period)
        for native in reversed(self._connected):
            native.close()
        if self._carrier is not None:
            self._carrier.close(grace_period)

    def _connect_host(self, store: Store) -> _c10d.Communicator:
        rank, ranks = self._member
        settings = native_options(self.options, self.timeout, gpu=None)
        if ranks == 1:
            return _c10d.Communicator.from_allgather(0, 1, bytes, settings)

        rendezvous = Rendezvous(store, rank, range(ranks), self.timeout)
        hosts = rendezvous.allgather(_c10d.host_hash(self.options.host_id).to_bytes(8, "little"))
        if len(set(hosts)) == 1:
            native = _c10d.Communicator.from_allgather(
                rank, ranks, lambda own: b"".join(rendezvous.allgather(own)), settings
            )
            native.barrier()  # After this, no rank reads the store any more.
            return native

        self._carrier = GlooCarrier(rendezvous.store, rank, ranks, self.timeout)
        try:
            return _c10d.Communicator.from_carrier(rank, ranks, self._carrier, settings)
        except BaseException:
            self._carrier.close(grace_period=1)
            raise

    def _connect_gpu(
        self,
        device: torch.device,
        members: Sequence[int],
        index: int,
        tag: int,
        options: BackendOptions,
        skipped_calls: int = 0,
    ) -> TensorCommunicator:
        allgather = partial(messages.allgather, self.host.native, members, index, tag)
        settings = native_options(options, self.timeout, device.index)
        native = _c10d.Communicator.from_allgather(index, len(members), allgather, settings)
        self._connected.append(native)
        if self._is_aborted:  # The abort may have come too early for this communicator.
            native.abort()
        for _ in range(skipped_calls):
            native.skip_call()
        return TensorCommunicator(native, index, len(members))
