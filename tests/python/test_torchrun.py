"""Tests that start several ranks with torchrun."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# In PyTorch 2.8, gloo reports each connection on standard output, in pieces that ranks interleave.
GLOO_REPORT = re.compile(
    r"\[Gloo\] Rank | is connected to | peer ranks\. |Expected number of connected peer ranks is : "
)


def without_gloo_reports(output):
    """Removes the lines that have nothing but pieces of gloo's reports."""
    if "[Gloo]" not in output:
        return output
    lines = output.splitlines(keepends=True)
    return "".join(line for line in lines if GLOO_REPORT.sub("", line).strip("0123456789\n"))


@pytest.mark.parametrize("script", ["ranks/collectives.py", "ranks/dtensors.py"])
def test_every_check_passes_on_four_ranks(torchrun, script):
    checks = re.findall(r"^def (check_\w+)", (Path(__file__).parent / script).read_text(), re.M)
    # Only a check that passed has its name printed. Gloo's reports may come right before or after.
    names = "|".join(sorted(checks, key=len, reverse=True))
    assert re.findall(names, torchrun(4, script)) == checks


def test_the_example_in_the_manual_prints_what_it_shows(torchrun, tmp_path):
    page = (ROOT / "docs/python.md").read_text()
    (tmp_path / "example.py").write_text(
        re.search(r"```python example.py\n(.*?)```", page, re.S)[1]
    )
    processes, shown = re.search(r"\$ torchrun .*?(\d+) example.py\n(.*?)```", page, re.S).groups()
    assert without_gloo_reports(torchrun(processes, tmp_path / "example.py")) == shown


def test_the_benchmark_prints_a_row_for_each_redistribution(torchrun):
    output = torchrun(2, ROOT / "tools/bench/versus_dtensor.py", "64")
    assert without_gloo_reports(output).count(" to ") == 4


def test_the_llama_example_gets_the_trainers_logits_from_the_engine(torchrun):
    pytest.importorskip("transformers")
    output = torchrun(2, ROOT / "tools/examples/sync_llama_weights.py")
    losses, differences = zip(*re.findall(r"loss (.+), logits within (.+)", output), strict=True)
    assert len(set(losses)) == 3
    assert max(map(float, differences)) < 1e-5


def test_the_transfer_benchmark_receives_the_minimum_in_each_case(torchrun):
    output = torchrun(2, ROOT / "tools/bench/transfer_versus_full_tensor.py", "16")
    assert re.findall(r"mesh .* (\S+)$", output, re.M) == ["1.00"] * 4
