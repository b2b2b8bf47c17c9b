"""Synthesizes a schedule for a topology, and tunes a collective over a range of sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tutti import _native
from tutti._native import Topology
from tutti._programs import ProgramEntry, to_settings
from tutti._reports import Estimate, Protocol, Report, Target, parse_report
from tutti._schedule import Schedule, StrPath, to_topology


@dataclass(frozen=True)
class Synthesis(Estimate, Report):
    """The result of `synthesize`. `unlimited` is the estimate without an MSCCL target's limits."""

    method: str
    protocol: Protocol
    count_multiple: int
    unlimited: Estimate | None
    schedule: Schedule


@dataclass(frozen=True)
class TunedFile:
    """The schedule for one range of sizes. `last_bytes` is inclusive, or None for no limit."""

    file: str
    first_bytes: int
    last_bytes: int | None
    method: str
    instances: int
    protocol: Protocol
    count_multiple: int
    schedule: Schedule


@dataclass(frozen=True)
class LibraryTime:
    """The fastest schedule at one size among the programs, without the synthesized ones."""

    method: str
    instances: int
    protocol: Protocol
    time_us: float


@dataclass(frozen=True)
class TunedSize:
    """The prediction for the chosen schedule at one size."""

    bytes: int
    file: str
    time_us: float
    algbw: float
    library: LibraryTime | None


@dataclass(frozen=True)
class Tuning(Report):
    """The result of `tune`."""

    files: list[TunedFile]
    rows: list[TunedSize] = field(repr=False)
    _result: _native.TuningResult = field(repr=False, compare=False)

    def save(self, folder: StrPath) -> None:
        """Writes the schedules as `tutti tune` does, for `Communicator.load_folder`."""
        self._result.save(folder)


def synthesize(
    collective: str,
    topology: Topology | StrPath = "full:8",
    *,
    root: int | None = None,
    in_place: bool | None = None,
    bytes: int | str | None = None,
    instances: int | None = None,
    protocol: Protocol | None = None,
    target: Target | None = None,
    min_bytes: int | str | None = None,
    max_bytes: int | str | None = None,
    block_bandwidth: float | None = None,
) -> Synthesis:
    """Generates the fastest schedule for calls of `bytes`, or by default for bandwidth."""
    topology = to_topology(topology)
    options = _native.CompileOptions(None, instances, protocol, target, min_bytes, max_bytes)
    settings = to_settings({"root": root, "in_place": in_place})
    goal = _native.Goal(collective, settings, topology, options, block_bandwidth)
    verified, report = _native.synthesize(topology, goal, bytes)
    fields = parse_report(report)
    fields["unlimited"] = fields["unlimited"] and Estimate(**fields["unlimited"])
    return Synthesis(**fields, schedule=Schedule(verified, topology))


def tune(
    collective: str,
    topology: Topology | StrPath = "full:8",
    *,
    programs: Sequence[ProgramEntry[...]] = (),
    root: int | None = None,
    in_place: bool | None = None,
    instances: int | None = None,
    protocol: Protocol | None = None,
    target: Target | None = None,
    min_bytes: int | str | None = None,
    max_bytes: int | str | None = None,
    block_bandwidth: float | None = None,
) -> Tuning:
    """Chooses the schedule with the lowest predicted time for each size.

    The candidates are synthesized schedules, the built-in programs, and your own `programs`. Those
    get the tuning's `root` and `in_place`, if they have such parameters.
    """
    topology = to_topology(topology)
    options = _native.CompileOptions(None, instances, protocol, target, min_bytes, max_bytes)
    settings = to_settings({"root": root, "in_place": in_place})
    goal = _native.Goal(collective, settings, topology, options, block_bandwidth)
    offered = {"root": goal.root, "in_place": goal.in_place}
    recorded = []
    for entry in programs:
        if not isinstance(entry, ProgramEntry):
            raise TypeError(f"tune() takes functions marked with @tutti.dsl.program, not {entry!r}")
        values = {parameter.name: offered.get(parameter.name) for parameter in entry.parameters}
        recorded.append((entry.name, entry._record(topology, to_settings(values))))

    result = _native.tune(topology, goal, recorded)
    fields = parse_report(result.report())
    fields["files"] = [
        TunedFile(**file, schedule=Schedule(result.schedule(number), topology))
        for number, file in enumerate(fields["files"])
    ]
    fields["rows"] = [
        TunedSize(**{**row, "library": row["library"] and LibraryTime(**row["library"])})
        for row in fields["rows"]
    ]
    return Tuning(**fields, _result=result)
