"""Creates a group's communicator for host memory."""

import torch.distributed as dist

from tutti._c10d import Communicator, host_hash
from tutti.torch._backend.gloo_carrier import GlooCarrier
from tutti.torch._backend.options import BackendOptions, native_options
from tutti.torch._rendezvous import Rendezvous


def connect(
    store: dist.Store, rank: int, ranks: int, timeout: float, options: BackendOptions
) -> tuple[Communicator, GlooCarrier | None]:
    """Returns the communicator, and its carrier if the ranks are on several hosts.

    The group needs the store only during this call. So it does not matter if the rank that serves
    the store exits before the others.
    """
    settings = native_options(options, timeout, gpu=None)
    if ranks == 1:
        return Communicator.from_allgather(0, 1, lambda own: own, settings), None

    rendezvous = Rendezvous(store, rank, range(ranks), timeout)
    hosts = rendezvous.allgather(host_hash(options.host_id).to_bytes(8, "little"))
    if len(set(hosts)) == 1:
        comm = Communicator.from_allgather(
            rank, ranks, lambda own: b"".join(rendezvous.allgather(own)), settings
        )
        comm.barrier()  # After this, no rank reads the store any more.
        return comm, None

    carrier = GlooCarrier(rendezvous.store, rank, ranks, timeout)
    try:
        return Communicator.from_carrier(rank, ranks, carrier, settings), carrier
    except BaseException:
        carrier.close(grace_period=1)
        raise
