"""Runs `tutti compile my.py`, and the other commands that need Python.

The executable hands its command line over to `main`.
"""

from __future__ import annotations

import faulthandler
import os
import signal
import site
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

from tutti import _native
from tutti._programs import ProgramEntry

_MODULE_NAME = "__tutti_program__"
_MAX_CALLERS_SHOWN = 8


def main() -> None:
    # Python changes both, and the command must end on them as it does for a C++ file.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    faulthandler.enable()
    sys.exit(_native.run_command(sys.argv[1:], _load, _explain))


def _load(encoded_path: bytes, text: bytes) -> list[ProgramEntry[...]]:
    """Runs the file, and returns the programs that it defines, sorted by name."""
    path = os.fsdecode(encoded_path)
    sys.argv = [path]
    sys.path.insert(0, str(Path(path).resolve().parent))
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = path
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    entries = {
        entry.name: entry
        for entry in vars(module).values()
        if isinstance(entry, ProgramEntry) and entry.function.__module__ == _MODULE_NAME
    }
    return [entries[name] for name in sorted(entries)]


def _explain(error: BaseException, encoded_path: bytes) -> bytes:
    """Returns a compiler-style message for an exception from the user's code."""
    path = os.fsdecode(encoded_path)
    places = _user_lines(error, path)
    if isinstance(error, SyntaxError) and error.lineno:
        places.insert(0, f"{error.filename}:{error.lineno}")
    message, _, help_text = _describe(error).partition("\nhelp: ")
    if message.startswith("error: ") and (places or not isinstance(error, _native.UsageError)):
        message = f"{places[0] if places else path}: {message}"
    lines = [message]
    lines += [f"{place}: note: called from here" for place in places[1 : 1 + _MAX_CALLERS_SHOWN]]
    if help_text:
        lines.append(f"help: {help_text}")
    return "\n".join(lines).encode(errors="backslashreplace")


def _describe(error: BaseException) -> str:
    """Returns the error and any help. Only tutti's own errors may already start with a place."""
    if isinstance(error, _native.Error):
        text = str(error)
        return text if "error: " in text else f"error: {text}"
    if isinstance(error, SyntaxError):
        return f"error: {type(error).__name__}: {error.msg}"
    if isinstance(error, SystemExit):
        code = error.code or 0
        how = f"status {code}" if isinstance(code, int) else f"the message '{code}'"
        return (
            f"error: the program exited with {how}, and returned no Program\n"
            "help: to reject a parameter or a topology, call require(condition, message)"
        )
    text = f"error: the program raised {traceback.format_exception_only(error)[0].rstrip()}"
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "msccl":
        text += "\nhelp: the manual's page on MSCCLang maps its calls to tutti's"
    return text


def _user_lines(error: BaseException, path: str) -> list[str]:
    """Returns the distinct FILE:LINE of the traceback, innermost first, without libraries."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), os.path.dirname(__file__)]
    libraries = ("<", *(folder + os.sep for folder in [*folders, site.getusersitepackages()]))
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return list(
        dict.fromkeys(
            f"{file}:{line}"
            for file, line in reversed(frames)
            if file == path or not file.startswith(libraries)
        )
    )
