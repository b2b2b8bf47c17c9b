"""Checks the DTensor calls after which their shared communicator is no longer usable."""

import forking
import torch
import torch.distributed as dist
import tutti.torch
from forking import raises
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate, Shard


def sharded_ones(me, timeout=60):
    me.meet("started")
    me.init("gloo", timeout, pg_options=None)
    mesh = DeviceMesh.from_group(dist.group.WORLD, "cpu")
    return DTensor.from_local(torch.ones(2), mesh, [Shard(0)])


def gather(tensor):
    return tutti.torch.redistribute(tensor, placements=[Replicate()])


def require_timeout_on_rank_0(me, tensor):
    if me.rank > 0:
        return me.await_signal("timed out")
    with raises("timed out after 3 s"):
        gather(tensor)
    me.signal("timed out")


def check_the_first_call_has_the_timeout_of_the_process_group(me):
    require_timeout_on_rank_0(me, sharded_ones(me, timeout=3))


def check_a_later_call_has_the_timeout_of_the_process_group(me):
    gather(tensor := sharded_ones(me, timeout=3))
    require_timeout_on_rank_0(me, tensor)


def check_a_call_that_raises_on_one_rank_matches_no_later_call(me):
    tensor = sharded_ones(me)
    if me.rank == 1:
        with raises("is out of range"):
            tutti.torch.redistribute(tensor, placements=[Shard(1)])
    with raises("rank 1 calls a collective with invalid arguments"):
        gather(tensor)


if __name__ == "__main__":
    forking.main(globals())
