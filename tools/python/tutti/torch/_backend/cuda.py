"""Runs calls on CUDA tensors, with the stream semantics of PyTorch's NCCL backend.

A blocking call is queued on the current stream. An asynchronous one is queued on a side stream that
first waits for the current one, and `Work.wait` makes the then-current stream wait for it.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch.futures import Future

from tutti.torch._backend.call_queue import CallQueue, Job
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.work import Tensors, Work
from tutti.torch._threads import Task, poll

_MAX_SIGNATURES = 4096


@contextmanager
def _using(stream: torch.cuda.Stream) -> Iterator[None]:
    # A new thread's device is 0. Alone, the stream's context would create a CUDA context there.
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield


class CudaCommunicator:
    """A communicator on one GPU, which connects at its first call.

    A call's *signature* is any value that determines its schedule. The first call with a signature
    may have to load that schedule, and so may block the host until the peers arrive.
    """

    def __init__(self, device: torch.device, connect: Callable[[], TensorCommunicator]) -> None:
        self.device = device
        self.queue = CallQueue()
        self._connect = connect
        self._comm: TensorCommunicator | None = None
        self._side_stream = torch.cuda.Stream(device)
        self._last_stream = self._side_stream  # Its call runs after those on all other streams.
        self._signatures: set[Hashable] = set()

    def run(self, call: Call, signature: Hashable = None) -> None:
        """Queues `call` on the current stream. It must be the call's turn in the CallQueue."""
        with torch.cuda.device(self.device):
            if self._comm is None:
                self._comm = self._connect()
            self._last_stream = torch.cuda.current_stream(self.device)
            self._comm.native.use_stream(self._last_stream.cuda_stream)
            call.run(self._comm)
        if len(self._signatures) == _MAX_SIGNATURES:
            self._signatures.clear()
        self._signatures.add(signature)

    def submit(
        self, call: Call, guarded: Callable[[Task], None], signature: Hashable = None
    ) -> Work:
        """Starts `call` asynchronously. `guarded` runs a task, and handles its failure."""
        stream = self._side_stream
        current = torch.cuda.current_stream(self.device)
        for tensor in call.outputs + call.inputs:
            if tensor.is_sparse:
                # Its result is newly allocated, and so must belong to the caller's stream.
                stream = current
            else:
                tensor.record_stream(self._side_stream)
        ready, done = current.record_event(), torch.cuda.Event()

        def task() -> None:
            with _using(stream):
                stream.wait_event(ready)
                self.run(call, signature)
                done.record(stream)

        is_only_queued = signature in self._signatures and not call.blocks_host
        run_here = is_only_queued or torch.cuda.is_current_stream_capturing()
        job = self.queue.submit(partial(guarded, task), run_if_idle=run_here)
        return CudaWork(job, call.outputs, stream, done)

    def submit_synchronize(self, guarded: Callable[[Task], None]) -> Job:
        """Returns a job that waits for the current stream and for all calls so far.

        It raises if one of those calls has failed on the GPU.
        """
        ready = torch.cuda.current_stream(self.device).record_event()

        def task() -> None:
            self._side_stream.wait_event(ready)
            self._side_stream.wait_event(self._last_stream.record_event())
            with _using(self._side_stream):
                self.run(Call(lambda comm: comm.native.synchronize(), [], []))

        return self.queue.submit(partial(guarded, task))

    def skip_call(self) -> None:
        self.run(Call(lambda comm: comm.native.skip_call(), [], []))


class CudaWork(Work):
    """The handle of a call on a stream. Its Job ends when the call is queued there."""

    def __init__(
        self, job: Job, outputs: Tensors, stream: torch.cuda.Stream, done: torch.cuda.Event
    ) -> None:
        super().__init__(job, outputs)
        self._stream = stream
        self._done = done

    def _wait(self, timeout: float | None) -> bool:
        # As with NCCL, only a wait with a timeout blocks the host until the GPU is done.
        if not self._operation.wait(timeout) or not (
            timeout is None or poll(self._done.query, timeout)
        ):
            return False
        torch.cuda.current_stream(self._stream.device).wait_event(self._done)
        return True

    def is_completed(self) -> bool:
        return super().is_completed() and self._done.query()

    def _new_future(self) -> Future[Tensors]:
        return Future(devices=[self._stream.device])

    def _set_result(self, future: Future[Tensors]) -> None:
        # The future records an event on the current stream, for which its users then wait.
        with _using(self._stream):
            future.set_result(self._outputs)
