"""Ports of built-in programs, which must compile to the same XML as those in programs/."""

from tutti import dsl
from tutti.dsl import Program, program


@program
def allreduce_ring(topology, in_place=True):
    n = topology.ranks
    ring = dsl.find_ring(topology)
    p = Program(dsl.allreduce(n, chunks=n, in_place=in_place))
    for rank in range(n):
        p.input.chunk(rank, 0, count=n).send(rank, p.output)
    for start in range(n):
        chunk = p.output.chunk(ring[start], start)
        for hop in range(1, n):
            chunk = chunk.reduce(into=ring[(start + hop) % n])
        for hop in range(n, 2 * n - 1):
            chunk = chunk.send(to=ring[(start + hop) % n])
    return p


@program
def allreduce_leaders(topology, in_place=True):
    first = topology.nodes[0][0]
    exchange, *rounds = dsl.leader_tree(topology, first, radix=8)
    p = Program(dsl.allreduce(topology.ranks, in_place=in_place))
    total = p.scratch("sum")
    for rank in range(topology.ranks):
        p.input.chunk(rank, 0).send(rank, total)
    for hops in reversed(rounds):
        for parent, child in hops:
            total.chunk(child, 0).reduce(into=parent)
    sums = [total.chunk(rank, 0) for rank in [first, *(child for _, child in exchange)]]
    for own in sums:
        dsl.ordered_sum(sums, own.rank, p.output)
    for hops in rounds:
        for parent, child in hops:
            p.output.chunk(parent, 0).send(to=child)
    return p


@program
def allreduce_rails(topology, in_place=True):
    dsl.require(len(topology.nodes) == 2, "this port is for two nodes")
    rails = max(map(len, topology.nodes))
    p = Program(dsl.allreduce(topology.ranks, chunks=rails, in_place=in_place))
    for rail in range(rails):
        sums = dsl.node_sums(p, topology, rail, rail)
        for own in sums:
            total = dsl.ordered_sum(sums, own.rank, p.output, rail)
            for rank in topology.nodes[topology.node_of(own.rank)]:
                total.send(to=rank)
    return p


@program
def alltoall_two_step(topology, in_place=False):
    """For nodes of consecutive ranks."""
    n = topology.ranks
    p = Program(dsl.alltoall(n, in_place=in_place))
    source = p.scratch("input_copy") if in_place else p.input
    gathered = p.scratch("gathered")
    for rank in range(n):
        p.input.chunk(rank, 0, count=n).send(rank, source)
    for senders in topology.nodes:
        for receivers in topology.nodes:
            for gateway, to in zip(senders, receivers, strict=True):
                if senders == receivers:
                    for rank in senders:
                        source.chunk(rank, to).send(to, p.output, rank)
                    continue
                start = gathered.size(gateway)
                for rank in senders:
                    source.chunk(rank, to).send(gateway, gathered, dsl.append)
                gathered.chunk(gateway, start, len(senders)).send(to, p.output, senders[0])
    return p


@program
def broadcast_chain(topology, in_place=True, root=0, chunks=8):
    chain = dsl.find_chain(topology, root)
    p = Program(dsl.broadcast(topology.ranks, chunks=chunks, in_place=in_place, root=root))
    for index in range(chunks):
        chunk = p.input.chunk(root, index)
        for rank in chain:
            chunk = chunk.send(rank, p.output)
    return p


@program
def reduce_tree(topology, in_place=False, root=0):
    p = Program(dsl.reduce(topology.ranks, in_place=in_place, root=root))
    sums = [p.output if rank == root else p.scratch("sum") for rank in range(topology.ranks)]
    for rank, buffer in enumerate(sums):
        p.input.chunk(rank, 0).send(rank, buffer)
    for child, parent in dsl.tree_into(topology, root):
        sums[child].chunk(child, 0).reduce(parent, sums[parent])
    return p


@program
def scan(topology, in_place=False):
    n = topology.ranks
    prefixes = dsl.Collective("scan", n, in_place=in_place)
    for rank in range(n):
        prefixes.expect(rank, 0, [dsl.Source(0, ranks=rank + 1)])
    p = Program(prefixes)
    for rank in range(n):
        p.input.chunk(rank, 0).send(rank, p.output)
    for rank in range(1, n):
        p.output.chunk(rank - 1, 0).reduce(into=rank)
    return p
