"""Describes the tensors of one side of a transfer to the native communicator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor

from tutti._native import Layout, TensorDesc, TensorExpr, UsageError
from tutti.torch._backend.tensors import TYPE_NAMES
from tutti.torch._layouts import LayoutText, layout_text, notation, parse, shard_order

if TYPE_CHECKING:
    from tutti._c10d import LocalTensor

# A DTensor, a local tensor with its layout, or a tensor that is replicated wherever it is listed.
ShardedTensor: TypeAlias = Tensor | tuple[Tensor, Layout]
NamedTensors: TypeAlias = Mapping[str, ShardedTensor | None]
Tensors: TypeAlias = NamedTensors | Callable[[], NamedTensors]

# A dtype that tutti does not know moves as the type of its size.
_TYPES_BY_SIZE = {1: "u8", 2: "i16", 4: "u32", 8: "u64", 16: "c128"}


def devices_of(tensors: Mapping[Any, object]) -> list[torch.device]:
    """Returns the device of each valid tensor that has elements."""
    devices = []
    for value in tensors.values():
        try:
            local = _local_tensor(value)
        except UsageError:
            continue
        if local.numel() > 0:
            devices.append(local.device)
    return devices


class TransferSide:
    """A rank's sources, or its targets.

    The methods append to `errors` and do not raise, because every rank must reach the collective
    call that reports the errors of all.
    """

    def __init__(self, role: str, tensors: Tensors | None) -> None:
        self._role = role
        self._tensors: Tensors = {} if tensors is None else tensors
        self._planned: dict[str, tuple[torch.dtype, LayoutText | Layout | None, LocalTensor]] = {}

    def look_up(self, errors: list[str], given: Tensors | None = None) -> dict[Any, object]:
        """Returns the tensors that `given` has now, or by default the planned argument."""
        tensors: object = self._tensors if given is None else given
        if isinstance(tensors, torch.nn.Module):
            tensors = tensors.state_dict
        try:
            tensors = tensors() if callable(tensors) else tensors
        except Exception as error:
            errors.append(f"the function for the {self._role} raised {error!r}")
            return {}
        if isinstance(tensors, Mapping):
            return {name: value for name, value in tensors.items() if value is not None}
        errors.append(f"the {self._role} is a {type(tensors).__name__}, not a mapping of names")
        return {}

    def describe(
        self,
        tensors: Mapping[Any, object],
        expressions: Mapping[str, TensorExpr | str],
        device: torch.device,
        ranks: tuple[int, int],
        errors: list[str],
    ) -> list[TensorDesc]:
        """`ranks` is this rank's number in the meshes, and its number in the communicator."""
        descs = []
        shifted: dict[Layout, Layout] = {}
        for name, value in tensors.items():
            try:
                if not isinstance(name, str):
                    raise UsageError("has a name that is not a string")
                expression = expressions.get(name)
                if not isinstance(expression, TensorExpr | str | None):
                    raise UsageError("has an expression that is not a TensorExpr or a name")
                local, key = _local_tensor(value), _layout_key(value)
                layout = _layout(key, local)
                if layout not in shifted:
                    shifted[layout] = layout._shifted(ranks[1] - ranks[0])
            except UsageError as error:
                self._report(name, error, errors)
                continue
            if key is not None:
                self._check_shape(name, local, layout._nonempty_shape(ranks[0]), errors)
            self._check_device(name, local, device, errors)
            self._planned[name] = local.dtype, key, _memory(local)
            descs.append(
                TensorDesc(
                    name,
                    shifted[layout],
                    _type_name(local.dtype),
                    expression,
                    opaque_type="" if local.dtype in TYPE_NAMES else str(local.dtype),
                    infer_mesh=key is None,
                )
            )
        return descs

    def bind(
        self, tensors: Mapping[Any, object], device: torch.device, errors: list[str]
    ) -> tuple[list[LocalTensor], list[Tensor]]:
        """Returns the memory of the planned tensors for one run, and the tensors that view it."""
        memory, views = [], []
        for name, (dtype, key, planned_memory) in self._planned.items():
            try:
                if name not in tensors:
                    raise UsageError("is missing")
                value = tensors[name]
                local = _local_tensor(value)
                if local.dtype != dtype:
                    raise UsageError(f"is {local.dtype}, but was planned as {dtype}")
                if _layout_key(value) != key:
                    raise UsageError("has another layout than was planned")
                _require_storage(local)
            except UsageError as error:
                self._report(name, error, errors)
                memory.append(planned_memory)  # It is never accessed, and causes no second error.
                continue
            self._check_device(name, local, device, errors)
            memory.append(_memory(local))
            views += [value, local] if isinstance(value, DTensor) else [local]
        for name in tensors:
            if name not in self._planned:
                self._report(name, "is not in the plan", errors)
        return memory, views

    def _check_shape(
        self, name: str, local: Tensor, expected: tuple[int, ...] | None, errors: list[str]
    ) -> None:
        # Outside its mesh, a scalar DTensor still has a local element.
        if local.shape != expected and (expected is not None or (local.ndim and local.numel())):
            given = "this rank no elements" if expected is None else expected
            text = f"has the local shape {tuple(local.shape)}, but its layout gives {given}"
            self._report(name, text, errors)

    def _check_device(
        self, name: str, local: Tensor, device: torch.device, errors: list[str]
    ) -> None:
        if local.device != device and local.numel() > 0:
            self._report(name, f"is on {local.device}, but the transfer on {device}", errors)

    def _report(self, name: object, problem: UsageError | str, errors: list[str]) -> None:
        errors.append(f"{self._role} {name!r} {str(problem).removeprefix('error: ')}")


def _local_tensor(value: object) -> Tensor:
    """Raises a UsageError, with a text that can follow the tensor's name, if there is none."""
    if isinstance(value, DTensor):
        value = value._local_tensor
    elif isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Layout):
        value = value[0]
        if isinstance(value, DTensor):
            raise UsageError("is a DTensor, which has its own layout")
    if isinstance(value, AsyncCollectiveTensor):
        value = value.wait()
    if not isinstance(value, Tensor):
        raise UsageError(f"is a {type(value).__name__}, not a tensor or a (tensor, Layout) pair")
    if type(value).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise UsageError(f"is a {type(value).__name__}, whose memory may not hold its values")
    if value.layout != torch.strided or value.is_quantized or value.is_nested:
        raise UsageError("is sparse, quantized or nested")
    if value.is_conj() or value.is_neg():
        raise UsageError("is a conjugated or negated view")
    return value


def _require_storage(local: Tensor) -> None:
    """FSDP and offloading free a tensor's memory by resizing its storage."""
    last = sum(
        (size - 1) * stride for size, stride in zip(local.shape, local.stride(), strict=True)
    )
    needed = (local.storage_offset() + last + 1) * local.itemsize
    if local.numel() > 0 and local.untyped_storage().nbytes() < needed:
        raise UsageError("has a storage that was freed or shrunk")


def _layout_key(value: object) -> LayoutText | Layout | None:
    """Returns a value that is quick to compare, or None for a tensor with no layout."""
    if isinstance(value, tuple):
        assert isinstance(value[1], Layout)
        return value[1]
    if not isinstance(value, DTensor):
        return None
    notations = [notation(placement) for placement in value.placements]
    return layout_text(value.shape, value.device_mesh, notations, None, shard_order(value))


def _layout(key: LayoutText | Layout | None, local: Tensor) -> Layout:
    return key if isinstance(key, Layout) else parse(key or LayoutText(local.shape, "1", "R"))


def _type_name(dtype: torch.dtype) -> str:
    return TYPE_NAMES.get(dtype) or _TYPES_BY_SIZE[dtype.itemsize]


def _memory(local: Tensor) -> LocalTensor:
    return local.data_ptr(), _type_name(local.dtype), local.shape, local.stride()
