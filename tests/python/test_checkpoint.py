"""Compares tutti.reshard_checkpoint with the safetensors package and with PyTorch's checkpoints."""

import io
import itertools
import json
import os
import pickle
import random
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import tutti
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.testing._internal.distributed.fake_pg import FakeStore

pytestmark = [
    pytest.mark.usefixtures("temporary_working_folder"),
    pytest.mark.filterwarnings("ignore:torch.distributed is disabled"),
]

TYPE_NAMES = """bool uint8 int8 float8_e5m2 float8_e4m3fn float8_e8m0fnu float8_e4m3fnuz
    float8_e5m2fnuz int16 uint16 float16 bfloat16 int32 uint32 float32 complex64 float64 int64
    uint64"""
TYPES = [getattr(torch, name) for name in TYPE_NAMES.split()]
SEEDS = range(int(os.environ.get("TUTTI_TRIALS", 3)))


def random_tensor(generator, dtype, shape):
    count = torch.Size(shape).numel()
    data = torch.tensor(list(generator.randbytes(count * dtype.itemsize)), dtype=torch.uint8)
    if count == 0:
        return torch.empty(shape, dtype=dtype)
    return (data % 2 if dtype == torch.bool else data).view(dtype).reshape(shape)


def random_model(generator):
    sizes = [0, *[*range(1, 10)] * 2]
    return {
        f"layer.{i}.é": random_tensor(
            generator, dtype, generator.choices(sizes, k=generator.randrange(4))
        )
        for i, dtype in enumerate(generator.sample(TYPES, len(TYPES)))
    }


def random_sharding(generator, model):
    mesh = generator.choice([(2,), (3,), (2, 2), (3, 2)])
    choices = {name: [Replicate(), *map(Shard, range(t.dim()))] for name, t in model.items()}
    return mesh, {name: generator.choices(choices[name], k=len(mesh)) for name in model}


def bits_of(tensors):
    return {
        name: (t.dtype, t.shape, bytes(t.clone().flatten().contiguous().view(torch.uint8).tolist()))
        if t.numel() > 0
        else (t.dtype, t.shape)
        for name, t in tensors.items()
    }


def as_each_rank(shape, model, rules):
    """Yields the model as the DTensors of one rank after another, in a group that sends nothing."""
    ranks = torch.arange(torch.Size(shape).numel())
    for rank in ranks.tolist():
        dist.init_process_group("fake", rank=rank, world_size=len(ranks), store=FakeStore())
        try:
            mesh = DeviceMesh("cpu", ranks.reshape(shape))
            yield {
                name: distribute_tensor(tensor, mesh, rules[name], src_data_rank=None)
                for name, tensor in model.items()
            }
        finally:
            dist.destroy_process_group()


def save_as_ranks(make_writer, shape, model, rules):
    """Does the steps of dcp.save for every rank, in this process."""
    ranks = []
    for rank, state in enumerate(as_each_rank(shape, model, rules)):
        planner, writer = DefaultSavePlanner(), make_writer()
        planner.set_up_planner(state, is_coordinator=rank == 0)
        writer.set_up_storage_writer(rank == 0)
        ranks.append((planner, writer, writer.prepare_local_plan(planner.create_local_plan())))
    planner, writer, _ = ranks[0]
    plans, metadata = planner.create_global_plan([plan for _, _, plan in ranks])
    plans = writer.prepare_global_plan(plans)
    results = [
        ranks[rank][1].write_data(plans[rank], ranks[rank][0]).wait()
        for rank, _ in enumerate(as_each_rank(shape, {}, {}))
    ]
    writer.finish(metadata, results)


def load_dcp(folder, like):
    state = {name: torch.empty(t.shape, dtype=t.dtype) for name, t in like.items()}
    dcp.load(state, checkpoint_id=folder)
    return state


@pytest.mark.parametrize("seed", SEEDS)
def test_rank_files_have_pytorchs_shards_and_convert_back_to_the_packages_file(seed):
    generator = random.Random(seed)
    model = random_model(generator)
    safetensors.torch.save_file(model, "in.safetensors", {"format": "pt", "b": '\0"', "a": ""})
    source = "in.safetensors"
    for output in ("a", "b"):
        mesh, rules = random_sharding(generator, model)
        tutti.reshard_checkpoint(source, output, mesh=mesh, rules=rules)
        for rank, state in enumerate(as_each_rank(mesh, model, rules)):
            found = safetensors.torch.load_file(f"{output}/rank-{rank:05}.safetensors")
            assert bits_of(found) == bits_of({name: t.to_local() for name, t in state.items()})
        source = output
    tutti.reshard_checkpoint("b", "out.safetensors")
    assert Path("out.safetensors").read_bytes() == Path("in.safetensors").read_bytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sharded_dcp_converts_to_one_that_pytorch_loads(seed):
    generator = random.Random(seed)
    model = random_model(generator)
    mesh, rules = random_sharding(generator, model)
    save_as_ranks(lambda: dcp.FileSystemWriter("in", sync_files=False), mesh, model, rules)
    mesh, rules = random_sharding(generator, model)
    tutti.reshard_checkpoint("in", "a", mesh=mesh, rules=rules, format="dcp")
    assert bits_of(load_dcp("a", model)) == bits_of(model)
    tutti.reshard_checkpoint("a", "out.safetensors")
    assert Path("out.safetensors").read_bytes() == safetensors.torch.save(model)


def test_the_hugging_face_writers_shards_are_read():
    model = {"w": torch.arange(35.0).reshape(5, 7), "n": torch.arange(3)}
    rules = {"w": [Shard(1), Shard(0)], "n": [Replicate(), Replicate()]}
    save_as_ranks(
        lambda: dcp.HuggingFaceStorageWriter("in", save_distributed=True), (2, 2), model, rules
    )
    shards = sorted(Path("in").rglob("*.safetensors"))
    report = tutti.reshard_checkpoint(shards[0].parent, "out.safetensors")
    assert Path("out.safetensors").read_bytes() == safetensors.torch.save(model, {"format": "pt"})
    assert report.ranks[3] == tutti.RankTraffic(2 * 3 * 4, 0, 0)
    shards[1].unlink()
    with pytest.raises(tutti.UsageError, match=r"'w' has no chunk with the element \[3, 0\]"):
        tutti.reshard_checkpoint(shards[0].parent, dry_run=True)


def test_strided_chunks_and_other_values_survive_from_dcp_to_dcp():
    generator = random.Random(0)
    tensors = {
        "transposed": torch.randn(5, 6).t(),
        "channels_last": torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last),
        "complex": torch.randn(4, 2, dtype=torch.complex128),
        "packed": random_tensor(generator, torch.float4_e2m1fn_x2, (4, 3)),
    }
    dcp.save({"model": tensors, "step": 7, "lr": [0.5, "x"]}, checkpoint_id="in")
    rules = {"*.transposed": "SS(0,2)", "*.packed": "S(1:2,4)", "*": "S(1)"}
    tutti.reshard_checkpoint("in", "a", mesh=2, rules=rules, format="dcp")
    dcp_to_torch_save("a", "a.pt")
    loaded = torch.load("a.pt")
    assert bits_of(loaded.pop("model")) == bits_of(tensors)
    assert loaded == {"step": 7, "lr": [0.5, "x"]}

    metadata = dcp.FileSystemReader("a").read_metadata()
    assert len(metadata.state_dict_metadata["model.transposed"].chunks) == 4
    for index, info in metadata.storage_data.items():
        data = Path("a", info.relative_path).read_bytes()[info.offset : info.offset + info.length]
        assert zipfile.ZipFile(io.BytesIO(data)).testzip() is None, index
    with pytest.raises(tutti.UsageError, match="complex128, which safetensors cannot store"):
        tutti.reshard_checkpoint("a", "out.safetensors")


def test_what_the_output_cannot_store_gives_a_warning():
    packed = random_tensor(random.Random(0), torch.float4_e2m1fn_x2, (2, 3))
    dcp.save({"w": packed, "step": 7}, checkpoint_id="in")
    with pytest.warns(UserWarning, match="the output lacks 1 value: 'step'"):
        tutti.reshard_checkpoint("in", "a.safetensors")
    assert Path("a.safetensors").read_bytes() == safetensors.torch.save({"w": packed})
    safetensors.torch.save_file({"w": packed}, "b.safetensors", {"author": "me"})
    with pytest.warns(UserWarning, match="no place for the metadata 'author'"):
        tutti.reshard_checkpoint("b.safetensors", "b", format="dcp")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_damaged_dcp_is_an_error_and_its_pickles_run_no_code():
    dcp.save({"w": torch.ones(4)}, checkpoint_id="good")
    metadata = Path("good/.metadata").read_bytes()
    data = Path("good/__0_0.distcp").read_bytes()
    foreign = io.BytesIO()
    torch.save(MakesFolder(), foreign)
    for name, content, error in [
        (".metadata", pickle.dumps(MakesFolder()), "names 'posix.mkdir', which tutti does not"),
        (".metadata", metadata[:100], r"in/\.metadata: error: cannot read the pickle"),
        (".metadata", metadata.replace(b"__0_0.", b"../aa."), "not a file in the same folder"),
        (".metadata", None, r"in/\.metadata: error: cannot read: No such file"),
        ("__0_0.distcp", None, r"in/__0_0\.distcp: error: cannot read: No such file"),
        ("__0_0.distcp", data[:-1], "the file is truncated"),
        ("__0_0.distcp", bytes(len(data)), "cannot read the chunk of 'w' at byte 0"),
        ("__0_0.distcp", foreign.getvalue().ljust(len(data), b"\0"), "names 'posix.mkdir'"),
    ]:
        shutil.copytree("good", "in", dirs_exist_ok=True)
        Path("in", name).unlink()
        if content is not None:
            Path("in", name).write_bytes(content)
        with pytest.raises(tutti.UsageError, match=error):
            tutti.reshard_checkpoint("in", "out")
    assert sorted(os.listdir()) == ["good", "in"]


def test_progress_is_reported_and_ctrl_c_leaves_the_earlier_output():
    safetensors.torch.save_file(
        {"v": torch.ones(1 << 17), "w": torch.ones(1 << 17)}, "in.safetensors"
    )
    calls = []
    arguments = {"mesh": 2, "rules": {"*": "S(0)"}, "format": "dcp"}
    tutti.reshard_checkpoint(
        "in.safetensors", "a", **arguments, progress=lambda *c: calls.append(c)
    )
    assert calls[-1] == (1 << 20, 1 << 20)
    assert len(calls) > 1
    assert all(earlier < later for earlier, later in itertools.pairwise(calls))

    earlier = {path: path.read_bytes() for path in Path("a").iterdir()}
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tutti.reshard_checkpoint(
            "in.safetensors", "a", progress=lambda *_: signal.raise_signal(signal.SIGINT)
        )
    signal.signal(signal.SIGINT, handler)
    assert sorted(os.listdir()) == ["a", "in.safetensors"]
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == earlier


def test_a_large_tensor_converts_in_little_memory_and_without_torch():
    size = 1 << 28
    entry = {"dtype": "U8", "shape": [2, size // 2], "data_offsets": [0, size]}
    header = json.dumps({"w": entry}).encode()
    Path("in.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate("in.safetensors", 8 + len(header) + size)
    script = """import sys, tutti
tutti.reshard_checkpoint("in.safetensors", "out", mesh=2, rules={"w": "S(1)"})
assert "torch" not in sys.modules
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])"""
    kibibytes = int(subprocess.check_output([sys.executable, "-c", script]))
    shutil.rmtree("out")
    assert kibibytes * 1024 < size / 4


def test_the_command_hands_a_dcp_to_python():
    model = {"w": torch.arange(6.0).reshape(2, 3)}
    dcp.save(model, checkpoint_id="in")
    command = [sys.executable, "-m", "tutti", "reshard-checkpoint", "in", "-o", "out"]
    flags = ["--format=dcp", "--mesh=3", "--rule=w=S(1)", "--json"]
    report = json.loads(subprocess.check_output([*command, *flags]))
    assert [rank["received_bytes"] for rank in report["ranks"]] == [0, 8, 8]
    assert bits_of(load_dcp("out", model)) == bits_of(model)
