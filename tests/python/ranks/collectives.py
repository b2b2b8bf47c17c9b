"""Checks of the Communicator. test_torchrun.py runs this script on four ranks."""

import contextlib
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import tutti
import tutti.torch
from harness import run_checks


def shared_types(*dtypes):
    """Returns the dtypes that this PyTorch can export through DLPack. 2.8 exports no float8."""
    shared = []
    for dtype in dtypes:
        with contextlib.suppress(RuntimeError):
            torch.zeros(1, dtype=dtype).__dlpack__()
            shared.append(dtype)
    assert shared or torch.__version__ < "2.16"
    return shared


FLOAT8_TYPES = shared_types(torch.float8_e4m3fn, torch.float8_e5m2)


def run_tutti_on_rank_zero(*arguments):
    if dist.get_rank() == 0:
        subprocess.run([sys.executable, "-m", "tutti", *arguments], check=True)
    dist.barrier()


def check_every_collective_on_numpy_and_torch(rank, ranks):
    comm = tutti.torch.communicator()
    assert (comm.rank, comm.ranks, comm.backend) == (rank, ranks, "cpu")
    all_inputs = np.arange(ranks * ranks * 3, dtype=np.int32).reshape(ranks, ranks, 3)
    for wrap in (np.array, torch.tensor):
        local_input = wrap(all_inputs[rank])

        def expect(call, expected, wrap=wrap, **options):
            output = None if expected is None else wrap(np.zeros_like(expected))
            call(output, **options)
            assert expected is None or np.array_equal(output, expected)

        def bind(method, input=local_input):
            return lambda output, **options: method(input, output, **options)

        expect(bind(comm.allreduce), all_inputs.max(0), op="max")
        expect(bind(comm.allgather), all_inputs)
        expect(bind(comm.alltoall), all_inputs[:, rank].copy())
        expect(bind(comm.reducescatter), all_inputs.sum(0, dtype=np.int32)[rank])
        expect(bind(comm.reduce), all_inputs.min(0) if rank == 1 else None, root=1, op="min")
        expect(bind(comm.gather), all_inputs if rank == 2 else None, root=2)
        expect(bind(comm.scatter, local_input if rank == 3 else None), all_inputs[3, rank], root=3)
        comm.broadcast(local_input, root=1)
        comm.allreduce(local_input)
        assert np.array_equal(local_input, ranks * all_inputs[1])


def check_types(rank, ranks):
    comm = tutti.torch.communicator()
    for dtype in (
        torch.half,
        torch.bfloat16,
        torch.double,
        torch.uint8,
        torch.int16,
        torch.int64,
        torch.cfloat,
        torch.cdouble,
        *FLOAT8_TYPES,
    ):
        data = torch.full((5,), rank, dtype=dtype)
        comm.allreduce(data)
        assert data.tolist() == [6] * 5
    for dtype in (torch.bool, torch.uint16, torch.complex128, *shared_types(torch.float8_e4m3fnuz)):
        all_inputs = torch.empty(ranks, dtype=dtype)
        comm.allgather(torch.tensor([rank]).to(dtype), all_inputs)
        assert all_inputs.tolist() == torch.arange(ranks).to(dtype).tolist()
    weight = torch.nn.Parameter(torch.full((3,), float(rank)))
    comm.broadcast(weight, root=2)
    assert weight.tolist() == [2, 2, 2]
    comm.allreduce(np.empty((0, 3), np.float32))


def check_bitwise_boolean_and_complex_reductions(rank, ranks):
    comm = tutti.torch.communicator()
    rng = np.random.default_rng(0)
    integers = rng.integers(-(2**15), 2**15, (ranks, 100), np.int16)
    booleans = integers > 0
    numbers = integers + 1j * integers[::-1, ::-1]
    for inputs, op, expected in [
        (integers, "band", np.bitwise_and.reduce(integers)),
        (integers, "bor", np.bitwise_or.reduce(integers)),
        (integers, "bxor", np.bitwise_xor.reduce(integers)),
        (booleans, "sum", booleans.any(0)),
        (booleans, "min", booleans.all(0)),
        (booleans, "bxor", np.logical_xor.reduce(booleans)),
        (numbers, "avg", numbers.mean(0)),
        (numbers.astype(np.complex64), "sum", numbers.sum(0)),
    ]:
        data = inputs[rank].copy()
        comm.allreduce(data, op=op)
        assert np.array_equal(data, expected), (inputs.dtype, op)
    for dtype, op, message in [
        (np.float32, "bor", "cannot reduce f32 with bor"),
        (np.complex64, "max", "cannot reduce c64 with max"),
        (np.bool_, "avg", "cannot reduce bool with avg"),
    ]:
        with pytest.raises(tutti.UsageError, match=message):
            comm.allreduce(np.ones(4, dtype), op=op)
    comm.barrier()


def check_every_pair_of_8_bit_floats_agrees_with_pytorch(rank, ranks):
    pair = tutti.torch.communicator().split(rank // 2)
    codes = torch.arange(256, dtype=torch.uint8)
    for dtype in FLOAT8_TYPES:
        operands = [codes.repeat(256).view(dtype), codes.repeat_interleave(256).view(dtype)]
        for op, function in [("sum", torch.add), ("prod", torch.mul), ("max", torch.maximum)]:
            result = torch.empty_like(operands[0])
            pair.allreduce(operands[pair.rank], result, op=op)
            expected = function(operands[0].float(), operands[1].float()).to(dtype)
            assert np.array_equal(result.float(), expected.float(), equal_nan=True), (dtype, op)


def check_accumulation_in_f32(rank, ranks):
    # The mean of these fits in float16, but their sum does not.
    for accumulates, expected in [(False, float("inf")), (True, 60000)]:
        data = torch.full((5,), 60000, dtype=torch.half)
        tutti.torch.communicator(accumulate_in_f32=accumulates).allreduce(data, op="avg")
        assert data.tolist() == [expected] * 5


def check_arrays_that_would_need_a_copy_are_rejected(rank, ranks):
    comm = tutti.torch.communicator()
    read_only = np.ones(4)
    read_only.flags.writeable = False
    for arrays, message in [
        ([np.ones(8)[::2]], "the input is not contiguous"),
        ([torch.ones(2, 3).T], "the input is not contiguous"),
        ([read_only], "the output is read-only"),
        ([[1.0, 2.0]], "the input is a list"),
        ([np.ones(4, ">f4")], "DLPack cannot share"),
        ([np.ones(4, np.uint16)], "cannot take elements of type uint16"),
        ([np.ones(4), np.ones(4, np.int64)], "different types"),
    ]:
        with pytest.raises(tutti.UsageError, match=message):
            comm.allreduce(*arrays)
    with pytest.raises(tutti.UsageError, match="did you mean 'max'"):
        comm.allreduce(np.ones(4), op="mux")
    sums = np.empty(4)
    comm.allreduce(read_only, sums)
    assert sums.tolist() == [ranks] * 4


def check_a_call_that_raises_on_one_rank_matches_no_later_call(rank, ranks):
    for invalid in ({"op": "mean"}, {"output": [0.0]}, {"root": 0}):
        comm = tutti.torch.communicator()
        dist.barrier()
        if rank == 1:
            with pytest.raises((tutti.UsageError, TypeError)):
                comm.allreduce(np.ones(1), **invalid)
        with pytest.raises(tutti.UsageError, match="rank 1 calls a collective with invalid"):
            comm.allreduce(np.ones(1))
    comm = tutti.torch.communicator()
    dist.barrier()
    if rank == 0:
        with pytest.raises(tutti.UsageError, match="not contiguous"):
            comm.send(np.ones(4)[::2], 1)
    with pytest.raises(tutti.EnvironmentError, match="rank 0 has aborted"):
        comm.barrier()


def check_types_that_are_only_moved_must_match(rank, ranks):
    data = np.zeros(ranks, np.uint16 if rank == 0 else np.int16)
    comm = tutti.torch.communicator()
    dist.barrier()
    with pytest.raises(tutti.UsageError, match=r"u16 elements.* i16 elements"):
        comm.alltoall(data, data.copy())


def check_lazy_conjugation_and_negation_are_applied(rank, ranks):
    comm = tutti.torch.communicator()
    gathered = torch.zeros(ranks, dtype=torch.cfloat)
    comm.allgather(torch.tensor([3 + 1j * rank]).conj(), gathered)
    assert gathered.tolist() == [3 - 1j * other for other in range(ranks)]
    negated = torch.tensor([5j]).conj().imag
    comm.allreduce(negated)
    assert negated.item() == -5 * ranks
    received = torch.zeros(1, dtype=torch.cfloat).conj()
    comm.group([tutti.P2pOp.send(torch.tensor([2j]), rank), tutti.P2pOp.recv(received, rank)])
    assert received.item() == 2j


def check_groups_and_splits(rank, ranks):
    odd = dist.new_group([1, 3])
    if rank % 2 == 0:
        with pytest.raises(tutti.UsageError, match="not in that process group"):
            tutti.torch.communicator(odd)
    else:
        data = np.array([rank])
        tutti.torch.communicator(odd).allreduce(data)
        assert data == 4
    with tutti.torch.communicator() as comm:
        half = comm.split(rank // 2, key=-rank)
        order = np.empty(2, np.int64)
        half.allgather(np.array([rank]), order)
        assert order.tolist() == [rank // 2 * 2 + 1, rank // 2 * 2]
        assert comm.split(color=rank % 2).rank == rank // 2
        assert comm.split(colour=rank % 2, key=-rank).rank == 1 - rank // 2
    with pytest.raises(tutti.UsageError, match="closed"):
        comm.barrier()


def check_schedules(rank, ranks):
    run_tutti_on_rank_zero("compile", "allreduce_ring", "--topology", "ring:4", "-o", "ring.xml")
    comm = tutti.torch.communicator()
    plan = comm.load(Path("ring.xml"))
    assert plan.collective == "allreduce"
    data = torch.full((1001,), rank + 1.0)
    comm.run(plan, data, data, op="prod")
    assert data.eq(24).all()
    assert len(comm.load_folder(".")) == 1

    Path(f"{rank}.wrong").write_text(Path("ring.xml").read_text().replace('"rrcs"', '"rcs"'))
    with pytest.raises(tutti.ProgramError, match="wrong-result"):
        comm.load(f"{rank}.wrong")
    with pytest.raises(tutti.UsageError, match="absent"):
        comm.load("absent.xml")

    rows, columns = tutti.Layout("4x4", "4", "S(0)"), tutti.Layout("4x4", "4", "S(1)")
    whole = np.arange(16, dtype=np.int16).reshape(4, 4)
    column = np.empty(columns.local_shape(rank), np.int16)
    comm.reshard(rows, columns, whole[rank], column)
    assert np.array_equal(column[:, 0], whole[:, rank])


def check_a_schedule_from_memory_is_chosen(rank, ranks):
    comm = tutti.torch.communicator()
    small, large = np.full(8, rank), np.full(1000, rank)
    comm.load(tutti.compile("allreduce_ring", "ring:4", name="mine", max_bytes="1K"))
    assert comm.choice("allreduce", small)[:2] == ("mine", False)
    assert comm.choice("allreduce", large).is_built_in
    assert comm.choice("allreduce", small, small.copy()).is_built_in
    assert comm.choice("scatter", None, small, root=(rank + 1) % ranks).schedule == "scatter_direct"
    comm.allreduce(small)
    assert small.tolist() == [6] * 8


def check_sends_and_receives(rank, ranks):
    comm = tutti.torch.communicator()
    after, before = (rank + 1) % ranks, (rank - 1) % ranks
    received = torch.empty(100_000, dtype=torch.uint16)
    comm.group(
        [
            tutti.P2pOp.send(torch.full_like(received, rank), after),
            tutti.P2pOp.recv(received, before),
        ]
    )
    assert received.tolist() == [before] * 100_000
    data = np.array([rank])
    if rank % 2 == 0:
        comm.send(data, to=after)
    else:
        comm.recv(data, source=before)
    assert data == rank // 2 * 2
    data.flags.writeable = False
    dist.barrier()  # The invalid receive aborts the communicator.
    with pytest.raises(tutti.UsageError, match="read-only"):
        comm.recv(data, before)


def check_uneven_collectives(rank, ranks):
    comm = tutti.torch.communicator()
    counts = list(range(ranks))
    whole = np.repeat(np.arange(ranks), counts)
    gathered = np.empty_like(whole)
    comm.allgatherv(np.full(rank, rank), gathered, counts)
    assert np.array_equal(gathered, whole)
    part = np.empty(rank, whole.dtype)
    comm.reducescatterv(whole + rank, counts, part, op="max")
    assert part.tolist() == [rank + ranks - 1] * rank

    # Each rank sends j elements to rank j, which stores the segments in reverse order.
    received = np.empty(rank * ranks, whole.dtype)
    offsets = [rank * (ranks - 1 - peer) for peer in range(ranks)]
    comm.alltoallv(whole + 10 * rank, counts, received, [rank] * ranks, recv_offsets=offsets)
    assert np.array_equal(received, np.repeat(rank + 10 * np.arange(ranks)[::-1], rank))


def check_abort_ends_a_blocked_call_on_every_rank(rank, ranks):
    comm = tutti.torch.communicator()
    if rank == 0:
        threading.Timer(0.1, comm.abort).start()
    with pytest.raises(tutti.EnvironmentError, match="abort"):
        comm.recv(np.empty(1), (rank + 1) % ranks)
    comm.close()
    comm.abort()


def check_cpu_ranks_with_different_host_ids_cannot_join(rank, ranks):
    def allgather(own):
        gathered = [None] * ranks
        dist.all_gather_object(gathered, own)
        return gathered

    with pytest.raises(tutti.Error, match="host"):
        tutti.Communicator.from_allgather(rank, ranks, allgather, host_id=rank // 2)


def check_a_blocked_call_releases_the_gil(rank, ranks):
    comm = tutti.torch.communicator()
    if rank != 0:
        dist.barrier()
        return comm.barrier()
    waiter = threading.Thread(target=comm.barrier)
    waiter.start()
    # The other ranks enter the barrier only after this thread has seen the waiter blocked in it.
    time.sleep(2)
    with pytest.raises(tutti.UsageError, match="another thread is in a call"):
        comm.synchronize()
    dist.barrier()
    waiter.join()


def check_errors_are_raised_on_every_rank(rank, ranks):
    comm = tutti.torch.communicator()
    with pytest.raises(tutti.UsageError, match="but rank"):
        comm.allreduce(np.ones(4), op="max" if rank == 2 else "sum")

    comm = tutti.torch.communicator(timeout=3)
    if rank != 3:
        with pytest.raises(tutti.EnvironmentError, match=r"timed out after 3 s.*rank 3"):
            comm.allreduce(np.ones(4))
    dist.barrier()
    if rank == 0:
        with pytest.raises(tutti.EnvironmentError, match=r"ranks \[1, 2, 3\] have not joined"):
            tutti.torch.communicator(timeout=0.2)


run_checks(globals())
