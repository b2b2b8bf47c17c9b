"""Named programs with parameters: the built-in ones, and functions that `@program` marks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, Generic, ParamSpec

from tutti import _native
from tutti._native import Program, ProgramError, Topology

P = ParamSpec("P")


@dataclass(frozen=True)
class Parameter:
    """A parameter of a program. Its default also determines its type."""

    name: str
    default: bool | int
    help: str = ""


@dataclass(frozen=True)
class ProgramEntry(Generic[P]):
    """A function that records a program for a topology. Calling the entry calls the function."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    function: Callable[Concatenate[Topology, P], Program] = field(repr=False, compare=False)

    def __call__(self, topology: Topology, /, *args: P.args, **kwargs: P.kwargs) -> Program:
        return self.function(topology, *args, **kwargs)

    def _record(self, topology: Topology, settings: Sequence[str]) -> Program:
        """Calls the function with `settings` of the form NAME=VALUE, which are checked first."""
        defaults = [(parameter.name, parameter.default) for parameter in self.parameters]
        function: Callable[..., object] = self.function
        result = function(
            topology, **_native.resolve_parameters(defaults, settings, topology.ranks)
        )
        if not isinstance(result, Program):
            code = inspect.unwrap(function).__code__
            raise ProgramError(
                f"{code.co_filename}:{code.co_firstlineno}: error: {self.name} returned "
                f"{type(result).__name__}, not a Program"
            )
        return result


def program(function: Callable[Concatenate[Topology, P], Program]) -> ProgramEntry[P]:
    """Marks a function as a program, as TUTTI_PROGRAM does in C++.

    The function takes a topology. Each further argument is a parameter, and needs a default of type
    bool or int. A parameter called `root` must be one of the topology's ranks.
    """
    if not inspect.isfunction(function):
        raise ProgramError("error: @program takes no arguments, and goes directly above a function")
    name = function.__name__
    arguments = list(inspect.signature(function).parameters.values())
    if not arguments:
        raise ProgramError(f"error: {name} must take a topology as its first argument")
    for argument in arguments[1:]:
        is_valid = isinstance(argument.default, int) and -(2**31) <= argument.default < 2**31
        if not is_valid or argument.kind == argument.POSITIONAL_ONLY:
            raise ProgramError(
                f"error: the parameter '{argument.name}' of {name} must be a keyword argument "
                "whose default is a bool or a 32-bit int"
            )
    parameters = tuple(Parameter(argument.name, argument.default) for argument in arguments[1:])
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return ProgramEntry(name, summary, parameters, function)


def programs() -> list[ProgramEntry[...]]:
    """Returns the built-in programs, sorted by name, as `tutti list` shows them."""
    return [_to_entry(built_in) for built_in in _native.all_programs()]


def find_program(name: str) -> ProgramEntry[...]:
    """Returns the built-in program called `name`."""
    return _to_entry(_native.find_program(name))


def to_settings(values: Mapping[str, bool | int | None]) -> list[str]:
    """Returns the values that are not None, in the form NAME=VALUE."""
    return [f"{name}={value}" for name, value in values.items() if value is not None]


def _to_entry(built_in: _native.BuiltInProgram) -> ProgramEntry[...]:
    def record(topology: Topology, /, **values: bool | int) -> Program:
        return built_in.record(topology, to_settings(values))

    parameters = tuple(Parameter(*parameter) for parameter in built_in.parameters)
    return ProgramEntry(built_in.name, built_in.summary, parameters, record)
