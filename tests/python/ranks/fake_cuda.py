"""Makes the backend's CUDA code run on the C++ tests' fake CUDA, with no GPU.

The process must have loaded the libtutti.so of build/tests/fake_cuda before PyTorch, whose real
CUDA runtime would otherwise provide its symbols. Fake device memory is host memory, so a
FakeCudaTensor is a CPU tensor in it that claims to be on a GPU. Each of its operations first waits
for the current fake stream, and for nothing else. So a missing wait between streams gives a wrong
result.
"""

import ctypes
import threading
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

_cuda = ctypes.CDLL("libtutti.so.0.1")
_state = threading.local()
_NOT_READY = 600
_process = {}  # This process's "device" and "default_stream".


def _call(name, *arguments):
    status = getattr(_cuda, name)(*arguments)
    assert status in (0, _NOT_READY), f"{name} returned {status}"
    return status == 0


def _create(name, argument):
    _call("cudaSetDevice", _process["device"].index)
    _call(name, ctypes.byref(handle := ctypes.c_void_p()), argument)
    return handle


class Event:
    def __init__(self):
        self.handle = _create("cudaEventCreateWithFlags", 2)

    def record(self, stream):
        _call("cudaEventRecord", self.handle, stream.handle)

    def query(self):
        return _call("cudaEventQuery", self.handle)


class Stream:
    def __init__(self, device=None):
        self.handle = _create("cudaStreamCreateWithFlags", 1)
        self.cuda_stream = self.handle.value
        self.device = _process["device"]

    def record_event(self):
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event):
        _call("cudaStreamWaitEvent", self.handle, event.handle, 0)

    def synchronize(self):
        _call("cudaStreamSynchronize", self.handle)


def current_stream(device=None):
    return getattr(_state, "stream", None) or _process["default_stream"]


@contextmanager
def _use_device(device):
    _call("cudaSetDevice", device.index)
    yield


@contextmanager
def _use_stream(stream):
    previous, _state.stream = getattr(_state, "stream", None), stream
    try:
        yield
    finally:
        _state.stream = previous


class Future(torch.futures.Future):
    """Like a CUDA future, makes its users' streams wait for the stream that has set its result."""

    def __init__(self, *, devices):
        super().__init__()

    def set_result(self, result):
        # The event goes with the tensors, because C++ hands the future on as a plain one.
        for tensor in result if isinstance(result, list) else []:
            tensor.future_event = current_stream().record_event()
        super().set_result(result)


def _waiting_for_events(get_value):
    def method(future):
        for tensor in tree_leaves(value := get_value(future)):
            if hasattr(tensor, "future_event"):
                current_stream().wait_event(tensor.future_event)
        return value

    return method


class FakeCudaTensor(torch.Tensor):
    is_cpu, is_cuda = False, True
    device = property(lambda self: _process["device"])

    def record_stream(self, stream):
        """The memory is never freed."""

    def cpu(self):
        current_stream().synchronize()
        return self.as_subclass(torch.Tensor).clone()

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            if function.__name__ not in _USES_NO_DATA:
                current_stream().synchronize()
            result = function(*args, **kwargs or {})
            return (
                result
                if isinstance(result, torch.Size)
                else tree_map_only(torch.Tensor, _to_device, result)
            )


_USES_NO_DATA = {"__get__", "data_ptr", "numel", "is_contiguous", "is_conj", "is_neg", "is_complex"}
_USES_NO_DATA |= {
    "new_empty",
    "detach",
    "view",
    "split",
    "__getitem__",
    "dim",
    "size",
    "element_size",
}
_allocations = set()


def _to_device(tensor):
    """Returns a view of device memory as it is, and copies any other tensor there."""
    if isinstance(tensor, FakeCudaTensor):
        return tensor
    if tensor.untyped_storage().data_ptr() in _allocations:
        return tensor.as_subclass(FakeCudaTensor)
    size = max(tensor.nbytes, 16)
    address = _create("cudaMalloc", ctypes.c_size_t(size)).value
    _allocations.add(address)
    memory = torch.frombuffer((ctypes.c_byte * size).from_address(address), dtype=tensor.dtype)
    return memory[: tensor.numel()].view(tensor.shape).copy_(tensor).as_subclass(FakeCudaTensor)


def install(rank):
    """Replaces parts of torch.cuda, and returns a function that copies a tensor to the GPU."""
    from tutti.torch._backend import cuda

    _process["device"] = torch.device("cuda", rank)
    _process["default_stream"] = Stream()
    torch.cuda.Stream, torch.cuda.Event = Stream, Event
    torch.cuda.current_stream, torch.cuda.stream = current_stream, _use_stream
    torch.cuda.device = _use_device
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.get_device_capability = lambda device: (9, 0)
    cuda.Future = Future
    for name in ("wait", "value"):
        setattr(torch._C.Future, name, _waiting_for_events(getattr(torch._C.Future, name)))
    # Pass the tensors on to the backend, instead of to __torch_function__.
    dist.distributed_c10d.has_torch_function = lambda arguments: False
    return _to_device
