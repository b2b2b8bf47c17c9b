"""The handles that PyTorch gets for asynchronous calls."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Protocol

import torch
import torch.distributed as dist
from torch.futures import Future

from tutti._native import EnvironmentError, UsageError
from tutti.torch._threads import spawn

Tensors = list[torch.Tensor]

_future_lock = threading.Lock()


class Operation(Protocol):
    def wait(self, timeout: float | None, /) -> bool:
        """Returns whether the operation ends within `timeout` seconds. Raises if it has failed."""


def has_ended(operation: Operation) -> bool:
    """Returns whether the operation has succeeded or failed."""
    try:
        return operation.wait(0)
    except Exception:
        return True


class Work(dist.Work):
    """The handle of an operation that the host waits for."""

    def __init__(self, operation: Operation, outputs: Tensors) -> None:
        super().__init__()
        self._operation = operation
        self._outputs = outputs
        self._future: Future[Tensors] | None = None
        self._promise: Future[Tensors] | None = None  # Completes `_future`. Its setter takes it.

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else None  # Zero means no limit.
        if not self._wait(seconds):
            raise EnvironmentError(f"timed out after {seconds:g} s in Work.wait")
        if self._future is not None:
            # The caller may read the future's value next.
            self._complete_future()
            self._future.wait()
        return True

    def block_current_stream(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return has_ended(self._operation)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        try:
            self._operation.wait(0)
        except Exception as error:
            return error
        return None

    def result(self) -> Tensors:
        return self._outputs

    def get_future(self) -> Future[Tensors]:
        with _future_lock:
            if self._future is not None:
                return self._future
            self._promise = self._new_future()
            # Older versions of PyTorch store an exception as a future's value, which crashes DDP.
            # An exception in a callback becomes a real error.
            self._future = self._promise.then(lambda promise: promise.value())
        if has_ended(self._operation):
            self._complete_future()
        else:
            # Each future has its own thread, because a callback may wait for a later call.
            spawn(self._complete_future)
        return self._future

    def source_rank(self) -> int:
        raise UsageError("only a receive has a source rank")

    def _source_rank(self) -> int:
        return self.source_rank()

    def _wait(self, timeout: float | None) -> bool:
        return self._operation.wait(timeout)

    def _new_future(self) -> Future[Tensors]:
        return Future()

    def _set_result(self, future: Future[Tensors]) -> None:
        future.set_result(self._outputs)

    def _complete_future(self) -> None:
        with suppress(Exception):
            self._operation.wait(None)
        with _future_lock:
            promise, self._promise = self._promise, None
        if promise is not None:
            try:
                self._operation.wait(None)
                self._set_result(promise)
            except Exception as error:
                promise.set_exception(error)  # type: ignore[arg-type]


class AllOf:
    """The operations of several Works as one."""

    def __init__(self, works: Sequence[Work]) -> None:
        self._works = works

    def wait(self, timeout: float | None, /) -> bool:
        return all(work._wait(timeout) for work in self._works)
