"""Creates and closes the communicators of one process group.

The one for host memory connects when the group is created, as gloo's does. After that the group no
longer needs its store, whose server may be a rank that exits early. The host communicator also
carries the setup data of those on GPUs, which connect at their first use.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
from torch._C._distributed_c10d import Store

from tutti import _c10d
from tutti._native import UsageError
from tutti.torch._backend.arguments import Member
from tutti.torch._backend.call_queue import CallQueue
from tutti.torch._backend.cuda import CudaCommunicator
from tutti.torch._backend.cuda_messages import CHANNEL_STAGING_BYTES, channel_allgather
from tutti.torch._backend.gloo_carrier import GlooCarrier
from tutti.torch._backend.options import BackendOptions, native_options
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._rendezvous import Rendezvous


class Communicators:
    def __init__(
        self, store: Store, member: Member, timeout: float, options: BackendOptions
    ) -> None:
        self.timeout = timeout
        self.options = options
        self.queue = CallQueue()  # For the collectives of all devices.
        self.gpus: dict[torch.device, CudaCommunicator] = {}
        self.channels: dict[tuple[torch.device, bool, int], CudaCommunicator] = {}
        self._member = member
        self._carrier: GlooCarrier | None = None
        self._is_aborted = False
        self._lock = threading.Lock()  # Guards additions to `gpus` and `channels`.
        self.host = TensorCommunicator(self._connect_host(store), *member)
        self._connected = [self.host.native]

    def gpu(self, device: torch.device) -> CudaCommunicator:
        """Returns the communicator of all ranks for the collectives on `device`."""
        with self._lock:
            if device not in self.gpus:
                exchange = self.host.native.exchange
                connect = partial(self._connect_gpu, device, self._member, exchange, self.options)
                self.gpus[device] = CudaCommunicator(device, self.queue, connect)
            return self.gpus[device]

    def channel(self, device: torch.device, is_send: bool, peer: int) -> CudaCommunicator:
        """Returns the communicator for the messages to or from `peer`. See `cuda_messages`."""
        key = device, is_send, peer
        with self._lock:
            if key not in self.channels:
                allgather = channel_allgather(self.host, is_send, peer)
                member = Member(0 if is_send else 1, 2)
                if peer == self._member.rank:
                    member, allgather = Member(0, 1), bytes
                options = replace(self.options, staging_bytes=CHANNEL_STAGING_BYTES)
                connect = partial(self._connect_gpu, device, member, allgather, options)
                self.channels[key] = CudaCommunicator(device, CallQueue(), connect)
            return self.channels[key]

    def skip_call(self) -> None:
        for comm in (self.host, *(gpu.comm for gpu in list(self.gpus.values()))):
            if comm is not None:
                comm.native.skip_call()

    def is_idle(self) -> bool:
        channels = list(self.channels.values())
        return self.queue.is_idle() and all(channel.queue.is_idle() for channel in channels)

    def set_timeout(self, seconds: float) -> None:
        for native in self._connected:
            native.set_timeout(seconds)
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
        member: Member,
        allgather: Callable[[bytes], bytes],
        options: BackendOptions,
    ) -> TensorCommunicator:
        settings = native_options(options, self.timeout, device.index)
        native = _c10d.Communicator.from_allgather(*member, allgather, settings)
        self._connected.append(native)
        if self._is_aborted:  # The abort may have come too early for this communicator.
            native.abort()
        return TensorCommunicator(native, *member)
