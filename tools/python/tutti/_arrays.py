"""Handles the torch tensors whose memory does not hold their values. It does not import torch."""

from typing import Any


def resolve(array: Any) -> Any:
    """Returns the array, or a copy of it if PyTorch has only marked it as conjugated or negated."""
    if not hasattr(array, "resolve_conj"):
        return array
    if hasattr(array, "device_mesh"):
        raise TypeError("a communicator cannot take a DTensor: pass its to_local()")
    return array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array


def resolve_pair(input: Any, output: Any) -> tuple[Any, Any]:
    source = resolve(input)
    return source, source if output is input else resolve(output)


def write_back(resolved: Any, output: Any) -> None:
    """Stores the result of a call in `output`, if the call has written to a copy of it."""
    if resolved is not output:
        output.detach().copy_(resolved)
