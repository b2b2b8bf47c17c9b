"""One process group on one rank: starts its calls, and handles its failure and shutdown.

An exception never lets different calls match. A collective with invalid arguments counts as a
skipped call on every communicator, so the group stays usable only if all ranks skip it. Any other
error aborts all communicators.
"""

import atexit
import os
import threading
import traceback
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tutti._native import EnvironmentError, UsageError
from tutti.torch._backend import cuda_messages
from tutti.torch._backend.arguments import Member, check_alike, check_rank, only
from tutti.torch._backend.call_queue import Job
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.communicators import Communicators
from tutti.torch._backend.messages import MessageWork, PendingMessages
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.work import Work
from tutti.torch._threads import poll, wait_for_tasks

# How many seconds `shutdown` gives the calls that are still pending, before it aborts them.
_GRACE_PERIOD = 1.0
_GPU_GRACE_PERIOD = 5.0  # A queued call may be behind other kernels.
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
            tensor = (call.outputs or call.inputs)[0]
            if call.blocks_host and not tensor.is_cpu:
                _check_not_capturing()
        except Exception:
            comms.skip_call(self._guarded)
            raise

        try:
            if opts.timeout > _NO_TIMEOUT:
                call = call._replace(run=partial(self._run_with_timeout, opts.timeout, call.run))
            if not tensor.is_cpu:
                return self._start_on_gpu(tensor.device, call, prepare, opts)
            if opts.asyncOp:
                job = comms.queue.submit(partial(self._guarded, call.run, comms.host))
                return Work(job, call.outputs)
            comms.queue.run(self._guarded, call.run, comms.host)
            return None
        except BaseException as error:
            self.abort(error)
            raise

    def barrier(self, timeout: timedelta, is_async: bool = False) -> Work:
        """Waits for all ranks, and first for the work that is now queued on this group's GPUs."""
        jobs = self._synchronize_gpus()

        def run(comm: TensorCommunicator) -> None:
            for job in jobs:
                job.wait(None)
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
            _check_not_capturing()
            if peer == self.member.rank:
                call = cuda_messages.transfer_to_self(self.comms.host, is_send, tensor)
            else:
                call = cuda_messages.channel_transfer(is_send, tensor)
            return self.comms.channel(tensor.device, is_send, peer).submit(call, self._guarded)
        except BaseException as error:
            # The next message would match the one that the peer has posted for this one.
            self.abort(error)
            raise

    def connect_gpu(self, device: torch.device) -> None:
        """Connects now, instead of at the first call on `device`."""
        gpu = self.comms.gpu(device)
        gpu.queue.run(self._guarded, gpu.run, Call(lambda comm: None, [], []))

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
            try:
                self._finish_calls()
            finally:
                self._failure = self._failure or "has been shut down"
                self.comms.close(_GRACE_PERIOD)

    def _finish_calls(self) -> None:
        def abort_unless_idle_within(seconds: float) -> None:
            def is_idle() -> bool:
                return self.comms.is_idle() and self._messages.is_idle()

            if not poll(is_idle, seconds):
                self.abort(EnvironmentError("it was shut down while calls were pending"))
                poll(is_idle, self.comms.timeout)

        abort_unless_idle_within(_GRACE_PERIOD)
        if self._failure is None:
            jobs = self._synchronize_gpus()
            abort_unless_idle_within(_GPU_GRACE_PERIOD)
            for job in jobs:
                job.wait(0)

    def _synchronize_gpus(self) -> list[Job]:
        return [gpu.submit_synchronize(self._guarded) for gpu in list(self.comms.gpus.values())]

    def _start_on_gpu(
        self, device: torch.device, call: Call, prepare: Callable[..., Call], opts: Any
    ) -> Work | None:
        gpu = self.comms.gpu(device)
        sizes = [tensor.numel() * tensor.element_size() for tensor in call.outputs + call.inputs]
        signature = prepare, getattr(opts, "rootRank", None), *sizes
        if opts.asyncOp:
            return gpu.submit(call, self._guarded, signature)
        gpu.queue.run(self._guarded, gpu.run, call, signature)
        return None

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
        comm.native.set_timeout(timeout.total_seconds(), self.comms.timeout)
        run(comm)
        comm.native.set_timeout(self.comms.timeout, self.comms.timeout)


def _check_not_capturing() -> None:
    if torch.cuda.is_current_stream_capturing():
        raise UsageError("a CUDA graph cannot capture this call, because the host runs it")


_open_groups: list[Group] = []
os.register_at_fork(after_in_child=_open_groups.clear)


@atexit.register
def _shut_down_open_groups() -> None:
    """No background thread may be inside tutti or PyTorch when the interpreter ends."""
    for group in reversed(_open_groups[:]):
        try:
            group.shutdown()
        except Exception:
            traceback.print_exc()
    wait_for_tasks(timeout=5)
