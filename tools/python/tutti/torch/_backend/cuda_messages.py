"""Sends and receives of CUDA tensors.

They cannot use the group's GPU communicator, because all ranks must connect that together, and a
message involves only two. So each sender and receiver get a *channel*: a communicator of two ranks,
with its own stream and CallQueue. Each direction has one, because NCCL runs a communicator's
messages in order, and two ranks that both send first would block each other.
"""

from torch import Tensor

from tutti.torch._backend.collectives import Call
from tutti.torch._backend.messages import HostMessage, InternalTag
from tutti.torch._backend.tensor_communicator import TensorCommunicator
from tutti.torch._backend.tensors import buffer_of, copy, readable, writable

# A channel runs no collective, and needs staging memory only for its FIFO.
CHANNEL_STAGING_BYTES = 16 << 20


def channel_transfer(is_send: bool, tensor: Tensor) -> Call:
    def run(channel: TensorCommunicator) -> None:
        data = readable(tensor) if is_send else writable(tensor)
        channel.native.transfer(is_send, buffer_of(data), 1 - channel.rank)
        if not is_send:
            copy(tensor, data)

    return Call(run, [tensor], [], blocks_host=True)


def transfer_to_self(host: TensorCommunicator, is_send: bool, tensor: Tensor) -> Call:
    """Returns one end of a rank's message to itself, which passes through host memory."""

    def run(_: TensorCommunicator) -> None:
        data = tensor.detach().cpu()
        HostMessage(host.native, is_send, data, host.rank, InternalTag.SELF).wait(None)
        if not is_send:
            copy(tensor, data)

    return Call(run, [tensor], [], blocks_host=True)
