"""Runs the `tutti` executable that is bundled in the package."""

import os
import signal
import sys
from pathlib import Path

from tutti import _native


def main() -> None:
    command = Path(_native.__file__).parent / "bin" / "tutti"
    # Python ignores SIGPIPE, and the executable would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # `tutti compile my.py` runs the file in this interpreter, even if it is not on the PATH.
    os.environ.setdefault("TUTTI_PYTHON_EXECUTABLE", sys.executable)
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
