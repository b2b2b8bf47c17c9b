from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from tutti._native import Handle, Layout, Plan, Reshard

Op = Literal["sum", "prod", "min", "max", "avg"]


class Array(Protocol):
    """Anything contiguous that DLPack can share, such as a NumPy array or a torch tensor."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class Communicator:
    """One rank's handle on a group of ranks, for one thread at a time.

    All ranks must make the same calls in the same order. A call works on the arrays' own memory,
    and releases the GIL. On a GPU it returns once it is queued. None stands for an array that
    this rank does not have.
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
    ) -> Communicator:
        """Joins processes from any launcher, which must be on one host unless they use GPUs.

        `allgather` gives every rank's bytes in order, and is used only during this call. `timeout`
        is the seconds that a rank may wait with no progress. `gpu` is by default the current one.
        `stream` is asked at each call for the address of the CUDA stream to queue it on.
        """
        gpus = [] if gpu is None else [gpu]
        handle = Handle.join(
            rank, ranks, lambda own: b"".join(allgather(own)), backend, timeout, gpus
        )
        return Communicator(handle, stream)

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Communicator: rank {self.rank} of {self.ranks} on {self.backend}>"

    def close(self) -> None:
        """Leaves the group now, and not when this is collected."""
        self._handle.close()

    def split(self, colour: int, key: int = 0) -> Communicator:
        """A communicator of the ranks that pass this colour, in the order of their keys."""
        return Communicator(self._on_stream().split(colour, key), self._stream)

    def barrier(self) -> None:
        self._on_stream().barrier()

    def synchronize(self) -> None:
        """On a GPU, waits for the stream, and raises what went wrong there."""
        self._on_stream().synchronize()

    def allreduce(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> None:
        """With no output, it works in place."""
        self._on_stream().call("allreduce", input, input if output is None else output, op, 0)

    def broadcast(self, data: Array, *, root: int) -> None:
        self._on_stream().call("broadcast", data, data, None, root)

    def reduce(self, input: Array, output: Array | None, *, root: int, op: Op = "sum") -> None:
        self._on_stream().call("reduce", input, output, op, root)

    def allgather(self, input: Array, output: Array) -> None:
        self._on_stream().call("allgather", input, output, None, 0)

    def reducescatter(self, input: Array, output: Array, *, op: Op = "sum") -> None:
        self._on_stream().call("reducescatter", input, output, op, 0)

    def alltoall(self, input: Array, output: Array) -> None:
        self._on_stream().call("alltoall", input, output, None, 0)

    def gather(self, input: Array, output: Array | None, *, root: int) -> None:
        self._on_stream().call("gather", input, output, None, root)

    def scatter(self, input: Array | None, output: Array, *, root: int) -> None:
        self._on_stream().call("scatter", input, output, None, root)

    def reshard(
        self, source: Layout, target: Layout, input: Array | None, output: Array | None
    ) -> None:
        """The arrays are this rank's local tensors. The plans that were used last are kept."""
        self._reshard(Reshard(source, target), input, output)

    def load(self, path: str | os.PathLike[str], *, in_place: bool | None = None) -> Plan:
        """Reads and verifies a schedule. From now on, the collectives choose it where it fits.

        By default the plan is in place if the schedule allows that.
        """
        return self._on_stream().load(os.fspath(path), in_place)

    def load_folder(self, path: str | os.PathLike[str]) -> list[Plan]:
        """Loads each schedule there that is for this many ranks, as `tutti tune` writes them."""
        return self._on_stream().load_folder(os.fspath(path))

    def run(
        self,
        plan: Plan,
        input: Array | None,
        output: Array | None,
        *,
        op: Op | None = None,
        part_count: int | None = None,
    ) -> None:
        """`op` is by default a sum, or a reshard's own.

        Only a rank with neither input nor output needs `part_count`, the elements in each part. It
        passes an empty input, for the type.
        """
        self._on_stream().run(plan, input, output, op, part_count, only_moves=False)

    def _reshard(self, reshard: Reshard, input: Array | None, output: Array | None) -> None:
        handle = self._on_stream()
        handle.run(handle.load_reshard(reshard), input, output, None, None, not reshard.reduces)

    def _on_stream(self) -> Handle:
        if self._stream is not None:
            self._handle.use_stream(self._stream())
        return self._handle
