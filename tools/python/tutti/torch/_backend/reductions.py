"""Translates PyTorch's ReduceOp."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from tutti._c10d import can_reduce
from tutti._native import UsageError
from tutti.torch._backend.tensors import COMPONENT_NAMES, TYPE_NAMES, readable

_OP_NAMES = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "avg",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "band",
    ReduceOp.BOR: "bor",
    ReduceOp.BXOR: "bxor",
}


class Reduction(NamedTuple):
    op: str
    factor: float | Tensor | None = None  # Scales each rank's values before they are added.

    def operand(self, tensor: Tensor) -> Tensor:
        """Returns this rank's contribution as a plain tensor, which may be `tensor` itself."""
        if self.factor is None:
            return readable(tensor)
        factor = (
            self.factor.detach().reshape(()) if isinstance(self.factor, Tensor) else self.factor
        )
        return readable((tensor.detach() * factor).to(tensor.dtype))


_REDUCTIONS = {
    (int(torch_op), dtype): Reduction(op)  # type: ignore[call-overload]
    for torch_op, op in _OP_NAMES.items()
    for dtype, name in (TYPE_NAMES | COMPONENT_NAMES).items()
    if can_reduce("c64" if dtype.is_complex else name, op)
}


def reduction_of(reduce_op: Any, dtype: torch.dtype, ranks: int) -> Reduction:
    """Returns the reduction of a ReduceOp. Raises if it cannot reduce `dtype`."""
    kind = reduce_op.op
    reduction = _REDUCTIONS.get((int(kind), dtype))
    if reduction is not None:
        if dtype is torch.float16 and reduction.op == "avg":
            return Reduction(
                "sum", factor=1 / ranks
            )  # As in NCCL, so that the sum cannot overflow.
        return reduction
    is_scalable = (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1
    if kind == ReduceOp.RedOpType.PREMUL_SUM and is_scalable:  # type: ignore[attr-defined]
        # Older versions of PyTorch show the factor only in the pickled state.
        return Reduction("sum", factor=reduce_op.__getstate__()[1])
    raise UsageError(f"ReduceOp.{kind.name} cannot reduce a tensor of {dtype}")
