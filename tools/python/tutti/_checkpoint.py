"""Converts checkpoints between meshes and formats."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tutti import _native
from tutti._reports import Report, parse_report

_Path = str | os.PathLike[str]
Format = Literal["ranks", "file", "indexed", "dcp"]
MeshShape = str | int | Sequence[int]
Rules = Mapping[str, object] | _Path


@dataclass(frozen=True)
class RankTraffic:
    """The bytes that a rank would move, if it held its own part of the input and of the output."""

    sent_bytes: int
    received_bytes: int
    local_bytes: int


@dataclass(frozen=True)
class CheckpointReport(Report):
    """The result of `reshard_checkpoint`. Only `output_bytes` counts replicas."""

    format: Format
    tensors: int
    tensor_bytes: int
    output_bytes: int
    ranks: list[RankTraffic] = field(repr=False)
    warnings: list[str]


def reshard_checkpoint(
    input: _Path,
    output: _Path | None = None,
    *,
    mesh: MeshShape | None = None,
    rules: Rules | None = None,
    format: Format | None = None,
    from_mesh: MeshShape | None = None,
    from_rules: Rules | None = None,
    max_shard_size: int | str | None = None,
    assume_equal_replicas: bool = False,
    dry_run: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> CheckpointReport:
    """Converts a safetensors or PyTorch distributed checkpoint, as `tutti reshard-checkpoint` does.

    A mesh is a shape, such as 8 or (2, 4), or text in the command's notation. Rules map globs to
    placements, as text or as PyTorch's objects, or are the path of a JSON file that does.
    `progress` receives the bytes written and their total. If it raises, or on Ctrl-C, nothing is
    written. PyTorch is imported only for its own format.
    """
    fields = parse_report(
        _native.reshard_checkpoint(
            input,
            output,
            format,
            _to_sharding(from_mesh, from_rules, "from_"),
            _to_sharding(mesh, rules, ""),
            max_shard_size,
            assume_equal_replicas,
            dry_run,
            progress,
        )
    )
    for warning in fields["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return CheckpointReport(**{**fields, "ranks": [RankTraffic(**r) for r in fields["ranks"]]})


def _to_sharding(
    mesh: MeshShape | None, rules: Rules | None, prefix: str
) -> tuple[str, list[tuple[str, str]] | _Path] | None:
    if mesh is None:
        if rules is not None:
            raise _native.UsageError(f"error: {prefix}rules needs {prefix}mesh")
        return None
    text = str(mesh) if isinstance(mesh, str | int) else "x".join(map(str, mesh))
    if isinstance(rules, str | os.PathLike):
        return text, rules
    return text, [(glob, str(placements)) for glob, placements in (rules or {}).items()]
