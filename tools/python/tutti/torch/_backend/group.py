"""The state of one process group on one rank: its communicators, its queue and its failure.

The communicator for host memory connects when the group is created, as gloo's does. It also carries
the setup data of those on GPUs, which connect at their first use.

An exception never lets different calls match. A call with invalid arguments counts as a call on
every communicator, so the group stays usable only if all ranks make it. Any other error aborts all
of them.
"""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from tutti import _c10d
from tutti._native import EnvironmentError, Error, UsageError
from tutti.torch._backend import cuda_messages, host
from tutti.torch._backend.arguments import Member, check_alike, check_rank, only
from tutti.torch._backend.call_queue import CallQueue
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.communicator import Communicator
from tutti.torch._backend.cuda import CudaCommunicator
from tutti.torch._backend.messages import MessageWork, PendingMessages
from tutti.torch._backend.options import BackendOptions, native_options
from tutti.torch._backend.work import Work
from tutti.torch._threads import poll

# How many seconds `shutdown` gives the calls that are still pending, before it aborts them.
_GRACE_PERIOD = 1.0
_NO_TIMEOUT = timedelta(0)


class Group:
    def __init__(
        self, store: dist.Store, rank: int, ranks: int, timeout: float, options: BackendOptions
    ) -> None:
        native, self._carrier = host.connect(store, rank, ranks, timeout, options)
        self.member = Member(rank, ranks)
        self.options = options
        self.timeout = timeout
        self.collective_count = 0
        self._host = Communicator(native, rank, ranks)
        self._queue = CallQueue()  # For the collectives of all devices.
        self._messages = PendingMessages(native)
        self._gpus: dict[torch.device, CudaCommunicator] = {}
        self._channels: dict[tuple[torch.device, bool, int], CudaCommunicator] = {}
        self._natives = [native]  # All that have connected.
        self._failure: str | None = None
        self._lock = threading.Lock()  # Guards changes to the four members above.
        _open_groups.append(self)

    def collective(self, prepare: Callable[..., Call], opts: Any, *arguments: Any) -> Work | None:
        """Makes the call that `prepare` returns. The result is None if it is a blocking call."""
        self.collective_count += 1
        try:
            call = prepare(self.member, opts, *arguments)
        except Exception:
            self._queue.submit(partial(self._guarded, self._skip_call))
            raise
        if opts.timeout > _NO_TIMEOUT:
            call = call._replace(run=partial(self._run_with_timeout, opts.timeout, call.run))

        tensor = (call.outputs or call.inputs)[0]
        if tensor.is_cpu:
            if not opts.asyncOp:
                return self._queue.run(self._guarded, call.run, self._host)
            job = self._queue.submit(partial(self._guarded, call.run, self._host))
            return Work(job, call.outputs)
        gpu = self._gpu(tensor.device)
        if not opts.asyncOp:
            stream = torch.cuda.current_stream(gpu.device)
            return self._queue.run(self._guarded, gpu.run, call, stream)
        return gpu.submit(call, self._guarded)

    def barrier(self, timeout: timedelta, is_async: bool = False) -> Work:
        """Waits for all ranks, and first for the work that is now queued on this group's GPUs."""
        gpus = list(self._gpus.values())
        events = [torch.cuda.current_stream(gpu.device).record_event() for gpu in gpus]

        def run(comm: Communicator) -> None:
            for gpu, event in zip(gpus, events, strict=True):
                gpu.synchronize(event)
            comm.native.barrier()

        task = partial(self._run_with_timeout, timeout, run) if timeout > _NO_TIMEOUT else run
        job = self._queue.submit(partial(self._guarded, task, self._host), run_if_idle=not is_async)
        return Work(job, [])

    def message(self, is_send: bool, tensors: list[Tensor], peer: int | None, tag: int) -> Work:
        """Starts a send or a receive. A peer of None is any rank."""
        try:
            self._require_usable()
            tensor = only(tensors)
            check_alike(tensor)
            if peer is not None:
                check_rank(self.member, peer, "destination" if is_send else "source")
            if tag < 0:
                raise UsageError(f"a tag must not be negative, but is {tag}")
            if tensor.is_cpu:
                return MessageWork(self._messages.post(is_send, tensor, peer, tag), tensor)
            if peer is None:
                raise UsageError("a receive of a CUDA tensor needs a source rank, as with NCCL")
        except Exception as error:
            # The next message would match the one that the peer has posted for this one.
            self.abort(error)
            raise
        if peer == self.member.rank:
            call = cuda_messages.transfer_to_self(self._host, is_send, tensor)
        else:
            call = cuda_messages.channel_transfer(is_send, tensor)
        return self._channel(tensor.device, is_send, peer).submit(call, self._guarded)

    def connect_gpu(self, device: torch.device) -> None:
        """Connects now, instead of at the first call on `device`."""
        gpu = self._gpu(device)
        call = Call(lambda comm: None, [], [])
        self._queue.run(self._guarded, gpu.run, call, gpu.side_stream)

    def set_timeout(self, seconds: float) -> None:
        for native in self._natives:
            native.set_timeout(seconds)
        self.timeout = seconds

    def abort(self, cause: BaseException | None = None) -> None:
        """Fails the group, and ends the calls in progress. Any thread may call this."""
        with self._lock:
            if self._failure is None:
                self._failure = f"has failed: {cause}" if cause else "has been aborted"
        for native in self._natives:
            with suppress(UsageError):  # It may be closed.
                native.abort()

    def shutdown(self) -> None:
        with self._lock:
            if self not in _open_groups:
                return
            _open_groups.remove(self)
        queues = [self._queue, *(channel.queue for channel in self._channels.values())]

        def is_idle() -> bool:
            return all(queue.is_idle() for queue in queues) and self._messages.is_idle()

        if not poll(is_idle, _GRACE_PERIOD):
            self.abort(EnvironmentError("it was shut down while calls were pending"))
            poll(is_idle, self.timeout)
        gpus = [] if self._failure else list(self._gpus.values())
        self._failure = self._failure or "has been shut down"
        try:
            for gpu in gpus:
                gpu.synchronize(torch.cuda.current_stream(gpu.device).record_event())
        finally:
            # A GPU communicator frees its memory only once its peers have unmapped it. Past the
            # timeout it leaks the memory instead.
            self.set_timeout(_GRACE_PERIOD)
            for native in reversed(self._natives):
                native.close()
            if self._carrier is not None:
                self._carrier.close(_GRACE_PERIOD)

    def _require_usable(self) -> None:
        if self._failure is not None:
            raise EnvironmentError(f"the process group {self._failure}")

    def _guarded(self, function: Callable[..., None], *arguments: object) -> None:
        if self._failure is not None:
            self._require_usable()
        try:
            function(*arguments)
        except BaseException as error:
            self.abort(error)
            raise

    def _skip_call(self) -> None:
        for comm in (self._host, *(gpu.comm for gpu in self._gpus.values())):
            if comm is not None:
                comm.native.skip_call()

    def _run_with_timeout(
        self, timeout: timedelta, run: Callable[[Communicator], None], comm: Communicator
    ) -> None:
        comm.native.set_timeout(timeout.total_seconds())
        run(comm)
        comm.native.set_timeout(self.timeout)

    def _gpu(self, device: torch.device) -> CudaCommunicator:
        with self._lock:
            if device not in self._gpus:
                allgather = self._host.native.exchange
                connect = partial(self._connect, device, self.member, allgather, self.options)
                self._gpus[device] = CudaCommunicator(device, self._queue, connect)
            return self._gpus[device]

    def _channel(self, device: torch.device, is_send: bool, peer: int) -> CudaCommunicator:
        with self._lock:
            if (device, is_send, peer) not in self._channels:
                if peer == self.member.rank:
                    member, allgather = Member(0, 1), bytes
                else:
                    member = Member(0 if is_send else 1, 2)
                    allgather = cuda_messages.channel_allgather(self._host, is_send, peer)
                options = replace(self.options, staging_bytes=cuda_messages.CHANNEL_STAGING_BYTES)
                connect = partial(self._connect, device, member, allgather, options)
                self._channels[device, is_send, peer] = CudaCommunicator(
                    device, CallQueue(), connect
                )
            return self._channels[device, is_send, peer]

    def _connect(
        self,
        device: torch.device,
        member: Member,
        allgather: Callable[[bytes], bytes],
        options: BackendOptions,
    ) -> Communicator:
        settings = native_options(options, self.timeout, device.index)
        native = _c10d.Communicator.from_allgather(*member, allgather, settings)
        with self._lock:
            self._natives.append(native)
        self._require_usable()  # An abort in the meantime has missed this communicator.
        return Communicator(native, *member)


_open_groups: list[Group] = []
os.register_at_fork(after_in_child=_open_groups.clear)


@atexit.register
def _shut_down_open_groups() -> None:
    """No background thread may be inside tutti when the interpreter ends."""
    for group in reversed(_open_groups[:]):
        with suppress(Error):
            group.shutdown()
