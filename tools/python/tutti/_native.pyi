"""Type stubs for the extension module that module.cpp defines."""

from collections.abc import Callable, Sequence

class Error(RuntimeError):
    """The base class of tutti's exceptions."""

class ProgramError(Error):
    """A schedule is wrong."""

class UsageError(Error):
    """An argument is invalid, or a file cannot be read."""

class EnvironmentError(Error):
    """The environment failed: no GPU, a lost peer, a timeout."""

class InternalError(Error):
    """A bug in tutti."""

class Layout:
    """How a tensor is distributed over a mesh of ranks: `Layout("4x4", "2x2", "R,S(0)")`."""

    def __init__(self, shape: str, mesh: str, placements: str) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def placements(self) -> str: ...
    def local_shape(self, rank: int) -> tuple[int, ...]: ...
    def ranges(self, rank: int, dim: int) -> list[tuple[int, int]]:
        """Returns the indices of `dim` that a rank holds, as (start, stop) pairs."""

class Reshard:
    def __init__(self, source: Layout, target: Layout, /) -> None: ...
    @staticmethod
    def sliced(source: Layout, slice: str, /) -> Reshard: ...
    @staticmethod
    def reshaped(source: Layout, target: Layout, /) -> Reshard: ...
    @property
    def source(self) -> Layout: ...
    @property
    def target(self) -> Layout: ...
    @property
    def reduces(self) -> bool: ...
    @property
    def picks(self) -> list[tuple[int, int, int]]:
        """The (start, count, step) that the slice takes from each dimension of the source."""

def prefer_huge_pages(array: object, /) -> None: ...

class Plan:
    """A verified schedule, bound to a communicator."""

    @property
    def collective(self) -> str: ...

class Handle:
    @staticmethod
    def join(
        rank: int,
        ranks: int,
        allgather: Callable[[bytes], bytes],
        backend: str,
        timeout: float,
        gpus: Sequence[int],
        accumulate_in_f32: bool,
        /,
    ) -> Handle: ...
    def close(self) -> None: ...
    def describe(self) -> tuple[int, int, str]: ...
    def split(self, color: int, key: int, /) -> Handle: ...
    def barrier(self) -> None: ...
    def synchronize(self) -> None: ...
    def use_stream(self, stream: int, /) -> None: ...
    def load(self, path: str, in_place: bool | None) -> Plan: ...
    def load_folder(self, path: str, /) -> list[Plan]: ...
    def load_reshard(self, reshard: Reshard, /) -> Plan: ...
    def call(
        self, collective: str, input: object, output: object, op: str | None, root: int
    ) -> None: ...
    def run(
        self,
        plan: Plan,
        input: object,
        output: object,
        op: str | None,
        part_count: int | None,
        only_moves: bool,
    ) -> None: ...
