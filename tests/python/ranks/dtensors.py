"""Checks of the DTensor operations. test_torchrun.py runs this script on four ranks."""

import functools
import random
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest
import torch
import tutti
import tutti.torch
from harness import run_checks, trials
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor._redistribute import Redistribute
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils import checkpoint

# Before 2.16, PyTorch cannot be the reference for some cases. Each use says which.
IS_CURRENT = torch.__version__ >= "2.14"


def pad_with_zeros(tensor, dim, size):
    zeros = tensor.new_zeros((*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]))
    return torch.cat([tensor, zeros], dim)


if not IS_CURRENT:  # PyTorch 2.8's own redistribute fails when it pads some empty shards.
    mock.patch("torch.distributed.tensor.placement_types.pad_tensor", pad_with_zeros).start()


def meshes():
    return [
        DeviceMesh("cpu", ranks) for ranks in ([0, 1, 2, 3], [[0, 1], [2, 3]], [[0, 2], [1, 3]])
    ]


def random_integers(shape, seed):
    """Returns small random integers as doubles, so that every sum and mean is exact."""
    return torch.randint(-9, 9, shape, generator=torch.Generator().manual_seed(seed)).double()


def random_placements(rng, mesh, dims, *others):
    return [rng.choice([Replicate(), *map(Shard, range(dims)), *others]) for _ in range(mesh.ndim)]


def random_dtensor(shape, mesh, placements, seed):
    """Returns a random DTensor. Along a Partial mesh dimension, each rank has a different term."""
    for dim, placement in enumerate(placements):
        if placement.is_partial():
            seed = 4 * seed + mesh.get_local_rank(dim)
    plain = [Replicate() if placement.is_partial() else placement for placement in placements]
    whole = random_integers(shape, seed)
    local = distribute_tensor(whole, mesh, plain, src_data_rank=None).to_local()
    return DTensor.from_local(local, mesh, placements, shape=whole.shape, stride=whole.stride())


def assert_same(actual, expected, case):
    assert type(actual) is DTensor, case
    assert (actual.shape, actual.placements) == (expected.shape, expected.placements), case
    assert actual.dtype == actual.to_local().dtype == expected.dtype, case
    assert torch.equal(actual.to_local(), expected.to_local()), case


def pytorch_redistribute(tensor, mesh, target):
    if IS_CURRENT:
        return tensor.redistribute(mesh, target)
    if Partial("avg") in tensor.placements:
        # In PyTorch 2.8, gloo's reduce-scatter returns the sum for avg. Its allreduce is right.
        pairs = zip(tensor.placements, target, strict=True)
        reduced = [Replicate() if old == Partial("avg") != new else old for old, new in pairs]
        tensor = Redistribute.apply(tensor, mesh, tuple(reduced))
    return Redistribute.apply(tensor, mesh, tuple(target))  # The method refuses Partial targets.


def check_redistribute_agrees_with_pytorch(rank, ranks):
    choices = meshes()
    for seed in range(trials(150)):
        rng = random.Random(seed)
        mesh = rng.choice(choices)
        shape = [rng.choice([1, 2, 3, 4, 5, 8, 13]) for _ in range(rng.randint(1, 3))]
        source = random_placements(rng, mesh, len(shape), Partial(rng.choice(["sum", "avg"])))
        target = random_placements(rng, mesh, len(shape))
        case = f"seed {seed}: {shape} {source} to {target}"
        inputs = [random_dtensor(shape, mesh, source, seed).requires_grad_() for _ in range(2)]
        actual = tutti.torch.redistribute(inputs[0], mesh, target)
        expected = pytorch_redistribute(inputs[1], mesh, target)
        assert_same(actual, expected, case)

        gradient = random_dtensor(
            shape, mesh, random_placements(rng, mesh, len(shape), Partial()), seed + 1
        )
        if any(placement == Partial("avg") for placement in source):
            gradient = random_dtensor(shape, mesh, target, seed + 1)
        actual.backward(gradient)
        expected.backward(gradient)
        pairs = zip(source, gradient.placements, strict=True)
        if IS_CURRENT or not any(old.is_partial() and new.is_partial() for old, new in pairs):
            assert_same(inputs[0].grad, inputs[1].grad, case)
        else:  # PyTorch 2.8 labels such a gradient as Replicate without reducing it.
            assert torch.equal(inputs[0].grad.full_tensor(), gradient.full_tensor()), case


def check_keywords_and_dtypes_agree_with_pytorch(rank, ranks):
    line = meshes()[0]
    # These values and their sums are exact in float32, but not in bfloat16 or float16.
    gradient = 1001 * random_dtensor([5, 4], line, [Shard(0)], 1).float()
    for options in (
        {"async_op": True},
        {"forward_dtype": torch.bfloat16},
        {"backward_dtype": torch.bfloat16},
        {"forward_dtype": torch.float64, "backward_dtype": torch.float16},
    ):
        for target in (Shard(-1), Shard(0), Replicate()):
            inputs = [gradient.clone().requires_grad_() for _ in range(2)]
            options |= {"device_mesh": line, "placements": [target]}
            actual = tutti.torch.redistribute(inputs[0], **options)
            expected = inputs[1].redistribute(**options)
            assert_same(actual, expected, options)
            actual.backward(gradient)
            expected.backward(gradient)
            assert_same(inputs[0].grad, inputs[1].grad, options)
    whole = tutti.torch.redistribute(gradient, mesh=line, placements=[Replicate()])
    assert torch.equal(whole.to_local(), gradient.full_tensor())


@dataclass(frozen=True, init=False)
class DoubledPartial(Partial):
    """A placement that only its own methods define."""

    def _reduce_value(self, tensor, mesh, mesh_dim):
        return 2 * super()._reduce_value(tensor, mesh, mesh_dim)

    def _reduce_shard_value(self, tensor, mesh, mesh_dim, shard_spec):
        return 2 * super()._reduce_shard_value(tensor, mesh, mesh_dim, shard_spec)


def check_mixed_and_remaining_partials_agree_with_pytorch(rank, ranks):
    grid = meshes()[1]
    total, mean, largest = Partial("sum"), Partial("avg"), Partial("max")
    cases = [
        ([total, mean], [Replicate(), Shard(0)]),
        ([mean, total], [Shard(1), Replicate()]),
        ([total, mean], [total, Shard(1)]),
        ([total, mean], [Replicate(), mean]),
        ([Shard(0), largest], [Shard(1), largest]),
        ([DoubledPartial(), Shard(0)], [Shard(1), Replicate()]),
        ([DoubledPartial(), total], [Replicate(), Replicate()]),
    ]
    if IS_CURRENT:  # PyTorch 2.8 has no Shard to Partial.
        cases += [
            ([Shard(0), Shard(1)], [total, Shard(1)]),
            ([Shard(0), Shard(1)], [total, total]),
            ([total, Shard(1)], [total, total]),
            ([mean, Shard(1)], [mean, total]),
            ([mean, Shard(1)], [Replicate(), total]),
        ]
    else:  # PyTorch 2.16 refuses to mix these.
        cases += [(pair, [Replicate()] * 2) for pair in ([largest, total], [total, largest])]
    for source, target in cases:
        tensor = random_dtensor([5, 3], grid, source, 0)
        actual = tutti.torch.redistribute(tensor, grid, target)
        assert_same(actual, pytorch_redistribute(tensor, grid, target), (source, target))
        assert torch.equal(tutti.torch.slice(tensor, 1).full_tensor(), tensor.full_tensor()[1])


def check_norms_and_embeddings_agree_with_pytorch(rank, ranks):
    line, grid, _ = meshes()
    for mesh, source, target in [
        (line, [Shard(0)], [Replicate()]),
        (line, [Shard(0)], [Shard(0)]),
        (grid, [Shard(0), Shard(0)], [Replicate(), Shard(0)]),
        (grid, [Shard(0), Shard(1)], [Replicate(), Replicate()]),
    ]:
        for order, dtype in [(1, torch.double), (2, torch.bfloat16), (3, torch.double)]:
            tensor = random_dtensor([8, 4], mesh, source, 0).to(dtype)
            norms = torch.linalg.vector_norm(tensor, order, dim=0)
            actual = tutti.torch.redistribute(norms, mesh, target)
            assert actual.placements == tuple(target)
            torch.testing.assert_close(
                actual.to_local(), norms.redistribute(mesh, target).to_local()
            )

    rows = distribute_tensor(torch.tensor([[1, 7, 3], [3, 0, 4]]), line, [Replicate()])
    for target in (Replicate(), Shard(1)):
        results = []
        for redistribute in (tutti.torch.redistribute, DTensor.redistribute):
            table = random_dtensor([8, 4], line, [Shard(0)], 0).requires_grad_()
            masked = torch.nn.functional.embedding(rows, table)
            assert "MaskPartial" in repr(masked.placements)
            result = redistribute(masked, line, [target])
            results.append((result, *torch.autograd.grad(result, table, result)))
        for actual, expected in zip(*results, strict=True):
            assert_same(actual, expected, target)
    with pytest.raises(tutti.UsageError, match="can be reduced only once"):
        tutti.torch.redistribute(masked, line, [Replicate()])


def check_shard_orders_agree_with_pytorch(rank, ranks):
    grid = meshes()[1]
    whole = random_integers([7, 3], 0)
    row, column = grid.get_coordinate()
    local = whole.chunk(2)[column].chunk(2)[row]
    strided = [_StridedShard(0, split_factor=2), Shard(0)]
    tensors = [DTensor.from_local(local, grid, strided, shape=whole.shape, stride=whole.stride())]
    if IS_CURRENT:  # PyTorch 2.8 has no shard order apart from _StridedShard.
        spec = distribute_tensor(whole, grid, [Shard(0), Shard(0)])._spec
        order = (spec.shard_order[0]._replace(mesh_dims=(1, 0)),)
        tensors.append(DTensor(local, replace(spec, shard_order=order), requires_grad=False))
    for tensor in tensors:
        for target in ([Replicate(), Replicate()], [Shard(0), Shard(1)], [Replicate(), Shard(0)]):
            actual = tutti.torch.redistribute(tensor, grid, target)
            assert_same(actual, distribute_tensor(whole, grid, target), target)
            if IS_CURRENT:  # PyTorch 2.8 handles few targets for _StridedShard.
                assert_same(actual, tensor.redistribute(grid, target), target)
        assert torch.equal(tutti.torch.redistribute(tensor).full_tensor(), whole)
        assert torch.equal(tutti.torch.slice(tensor, np.s_[2:]).full_tensor(), whole[2:])


def check_redistributions_that_pytorch_does_not_support(rank, ranks):
    line, grid, _ = meshes()
    whole = random_integers([8, 6], 0)
    rows = distribute_tensor(whole, line, [Shard(0)]).requires_grad_()
    for placements in ([Shard(1), Shard(0)], [_StridedShard(0, split_factor=2), Shard(0)]):
        moved = tutti.torch.redistribute(rows, grid, placements)
        assert_same(moved, distribute_tensor(whole, grid, placements), placements)
        assert_same(torch.autograd.grad(moved, rows, moved)[0], rows, placements)
    for op in ("sum", "avg", "max", "min", "product"):
        assert torch.equal(tutti.torch.redistribute(rows, line, [Partial(op)]).full_tensor(), whole)


def check_meshes_that_leave_ranks_out(rank, ranks):
    whole = random_integers([5, 3], 0)
    first, second = DeviceMesh("cpu", [0, 1]), DeviceMesh("cpu", [1, 3])
    rows = distribute_tensor(whole, first, [Shard(0)], src_data_rank=None).requires_grad_()
    moved = tutti.torch.redistribute(rows, second, [Shard(1)])
    assert_same(moved, distribute_tensor(whole, second, [Shard(1)], src_data_rank=None), rank)
    assert_same(torch.autograd.grad(moved, rows, moved)[0], rows, rank)

    # Each row of the grid has a tensor of its own, and makes its own number of calls.
    row = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))["tp"]
    own = random_integers([4, 4], rank // 2)
    for _ in range(1 + rank // 2):
        moved = tutti.torch.redistribute(
            distribute_tensor(own, row, [Shard(0)]), row, [Replicate()]
        )
        assert torch.equal(moved.to_local(), own)


def check_unusual_dtypes_shapes_and_strides(rank, ranks):
    line = meshes()[0]
    for whole in (
        random_integers([6, 5], 0).bfloat16(),
        random_integers([6, 5], 0) > 0,
        random_integers([6, 5], 0).cfloat() * 1j,
        random_integers([6, 5], 0) * (2 + 1j),
        torch.empty(0, 5),
    ):
        rows = distribute_tensor(whole, line, [Shard(0)], src_data_rank=None)
        assert torch.equal(tutti.torch.redistribute(rows, line, [Replicate()]).to_local(), whole)
    bits = torch.arange(32, dtype=torch.uint8).reshape(4, 8)
    for dtype in (torch.float8_e4m3fnuz, torch.float8_e8m0fnu, torch.uint16, torch.bits16):
        rows = DTensor.from_local(bits[rank : rank + 1].view(dtype), line, [Shard(0)])
        gathered = tutti.torch.redistribute(rows, line, [Replicate()]).to_local()
        assert gathered.dtype == dtype
        assert torch.equal(gathered.view(torch.uint8), bits)
    rows = DTensor.from_local(torch.empty(2, 3, device="meta"), line, [Shard(0)])
    assert tutti.torch.redistribute(rows, line, [Replicate()]).to_local().shape == (8, 3)
    whole = random_integers([8, 4], 1)
    transposed = distribute_tensor(whole, line, [Shard(0)]).T
    assert torch.equal(
        tutti.torch.redistribute(transposed, line, [Shard(-2)]).full_tensor(), whole.T
    )
    pending = transposed.redistribute(line, [Replicate()], async_op=True)
    assert torch.equal(tutti.torch.redistribute(pending, line, [Shard(1)]).full_tensor(), whole.T)
    total = DTensor.from_local(torch.tensor(1.0 + rank), line, [Partial()])
    assert tutti.torch.redistribute(total, placements=[Replicate()]).to_local().item() == 10


def check_complex_partial_tensors_are_reduced(rank, ranks):
    line = meshes()[0]
    terms = torch.complex(random_integers([ranks, 8, 3], 0), random_integers([ranks, 8, 3], 1))
    largest = DTensor.from_local(terms[rank], line, [Partial("max")])
    with pytest.raises(tutti.UsageError, match="cannot reduce c128 with max"):
        tutti.torch.redistribute(largest, line, [Replicate()])
    for dtype in (torch.cfloat, torch.cdouble):
        for op, whole in [("sum", terms.sum(0)), ("avg", terms.mean(0))]:
            partial = DTensor.from_local(terms[rank].to(dtype), line, [Partial(op)])
            rows = tutti.torch.redistribute(partial, line, [Shard(0)])
            assert torch.equal(rows.to_local(), whole.to(dtype).chunk(ranks)[rank])


def check_redistribute_has_first_and_second_derivatives(rank, ranks):
    line = meshes()[0]
    whole = random_integers([8, 4], 2)
    weight = distribute_tensor(whole, line, [Shard(0)]).requires_grad_()
    loss = (tutti.torch.redistribute(weight, line, [Shard(1)]) ** 3).sum()
    (derivative,) = torch.autograd.grad(loss, weight, create_graph=True)
    derivative.sum().backward()
    assert torch.equal(derivative.full_tensor(), 3 * whole**2)
    assert torch.equal(weight.grad.full_tensor(), 6 * whole)


def check_a_slice_stays_sharded(rank, ranks):
    line = meshes()[0]
    head = tutti.torch.slice(distribute_tensor(torch.arange(8), line, [Shard(0)]), np.s_[..., :4])
    assert type(head) is DTensor
    assert head.placements == (Shard(0),)
    assert head.to_local().tolist() == [rank]


def random_index(rng, shape):
    def bound(size):
        return rng.choice([None, rng.randint(-size - 1, size + 1)])

    index = [
        rng.randrange(-size, size)
        if rng.random() < 0.2
        else slice(bound(size), bound(size), rng.choice([None, 2, 3, -1, -2]))
        for size in shape[: rng.randint(1, len(shape))]
    ]
    if rng.random() < 0.3:
        index.insert(rng.randint(0, len(index)), None)
    return tuple(index)


def check_slices_agree_with_numpy(rank, ranks):
    choices = meshes()
    for seed in range(trials(150)):
        rng = random.Random(seed)
        mesh = rng.choice(choices)
        shape = [rng.choice([1, 3, 4, 8, 13]) for _ in range(rng.randint(1, 3))]
        source = random_placements(rng, mesh, len(shape), Partial())
        index = random_index(rng, shape)
        case = f"seed {seed}: {shape} {source} {index}"
        tensor = random_dtensor(shape, mesh, source, seed).requires_grad_()
        sliced = tutti.torch.slice(tensor, index)
        expected = tensor.detach().full_tensor().numpy()[index]
        assert np.array_equal(sliced.detach().full_tensor(), expected), case

        gradient = random_dtensor(
            expected.shape, mesh, random_placements(rng, mesh, expected.ndim), seed + 1
        )
        sliced.backward(gradient)
        padded = np.zeros(shape)
        padded[index] = gradient.full_tensor().numpy()
        assert np.array_equal(tensor.grad.full_tensor(), padded), case


def check_bad_arguments_raise_and_later_calls_still_work(rank, ranks):
    line = meshes()[0]
    rows = distribute_tensor(torch.arange(8), line, [Shard(0)])
    for call, message in [
        (lambda: tutti.torch.redistribute(torch.ones(3)), "needs a DTensor, not a Tensor"),
        (lambda: tutti.torch.redistribute(rows, line, [Shard(1)]), "dimension"),
        (lambda: tutti.torch.redistribute(rows, line, [Shard(0), Replicate()]), "placement"),
        (lambda: tutti.torch.redistribute(rows, line, ["R"]), "no placement like 'R'"),
        (lambda: tutti.torch.redistribute(rows, [Replicate()]), "must be a DeviceMesh"),
        (lambda: tutti.torch.redistribute(rows, forward_dtype="f32"), "forward_dtype must be"),
        (lambda: tutti.torch.redistribute(rows, line, [DoubledPartial()]), "cannot redistribute"),
        (lambda: tutti.torch.slice(rows, [1, 2]), "an index takes integers"),
        (lambda: tutti.torch.slice(rows, 8), "8"),
    ]:
        with pytest.raises(tutti.UsageError, match=message):
            call()
    assert tutti.torch.slice(rows, -1).full_tensor() == 7


def run_and_record(function, tensor):
    """Returns the result, the gradient, and the reshards that this rank ran, in order."""
    tensor = tensor.detach().requires_grad_()
    reshard = tutti.Communicator._reshard
    with mock.patch.object(
        tutti.Communicator, "_reshard", autospec=True, side_effect=reshard
    ) as recorder:
        result = function(tensor)
        (gradient,) = torch.autograd.grad(result, tensor, result.detach())
    moves = [call.args[1] for call in recorder.call_args_list]
    return result, gradient, [f"{move.source} to {move.target}" for move in moves]


def assert_compiles(function, *tensors, backend="aot_eager", reference=None):
    """Compares the compiled function with an eager call, including its calls to other ranks."""
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for tensor in tensors:
        *expected, expected_calls = run_and_record(reference or function, tensor)
        *actual, actual_calls = run_and_record(compiled, tensor)
        assert actual_calls == expected_calls != []
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tensor.shape)


def check_inductor_keeps_unused_and_repeated_calls_in_order(rank, ranks):
    line = meshes()[0]
    index = np.s_[::-2, 1:]

    def function(rows):
        tutti.torch.redistribute(rows, line, [Replicate()])
        tutti.torch.redistribute(rows, line, [Replicate()])
        columns = tutti.torch.redistribute(rows, line, [Shard(-1)])
        return tutti.torch.slice(columns, index)

    # The graph needs no generated C++ and matches no pattern. Both are slow to set up.
    with torch._inductor.config.patch({"cpp.vec_isa_ok": False, "pattern_matcher": False}):
        assert_compiles(function, random_dtensor([5, 3], line, [Shard(0)], 0), backend="inductor")


def check_a_compiled_call_follows_the_global_shape(rank, ranks):
    line = meshes()[0]
    # From 8 rows to 7, only the last rank's local shape changes.
    assert_compiles(
        lambda rows: tutti.torch.redistribute(2 * rows, line, [Replicate()]),
        *(random_dtensor([size, 4], line, [Shard(0)], size) for size in (8, 7, 11)),
    )


def check_a_compiled_call_sends_to_another_mesh(rank, ranks):
    first, second = DeviceMesh("cpu", [0, 1]), DeviceMesh("cpu", [[1, 2], [3, 0]])
    third = DeviceMesh("cpu", [2, 3])

    def function(rows):
        options = {"forward_dtype": torch.float32, "backward_dtype": torch.float16}
        blocks = tutti.torch.redistribute(rows, second, [Shard(1), Shard(0)], **options)
        return tutti.torch.redistribute(blocks, third, [Shard(1)])

    whole = random_integers([5, 3], 0)
    assert_compiles(function, distribute_tensor(whole, first, [Shard(0)], src_data_rank=None))


def check_a_compiled_checkpoint_does_not_repeat_a_call(rank, ranks):
    line = meshes()[0]
    rows = distribute_tensor(torch.tensor([1, 7, 3, 3]), line, [Replicate()])
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, [])

    def block(masked):
        return tutti.torch.redistribute(masked, line, [Shard(1)]).sin().sin()

    def function(table, run=checkpoint.checkpoint):
        found = tutti.torch.redistribute(torch.embedding(table, rows), line, [Shard(0)])
        return run(block, found, use_reentrant=False, context_fn=contexts)

    assert_compiles(
        function,
        random_dtensor([8, 4], line, [Shard(0)], 0),
        reference=lambda table: function(table, lambda block, found, **options: block(found)),
    )


run_checks(dict(globals()))  # A copy, because torch.compile adds globals.
