"""PyTorch's collectives in terms of tutti's.

Each function checks its arguments at once, and returns a Call that does the rest later. A Call
copies tensors that are not plain, and packs a list of tensors into one buffer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tutti._native import UsageError
from tutti.torch._backend.arguments import (
    Member,
    check_alike,
    check_parts,
    check_pieces,
    check_rank,
    check_root_list,
    only,
    piece_counts,
    split_counts,
)
from tutti.torch._backend.reductions import reduction_of
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.tensors import (
    buffer_of,
    components,
    concatenate,
    copy,
    distribute,
    overlap,
    readable,
    writable,
)

Tensors = list[Tensor]


class Call(NamedTuple):
    run: Callable[[TensorCommunicator], None]
    outputs: Tensors
    inputs: Tensors
    # Whether the host waits for the peers even on a GPU, where other calls are only queued.
    blocks_host: bool = False


def one_by_one(prepare: Callable[..., Call], member: Member, opts: Any, *lists: list[Any]) -> Call:
    """The coalesced form of `prepare`, whose other arguments come from `lists`."""
    if len({len(items) for items in lists}) > 1 or not lists[0]:
        raise UsageError("a coalesced call needs lists of equal length that are not empty")
    calls = [prepare(member, opts, *arguments) for arguments in zip(*lists, strict=True)]
    outputs = [tensor for call in calls for tensor in call.outputs]
    inputs = [tensor for call in calls for tensor in call.inputs]
    if len({tensor.device for tensor in outputs + inputs}) > 1:
        raise UsageError("the tensors of a coalesced call must be on one device")

    def run(comm: TensorCommunicator) -> None:
        for call in calls:
            call.run(comm)

    return Call(run, outputs, inputs, any(call.blocks_host for call in calls))


def allreduce(member: Member, opts: Any, tensors: Tensors) -> Call:
    tensor = only(tensors)
    if tensor.is_sparse:
        return _sparse_allreduce(opts, tensor)
    check_alike(tensor)
    reduction = reduction_of(opts.reduceOp, tensor.dtype, member.ranks)

    def run(comm: TensorCommunicator) -> None:
        data = reduction.operand(tensor)
        comm.call("allreduce", data, data, reduction.op)
        copy(tensor, data)

    return Call(run, [tensor], [])


def _sparse_allreduce(opts: Any, tensor: Tensor) -> Call:
    """Gathers all ranks' entries, and adds those with equal indices."""
    op = opts.reduceOp.op.name
    if op not in ("SUM", "AVG"):
        raise UsageError("a sparse tensor can be reduced only with ReduceOp.SUM or AVG")

    @torch.no_grad()
    def run(comm: TensorCommunicator) -> None:
        own = tensor.coalesce()
        header = own.indices().new_tensor([own._nnz(), hash((*own.shape, own.sparse_dim()))])
        headers = header.new_empty(comm.ranks, 2)
        comm.call("allgather", header, headers)
        counts, shapes = headers.T.tolist()
        if len(set(shapes)) > 1:
            raise UsageError("the ranks' sparse tensors differ in shape")

        def gather_rows(rows: Tensor) -> Tensor:
            whole = rows.new_empty(sum(counts), *rows.shape[1:])
            _allgatherv(comm, rows, whole, [count * rows.shape[1:].numel() for count in counts])
            return whole

        indices, values = gather_rows(own.indices().T), gather_rows(own.values())
        total = torch.sparse_coo_tensor(
            indices.T, values, own.shape, device=own.device, check_invariants=False
        ).coalesce()
        tensor.copy_(total / comm.ranks if op == "AVG" else total)

    return Call(run, [tensor], [], blocks_host=True)


def broadcast(member: Member, opts: Any, tensors: Tensors) -> Call:
    tensor, root = only(tensors), check_rank(member, opts.rootRank, "root")
    check_alike(tensor)

    def run(comm: TensorCommunicator) -> None:
        if member.rank == root:
            data = readable(tensor)
            comm.call("broadcast", data, data, "sum", root)
        else:
            data = writable(tensor)
            comm.call("broadcast", None, data, "sum", root)
            copy(tensor, data)

    return Call(run, [tensor], [])


def reduce(member: Member, opts: Any, tensors: Tensors) -> Call:
    tensor, root = only(tensors), check_rank(member, opts.rootRank, "root")
    check_alike(tensor)
    reduction = reduction_of(opts.reduceOp, tensor.dtype, member.ranks)

    def run(comm: TensorCommunicator) -> None:
        result = tensor.new_empty(tensor.shape) if member.rank == root else None
        comm.call("reduce", reduction.operand(tensor), result, reduction.op, root)
        if result is not None:
            copy(tensor, result)

    return Call(run, [tensor], [])


def all_gather_single(member: Member, opts: Any, output: Tensor, input: Tensor) -> Call:
    check_parts(member, "output", output, "input", input)

    def run(comm: TensorCommunicator) -> None:
        result = writable(output)
        comm.call("allgather", readable(input), result)
        copy(output, result)

    return Call(run, [output], [input])


def allgather(member: Member, opts: Any, output_lists: list[Tensors], inputs: Tensors) -> Call:
    outputs, input = list(only(output_lists)), only(inputs)
    counts = check_pieces(member, "output", outputs, "input", input)
    is_uneven = len(set(counts)) > 1

    def run(comm: TensorCommunicator) -> None:
        whole = input.new_empty(sum(counts))
        if is_uneven:
            _allgatherv(comm, input, whole, counts)
        else:
            comm.call("allgather", readable(input), whole)
        distribute(whole, outputs)

    return Call(run, outputs, [input], blocks_host=is_uneven)


def _allgatherv(comm: TensorCommunicator, input: Tensor, output: Tensor, counts: list[int]) -> None:
    data = readable(input)
    comm.native.allgatherv(buffer_of(data), buffer_of(output), _scaled(counts, input))


def reduce_scatter_single(member: Member, opts: Any, output: Tensor, input: Tensor) -> Call:
    check_parts(member, "input", input, "output", output)
    reduction = reduction_of(opts.reduceOp, input.dtype, member.ranks)

    def run(comm: TensorCommunicator) -> None:
        result = writable(output)
        comm.call("reducescatter", reduction.operand(input), result, reduction.op)
        copy(output, result)

    return Call(run, [output], [input])


def reduce_scatter(member: Member, opts: Any, outputs: Tensors, input_lists: list[Tensors]) -> Call:
    output, inputs = only(outputs), list(only(input_lists))
    counts = check_pieces(member, "input", inputs, "output", output)
    reduction = reduction_of(opts.reduceOp, output.dtype, member.ranks)

    def run(comm: TensorCommunicator) -> None:
        whole, result = reduction.operand(concatenate(inputs)), writable(output)
        if len(set(counts)) == 1:
            comm.call("reducescatter", whole, result, reduction.op)
        else:
            comm.native.reducescatterv(
                buffer_of(whole), _scaled(counts, whole), buffer_of(result), reduction.op
            )
        copy(output, result)

    return Call(run, [output], inputs)


def gather_single(member: Member, opts: Any, output: Tensor, input: Tensor) -> Call:
    root = check_rank(member, opts.rootRank, "root")
    if member.rank != root:
        return gather(member, opts, [], [input])
    check_parts(member, "output", output, "input", input)

    def run(comm: TensorCommunicator) -> None:
        result = writable(output)
        comm.call("gather", readable(input), result, "sum", root)
        copy(output, result)

    return Call(run, [output], [input])


def gather(member: Member, opts: Any, output_lists: list[Tensors], inputs: Tensors) -> Call:
    input, root = only(inputs), check_rank(member, opts.rootRank, "root")
    outputs = check_root_list(member, root, "output", output_lists, "input", input)

    def run(comm: TensorCommunicator) -> None:
        whole = input.new_empty(member.ranks * input.numel()) if outputs else None
        comm.call("gather", readable(input), whole, "sum", root)
        if whole is not None:
            distribute(whole, outputs)

    return Call(run, outputs, [input])


def scatter(member: Member, opts: Any, outputs: Tensors, input_lists: list[Tensors]) -> Call:
    output, root = only(outputs), check_rank(member, opts.rootRank, "root")
    inputs = check_root_list(member, root, "input", input_lists, "output", output)

    def run(comm: TensorCommunicator) -> None:
        result = writable(output)
        comm.call("scatter", concatenate(inputs) if inputs else None, result, "sum", root)
        copy(output, result)

    return Call(run, [output], inputs)


def all_to_all_single(
    member: Member,
    opts: Any,
    output: Tensor,
    input: Tensor,
    output_rows: list[int],
    input_rows: list[int],
) -> Call:
    check_alike(input, [output])
    # One rank cannot see whether the lists of all ranks are even, so any list counts as uneven.
    is_uneven = bool(output_rows or input_rows)
    send_counts = split_counts(member, "input", input, input_rows)
    recv_counts = split_counts(member, "output", output, output_rows)
    if not is_uneven and send_counts != recv_counts:
        raise UsageError(f"the input has {input.numel()} elements, but the output {output.numel()}")

    def run(comm: TensorCommunicator) -> None:
        data, result = readable(input), writable(output)
        if is_uneven:
            result = output.new_empty(output.shape) if overlap(data, result) else result
            _alltoallv(comm, data, send_counts, result, recv_counts)
        else:
            comm.call("alltoall", data, result)
        copy(output, result)

    return Call(run, [output], [input], is_uneven)


def alltoall(member: Member, opts: Any, output_list: Tensors, input_list: Tensors) -> Call:
    outputs, inputs = list(output_list), list(input_list)
    send_counts = piece_counts(member, "input", inputs)
    recv_counts = piece_counts(member, "output", outputs)
    check_alike(inputs[0], inputs + outputs)

    def run(comm: TensorCommunicator) -> None:
        whole = outputs[0].new_empty(sum(recv_counts))
        _alltoallv(comm, concatenate(inputs), send_counts, whole, recv_counts)
        distribute(whole, outputs)

    return Call(run, outputs, inputs, blocks_host=True)


def _alltoallv(
    comm: TensorCommunicator, input: Tensor, sends: list[int], output: Tensor, receives: list[int]
) -> None:
    comm.native.alltoallv(
        buffer_of(input), _scaled(sends, input), buffer_of(output), _scaled(receives, output)
    )


def _scaled(counts: list[int], tensor: Tensor) -> list[int]:
    """Converts counts of the tensor's elements to counts of its Buffer's."""
    factor = components(tensor.dtype)
    return [count * factor for count in counts]
