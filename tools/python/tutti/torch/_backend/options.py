"""The options of a process group."""

from dataclasses import asdict, dataclass

from tutti import _c10d


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """The `pg_options` of the backend "tutti". Each field is as in C++'s CommunicatorOptions."""

    accumulate_in_f32: bool = False
    batch_invariant: bool = False
    max_blocks: int = 32
    staging_bytes: int | None = None
    host_id: int = 0


def native_options(options: BackendOptions, timeout: float, gpu: int | None) -> _c10d.Options:
    return _c10d.Options(timeout=timeout, gpu=gpu, **asdict(options))
