"""Tests that start several ranks with torchrun."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("script", ["ranks/collectives.py", "ranks/dtensors.py"])
def test_every_check_passes_on_four_ranks(torchrun, script):
    checks = re.findall(r"^def (check_\w+)", (Path(__file__).parent / script).read_text(), re.M)
    assert re.findall(r"passed (\w+)", torchrun(4, script)) == checks


def test_the_example_in_the_manual_prints_what_it_shows(torchrun, tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    (tmp_path / "example.py").write_text(
        re.search(r"```python example.py\n(.*?)```", page, re.S)[1]
    )
    processes, shown = re.search(r"\$ torchrun .*?(\d+) example.py\n(.*?)```", page, re.S).groups()
    assert torchrun(processes, tmp_path / "example.py") == shown


def test_the_benchmark_prints_a_row_for_each_redistribution(torchrun):
    assert torchrun(2, ROOT / "tools/bench/versus_dtensor.py", "64").count(" to ") == 4
