"""The public Communicator class, which wraps the native handle."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Concatenate, Literal, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from tutti._arrays import resolve, resolve_pair, write_back
from tutti._native import Error, Handle, Layout, Plan, Reshard
from tutti._schedule import Schedule, to_source

Op = Literal["sum", "prod", "min", "max", "avg", "band", "bor", "bxor"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Array(Protocol):
    """A contiguous array that supports DLPack, such as a NumPy array or a torch tensor."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class P2pOp(NamedTuple):
    """One send or receive of `Communicator.group`. Make one with `send` or `recv`."""

    is_send: bool
    data: Array
    peer: int

    @staticmethod
    def send(data: Array, to: int) -> P2pOp:
        return P2pOp(True, data, to)

    @staticmethod
    def recv(data: Array, source: int) -> P2pOp:
        return P2pOp(False, data, source)


class AlgorithmChoice(NamedTuple):
    """Which schedule a collective call runs, and why. `schedule` is a file or a name."""

    schedule: str
    is_built_in: bool
    reason: str


def _collective(
    method: Callable[Concatenate[Communicator, _Parameters], _Result],
) -> Callable[Concatenate[Communicator, _Parameters], _Result]:
    """Makes a call that raises keep its place in the rank's sequence of collective calls."""

    @wraps(method)
    def guarded(
        self: Communicator, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        try:
            return method(self, *args, **kwargs)
        except Exception:
            self._skip_call()
            raise

    return guarded


class Communicator:
    """One rank's handle on a group of ranks. One thread may use it at a time, except to `abort`.

    All ranks must make the same collective calls in the same order. A call works on the arrays' own
    memory, and releases the GIL. On a GPU, a call returns as soon as it is queued. Pass None for an
    array that this rank does not have.

    A collective call that raises still counts as a call. So the communicator stays usable only if
    all ranks raise.
    """

    def __init__(self, handle: Handle, stream: Callable[[], int] | None = None) -> None:
        """Private: use `from_allgather` or `tutti.torch.communicator`."""
        self._handle = handle
        self._stream = stream
        self.rank, self.ranks, self.backend = handle.describe()

    @staticmethod
    def from_allgather(
        rank: int,
        ranks: int,
        allgather: Callable[[bytes], Sequence[bytes]],
        *,
        backend: Literal["cpu", "cuda", "nccl"] = "cpu",
        timeout: float = 60,
        gpu: int | None = None,
        stream: Callable[[], int] | None = None,
        accumulate_in_f32: bool = False,
        batch_invariant: bool = False,
        max_blocks: int = 32,
        host_id: int = 0,
    ) -> Communicator:
        """Connects processes from any launcher. They must be on one host unless they use GPUs.

        `allgather` takes this rank's bytes and returns every rank's, in rank order. It is used only
        during this call. `timeout` is how many seconds a rank may wait with no progress. `gpu`
        defaults to the current device. `stream` is called before each operation, and returns the
        address of the CUDA stream to queue that operation on. With `accumulate_in_f32`, each
        operation of a plan reduces 8-bit and 16-bit floats in float32, and rounds once. With
        `batch_invariant`, reductions combine the ranks in one order, whatever the size of the call.
        `max_blocks` limits the thread blocks of a call on a GPU. Processes count as being on one
        host only if they pass the same `host_id`.
        """
        gpus = [] if gpu is None else [gpu]
        handle = Handle.join(
            rank,
            ranks,
            lambda own: b"".join(allgather(own)),
            backend,
            timeout,
            gpus,
            accumulate_in_f32,
            batch_invariant,
            max_blocks,
            host_id,
        )
        return Communicator(handle, stream)

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.ranks} on {self.backend}>"

    def close(self) -> None:
        """Leaves the group now, instead of when this object is garbage-collected."""
        self._handle.close()

    def abort(self) -> None:
        """Makes the communicator fail, which ends the calls in progress. Any thread may call it."""
        self._handle.abort()

    @overload
    def split(self, /, color: int, key: int = 0) -> Communicator: ...
    @overload
    def split(self, /, *, colour: int, key: int = 0) -> Communicator: ...
    @_collective
    def split(
        self, color: int | None = None, key: int = 0, *, colour: int | None = None
    ) -> Communicator:
        """Returns a communicator of the ranks that pass the same `color`, ordered by `key`.

        `colour` is an alias for `color`, from release 0.1.
        """
        if color is None:
            color = colour
        elif colour is not None:
            raise TypeError("split() got both 'color' and its alias 'colour'")
        if color is None:
            raise TypeError("split() missing required argument 'color'")
        return Communicator(self._on_stream().split(color, key), self._stream)

    @_collective
    def barrier(self) -> None:
        """Waits until every rank has called `barrier`."""
        self._on_stream().barrier()

    def synchronize(self) -> None:
        """On a GPU, waits for the stream, and raises any error from the queued calls."""
        self._on_stream().synchronize()

    @_collective
    def allreduce(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> None:
        """Reduces `input` over all ranks into `output`, or in place if `output` is None."""
        self._call("allreduce", input, input if output is None else output, op, 0)

    @_collective
    def broadcast(self, data: Array, *, root: int) -> None:
        """Copies the root's `data` into `data` on every other rank."""
        self._call("broadcast", data, data, None, root)

    @_collective
    def reduce(self, input: Array, output: Array | None, *, root: int, op: Op = "sum") -> None:
        """Reduces `input` over all ranks into the root's `output`."""
        self._call("reduce", input, output, op, root)

    @_collective
    def allgather(self, input: Array, output: Array) -> None:
        """Concatenates all ranks' `input`, in rank order, into every rank's `output`."""
        self._call("allgather", input, output, None, 0)

    @_collective
    def reducescatter(self, input: Array, output: Array, *, op: Op = "sum") -> None:
        """Reduces `input` over all ranks, and gives rank i the i-th equal part of the result."""
        self._call("reducescatter", input, output, op, 0)

    @_collective
    def alltoall(self, input: Array, output: Array) -> None:
        """Sends part j of rank i's `input` to part i of rank j's `output`."""
        self._call("alltoall", input, output, None, 0)

    @_collective
    def gather(self, input: Array, output: Array | None, *, root: int) -> None:
        """Concatenates all ranks' `input`, in rank order, into the root's `output`."""
        self._call("gather", input, output, None, root)

    @_collective
    def scatter(self, input: Array | None, output: Array, *, root: int) -> None:
        """Sends the i-th equal part of the root's `input` to rank i's `output`."""
        self._call("scatter", input, output, None, root)

    @_collective
    def alltoallv(
        self,
        input: Array,
        send_counts: Sequence[int],
        output: Array,
        recv_counts: Sequence[int],
        *,
        send_offsets: Sequence[int] = (),
        recv_offsets: Sequence[int] = (),
    ) -> None:
        """Sends `send_counts[j]` elements to rank j, and receives `recv_counts[j]` from it.

        The offsets are in elements. By default the segments are consecutive, in rank order.
        """
        source, target = resolve_pair(input, output)
        self._on_stream().alltoallv(
            source, send_counts, target, recv_counts, send_offsets, recv_offsets
        )
        write_back(target, output)

    @_collective
    def allgatherv(self, input: Array, output: Array, counts: Sequence[int]) -> None:
        """Like `allgather`, where the `input` of rank i has `counts[i]` elements."""
        source, target = resolve_pair(input, output)
        self._on_stream().allgatherv(source, target, counts)
        write_back(target, output)

    @_collective
    def reducescatterv(
        self, input: Array, counts: Sequence[int], output: Array, *, op: Op = "sum"
    ) -> None:
        """Like `reducescatter`, where the `output` of rank i has `counts[i]` elements."""
        source, target = resolve_pair(input, output)
        self._on_stream().reducescatterv(source, counts, target, op)
        write_back(target, output)

    def send(self, data: Array, to: int) -> None:
        """Sends a message. It may wait for the matching `recv`, so an exchange needs `group`."""
        self.group([P2pOp.send(data, to)])

    def recv(self, data: Array, source: int) -> None:
        """Receives the next message from `source`, which must have the same size and dtype."""
        self.group([P2pOp.recv(data, source)])

    def group(self, ops: Iterable[P2pOp]) -> None:
        """Runs sends and receives that progress together, and returns when all are complete.

        An invalid argument aborts the communicator, because the next message would otherwise match
        the one that the peer has posted for this one.
        """
        try:
            given = list(ops)
            plain = [P2pOp(is_send, resolve(data), peer) for is_send, data, peer in given]
            self._on_stream().group(plain)
        except Exception:
            self.abort()
            raise
        for (is_send, data, _), plain_op in zip(given, plain, strict=True):
            if not is_send:
                write_back(plain_op.data, data)

    def choice(
        self, collective: str, input: Array | None, output: Array | None = None, *, root: int = 0
    ) -> AlgorithmChoice:
        """Returns the schedule that the method `collective` would run for these arguments.

        It runs nothing, and other ranks need not call it.
        """
        if output is None and collective in ("allreduce", "broadcast"):
            output = input
        return AlgorithmChoice(*self._handle.choice(collective, *resolve_pair(input, output), root))

    @_collective
    def reshard(
        self, source: Layout, target: Layout, input: Array | None, output: Array | None
    ) -> None:
        """Moves a tensor from the layout `source` to the layout `target`.

        `input` and `output` are this rank's local tensors. Recently used plans are cached.
        """
        self._reshard(Reshard(source, target), input, output)

    @_collective
    def load(
        self, path: str | os.PathLike[str] | Schedule, *, in_place: bool | None = None
    ) -> Plan:
        """Loads a Schedule, or reads and verifies a file. Later calls use it whenever it matches.

        By default the plan is in place if the schedule allows that.
        """
        return self._on_stream().load(to_source(path), in_place)

    @_collective
    def load_folder(self, path: str | os.PathLike[str]) -> list[Plan]:
        """Loads every schedule for this rank count from a folder, such as `tutti tune` writes."""
        return self._on_stream().load_folder(os.fspath(path))

    @_collective
    def run(
        self,
        plan: Plan,
        input: Array | None,
        output: Array | None,
        *,
        op: Op | None = None,
        part_count: int | None = None,
    ) -> None:
        """Runs a loaded plan. `op` defaults to sum, or to a reshard's own operation.

        Only a rank with neither input nor output needs `part_count`, the number of elements in each
        part. Such a rank passes an empty `input`, which supplies the dtype.
        """
        source, target = resolve_pair(input, output)
        self._on_stream().run(plan, source, target, op, part_count, only_moves=False)
        write_back(target, output)

    def _call(
        self, collective: str, input: Array | None, output: Array | None, op: Op | None, root: int
    ) -> None:
        source, target = resolve_pair(input, output)
        self._on_stream().call(collective, source, target, op, root)
        write_back(target, output)

    def _reshard(self, reshard: Reshard, input: Array | None, output: Array | None) -> None:
        handle = self._on_stream()
        source, target = resolve_pair(input, output)
        handle.run(handle.load_reshard(reshard), source, target, None, None, not reshard.reduces)
        write_back(target, output)

    def _skip_call(self) -> None:
        with suppress(Error):  # The communicator has failed or is closed, so no call can follow.
            self._handle.skip_call()

    def _on_stream(self) -> Handle:
        """Returns the native handle, after pointing it at the caller's current CUDA stream."""
        if self._stream is not None:
            self._handle.use_stream(self._stream())
        return self._handle
