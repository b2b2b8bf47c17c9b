"""The entry points for Dynamo, the front end of torch.compile.

Dynamo records each call as one node, and AOTAutograd traces through it later, when the placements
of the gradient are known. This module imports Dynamo, so it is imported only while Dynamo traces.
"""

from collections.abc import Sequence

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, GetItemSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch import config as aot_config
from torch._guards import TracingContext
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement

from tutti.torch._dtensor import apply_redistribute
from tutti.torch._slice import Item, apply_slice


def trace_redistribute(
    tensor: DTensor,
    mesh: DeviceMesh,
    placements: Sequence[Placement],
    forward_dtype: torch.dtype | None,
    backward_dtype: torch.dtype | None,
) -> DTensor:
    # In PyTorch 2.8 a node cannot take a mesh or a placement, so an empty DTensor carries them.
    empty = torch.empty([0] * tensor.ndim, device=tensor.device)
    target = DTensor.from_local(empty, mesh, placements)
    return _redistribute_like(tensor, target, forward_dtype, backward_dtype)


def _redistribute_like(
    tensor: DTensor,
    target: DTensor,
    forward_dtype: torch.dtype | None,
    backward_dtype: torch.dtype | None,
) -> DTensor:
    _prepare_compilation(tensor)
    mesh, placements = target.device_mesh, target.placements
    return apply_redistribute(tensor, mesh, placements, forward_dtype, backward_dtype)


def trace_slice(tensor: DTensor, index: Item | tuple[Item, ...]) -> DTensor:
    _prepare_compilation(tensor)
    return apply_slice(tensor, index)


torch.compiler.allow_in_graph([_redistribute_like, trace_slice])


def _prepare_compilation(tensor: DTensor) -> None:
    """Works around two faults of PyTorch, for the graph that is being compiled."""
    if TracingContext.try_get() is None:  # The "eager" backend calls the node again at run time.
        return
    graph = InstructionTranslator.current_tx().output

    # PyTorch 2.16 guards on the local shape of a DTensor input, but not on its global shape. When
    # that changes, a rank whose shard keeps its size would run the graph for the old shape.
    for tracked in graph.tracked_fakes:
        if isinstance(tracked.fake, DTensor):
            for dim, size in enumerate(tracked.fake.shape):
                if isinstance(size, int):
                    source = GetItemSource(AttrSource(tracked.source, "shape"), dim)
                    install_guard(source.make_guard(GuardBuilder.EQUALS_MATCH))

    # Inductor removes the effect tokens from a graph, but other backends keep them. PyTorch 2.8
    # then miscounts the outputs when it looks for donated buffers, and fails on dynamic shapes.
    # Only Inductor uses donated buffers, so nothing is lost.
    in_aot_autograd = isinstance(tensor._local_tensor, FunctionalTensor)
    if in_aot_autograd and not aot_config.unlift_effect_tokens and aot_config.donated_buffer:
        aot_config.donated_buffer = False
        graph.add_cleanup_hook(lambda: setattr(aot_config, "donated_buffer", True))
