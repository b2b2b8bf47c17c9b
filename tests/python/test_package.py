"""The installed package, with no torch."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tutti


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_the_command_builds_and_runs_a_users_program(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = Path(sys.executable).with_name("tutti")
    shutil.copy(Path(__file__).parents[2] / "programs/allreduce_ring.cpp", tmp_path / "my.cpp")
    assert output_of(command, "--version") == f"tutti {tutti.__version__}\n"
    output_of(command, "compile", "my.cpp", "-o", "my.xml", cwd=tmp_path)
    assert '"ok":true' in output_of(command, "run", "my.xml", "--json", cwd=tmp_path)


def test_it_neither_imports_nor_links_torch():
    maps = output_of(sys.executable, "-c", "import tutti; print(open('/proc/self/maps').read())")
    assert "libtutti" in maps
    assert "libtorch" not in maps


def test_the_stub_names_what_the_module_has():
    stub = ast.parse(Path(tutti.__file__).with_name("_native.pyi").read_text())
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            declared = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
            real = set(vars(getattr(tutti._native, node.name)))
            assert {name for name in declared ^ real if not name.startswith("_")} == set()


def test_a_launcher_of_ones_own():
    comm = tutti.Communicator.from_allgather(0, 1, lambda own: [own])
    output = np.zeros(3)
    comm.allgather(np.arange(3.0), output)
    assert output.tolist() == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        tutti.Communicator.from_allgather(0, 2, lambda own: 1 / 0)
    with pytest.raises(tutti.UsageError, match="allgather gave"):
        tutti.Communicator.from_allgather(0, 2, lambda own: [own])


def test_a_layout_says_who_holds_what():
    layout = tutti.Layout("5x2", "4", "S(0)")
    assert [layout.local_shape(rank)[0] for rank in range(4)] == [2, 2, 1, 0]
    assert layout.ranges(2, 0) == [(4, 5)]
    with pytest.raises(tutti.UsageError, match="no dimension 2"):
        layout.ranges(0, 2)
    with pytest.raises(tutti.UsageError, match="rank 4"):
        layout.local_shape(4)


def test_a_gpu_that_is_not_there_is_an_exception():
    with pytest.raises(tutti.Error, match=r"GPU|CUDA"):
        tutti.Communicator.from_allgather(0, 1, lambda own: [own], backend="cuda", gpu=999)
