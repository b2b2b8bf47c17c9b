"""Runs the calls on a communicator one at a time, in the order in which they were made."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from tutti.torch._threads import Task, spawn


class CallQueue:
    """A queue of jobs that any thread may run.

    A background thread runs the jobs, so that they progress while Python computes. But handing a
    job to a thread takes longer than a small collective. So a thread that would only wait for a job
    runs it instead, after those before it.
    """

    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._running = threading.Lock()  # Held by the thread that runs jobs.
        self._has_thread = threading.Lock()  # Held from the start of `_drain` to its end.

    def is_idle(self) -> bool:
        return not self._jobs and not self._running.locked()

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        """Calls `function` on this thread, after the queued jobs."""
        with self._running:
            while self._jobs:
                self._jobs.popleft().run()
            function(*arguments)

    def submit(self, task: Task, *, run_if_idle: bool = False) -> Job:
        """Queues `task`. With `run_if_idle`, this thread runs it if no other job is before it."""
        job = Job(self, task)
        run_now = run_if_idle and self.is_idle()
        self._jobs.append(job)
        if run_now:
            self.try_run_until(job)
        if self._jobs and self._has_thread.acquire(blocking=False):
            spawn(self._drain)
        return job

    def try_run_until(self, job: Job) -> None:
        """Runs the jobs up to `job` on this thread, unless another thread is running jobs."""
        if self._running.acquire(blocking=False):
            try:
                while not job.is_done:
                    self._jobs.popleft().run()
            finally:
                self._running.release()

    def _drain(self) -> None:
        while True:
            with self._running:
                while self._jobs:
                    self._jobs.popleft().run()
            self._has_thread.release()
            # A job that came just before the release has started no thread of its own.
            if not self._jobs or not self._has_thread.acquire(blocking=False):
                return


class Job:
    """A task in a CallQueue. Implements `work.Operation`."""

    def __init__(self, queue: CallQueue, task: Task) -> None:
        self.is_done = False
        self._queue = queue
        self._task: Task | None = task
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()  # Much cheaper than a threading.Event.
        self._unfinished.acquire()

    def run(self) -> None:
        task, self._task = self._task, None  # The task's tensors may be freed once it has run.
        assert task is not None
        try:
            task()
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):
                raise
        finally:
            self.is_done = True
            self._unfinished.release()

    def wait(self, timeout: float | None) -> bool:
        if timeout is None and not self.is_done:
            self._queue.try_run_until(self)
        if not self.is_done:
            if not self._unfinished.acquire(timeout=-1 if timeout is None else timeout):
                return False
            self._unfinished.release()
        if self._error is not None:
            raise self._error
        return True
