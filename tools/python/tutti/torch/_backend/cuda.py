"""Runs calls on CUDA tensors, with the stream semantics of PyTorch's NCCL backend.

A blocking call is queued on the current stream. An asynchronous one is queued on a side stream that
first waits for the current one, and `Work.wait` makes the then-current stream wait for it.
"""

from collections.abc import Callable

import torch
from torch.futures import Future

from tutti.torch._backend.call_queue import CallQueue, Job
from tutti.torch._backend.collectives import Call
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.work import Tensors, Work
from tutti.torch._threads import Task, poll


class CudaCommunicator:
    """A communicator on one GPU, which connects at its first call."""

    def __init__(
        self, device: torch.device, queue: CallQueue, connect: Callable[[], TensorCommunicator]
    ) -> None:
        self.device = device
        self.side_stream = torch.cuda.Stream(device)
        self.comm: TensorCommunicator | None = None
        self.queue = queue
        self._connect = connect
        self._last_stream = self.side_stream  # Its call runs after those on all other streams.

    def run(self, call: Call, stream: torch.cuda.Stream) -> None:
        """Queues `call` on `stream`. It must be the call's turn in the CallQueue."""
        with torch.cuda.stream(stream):
            if self.comm is None:
                self.comm = self._connect()
            self.comm.native.use_stream(stream.cuda_stream)
            self._last_stream = stream
            call.run(self.comm)

    def submit(self, call: Call, guarded: Callable[[Task], None]) -> Work:
        """Starts `call` asynchronously. `guarded` runs a task, and handles its failure."""
        stream = self.side_stream
        current = torch.cuda.current_stream(self.device)
        for tensor in call.outputs + call.inputs:
            if tensor.is_sparse:
                # Its result is newly allocated, and so must belong to the caller's stream.
                stream = current
            else:
                tensor.record_stream(self.side_stream)
        ready, done = current.record_event(), torch.cuda.Event()

        def task() -> None:
            stream.wait_event(ready)
            self.run(call, stream)
            done.record(stream)

        is_only_queued = self.comm is not None and not call.blocks_host
        job = self.queue.submit(lambda: guarded(task), run_if_idle=is_only_queued)
        return CudaWork(job, call.outputs, stream, done)

    def synchronize(self, event: torch.cuda.Event) -> None:
        """Waits for `event` and for all queued calls. Raises if one of those has failed."""
        if self.comm is not None:
            self.side_stream.wait_event(event)
            self.side_stream.wait_event(self._last_stream.record_event())
            self.run(Call(lambda comm: comm.native.synchronize(), [], []), self.side_stream)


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
        with torch.cuda.stream(self._stream):
            future.set_result(self._outputs)
