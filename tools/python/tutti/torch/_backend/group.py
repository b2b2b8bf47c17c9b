"""One process group on one rank: starts its calls, and handles its failure and shutdown.

An exception never lets different calls match. A collective with invalid arguments counts as a
skipped call on every communicator, so the group stays usable only if all ranks skip it. Any other
error aborts all communicators.
"""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tutti._native import EnvironmentError, Error, UsageError
from tutti.torch._backend import cuda_messages
from tutti.torch._backend.arguments import Member, check_alike, check_rank, only
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.messages import MessageWork, PendingMessages
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.work import Work
from tutti.torch._threads import poll

# How many seconds `shutdown` gives the calls that are still pending, before it aborts them.
_GRACE_PERIOD = 1.0
_NO_TIMEOUT = timedelta(0)


class Group:
    def __init__(self, comms: Communicators) -> None:
        self.comms = comms
        self.member = Member(comms.host.rank, comms.host.ranks)
        self.collective_count = 0
        self._messages = PendingMessages(comms.host.native)
        self._failure: str | None = None
        self._shutdown_lock = threading.Lock()
        _open_groups.append(self)

    def collective(self, prepare: Callable[..., Call], opts: Any, *arguments: Any) -> Work | None:
        """Makes the call that `prepare` returns. The result is None if it is a blocking call."""
        comms = self.comms
        self.collective_count += 1
        try:
            call = prepare(self.member, opts, *arguments)
        except Exception:
            comms.queue.submit(partial(self._guarded, comms.skip_call))
            raise
        if opts.timeout > _NO_TIMEOUT:
            call = call._replace(run=partial(self._run_with_timeout, opts.timeout, call.run))

        tensor = (call.outputs or call.inputs)[0]
        if tensor.is_cpu:
            if opts.asyncOp:
                job = comms.queue.submit(partial(self._guarded, call.run, comms.host))
                return Work(job, call.outputs)
            comms.queue.run(self._guarded, call.run, comms.host)
        else:
            gpu = comms.gpu(tensor.device)
            if opts.asyncOp:
                return gpu.submit(call, self._guarded)
            comms.queue.run(self._guarded, gpu.run, call, torch.cuda.current_stream(gpu.device))
        return None

    def barrier(self, timeout: timedelta, is_async: bool = False) -> Work:
        """Waits for all ranks, and first for the work that is now queued on this group's GPUs."""
        gpus = list(self.comms.gpus.values())
        events = [torch.cuda.current_stream(gpu.device).record_event() for gpu in gpus]

        def run(comm: TensorCommunicator) -> None:
            for gpu, event in zip(gpus, events, strict=True):
                gpu.synchronize(event)
            comm.native.barrier()

        timed = partial(self._run_with_timeout, timeout, run) if timeout > _NO_TIMEOUT else run
        task = partial(self._guarded, timed, self.comms.host)
        return Work(self.comms.queue.submit(task, run_if_idle=not is_async), [])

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
            call = cuda_messages.transfer_to_self(self.comms.host, is_send, tensor)
        else:
            call = cuda_messages.channel_transfer(is_send, tensor)
        return self.comms.channel(tensor.device, is_send, peer).submit(call, self._guarded)

    def connect_gpu(self, device: torch.device) -> None:
        """Connects now, instead of at the first call on `device`."""
        gpu = self.comms.gpu(device)
        gpu.queue.run(self._guarded, gpu.run, Call(lambda comm: None, [], []), gpu.side_stream)

    def abort(self, cause: BaseException | None = None) -> None:
        """Fails the group, and ends the calls in progress. Any thread may call this."""
        self._failure = self._failure or (f"has failed: {cause}" if cause else "has been aborted")
        self.comms.abort()

    def shutdown(self) -> None:
        """Raises the error of a call on a GPU that has failed unnoticed."""
        with self._shutdown_lock:
            if self not in _open_groups:
                return
            _open_groups.remove(self)
            if not poll(self._is_idle, _GRACE_PERIOD):
                self.abort(EnvironmentError("it was shut down while calls were pending"))
                poll(self._is_idle, self.comms.timeout)
            gpus = [] if self._failure else list(self.comms.gpus.values())
            self._failure = self._failure or "has been shut down"
            try:
                for gpu in gpus:
                    gpu.synchronize(torch.cuda.current_stream(gpu.device).record_event())
            finally:
                self.comms.close(_GRACE_PERIOD)

    def _is_idle(self) -> bool:
        return self.comms.is_idle() and self._messages.is_idle()

    def _require_usable(self) -> None:
        if self._failure is not None:
            raise EnvironmentError(f"the process group {self._failure}")

    def _guarded(self, function: Callable[..., None], *arguments: object) -> None:
        self._require_usable()
        try:
            function(*arguments)
        except BaseException as error:
            self.abort(error)
            raise

    def _run_with_timeout(
        self,
        timeout: timedelta,
        run: Callable[[TensorCommunicator], None],
        comm: TensorCommunicator,
    ) -> None:
        comm.native.set_timeout(timeout.total_seconds())
        run(comm)
        comm.native.set_timeout(self.comms.timeout)


_open_groups: list[Group] = []
os.register_at_fork(after_in_child=_open_groups.clear)


@atexit.register
def _shut_down_open_groups() -> None:
    """No background thread may be inside tutti when the interpreter ends."""
    for group in reversed(_open_groups[:]):
        with suppress(Error):
            group.shutdown()
