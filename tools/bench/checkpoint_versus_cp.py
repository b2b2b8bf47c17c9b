"""Times `tutti reshard-checkpoint` against `cp` of the same files, alternating in one run.

python3 tools/bench/checkpoint_versus_cp.py build/tutti FOLDER [--layers N] [--samples N]

The model has the shapes of an 8-billion-parameter Llama in bf16, with fewer layers. FOLDER needs
space for three times the model. It needs only the standard library.
"""

import argparse
import json
import math
import os
import shutil
import struct
import sys
import tempfile
import time
from pathlib import Path

LAYER = {
    "input_layernorm": [4096],
    "mlp.down_proj": [4096, 14336],
    "mlp.gate_proj": [14336, 4096],
    "mlp.up_proj": [14336, 4096],
    "post_attention_layernorm": [4096],
    "self_attn.k_proj": [1024, 4096],
    "self_attn.o_proj": [4096, 4096],
    "self_attn.q_proj": [4096, 4096],
    "self_attn.v_proj": [1024, 4096],
}

# A mesh and the placement of the matrices, or None for one file.
Sharding = tuple[int, str] | None
CONVERSIONS: list[tuple[Sharding, Sharding]] = [
    (None, (8, "S(0)")),
    (None, (8, "S(1)")),
    (None, (64, "S(1)")),
    ((8, "S(0)"), None),
    ((8, "S(0)"), (8, "S(1)")),
    ((8, "S(1)"), None),
    ((8, "S(1)"), (6, "S(1)")),
    ((512, "S(0)"), (8, "S(1)")),
]


def write_model(path: Path, shapes: dict[str, list[int]]) -> None:
    header = {}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for start in range(0, end, 1 << 20):
            file.write(os.urandom(min(1 << 20, end - start)))


def run(*command: str | Path) -> tuple[float, float]:
    """Returns the command's seconds, and its peak resident memory in MiB."""
    arguments = [str(argument) for argument in command]
    with tempfile.TemporaryFile() as errors:
        redirect = [(os.POSIX_SPAWN_DUP2, errors.fileno(), 2)]
        start = time.perf_counter()
        child = os.posix_spawnp(arguments[0], arguments, os.environ, file_actions=redirect)
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - start
        if status != 0:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return seconds, usage.ru_maxrss / 1024


def convert(tutti: str, source: Path, folder: Path, target: Sharding) -> tuple[float, float]:
    command = [tutti, "reshard-checkpoint", str(source), "-o"]
    if target is None:
        folder.mkdir()
        return run(*command, folder / "model.safetensors")
    rules = ["--rule=*norm.weight=R", f"--rule=*={target[1]}"]
    return run(*command, folder, f"--mesh={target[0]}", *rules)


def compare(tutti: str, source: Path, output: Path, target: Sharding, samples: int) -> str:
    os.sync()  # Otherwise the first commands would share the disk with the writes of the source.
    copies, conversions, memory = [], [], 0.0
    for _ in range(samples):
        copies.append(run("cp", "--reflink=never", "--recursive", source, output)[0])
        shutil.rmtree(output)
        seconds, resident = convert(tutti, source, output, target)
        shutil.rmtree(output)
        conversions.append(seconds)
        memory = max(memory, resident)
    # The time that the kernel takes to allocate and flush pages varies by several times.
    ours, cp = min(conversions), min(copies)
    return f"{ours:>10.2f}{cp:>8.2f}{ours / cp:>8.2f}{memory:>8.0f}"


def describe(sharding: Sharding) -> str:
    return "one file" if sharding is None else f"{sharding[1]} on {sharding[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Times tutti reshard-checkpoint against cp.")
    parser.add_argument("tutti")
    parser.add_argument("folder")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--samples", type=int, default=7)
    arguments = parser.parse_args()
    shapes = {"model.embed_tokens.weight": [128256, 4096]}
    for layer in range(arguments.layers):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in LAYER.items()}

    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        model, sharded, output = (Path(temporary, name) for name in ("model", "sharded", "output"))
        model.mkdir()
        write_model(model / "model.safetensors", shapes)
        print(f"{(model / 'model.safetensors').stat().st_size / 1e9:.2f} GB")
        print(f"{'From':<14}{'To':<14}{'tutti, s':>10}{'cp, s':>8}{'ratio':>8}{'MiB':>8}")
        for source, target in CONVERSIONS:
            if source is not None:
                convert(arguments.tutti, model, sharded, source)
            folder = model if source is None else sharded
            row = compare(arguments.tutti, folder, output, target, arguments.samples)
            print(f"{describe(source):<14}{describe(target):<14}{row}", flush=True)


if __name__ == "__main__":
    main()
