"""Tests the torch.distributed backend. The checks themselves are in ranks/backend_*.py."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "tools/examples/train_transformer.py"
FAKE_CUDA = ROOT / "build/tests/fake_cuda"

needs_fake_cuda = pytest.mark.skipif(
    not (FAKE_CUDA / "libtutti.so").exists(), reason="tools/test has not built fake CUDA"
)


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=800,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_checks(script, options, without=(), **environment):
    path = Path(__file__).parent / f"ranks/backend_{script}.py"
    checks = [
        c for c in re.findall(r"^def (check_\w+)", path.read_text(), re.M) if c not in without
    ]
    output = run(sys.executable, path, *options.split(), *checks, **environment)
    assert re.findall(r"passed (\w+)", output) == checks


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("calls", "--ranks 3"),
        ("calls", "--ranks 3 --hosts 2"),
        ("failures", "--ranks 3"),
        ("failures", "--ranks 2 --hosts 2"),
        ("features", "--ranks 4"),
        ("dtensor_failures", "--ranks 2"),
        ("transfers", "--ranks 4"),
    ],
)
def test_every_check_passes_on_the_cpu(script, options):
    run_checks(script, options)


@needs_fake_cuda
@pytest.mark.parametrize("script", ["calls", "failures"])
def test_every_check_passes_on_fake_cuda(script):
    # Fake CUDA does not close the IPC handles of a killed process.
    without = ["check_a_killed_rank_ends_its_peers_calls"]
    run_checks(script, "--device cuda", without, LD_LIBRARY_PATH=str(FAKE_CUDA))


@pytest.mark.parametrize(
    "options", ["--hosts 2", pytest.param("--device cuda", marks=needs_fake_cuda)]
)
def test_transfers_run_between_hosts_and_on_fake_cuda(options):
    checks = "check_every_cast_has_the_bits_of_pytorch", "check_two_jobs_meet_in_a_store"
    script = Path(__file__).parent / "ranks/backend_transfers.py"
    environment = {"LD_LIBRARY_PATH": str(FAKE_CUDA)} if "cuda" in options else {}
    output = run(sys.executable, script, "--ranks=4", *options.split(), *checks, **environment)
    assert re.findall(r"passed (\w+)", output) == list(checks)


@needs_fake_cuda
def test_gpu_check_runs_the_stream_checks(tmp_path):
    options = ["--quick", "--build", FAKE_CUDA, "-o", tmp_path / "report"]
    output = run(ROOT / "tools/gpu-check", *options, PYTHON=sys.executable)
    assert re.search("passed +torch.distributed on CUDA tensors: streams", output)


def losses_in(output):
    rows = re.findall(r"^(\w+) +([\d. ]+)$", output, re.M)
    return {strategy: list(map(float, losses.split())) for strategy, losses in rows}


@pytest.fixture(scope="module")
def expected_losses():
    losses = losses_in(run(sys.executable, EXAMPLE, "none"))["none"]
    assert losses[-1] < losses[0] - 0.5
    return {strategy: pytest.approx(losses, abs=2e-3) for strategy in ("ddp", "fsdp", "tp")}


@pytest.mark.parametrize("ranks", [2, 4])
def test_the_example_follows_the_losses_of_one_process(torchrun, expected_losses, ranks):
    assert losses_in(torchrun(ranks, EXAMPLE, *expected_losses)) == expected_losses


def test_the_example_follows_them_on_two_network_namespaces(expected_losses):
    if subprocess.run(["unshare", "--net", "--map-root-user", "ip", "link"]).returncode != 0:
        pytest.skip("this user cannot create network namespaces")
    launcher = ROOT / "tools/torchrun-on-two-hosts"
    output = run(launcher, 2, EXAMPLE, *expected_losses, PYTHON=sys.executable)
    assert losses_in(output) == expected_losses


def test_the_name_alone_selects_the_backend_and_a_pending_call_does_not_block_the_exit(
    torchrun, tmp_path
):
    has_entry_points = tuple(map(int, version("torch").split(".")[:2])) >= (2, 14)
    (tmp_path / "script.py").write_text(
        ("" if has_entry_points else "import tutti.torch\n")
        + "import torch, torch.distributed as dist\n"
        + "dist.init_process_group('tutti')\n"
        + "dist.all_reduce(total := torch.ones(1))\n"
        + "dist.barrier()\n"
        + "if dist.get_rank() == 0:\n"
        + "    print(dist.get_backend(), total.item())\n"
        + "    dist.irecv(total, 1).get_future().then(lambda _: torch.ones(1 << 20).sort())\n"
        + "    dist.all_reduce(total, async_op=True)\n"
    )
    assert torchrun(2, tmp_path / "script.py") == "tutti 2.0\n"


def test_the_benchmark_prints_a_row_for_each_collective_and_size(torchrun):
    options = ["collectives", "--max-bytes", "64", "--turns", "1"]
    assert torchrun(2, ROOT / "tools/bench/versus_gloo.py", *options).count(" B ") == 10
