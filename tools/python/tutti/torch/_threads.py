"""Background threads, and polling with a deadline."""

import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

Task = Callable[[], None]

# The inboxes of the threads that have nothing to do, and of the others.
_idle: list[SimpleQueue[Task]] = []
_busy: set[SimpleQueue[Task]] = set()
os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_busy.clear)


def spawn(task: Task) -> None:
    """Runs `task` at once on an idle thread, or on a new one. The task must not raise.

    Unlike those of ThreadPoolExecutor, the threads are daemons. The interpreter would otherwise
    wait for a blocked task before it runs the exit handler that ends the task.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="tutti", daemon=True).start()
    _busy.add(inbox)
    inbox.put(task)


def wait_for_tasks(timeout: float) -> None:
    poll(lambda: not _busy, timeout)


def _serve(inbox: SimpleQueue[Task]) -> None:
    while True:
        inbox.get()()
        _busy.remove(inbox)
        _idle.append(inbox)


def poll(condition: Callable[[], bool], timeout: float) -> bool:
    """Returns whether `condition` comes true within `timeout` seconds."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited >= timeout:
            return False
        time.sleep(min(waited / 8, 0.05))
    return True
