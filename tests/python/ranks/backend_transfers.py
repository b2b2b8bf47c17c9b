"""Checks tutti.torch.plan_transfer against PyTorch. The checks need 4 ranks."""

import os
import random

import forking
import torch
import torch.distributed as dist
import tutti.torch
from forking import raises
from harness import trials
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard
from tutti import Layout, TensorExpr

FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]
OTHERS = [torch.int64, torch.bool, torch.uint16, torch.complex128, torch.float8_e4m3fnuz]


def plan_transfer(me, source, target, **options):
    host_id = me.rank * me.hosts // me.ranks
    return tutti.torch.plan_transfer(source, target, host_id=host_id, timeout=60, **options)


def bits(tensor):
    return tensor.cpu().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


def require_same_bits(found, expected, name=""):
    assert found.shape == expected.shape, name
    assert bits(found).equal(bits(expected)), name


class RandomModel:
    """Whole tensors that are the same on all ranks, with an expression for each target."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.sources, self.targets, self.expressions = {}, {}, {}
        for number in range(6):
            self.types = self.random.choice([FLOATS, FLOATS, [self.random.choice(OTHERS)]])
            self.type = self.random.choice(self.types)
            shape = [self.random.choice([1, 2, 4, 7, 12]) for _ in range(self.random.randint(1, 3))]
            expression, value = self.new_source(shape)
            for _ in range(self.random.randrange(4)):
                expression, value = self.any_operation(expression, value)
            self.expressions[f"target {number}"] = expression
            self.targets[f"target {number}"] = value

    def new_source(self, shape):
        """Returns the source's expression, and its value in the target's type."""
        name = f"source {len(self.sources)}"
        scale = 2 ** self.random.randint(-18, 5)  # Some values round to subnormals, or to zero.
        whole = torch.randn(shape, generator=self.generator) * scale
        self.sources[name] = (whole if self.types is FLOATS else whole.sign() + 1).to(
            self.random.choice(self.types)
        )
        return TensorExpr(name), self.sources[name].to(self.type)

    def any_operation(self, expression, value):
        dim = self.random.randrange(value.ndim)
        size, before = value.shape[dim], (slice(None),) * dim
        match self.random.choice(["index", "transpose", "pad", "repeat", "cat", "stack"]):
            case "index":
                index = slice(self.random.randrange(size), None, self.random.randint(1, 3))
                if value.ndim > 1 and self.random.random() < 0.5:
                    index = self.random.randrange(-size, size)
                after = (slice(None),) * (value.ndim - dim - 1)
                key = self.random.choice([(*before, index), (..., index, *after)])
                return expression[key], value[key]
            case "transpose":
                return expression.transpose(dim, -1), value.transpose(dim, -1)
            case "pad":
                zeros = torch.zeros(value.narrow(dim, 0, 1).shape).to(value.dtype)
                return expression.pad(dim, size + 2), torch.cat([value, zeros, zeros], dim)
            case "repeat":
                block = 2 if size % 2 == 0 else 1
                blocks = [head for head in value.split(block, dim) for _ in range(2)]
                repeated = expression.repeat_interleave(2, dim, block_size=block)
                return repeated, torch.cat(blocks, dim)
            case "cat":
                other, other_value = self.new_source(value.shape)
                shards = 2 if size % 2 == 0 else 1
                pairs = zip(value.chunk(shards, dim), other_value.chunk(shards, dim), strict=True)
                fused = TensorExpr.cat([expression, other], dim, shards=shards)
                return fused, torch.cat([part for pair in pairs for part in pair], dim)
        other, other_value = self.new_source(value.shape)
        return TensorExpr.stack([expression, other], dim), torch.stack([value, other_value], dim)

    def distribute(self, whole, meshes):
        """Returns the tensor as a DTensor, with random placements on one of the meshes."""
        mesh = self.random.choice(meshes)
        dims = [self.random.randrange(-1, whole.ndim) for _ in range(mesh.ndim)]
        placements = [Replicate() if dim < 0 else Shard(dim) for dim in dims]
        if dims == [0, 0] and whole.shape[0] % 4 == 0:  # As FSDP2 shards over tensor parallelism.
            placements[0] = _StridedShard(0, split_factor=2)
        return distribute_tensor(whole, mesh, placements, src_data_rank=None)


def check_random_models_have_the_bits_of_pytorch(me):
    me.init()
    meshes = [
        DeviceMesh("cpu", r) for r in ([0, 1, 2, 3], [[0, 1], [2, 3]], [0, 1, 2], [3], [1, 3])
    ]
    for seed in range(trials(12)):
        model = RandomModel(seed)
        source = {name: model.distribute(whole, meshes) for name, whole in model.sources.items()}
        expected = {name: model.distribute(whole, meshes) for name, whole in model.targets.items()}
        target = {name: tensor.clone() for name, tensor in expected.items()}
        for tensor in target.values():
            tensor.to_local().copy_(torch.ones(()))
        with plan_transfer(me, source, target, expressions=model.expressions) as plan:
            plan.run()
        for name, tensor in target.items():
            require_same_bits(tensor.to_local(), expected[name].to_local(), (seed, name))


def check_every_cast_has_the_bits_of_pytorch(me):
    me.init()
    patterns = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16)
    source, target, expressions = {}, {}, {}
    for old in FLOATS:
        values = patterns.view(torch.bfloat16).float() * 1.001953125  # Some are ties.
        values = values if old == torch.float32 else patterns.view(old)
        # Older versions of PyTorch overflow to NaN in float8_e4m3fn.
        if not torch.tensor(1e9).to(torch.float8_e4m3fn).float().isfinite():
            values = values.float().clamp(-448, 448).to(old)
        source[str(old)] = values.float().nan_to_num(0, torch.inf, -torch.inf).to(old)
        for new in FLOATS:
            target[f"{old} {new}"] = me.place(torch.zeros(len(values), dtype=new))
            expressions[f"{old} {new}"] = str(old)
    own = {name: me.place(tensor) for name, tensor in source.items() if me.rank == 0}
    plan_transfer(me, own, target, expressions=expressions).run()
    for name, tensor in target.items():
        require_same_bits(tensor, source[expressions[name]].to(tensor.dtype), name)


def check_two_jobs_meet_in_a_store(me):
    # The trainer is rank 3, and at first also rank 2. The engine has no process group.
    whole = torch.arange(42.0).view(6, 7)
    for trainers in (2, 1, 1):
        engines = me.ranks - trainers
        if me.rank >= engines:
            layout = Layout("6x7", str(trainers), "S(1)")
            rank = me.rank - engines
            weight = me.place(whole.chunk(trainers, 1)[rank].contiguous())
            sides, size = ({"w": (weight, layout)}, None), trainers
        else:
            layout, rank = Layout("6x7", str(engines), "S(0)"), me.rank
            weight = me.place(torch.zeros(6 // engines, 7, dtype=torch.bfloat16))
            sides, size = (None, {"w": (weight, layout)}), engines
        with plan_transfer(me, *sides, store=me.store(), rank=rank, world_size=size) as plan:
            for step in (1, 2):
                plan.run()
                if me.rank >= engines:
                    weight.mul_(2)
                else:
                    require_same_bits(weight, (whole * step).chunk(engines)[rank].bfloat16())
            assert plan.rank == (rank if me.rank >= engines else trainers + rank)
            assert sum(traffic.received_bytes for traffic in plan.traffic) == 84


def check_each_job_numbers_its_own_meshes(me):
    job_store = dist.PrefixStore(f"job {me.rank // 2}", me.store())
    dist.init_process_group("gloo", store=job_store, rank=me.rank % 2, world_size=2)
    whole, is_target = torch.arange(24.0).view(4, 6), me.rank < 2
    mesh = DeviceMesh("cpu", [0, 1])
    weight = distribute_tensor(
        whole * (not is_target), mesh, [Shard(is_target)], src_data_rank=None
    )
    sides = (None, {"w": weight}) if is_target else ({"w": weight}, None)
    plan_transfer(me, *sides, store=me.store()).run()
    assert weight.full_tensor().equal(whole)


def check_a_job_that_does_not_come_is_named(me):
    with raises("['target 0'] have not joined"):
        tutti.torch.plan_transfer(
            {}, None, store=me.store(), rank=me.rank, world_size=me.ranks, timeout=1
        )


def check_one_error_lists_all_mismatches(me):
    me.init()
    mesh = DeviceMesh("cpu", list(range(me.ranks)))
    source = {name: torch.ones(4) for name in ("a", "b", "c", "d", "e", "f.weight")}
    source["sum"] = DTensor.from_local(torch.ones(4), mesh, [Partial()])
    target = {
        "a": torch.zeros(5),
        "b": torch.zeros(4, dtype=torch.int32),
        "c": (torch.zeros(2 if me.rank == 1 else 1), Layout("4", "4", "S(0)")),
        "d": torch.zeros(4, device="meta" if me.rank == 2 else "cpu"),
        "e": {"extra": "state"},
        "f.weights": torch.zeros(4),
        "sum": torch.zeros(4),
    }
    with raises(
        """the transfer has 11 problems, and nothing was written
note: ranks 0, 3: target 'e' is a dict, not a tensor or a (tensor, Layout) pair
note: rank 1: target 'c' has the local shape (2,), but its layout gives (1,)
note: rank 1: target 'e' is a dict, not a tensor or a (tensor, Layout) pair
note: rank 2: target 'd' is on meta, but the transfer on cpu
note: rank 2: target 'e' is a dict, not a tensor or a (tensor, Layout) pair
note: source 'sum' has a Partial placement, but a transfer does not reduce
note: target 'a' has shape 5, but its source has shape 4
note: target 'b' is i32, but source 'b' is f32, and there is no cast between them
note: target 'f.weights' has no source; did you mean source 'f.weight'?
note: source 'e' is in no target
note: source 'f.weight' is in no target"""
    ):
        plan_transfer(me, source, target)


def check_each_run_checks_the_tensors_again(me):
    me.init()
    mesh = DeviceMesh("cpu", list(range(me.ranks)))
    whole = torch.arange(16.0).view(4, 4)
    rows, columns = (distribute_tensor(whole, mesh, [Shard(d)], src_data_rank=None) for d in (0, 1))
    weight = torch.nn.Parameter(torch.zeros(4, 4).t())
    loss = weight.square().sum()
    plan = plan_transfer(me, {"w": rows}, {"w": weight})
    for changed, text in (
        ({"w": rows.bfloat16()}, "source 'w' is torch.bfloat16, but was planned as torch.float32"),
        ({"w": columns}, "source 'w' has another layout than was planned"),
        ({"v": rows}, "source 'w' is missing\nnote: rank 1: source 'v' is not in the plan"),
    ):
        with raises(f"rank 1: {text}"):
            plan.run(changed if me.rank == 1 else None)
        assert not weight.any()
    plan.run({"w": rows * 2})
    assert weight.equal(whole * 2)
    with raises("modified by an inplace operation"):
        loss.backward()
    plan.close()
    with raises("the transfer plan is closed"):
        plan.run()


def check_modules_on_submeshes_are_read_again_at_each_run(me):
    me.init()
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    torch.manual_seed(0)
    trainer, engine = (
        torch.nn.Sequential(torch.nn.Linear(3, 6), torch.nn.LayerNorm(6)) for _ in range(2)
    )
    expected = {name: tensor.clone() for name, tensor in trainer.state_dict().items()}
    for model in (trainer, engine):
        parallelize_module(model[0], mesh["tp"], ColwiseParallel())
    fully_shard(trainer, mesh=mesh["dp"])
    plan = plan_transfer(me, trainer, engine.state_dict)
    loss = engine[0].weight.square().sum()
    plan.run()
    for name, tensor in engine.state_dict().items():
        assert (tensor.full_tensor() if name.startswith("0") else tensor).equal(expected[name])
    with raises("modified by an inplace operation"):
        loss.backward()
    trainer.to(torch.bfloat16)
    with raises("source '0.weight' is torch.bfloat16, but was planned as torch.float32"):
        plan.run()


def check_mistakes_that_would_go_unnoticed_are_errors(me):
    me.init()
    source, target = {"w": torch.ones(4), "_extra_state": None}, {"w": torch.zeros(8)[4:]}
    for sides, options, text in [
        ((source, {"w": (torch.zeros(2), Layout("4", "2", "S(0)"))}), {}, "this rank no elements"),
        ((source, target), {"expressions": {"W": "w"}}, "the expression 'W' is for no target"),
        ((source, target), {"staging_bytes": 1e6 if me.rank else None}, "int, not float"),
        ((source, target if me.rank else lambda: 1 / 0), {}, "rank 0: the function for the target"),
    ]:
        with raises(text):
            plan_transfer(me, *sides, **options)
    plan = plan_transfer(me, source, target)
    if me.rank == 2:
        target["w"].untyped_storage().resize_(0)
    with raises("rank 2: target 'w' has a storage that was freed"):
        plan.run()


def check_a_killed_rank_ends_the_run_of_its_peers(me):
    options = {"store": me.store(), "rank": me.rank, "world_size": me.ranks}
    plan = plan_transfer(me, {"w": torch.ones(4)}, {"w": torch.ones(4)}, **options)
    me.meet("planned")
    if me.rank == 1:
        os._exit(forking.EXIT_AS_PLANNED)
    with raises("a peer is lost"):
        plan.run()


if __name__ == "__main__":
    forking.main(globals())
