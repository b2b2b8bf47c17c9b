"""Type stubs for the extension module that c10d/module.cpp defines."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from tutti._native import TensorDesc, Topology, TransferSchedule

# An address, a number of elements, and the name of their type, such as "f32".
Buffer: TypeAlias = tuple[int, int, str]
# An address, the name of the elements' type, the shape, and the strides in elements.
LocalTensor: TypeAlias = tuple[int, str, Sequence[int], Sequence[int]]

def host_hash(host_id: int, /) -> int:
    """Returns a number that is equal in the processes that can share memory."""

def can_reduce(type: str, op: str, /) -> bool: ...

class Options:
    """CommunicatorOptions. The backend is cuda if there is a `gpu`, and cpu otherwise."""

    def __init__(
        self,
        timeout: float,
        gpu: int | None,
        max_blocks: int,
        staging_bytes: int | None,
        accumulate_in_f32: bool,
        batch_invariant: bool,
        host_id: int,
    ) -> None: ...

class Message:
    """A send or a receive for a Carrier. `buffer` is valid while this object lives."""

    @property
    def buffer(self) -> memoryview: ...
    def complete(self, error: str | None = None) -> None: ...

class Carrier(Protocol):
    """Carries messages by the rules of TaggedTransport. Any thread may call it."""

    def send(self, message: Message, peer: int, tag: int, /) -> None: ...
    def receive(self, message: Message, peer: int, tag: int, /) -> None: ...
    def probe(self, tag: int, /) -> int | None: ...

class Request:
    """An asynchronous send or receive. Destroying it waits for it."""

    @property
    def source(self) -> int: ...
    def test(self) -> bool: ...
    def wait(self) -> None: ...

class TransferPlan:
    @property
    def schedule(self) -> TransferSchedule: ...
    @property
    def staging_bytes(self) -> int: ...

class Communicator:
    """The C++ Communicator. One thread at a time may make its collective calls."""

    @staticmethod
    def from_allgather(
        rank: int, ranks: int, allgather: Callable[[bytes], bytes], options: Options, /
    ) -> Communicator: ...
    @staticmethod
    def from_carrier(
        rank: int, ranks: int, carrier: Carrier, options: Options, /
    ) -> Communicator: ...
    def call(
        self, collective: str, input: Buffer, output: Buffer, op: str, root: int, in_place: bool, /
    ) -> None: ...
    def has_schedule(
        self, collective: str, input: Buffer, output: Buffer, root: int, in_place: bool, /
    ) -> bool:
        """Returns whether such a call would run a loaded schedule, and not a built-in one."""

    def alltoallv(
        self,
        input: Buffer,
        send_counts: Sequence[int],
        output: Buffer,
        recv_counts: Sequence[int],
        /,
    ) -> None: ...
    def allgatherv(self, input: Buffer, output: Buffer, counts: Sequence[int], /) -> None: ...
    def reducescatterv(
        self, input: Buffer, counts: Sequence[int], output: Buffer, op: str, /
    ) -> None: ...
    def barrier(self) -> None: ...
    def skip_call(self) -> None: ...
    def transfer(self, is_send: bool, buffer: Buffer, peer: int, /) -> None:
        """Runs a blocking send or receive."""

    def post(self, is_send: bool, buffer: Buffer, peer: int | None, tag: int) -> Request:
        """Starts a send or a receive. Any thread may call this. A peer of None is any rank."""

    def plan_transfer(
        self,
        sources: Sequence[TensorDesc],
        targets: Sequence[TensorDesc],
        topology: Topology | None,
        allow_unused_sources: bool,
        staging_bytes: int | None,
        errors: Sequence[str],
    ) -> TransferPlan: ...
    def run_transfer(
        self,
        plan: TransferPlan,
        sources: Sequence[LocalTensor],
        targets: Sequence[LocalTensor],
        errors: Sequence[str],
        /,
    ) -> None: ...
    def use_stream(self, stream: int, /) -> None: ...
    def synchronize(self) -> None: ...
    def set_timeout(self, collectives: float, messages: float, /) -> None: ...
    def abort(self) -> None: ...
    def close(self) -> None: ...
