"""Tests of the installed package that do not need torch."""

import ast
import importlib.metadata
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
    assert tutti.__version__ == importlib.metadata.version("tutti")
    output_of(command, "compile", "my.cpp", "-o", "my.xml", cwd=tmp_path)
    assert '"ok":true' in output_of(command, "run", "my.xml", "--json", cwd=tmp_path)


def test_the_package_neither_imports_nor_links_torch():
    maps = output_of(sys.executable, "-c", "import tutti; print(open('/proc/self/maps').read())")
    assert "libtutti" in maps
    assert "libtorch" not in maps
    assert "numpy" not in maps


def test_the_type_stub_matches_the_native_module():
    stub = ast.parse(Path(tutti.__file__).with_name("_native.pyi").read_text())
    names = {node.name for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    assert {name for name in vars(tutti._native) if name[0] != "_"} == names | {"append"}
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            declared = {item.name for item in node.body if isinstance(item, ast.FunctionDef)}
            real = set(vars(getattr(tutti._native, node.name)))
            assert {name for name in declared ^ real if not name.startswith("_")} == set()


def test_from_allgather_works_with_a_custom_launcher():
    comm = tutti.Communicator.from_allgather(0, 1, lambda own: [own])
    output = np.zeros(3)
    comm.allgather(np.arange(3.0), output)
    assert output.tolist() == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        tutti.Communicator.from_allgather(0, 2, lambda own: 1 / 0)
    with pytest.raises(tutti.UsageError, match="allgather gave"):
        tutti.Communicator.from_allgather(0, 2, lambda own: [own])


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ((3,), {}),
        ((3, 1), {}),
        ((), {"color": 0}),
        ((), {"color": 3, "key": 1}),
        ((), {"colour": 0}),
        ((), {"colour": 3, "key": 1}),
    ],
)
def test_split_accepts_color_and_the_released_keyword_colour(arguments, keywords):
    comm = tutti.Communicator.from_allgather(0, 1, lambda own: [own])
    group = comm.split(*arguments, **keywords)
    assert (group.rank, group.ranks) == (0, 1)


def test_split_needs_exactly_one_color():
    comm = tutti.Communicator.from_allgather(0, 1, lambda own: [own])
    with pytest.raises(TypeError, match="missing required argument 'color'"):
        comm.split(key=1)
    with pytest.raises(TypeError, match="both 'color' and its alias 'colour'"):
        comm.split(0, colour=0)


def test_a_layout_reports_each_ranks_shape_and_ranges():
    layout = tutti.Layout("5x2", "4", "S(0)")
    assert [layout.local_shape(rank)[0] for rank in range(4)] == [2, 2, 1, 0]
    assert layout.ranges(2, 0) == [(4, 5)]
    with pytest.raises(tutti.UsageError, match="no dimension 2"):
        layout.ranges(0, 2)
    with pytest.raises(tutti.UsageError, match="rank 4"):
        layout.local_shape(4)


def test_from_allgather_passes_its_options_on():
    comm = tutti.Communicator.from_allgather(0, 1, lambda own: [own], batch_invariant=True)
    assert "batch invariance" in comm.choice("allreduce", np.ones(4)).reason
    with pytest.raises(tutti.UsageError, match="max_blocks"):
        tutti.Communicator.from_allgather(0, 1, lambda own: [own], max_blocks=0)


def test_a_missing_gpu_raises_an_error():
    with pytest.raises(tutti.Error, match=r"GPU|CUDA"):
        tutti.Communicator.from_allgather(0, 1, lambda own: [own], backend="cuda", gpu=999)


def test_a_transfer_is_planned_with_no_data():
    rows, columns = (tutti.Layout("4x6", "2", placements) for placements in ("S(0)", "S(1)"))
    half = tutti.TensorExpr("w")[..., ::2].pad(1, 6)
    schedule = tutti.TransferSchedule(
        [tutti.TensorDesc("w", rows)], [tutti.TensorDesc("half", columns, "bf16", half)]
    )
    assert [rank.received_bytes for rank in schedule.traffic] == [12, 0]
    with pytest.raises(TypeError, match="not iterable"):
        list(half)
    with pytest.raises(TypeError, match="an index must be"):
        half[1.5]
