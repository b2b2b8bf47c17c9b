"""Checks of the DTensor operations. test_torchrun.py runs this script on four ranks."""

import random

import numpy as np
import pytest
import torch
import tutti
import tutti.torch
from harness import run_checks, trials
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard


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
    assert torch.equal(actual.to_local(), expected.to_local()), case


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
        expected = inputs[1].redistribute(mesh, target)
        assert_same(actual, expected, case)

        gradient = random_dtensor(
            shape, mesh, random_placements(rng, mesh, len(shape), Partial()), seed + 1
        )
        if any(placement == Partial("avg") for placement in source):
            gradient = random_dtensor(shape, mesh, target, seed + 1)
        actual.backward(gradient)
        expected.backward(gradient)
        assert_same(inputs[0].grad, inputs[1].grad, case)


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
        (lambda: tutti.torch.slice(rows, [1, 2]), "an index takes integers"),
        (lambda: tutti.torch.slice(rows, 8), "8"),
    ]:
        with pytest.raises(tutti.UsageError, match=message):
            call()
    assert tutti.torch.slice(rows, -1).full_tensor() == 7


run_checks(globals())
