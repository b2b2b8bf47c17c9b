"""Checks the backend's errors, timeouts, aborts and shutdown."""

import os
import threading
import time
from datetime import timedelta
from functools import partial

import forking
import torch
import torch.distributed as dist
from backend_calls import all_gather_single, reduce_scatter_single
from forking import raises


def summed(me, count=4):
    """Runs an allreduce, and waits for its result."""
    dist.all_reduce(data := me.place(torch.ones(count)))
    dist.barrier()
    return data[0].item()


def check_arguments_that_all_ranks_get_wrong_leave_the_group_usable(me):
    def zeros(*shape, dtype=torch.float32):
        return me.place(torch.zeros(shape, dtype=dtype))

    me.init()
    n = me.ranks
    for text, call in {
        "BAND cannot reduce a tensor of torch.float32": (
            dist.all_reduce,
            zeros(1),
            dist.ReduceOp.BAND,
        ),
        "SUM cannot reduce a tensor of torch.uint16": (
            dist.all_reduce,
            zeros(1, dtype=torch.uint16),
        ),
        f"the root {n} is not one of the ranks": (partial(dist.broadcast, group_src=n), zeros(1)),
        f"the output has 1 elements, but must have {n} times the 2": (
            all_gather_single,
            zeros(1),
            zeros(2),
        ),
        "differ in dtype": (reduce_scatter_single, zeros(1), zeros(n, dtype=torch.int32)),
        f"a tensor for each of {n} ranks, not 1": (dist.all_gather, [zeros(1)], zeros(1)),
        f"the input has 2 elements, but tensor {me.rank}": (
            dist.all_gather,
            [zeros(1)] * n,
            zeros(2),
        ),
        f"{n + 1} rows do not divide": (dist.all_to_all_single, zeros(n + 1), zeros(n + 1)),
        "add up to its 9 rows": (dist.all_to_all_single, zeros(9), zeros(9), [1] * n, [1] * n),
    }.items():
        with raises(text):
            call[0](*call[1:])
        assert summed(me) == n


def check_an_exception_on_one_rank_does_not_let_different_calls_match(me):
    me.init()
    summed(me)
    if me.rank == 0:
        with raises("cannot reduce"):
            dist.all_reduce(me.place(torch.ones(4)), dist.ReduceOp.BXOR)
    with raises("rank 0 calls a collective with invalid arguments, but rank"):
        summed(me)
    with raises("the process group has failed"):
        summed(me)


def check_neither_does_one_in_the_first_call(me):
    me.init()
    if me.rank == 0:
        with raises("cannot reduce"):
            dist.all_reduce(me.place(torch.ones(4)), dist.ReduceOp.BXOR)
    with raises("rank 0 calls a collective with invalid arguments, but rank"):
        summed(me)


def check_different_calls_are_an_error(me):
    me.init()
    with raises("calls allreduce (sum of 5 f32 elements"):
        summed(me, 5 if me.rank == 1 else 4)


def check_a_failed_message_fails_the_group(me):
    me.init()
    if me.rank == 0:
        with raises("a tag must not be negative"):
            dist.send(me.place(torch.ones(2)), 1, tag=-1)
        with raises("the process group has failed: "):
            dist.send(me.place(torch.ones(2)), 1)
    else:
        with raises("rank 0 has aborted"):
            dist.recv(me.place(torch.ones(2)), 0)


def check_a_timeout_reaches_the_work_and_its_future(me):
    me.init()
    group = dist.new_group()
    dist.barrier(group)
    if me.rank == 0:
        group.set_timeout(timedelta(seconds=0.2))
        work = dist.all_reduce(me.place(torch.ones(4)), group=group, async_op=True)
        future = work.get_future()
        with raises("timed out after 0.01 s in Work.wait"):
            work.wait(timedelta(milliseconds=10))
        for wait in (work.wait, future.wait):
            with raises("timed out after 0.2 s"):
                wait()
    assert summed(me) == me.ranks  # Other groups are not affected.


def check_the_timeout_of_a_new_group_applies_to_receives(me):
    me.init()
    dist.barrier()
    group = dist.new_group(timeout=timedelta(seconds=2))
    if me.rank == 0:
        with raises("timed out after 2 s: rank 0 waits for"):
            dist.recv(me.place(torch.ones(4)), 1, group)
    dist.barrier()


def check_a_monitored_barrier_names_the_late_rank(me):
    me.init()
    dist.group.WORLD.monitored_barrier(timedelta(seconds=30))
    if me.rank != 1:
        with raises("rank 1"):
            dist.group.WORLD.monitored_barrier(timedelta(seconds=0.2))
    me.meet("done")


def check_the_timeout_of_a_barrier_does_not_apply_to_messages(me):
    me.init()
    data = torch.ones(1)
    works = [dist.irecv(data, 1) for _ in range(2)] if me.rank == 0 else []
    me.meet("ready")
    if me.rank == 1:
        time.sleep(0.05)
        dist.send(data, 0)
        time.sleep(0.05)
    dist.group.WORLD.monitored_barrier(timedelta(seconds=1))
    if me.rank == 1:
        time.sleep(1.2)
        dist.send(data, 0)
    assert all(work.wait() for work in works)


def check_a_rank_that_never_joins_is_named(me):
    if me.rank == 0:
        with raises(f"timed out after 0.1 s: ranks {list(range(1, me.ranks))} have not joined"):
            me.init(timeout=0.1)


def check_a_killed_rank_ends_its_peers_calls(me):
    me.init(timeout=3600)
    summed(me)
    me.meet("ready")
    if me.rank == me.ranks - 1:
        os._exit(forking.EXIT_AS_PLANNED)
    with raises("a peer is lost"):
        summed(me)


def check_abort_wakes_a_call_on_another_thread(me):
    me.init(timeout=3600)
    if me.rank == 0:
        message = dist.irecv(me.place(torch.ones(1)), 1)
        timer = threading.Timer(0.1, dist.group.WORLD.abort)
        timer.start()
        for call in (partial(summed, me), message.wait):
            with raises("aborted"):
                call()
        timer.join()
        me.signal("aborted")
    else:
        me.await_signal("aborted")
        with raises("rank 0 has aborted" if me.hosts == 1 else "rank 0"):
            summed(me)


def check_shutdown_does_not_wait_for_peers(me):
    me.init(timeout=3600)
    if me.rank == 0:
        group = dist.group.WORLD
        works = [
            dist.all_reduce(data := me.place(torch.ones(4)), async_op=True),
            dist.irecv(data, 1),
        ]
        dist.destroy_process_group()
        for work in works:
            with raises("aborted"):
                work.wait()
        with raises("shut down"):
            group.barrier().wait()
    me.meet("done")


def check_stale_keys_of_an_earlier_group_do_no_harm(me):
    for late_rank in range(me.ranks):
        time.sleep(0.05 if me.rank == late_rank else 0)
        me.init()
        assert summed(me) == me.ranks
        dist.destroy_process_group()


if __name__ == "__main__":
    forking.main(globals())
