"""Checks every call of the backend against values that each rank computes alone, on any device."""

import functools
import itertools
import time

import forking
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

# These two have new names in later versions.
all_gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
reduce_scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]
ONLY_MOVED = [torch.uint16, torch.float8_e4m3fnuz]


def values(seed, shape, dtype=torch.float32):
    """Returns small whole numbers, whose sums are exact in every type."""
    generator = torch.Generator().manual_seed(seed)
    real, imaginary = torch.randint(0, 3, (2, *shape), generator=generator)
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def require_equal(actual, expected):
    actual = actual.cpu()
    assert actual.dtype == expected.dtype
    wide = torch.complex128
    assert torch.equal(actual.to(wide), expected.to(wide)), f"{actual} is not {expected}"


def run_each_collective(me, shape, dtype, arrange, async_op):
    """`arrange` gives a CPU tensor the device and the strides under test."""
    rank, ranks, root = me.rank, me.ranks, me.ranks - 1
    stacked = (ranks, *shape)
    parts = [values(peer, shape, dtype) for peer in range(ranks)]
    wholes = [values(100 + peer, stacked, dtype) for peer in range(ranks)]

    def fresh(size=shape):
        return arrange(torch.full(size, 9).to(dtype))

    def call(function, *arguments, **keywords):
        work = function(*arguments, **keywords, async_op=async_op)
        assert work.wait() if async_op else work is None

    def require_all(tensors, expected):
        for tensor, value in zip(tensors, expected, strict=True):
            require_equal(tensor, value)

    call(dist.broadcast, data := arrange(parts[rank]), root)
    require_equal(data, parts[root])
    call(dist.all_gather, pieces := [fresh() for _ in parts], arrange(parts[rank]))
    require_all(pieces, parts)
    call(all_gather_single, whole := fresh(stacked), arrange(parts[rank]))
    require_all(whole, parts)
    pieces = [fresh() for _ in parts] if rank == root else None
    call(dist.gather, arrange(parts[rank]), pieces, root)
    require_all(pieces or parts, parts)
    call(dist.scatter, data := fresh(), list(map(arrange, parts)) if rank == root else None, root)
    require_equal(data, parts[rank])
    call(dist.all_to_all_single, whole := fresh(stacked), arrange(wholes[rank]))
    require_all(whole, [of_peer[rank] for of_peer in wholes])
    call(dist.all_to_all, pieces := [fresh() for _ in parts], list(map(arrange, wholes[rank])))
    require_all(pieces, [of_peer[rank] for of_peer in wholes])
    if dtype in ONLY_MOVED:
        return

    def total(tensors):
        return sum(tensor.to(torch.complex128 if dtype.is_complex else float) for tensor in tensors)

    call(dist.all_reduce, data := arrange(parts[rank]))
    require_equal(data, total(parts).to(dtype))
    call(dist.reduce, data := arrange(parts[rank]), root)
    require_equal(data, total(parts).to(dtype) if rank == root else parts[rank])
    call(reduce_scatter_single, data := fresh(), whole := arrange(wholes[rank]))
    require_equal(data, total(wholes)[rank].to(dtype))
    require_equal(whole, wholes[rank])
    call(dist.reduce_scatter, data := fresh(), list(map(arrange, wholes[rank])))
    require_equal(data, total(wholes)[rank].to(dtype))


def check_each_collective_takes_each_dtype(me):
    me.init()
    for dtype in [*FLOATS, *INTEGERS, *COMPLEX, *FLOAT8, *ONLY_MOVED, torch.bool]:
        run_each_collective(me, (5,), dtype, me.place, async_op=False)


def check_each_collective_takes_each_shape_and_stride(me):
    def with_gaps(tensor):
        return me.place(torch.stack([tensor, tensor], dim=-1))[..., 0]

    def transposed(tensor):
        order = list(reversed(range(tensor.dim())))
        return me.place(tensor.permute(order).contiguous()).permute(order)

    me.init()
    cases = itertools.product([(), (0,), (3, 4)], [me.place, with_gaps, transposed], [False, True])
    for shape, arrange, async_op in cases:
        run_each_collective(me, shape, torch.float32, arrange, async_op)
    run_each_collective(me, (20_011,), torch.float32, me.place, async_op=True)


def check_autograd_does_not_see_a_collective(me):
    me.init()
    for async_op in (False, True):
        weight = me.place(torch.ones(2, 3)).T.requires_grad_()
        with torch.inference_mode():
            frozen = me.place(torch.ones(2, 3)).T
        for tensor in (weight, frozen):
            if work := dist.all_reduce(tensor, async_op=async_op):
                work.wait()
            require_equal(tensor.detach(), torch.full((3, 2), float(me.ranks)))
        assert weight.grad_fn is None


def check_each_reduction(me):
    me.init()
    combine = {
        ReduceOp.PRODUCT: torch.mul,
        ReduceOp.MIN: torch.minimum,
        ReduceOp.MAX: torch.maximum,
        ReduceOp.BAND: torch.bitwise_and,
        ReduceOp.BOR: torch.bitwise_or,
        ReduceOp.BXOR: torch.bitwise_xor,
        ReduceOp.SUM: torch.add,
    }
    for (op, function), dtype in itertools.product(combine.items(), [torch.int16, torch.bool]):
        parts = [values(peer, (40,), dtype) for peer in range(me.ranks)]
        dist.all_reduce(data := me.place(parts[me.rank]), op)
        require_equal(data, functools.reduce(function, parts))

    parts = [values(peer, (me.ranks, 5)) * me.ranks for peer in range(me.ranks)]
    for op, factor in [
        (ReduceOp.AVG, 1 / me.ranks),
        (dist._make_nccl_premul_sum(0.5), 0.5),
        (dist._make_nccl_premul_sum(me.place(torch.tensor([4.0]))), 4),
    ]:
        expected = (sum(parts).double() * factor).float()
        reduce_scatter_single(
            part := me.place(torch.zeros(5)), data := me.place(parts[me.rank]), op
        )
        require_equal(part, expected[me.rank])
        dist.all_reduce(data, op)
        require_equal(data, expected)


def check_an_average_of_float16_does_not_overflow(me):
    me.init()
    dist.all_reduce(data := me.place(torch.full((3,), 49_152, dtype=torch.float16)), ReduceOp.AVG)
    torch.testing.assert_close(data.cpu(), torch.full((3,), 49_152, dtype=torch.float16))


def check_inputs_may_overlap_outputs_differently_on_each_rank(me):
    me.init()
    rank, ranks = me.rank, me.ranks
    wholes = [values(peer, (ranks * 6,)) for peer in range(ranks)]
    for starts in ([6 * peer for peer in range(ranks)], [0] * ranks, [0, *[1] * (ranks - 1)]):
        part = slice(starts[rank], starts[rank] + 6)
        all_gather_single(whole := me.place(wholes[rank]), whole[part])
        require_equal(whole, torch.cat([w[s : s + 6] for w, s in zip(wholes, starts, strict=True)]))
        whole, expected = me.place(wholes[rank]), wholes[rank].clone()
        reduce_scatter_single(whole[part], whole)
        expected[part] = sum(wholes).view(ranks, 6)[rank]
        require_equal(whole, expected)
    whole = me.place(wholes[rank])
    dist.all_to_all_single(output := whole if rank == 0 else me.place(wholes[0]), whole)
    require_equal(output, torch.cat([of_peer.view(ranks, 6)[rank] for of_peer in wholes]))


def check_uneven_pieces(me):
    me.init()
    rank, peers = me.rank, range(me.ranks)
    for dtype, async_op in itertools.product([torch.float32, torch.uint16], [False, True]):

        def piece(sender, receiver, dtype=dtype):
            return values(10 * sender + receiver, ((sender + 2 * receiver) % 4, 3), dtype)

        def call(function, *arguments, async_op=async_op):
            if work := function(*arguments, async_op=async_op):
                work.wait()

        def blank(tensor):
            return me.place(torch.zeros_like(tensor))

        sent, expected = [piece(rank, p) for p in peers], [piece(p, rank) for p in peers]
        rows = [list(map(len, pieces)) for pieces in (expected, sent)]
        whole = blank(torch.cat(expected))
        call(dist.all_to_all_single, whole, me.place(torch.cat(sent)), *rows)
        require_equal(whole, torch.cat(expected))
        call(dist.all_to_all, pieces := list(map(blank, expected)), list(map(me.place, sent)))
        require_equal(torch.cat([p.cpu() for p in pieces]), torch.cat(expected))
        expected = [piece(p, 0) for p in peers]
        call(dist.all_gather, pieces := list(map(blank, expected)), me.place(expected[rank]))
        require_equal(torch.cat([p.cpu() for p in pieces]), torch.cat(expected))
        if dtype == torch.float32:
            call(dist.reduce_scatter, part := blank(expected[rank]), list(map(me.place, expected)))
            require_equal(part, expected[rank] * me.ranks)


def check_coalesced_calls(me):
    me.init()
    sizes, peers = [3, 7], range(me.ranks)
    inputs = [me.place(values(me.rank, (size,))) for size in sizes]
    wholes = [me.place(torch.zeros(me.ranks * size)) for size in sizes]
    with dist._coalescing_manager(device=inputs[0].device, async_ops=True) as manager:
        for whole, input in zip(wholes, inputs, strict=True):
            all_gather_single(whole, input)
    manager.wait()
    lists = [[me.place(torch.zeros(size)) for size in sizes] for _ in peers]
    dist.group.WORLD.allgather_coalesced(lists, inputs).wait()
    dist.group.WORLD.allreduce_coalesced(inputs).wait()
    for index, size in enumerate(sizes):
        parts = [values(peer, (size,)) for peer in peers]
        require_equal(wholes[index], torch.cat(parts))
        require_equal(torch.cat([of_rank[index].cpu() for of_rank in lists]), torch.cat(parts))
        require_equal(inputs[index], sum(parts))


def check_an_asynchronous_call_returns_early_and_progresses_alone(me):
    me.init()
    data = me.place(torch.ones(100))
    if me.rank == 0:
        work = dist.all_reduce(data, async_op=True)
        future = work.get_future().then(lambda done: done.value()[0])
        dist.all_reduce(me.place(torch.ones(9)), async_op=True)  # Drops the Work and the tensor.
        assert not work.is_completed()
        assert not future.done()
        me.signal("started")
        me.await_signal("finished1")
        require_equal(future.wait(), torch.full((100,), float(me.ranks)))
        while not work.is_completed():
            time.sleep(0.001)
        assert work.wait()
    else:
        me.await_signal("started")
        dist.all_reduce(data)
        dist.all_reduce(data := me.place(torch.ones(9)))
        require_equal(data, torch.full((9,), float(me.ranks)))
        me.signal(f"finished{me.rank}")
    dist.barrier()


def check_a_callback_may_wait_for_another_call(me):
    me.init()
    data = me.place(torch.ones(3))
    time.sleep(0.05 * me.rank)

    def again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    future = dist.all_reduce(data, async_op=True).get_future().then(again)
    require_equal(future.wait(), torch.full((3,), float(me.ranks**2)))


def check_two_groups_may_be_called_in_opposite_orders(me):
    me.init()
    groups = [dist.new_group(backend="tutti") for _ in range(2)]
    tensors = [me.place(torch.full((4,), index + 1.0)) for index in range(2)]
    for group in groups:  # The calls below then have only their schedule to load.
        dist.broadcast(me.place(torch.ones(1)), 0, group)
    order = [0, 1] if me.rank % 2 else [1, 0]
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    for index, tensor in enumerate(tensors):
        require_equal(tensor, torch.full((4,), (index + 1.0) * me.ranks))


def check_subgroups_and_objects(me):
    me.init()
    members = list(range(1, me.ranks))
    group = dist.new_group(members)
    if me.rank in members:
        dist.broadcast(data := me.place(torch.tensor([me.rank])), members[-1], group)
        assert data.item() == members[-1]
        dist.all_gather_object(gathered := [None] * len(members), {"rank": me.rank}, group)
        assert gathered == [{"rank": rank} for rank in members]
        dist.destroy_process_group(group)
    dist.broadcast_object_list(items := ["x" * 1000 * me.rank, me.rank], me.ranks - 1)
    assert items == ["x" * 1000 * (me.ranks - 1), me.ranks - 1]
    dist.scatter_object_list(item := [None], [[rank] * rank for rank in range(me.ranks)], 0)
    assert item == [[me.rank] * me.rank]


def check_all_ranks_send_before_any_receives(me):
    me.init()
    peers = range(me.ranks)

    def message(sender, receiver, number):
        return values(100 * sender + 10 * receiver + number, (1 + 50_000 * number, 2))

    cases = list(itertools.product(peers, range(2)))
    sends = [
        dist.P2POp(dist.isend, me.place(message(me.rank, peer, number).T.contiguous()).T, peer)
        for peer, number in cases
    ]
    works = dist.batch_isend_irecv(sends)
    dist.barrier()  # Collectives pass the pending messages.
    targets = [me.place(torch.zeros(2, 1 + 50_000 * number)).T for _, number in cases]
    works += dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, t, peer) for t, (peer, _) in zip(targets, cases, strict=True)]
    )
    for work in works:
        work.wait()
    for target, (peer, number) in zip(targets, cases, strict=True):
        require_equal(target, message(peer, me.rank, number))


def check_only_two_ranks_take_part_in_a_message(me):
    me.init()
    data = me.place(torch.tensor([me.rank + 5]))
    if me.rank == 0:
        assert dist.recv(data, 1) == 1
        assert data.item() == 6
        me.signal("received")
    elif me.rank == 1:
        dist.send(data, 0)
    me.await_signal("received")


if __name__ == "__main__":
    forking.main(globals())
