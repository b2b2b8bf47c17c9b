"""Carries tutti's messages between hosts through PyTorch's gloo.

Gloo can neither test a message nor probe for one. It can only wait. So a background thread waits
for each message in flight, and one more always has a receive from any rank posted for control
messages.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store

from tutti._c10d import Message
from tutti.torch._threads import poll, spawn

_CONTROL_TAG = 3  # TaggedTransport::control_tag
_UNUSED_TAG = _CONTROL_TAG + 1
_MAX_CONTROL_BYTES = 1 << 16
# tutti enforces the timeout itself. One of gloo's would close all connections.
_NO_TIMEOUT = timedelta(days=3650)


class GlooCarrier:
    """Implements `_c10d.Carrier`."""

    def __init__(self, store: Store, rank: int, ranks: int, timeout: float) -> None:
        self._gloo: Any = dist.ProcessGroupGloo(store, rank, ranks, timedelta(seconds=timeout))
        self._rank = rank
        self._peers = [peer for peer in range(ranks) if peer != rank]
        self._tags_in_flight: dict[Message, int] = {}
        self._control_messages: deque[tuple[int, bytearray]] = deque()
        arguments = weakref.proxy(self._gloo), self._control_messages
        threading.Thread(target=_receive_control_messages, args=arguments, daemon=True).start()

    def send(self, message: Message, peer: int, tag: int, /) -> None:
        self._post(self._gloo.send, message, peer, tag)

    def receive(self, message: Message, peer: int, tag: int, /) -> None:
        if tag != _CONTROL_TAG:
            return self._post(self._gloo.recv, message, peer, tag)
        # tutti receives a control message only after `probe` has reported it.
        message.buffer[:] = self._control_messages.popleft()[1][: len(message.buffer)]
        message.complete()

    def probe(self, tag: int, /) -> int | None:
        return self._control_messages[0][0] if self._control_messages else None

    def close(self, grace_period: float) -> None:
        """Closes the connections, which ends the waits for messages on both sides."""
        # A control message in flight may tell a peer why this rank has failed.
        poll(lambda: _CONTROL_TAG not in list(self._tags_in_flight.values()), grace_period)
        # Gloo has no call for this, but a receive that times out closes all its connections. A
        # receive from a peer whose connection is already closed fails without that effect.
        never_sent = torch.empty(1, dtype=torch.uint8, device="cpu")
        for peer in self._peers:
            with suppress(RuntimeError):
                self._gloo.recv([never_sent], peer, _UNUSED_TAG).wait(timedelta(milliseconds=1))
        poll(lambda: not self._tags_in_flight, grace_period)
        del self._gloo

    def _post(self, start: Callable[..., Any], message: Message, peer: int, tag: int) -> None:
        def complete(error: RuntimeError | None) -> None:
            if error is None or tag == _CONTROL_TAG:  # A control message may be lost.
                message.complete()
            else:
                message.complete(
                    f"a peer is lost: the connection from rank {self._rank} to rank {peer} has "
                    f"failed\nnote: gloo says: {error}"
                )

        def wait() -> None:
            try:
                work.wait(_NO_TIMEOUT)
            except RuntimeError as error:
                complete(error)
            else:
                complete(None)
            del self._tags_in_flight[message]

        try:
            work = start([torch.frombuffer(message.buffer, dtype=torch.uint8)], peer, tag)
        except RuntimeError as error:
            return complete(error)
        self._tags_in_flight[message] = tag
        spawn(wait)


def _receive_control_messages(gloo: Any, inbox: deque[tuple[int, bytearray]]) -> None:
    # Nothing can cancel a receive from any rank, so this thread stays blocked after `close`. `gloo`
    # is a weak reference, so that at least the group's own threads end.
    with suppress(RuntimeError, ReferenceError):
        while True:
            data = bytearray(_MAX_CONTROL_BYTES)
            work = gloo.recv_anysource([torch.frombuffer(data, dtype=torch.uint8)], _CONTROL_TAG)
            work.wait(_NO_TIMEOUT)
            inbox.append((work._source_rank(), data))
