"""Checks that calls on CUDA tensors have the stream semantics of PyTorch's NCCL backend."""

import time
from datetime import timedelta

import forking
import torch
import torch.distributed as dist
from backend_calls import require_equal
from forking import raises


def warm_groups(me, count):
    """Returns groups that have made their first allreduce, which blocks the host."""
    me.init()
    groups = [dist.new_group() for _ in range(count)]
    for group in groups:
        dist.all_reduce(me.place(torch.ones(100)), group=group)
        dist.barrier(group)
    return groups


def check_calls_and_waits_order_the_streams_and_do_not_block_the_host(me):
    groups = warm_groups(me, 3)
    data = me.place(torch.ones(100))
    if me.rank > 0:
        me.await_signal("queued")
    # If a call did not wait for the one before it, one rank would add the wrong values.
    dist.all_reduce(data, group=groups[0])
    if me.rank > 0:
        time.sleep(0.05)
    work = dist.all_reduce(data, group=groups[1], async_op=True)
    work.wait()
    future = dist.all_reduce(data, group=groups[2], async_op=True).get_future()
    if me.rank == 0:
        assert future.done()
        assert not work.is_completed()
        me.signal("queued")
    require_equal(future.wait()[0], torch.full((100,), float(me.ranks**3)))
    assert work.is_completed()


def check_one_group_keeps_its_order_across_streams(me):
    (group,) = warm_groups(me, 1)
    data = me.place(torch.ones(100))
    torch.cuda.current_stream().synchronize()
    time.sleep(0.05 * me.rank)
    for stream in [torch.cuda.Stream() for _ in range(3)]:
        with torch.cuda.stream(stream):
            dist.all_reduce(data, group=group)
    dist.barrier(group)
    require_equal(data, torch.full((100,), float(me.ranks**3)))


def check_a_kernel_that_times_out_fails_the_next_call(me):
    (group,) = warm_groups(me, 1)
    if me.rank == 0:
        group.set_timeout(timedelta(seconds=0.2))
        work = dist.all_reduce(me.place(torch.ones(100)), group=group, async_op=True)
        with raises("timed out after 0.01 s in Work.wait"):
            work.wait(timedelta(milliseconds=10))
        with raises("timed out after 0.2 s"):
            dist.barrier(group)
    me.meet("done")


def check_shutdown_aborts_a_kernel_that_waits_for_its_peers(me):
    (group,) = warm_groups(me, 1)
    if me.rank == 0:
        group.set_timeout(timedelta(hours=1))
        dist.all_reduce(me.place(torch.ones(100)), group=group)
        with raises("aborted"):
            dist.destroy_process_group(group)
    me.meet("done")


def check_calls_on_the_host_and_on_the_gpu_do_not_wait_for_each_other(me):
    me.init()
    tensors = [torch.ones(2), me.place(torch.ones(2))]
    works = [dist.all_reduce(t, async_op=True) for t in tensors[:: 1 if me.rank else -1]]
    assert all(work.wait() for work in works)
    for tensor in tensors:
        require_equal(tensor, torch.full((2,), float(me.ranks)))


def check_a_receive_needs_a_source(me):
    me.init()
    me.meet("ready")
    with raises("needs a source rank" if me.rank == 0 else "rank 0 has aborted"):
        dist.recv(me.place(torch.ones(1)), None if me.rank == 0 else 0)


if __name__ == "__main__":
    forking.main(globals())
