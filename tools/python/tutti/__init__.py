"""Verified collective communication on NumPy arrays and torch tensors."""

from importlib.metadata import version as _version

from tutti._communicator import Array, Communicator, Op
from tutti._native import (
    EnvironmentError,
    Error,
    InternalError,
    Layout,
    Plan,
    ProgramError,
    UsageError,
)

__version__ = _version("tutti")

__all__ = [
    "Array",
    "Communicator",
    "EnvironmentError",
    "Error",
    "InternalError",
    "Layout",
    "Op",
    "Plan",
    "ProgramError",
    "UsageError",
]
