"""Checks PyTorch's features on top of the backend, and the calls that only host tensors have."""

import copy
import os
import re
import subprocess
import sys
import tempfile

import forking
import torch
import torch._dynamo  # Each rank would otherwise import this again in each check.
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
import tutti.torch
from backend_calls import run_each_collective
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from tutti.torch._backend.legacy import NEEDS_PROCESS_GROUP


def check_tags_pass_each_other_and_a_receive_takes_any_source(me):
    me.init()
    if me.rank > 0:
        works = [dist.isend(torch.full((30_000,), me.rank * tag), 0, tag=tag) for tag in (1, 2, 3)]
        assert all(work.wait() for work in works)
        return
    data = torch.zeros(30_000, dtype=torch.int64)
    for tag in (3, 1):
        sources = []
        for _ in range(1, me.ranks):
            sources.append(dist.recv(data, tag=tag))
            assert (data == sources[-1] * tag).all()
        assert sorted(sources) == list(range(1, me.ranks))
    for peer in range(1, me.ranks):
        assert (dist.irecv(data, peer, tag=2).get_future().wait()[0] == 2 * peer).all()


def check_pytorchs_debug_wrapper(me):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    me.init()
    for async_op in (False, True):
        run_each_collective(me, (3,), torch.float32, me.place, async_op)
    dist.barrier()


def check_split_groups_and_a_backend_for_each_device(me):
    if NEEDS_PROCESS_GROUP:
        return  # Older versions of PyTorch have neither.
    me.init("cpu:tutti,cuda:tutti")
    halves = [list(range(first, me.ranks, 2)) for first in range(2)]
    for split_ranks in (halves, [list(range(me.ranks))], [[0]]):
        group = dist.split_group(split_ranks=split_ranks, backend="cpu:tutti")
        if members := next((ranks for ranks in split_ranks if me.rank in ranks), None):
            dist.all_reduce(total := torch.tensor(me.rank + 1), group=group)
            assert total == sum(members) + len(members)
    dist.destroy_process_group()
    me.init("cpu:gloo,cuda:tutti", pg_options=None)
    dist.all_reduce(total := torch.tensor(1))
    assert total == me.ranks


def check_the_options_reach_subgroups(me):
    me.init(pg_options=tutti.torch.BackendOptions(accumulate_in_f32=True))
    # Without the option, the sum would overflow before the division.
    for group in (None, dist.new_group()):
        data = torch.full((3,), 49_152).to(torch.float8_e5m2)
        dist.all_reduce(data, dist.ReduceOp.AVG, group)
        assert (data.float() == 49_152).all()


def check_ddp_with_sparse_gradients_and_a_hook(me):
    me.init()
    torch.manual_seed(0)
    tokens = torch.randint(0, 20, (me.ranks, 6))
    for is_sparse in (True, False):
        alone = nn.Sequential(nn.Embedding(20, 4, sparse=is_sparse), nn.Linear(4, 2))
        model = DistributedDataParallel(copy.deepcopy(alone))
        if not is_sparse:
            model.register_comm_hook(None, default_hooks.allreduce_hook)
        model(tokens[me.rank]).square().mean().backward()
        alone(tokens).square().mean().backward()
        for own, expected in zip(model.parameters(), alone.parameters(), strict=True):
            assert_close(own.grad.to_dense(), expected.grad.to_dense())


def check_ddp_raises_the_error_of_a_failed_allreduce(me):
    me.init()
    model = DistributedDataParallel(nn.Linear(2, 2))
    me.meet("ready")
    if me.rank == 1:
        os._exit(forking.EXIT_AS_PLANNED)
    with forking.raises("a peer is lost"):
        model(torch.ones(2)).sum().backward()


def check_dtensors_on_a_mesh(me):
    me.init()
    mesh = init_device_mesh("cpu", (me.ranks // 2, 2))
    whole = torch.arange(35.0).view(5, 7)
    tensor = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    for placements in ([Replicate(), Shard(0)], [Shard(1), Shard(0)], [Shard(0), Replicate()]):
        tensor = tensor.redistribute(mesh, placements)
        assert_close(tensor.full_tensor(), whole)
    assert Partial() in tensor.sum().placements
    assert_close(tensor.sum().full_tensor(), whole.sum())
    assert_close(tutti.torch.redistribute(tensor, mesh, [Replicate()] * 2).to_local(), whole)


def check_functional_collectives_under_compile(me):
    me.init()
    mesh = init_device_mesh("cpu", (me.ranks,))

    def function(part):
        whole = functional.all_gather_tensor(part + 1, 0, mesh)
        turned = functional.all_to_all_single(whole, None, None, mesh)
        own = functional.reduce_scatter_tensor(whole, "avg", 0, mesh)
        return turned * 2, functional.all_reduce(own * 2, "sum", mesh)

    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    dist.all_reduce(pending := functional.all_reduce(torch.ones(1), "sum", mesh))
    assert pending.item() == me.ranks**2
    turned, total = compiled(torch.full((3,), float(me.rank)))
    assert_close(turned, torch.full((3 * me.ranks,), 2.0 * (me.rank + 1)))
    assert_close(total, torch.full((3,), float(me.ranks * (me.ranks + 1))))


def check_fsdp_with_a_divide_factor_and_checkpoints(me):
    me.init()
    torch.manual_seed(0)
    alone, batch = nn.Linear(5, 7), torch.randn(me.ranks, 5)
    model = fully_shard(copy.deepcopy(alone), mesh=init_device_mesh("cpu", (me.ranks,)))
    model.set_gradient_divide_factor(8.0)
    model(batch[me.rank]).square().sum().backward()
    alone(batch).square().sum().backward()
    assert_close(model.weight.grad.full_tensor(), alone.weight.grad / 8)

    checkpoint.save(model.state_dict(), checkpoint_id=me.folder / "blocking")
    checkpoint.async_save(model.state_dict(), checkpoint_id=me.folder / "background").result()
    for name in ("blocking", "background"):
        loaded = {"weight": torch.zeros(7, 5), "bias": torch.zeros(7)}
        checkpoint.load(loaded, checkpoint_id=me.folder / name)
        assert_close(loaded, alone.state_dict())


def check_a_pipeline(me):
    me.init()
    torch.manual_seed(0)
    alone = nn.Sequential(*(nn.Linear(6, 6) for _ in range(me.ranks)))
    layer, batch, target = copy.deepcopy(alone[me.rank]), torch.randn(8, 6), torch.randn(8, 6)
    stage = pipelining.PipelineStage(layer, me.rank, me.ranks, torch.device("cpu"))
    schedule = pipelining.Schedule1F1B(stage, n_microbatches=4, loss_fn=nn.functional.mse_loss)
    schedule.step(*[batch] if me.rank == 0 else [], target=target)
    nn.functional.mse_loss(alone(batch), target).backward()
    assert_close(layer.weight.grad, alone[me.rank].weight.grad)


def check_the_schedules_of_a_folder_run_in_either_mode(me):
    programs = {name: [] for name in ("allreduce_ring", "allgather_ring", "reducescatter_ring")}
    programs["alltoall_direct"] = []
    for name in ("broadcast_chain", "reduce_tree", "gather_direct", "scatter_direct"):
        programs[name] = [f"root={me.ranks - 1}"]
    for in_place, other_mode in (("true", "outofplace"), ("false", "inplace")):
        folder = me.folder / in_place
        folder.mkdir(exist_ok=True)
        for name in list(programs)[me.rank :: me.ranks]:
            path = folder / f"{name}.xml"
            command = [sys.executable, "-m", "tutti", "compile", name, f"in_place={in_place}"]
            options = [*programs[name], "--topology", f"full:{me.ranks}", "-o", path]
            subprocess.run([*command, *options], check=True, capture_output=True)
            path.write_text(path.read_text().replace(f' {other_mode}="1"', f' {other_mode}="0"'))
        me.meet(f"compiled-{in_place}")

        os.environ.update(TUTTI_SCHEDULES=str(folder), TUTTI_DEBUG="info")
        with tempfile.TemporaryFile("w+") as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                me.init()
                for shape in [(6, 100), (0,)]:
                    run_each_collective(me, shape, torch.float32, me.place, async_op=False)
                dist.destroy_process_group()
            finally:
                os.dup2(stderr, 2)
            log.seek(0)
            choices = set(re.findall(r"(in place|out of place), runs (.*?):", log.read()))
        mode = "in place" if in_place == "true" else "out of place"
        assert me.rank > 0 or choices == {(mode, f"{folder}/{name}.xml") for name in programs}, (
            choices
        )


if __name__ == "__main__":
    forking.main(globals())
