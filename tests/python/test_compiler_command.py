"""Tests of `tutti compile my.py`, and of the manual's pages on the compiler in Python."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tutti

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("tutti")
EXECUTABLE = Path(tutti._native.__file__).parent / "bin/tutti"

# The body is at line 6.
BROADCAST = """import os, sys
from tutti.dsl import Program, broadcast, program, require
@program
def mine(topology, way=0):
    p = Program(broadcast(topology.ranks, in_place=True))
    {}
    for rank in range(1, topology.ranks):
        p.input.chunk(0, 0).send(to=rank)
    return p
"""


pytestmark = pytest.mark.usefixtures("temporary_working_folder")


def compile_with_command(*arguments, **options):
    environment = {**os.environ, "TUTTI_PYTHON_EXECUTABLE": sys.executable}
    return subprocess.run(
        [EXECUTABLE, "compile", *arguments],
        **{"capture_output": True, "text": True, "env": environment, **options},
    )


def test_a_port_gives_the_same_output_as_the_built_in_program():
    Path("a 'b").mkdir()
    shutil.copy(ROOT / "tests/python/ports.py", "a 'b/broadcast_chain.py")
    topology = subprocess.check_output([EXECUTABLE, "topology", "ndv2", "--json"], text=True)
    flags = ["root=3", "chunks=2", "--topology", "/dev/stdin", "--target", "msccl"]
    port = compile_with_command("a 'b/broadcast_chain.py", *flags, input=topology)
    built_in = compile_with_command("broadcast_chain", *flags, input=topology)
    assert (port.returncode, port.stdout, port.stderr) == (0, built_in.stdout, built_in.stderr)


def test_the_installed_command_uses_its_own_python():
    Path("my.py").write_text(BROADCAST.format("print(sys.executable)"))
    Path("tutti.py").write_text("raise SystemExit('this file must not hide the package')")
    done = subprocess.run(
        [COMMAND, "compile", "my.py", "--dump-ir", "ir"], capture_output=True, text=True, env={}
    )
    assert done.stdout.startswith('<algo name="mine"')
    assert Path(done.stderr.splitlines()[0]).parent == COMMAND.parent
    assert "line 8" in Path("ir/05-lower.txt").read_text()


def test_a_python_without_the_package_is_an_environment_error():
    Path("my.py").write_text(BROADCAST.format(""))
    Path("python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    Path("python3").chmod(0o700)
    done = compile_with_command("my.py", env={"PATH": os.getcwd()})
    assert done.returncode == 3
    assert "cannot import tutti's compiler: No module named 'tutti'\nhelp: install" in done.stderr


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("1 / 0", 1, "my.py:6: error: the program raised ZeroDivisionError: division by zero\n"),
        ("p.input.chunk(1, 0)", 1, "my.py:6: error: rank 1 input[0] is uninitialized"),
        ("require(way, 'not today')", 1, "my.py:6: error: not today\n"),
        ("return p", 1, "my.py:5: error: rank 1 output[0] must hold input[0] of rank 0"),
        ("return", 1, "my.py:3: error: mine returned NoneType, not a Program\n"),
        ("if way", 1, "my.py:6: error: SyntaxError: expected ':'\n"),
        ("sys.exit()", 1, "my.py:6: error: the program exited with status 0, and returned no"),
        ("os._exit(0)", 1, "my.py: error: the program exited with status 0, and returned no"),
        ("os.abort()", 1, '"my.py", line 6 in mine'),
        ("os.kill(os.getpid(), 9)", 3, "my.py: error: the program was killed"),
        ("import msccl.language", 1, "\nhelp: the manual's page on MSCCLang"),
        ("p.defaults(target='nccl')", 2, "my.py:6: error: unknown target 'nccl'\nhelp: "),
        ("program(lambda topology, n: 0)", 1, "my.py:6: error: the parameter 'n' of <lambda> must"),
        (
            "import helper; helper.parse()",
            1,
            "helper.py:2: error: the program raised json.decoder.JSONDecodeError: Expecting value: "
            "line 1 column 1 (char 0)\nmy.py:6: note: called from here\n",
        ),
    ],
)
def test_a_failure_says_how_and_where_and_leaves_no_file(body, status, message):
    Path("my.py").write_text(BROADCAST.format(body))
    Path("helper.py").write_text("import json\ndef parse(): json.loads('')\n")
    done = compile_with_command("my.py", "-o", "my.xml")
    assert message in done.stderr
    assert done.returncode == status
    assert set(os.listdir()) <= {"my.py", "helper.py", "__pycache__"}


def test_the_command_selects_a_program_and_checks_its_parameters():
    shutil.copy(ROOT / "tests/python/ports.py", ".")
    # Programs that a file only imports are not its own.
    Path("my.py").write_text(BROADCAST.format("") + "from ports import scan\n")
    Path("none.py").write_text("if __name__ == '__main__': raise SystemExit\n")
    for arguments, status, text in [
        (["ports.py"], 2, "several programs: allreduce_leaders, allreduce_rails, "),
        (["ports.py", "--entry", "scan"], 0, '<algo name="scan"'),
        (["my.py", "wax=1"], 2, "error: unknown parameter 'wax'\nhelp: did you mean 'way'?\n"),
        (["none.py"], 1, "none.py: error: the file registers no program\nhelp: above the"),
        (["absent.py"], 2, "absent.py"),
    ]:
        done = compile_with_command(*arguments)
        assert text in done.stdout + done.stderr
        assert done.returncode == status


@pytest.mark.parametrize("page", ["python-compiler.md", "from-mscclang.md"])
def test_the_manuals_examples_print_what_they_show(page):
    """As in tests/tools/manual_test.cpp, but the commands that need Python are in `sh` blocks."""
    environment = {**os.environ, "PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}
    commands = 0
    blocks = re.findall(
        r"^```(\w*) ?(.*?)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S
    )
    for language, file, text in blocks:
        if file:
            Path(file).write_text(text)
        for example in re.split(r"^\$ ", text, flags=re.M)[1:] if language == "sh" else []:
            line, _, shown = example.partition("\n")
            done = subprocess.run(
                ["bash", "-c", f"exec 2>&1; {line}"],
                env=environment,
                capture_output=True,
                text=True,
            )
            assert done.stdout == shown, line
            commands += 1
    assert commands > 0
