"""Fixtures for the Python tests."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def temporary_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def torchrun(tmp_path):
    """Returns a function that runs a script under torchrun and returns its standard output."""

    def run(processes, script, *arguments):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
        options = ["--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
        done = subprocess.run(
            [*launcher, *options, Path(__file__).parent / script, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=800,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
