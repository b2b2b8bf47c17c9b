#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/driver/gpu.h>

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tutti {

std::vector<int> all_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
    throw EnvironmentError(
        "there is no GPU to run on: found no CUDA driver, or one that is too old",
        "use --backend cpu");
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    throw EnvironmentError("there is no GPU to run on", "use --backend cpu");
  cuda::check(status, "count the GPUs");
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

namespace cuda {
namespace {

bool is_ready(cudaError_t status) {
  if (status != cudaErrorNotReady) check(status, "run what was queued");
  return status == cudaSuccess;
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  throw EnvironmentError(fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(status)),
                         status == cudaErrorInitializationError
                             ? "a process that has used CUDA cannot fork ranks that use it"
                             : "");
}

Gpu Gpu::open(int number) {
  if (const int count = length(all_gpus()); number < 0 || number >= count)
    throw UsageError(
        fmt::format("there is no GPU {}: this process sees {}", number, counted(count, "GPU")));
  check(cudaSetDevice(number), "select the GPU");
  Gpu gpu;
  gpu.number_ = number;
  for (const cudaDeviceAttr need : {cudaDevAttrCooperativeLaunch, cudaDevAttrUnifiedAddressing})
    if (gpu.attribute(need) == 0)
      throw EnvironmentError(
          fmt::format("GPU {} lacks cooperative launches or unified addresses", number));
  for (const Kernel kernel : {Kernel::simple, Kernel::low_latency, Kernel::probe, Kernel::round}) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel_address(kernel)), "load the kernel");
  }
  return gpu;
}

int Gpu::current() {
  int number = 0;
  check(cudaGetDevice(&number), "name the current GPU");
  return number;
}

Gpu::Visit::Visit(Gpu gpu) : own_(gpu.number_), former_(current()) {
  if (own_ != former_) check(cudaSetDevice(own_), "select the GPU");
}

Gpu::Visit::~Visit() {
  if (own_ != former_) cudaSetDevice(former_);
}

int Gpu::attribute(cudaDeviceAttr which) const {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, number_), "query the GPU");
  return value;
}

Owned Gpu::allocate(std::size_t bytes) const {
  const Visit visit(*this);
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)),
        fmt::format("allocate {} bytes on GPU {}", bytes, number_));
  return {static_cast<std::byte*>(memory), cudaFree};
}

Owned Gpu::allocate_zeros(std::size_t bytes) const {
  const Visit visit(*this);
  Owned memory = allocate(bytes);
  check(cudaMemset(memory.get(), 0, bytes), "clear memory");
  finish();
  return memory;
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) const {
  const Visit visit(*this);
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy");
}

void Gpu::copy_async(void* to, const void* from, std::size_t bytes, cudaStream_t stream) const {
  const Visit visit(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy");
}

void Gpu::finish() const {
  const Visit visit(*this);
  check(cudaDeviceSynchronize(), "run what was queued");
}

bool Gpu::reaches(const void* address) const {
  const Visit visit(*this);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "look up a buffer");
  return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == address &&
         (attributes.type != cudaMemoryTypeDevice || attributes.device == number_);
}

bool Gpu::enable_peer_access(Gpu peer) const {
  const Visit visit(*this);
  int is_possible = 0;
  check(cudaDeviceCanAccessPeer(&is_possible, number_, peer.number_), "ask for peer access");
  if (is_possible == 0) return false;
  if (const cudaError_t status = cudaDeviceEnablePeerAccess(peer.number_, 0);
      status != cudaErrorPeerAccessAlreadyEnabled)
    check(status, "turn on peer access");
  return true;
}

int Gpu::capacity(Kernel kernel, int lanes) const {
  const Visit visit(*this);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel_address(kernel), lanes, 0),
        "size the grid");
  return blocks * attribute(cudaDevAttrMultiProcessorCount);
}

void Gpu::launch(Kernel kernel, int blocks, int lanes, void* argument, cudaStream_t stream) const {
  const Visit visit(*this);
  const auto start = kernel == Kernel::round ? cudaLaunchKernel : cudaLaunchCooperativeKernel;
  check(start(kernel_address(kernel), dim3(blocks), dim3(lanes), &argument, 0, stream),
        "launch the kernel");
}

bool Gpu::is_idle(cudaStream_t stream) const {
  const Visit visit(*this);
  return is_ready(cudaStreamQuery(stream));
}

bool Gpu::is_capturing(cudaStream_t stream) const {
  const Visit visit(*this);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "look at the stream");
  return status != cudaStreamCaptureStatusNone;
}

std::shared_ptr<CUstream_st> Gpu::make_stream() const {
  const Visit visit(*this);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  return {stream, cudaStreamDestroy};
}

cudaIpcMemHandle_t Gpu::share(const Owned& memory) const {
  const Visit visit(*this);
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, memory.get()), "share memory with other processes");
  return handle;
}

Owned Gpu::import(const cudaIpcMemHandle_t& handle, int exporter) const {
  const Visit visit(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess);
  if (status != cudaSuccess)
    throw EnvironmentError(fmt::format("CUDA cannot open the memory of rank {} on GPU {}: {}",
                                       exporter, number_, cudaGetErrorString(status)),
                           "use --backend nccl");
  // It must be closed in the context that opened it.
  return {static_cast<std::byte*>(memory), [number = number_](void* address) {
            int former = number;
            cudaGetDevice(&former);
            cudaSetDevice(number);
            cudaIpcCloseMemHandle(address);
            cudaSetDevice(former);
          }};
}

Event::Event(Gpu gpu) : gpu_(gpu) {
  const Gpu::Visit visit(gpu);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  event_.reset(event, cudaEventDestroy);
}

void Event::record(cudaStream_t stream) const {
  const Gpu::Visit visit(gpu_);
  check(cudaEventRecord(event_.get(), stream), "record an event");
}

void Event::hold(cudaStream_t stream) const {
  const Gpu::Visit visit(gpu_);
  check(cudaStreamWaitEvent(stream, event_.get(), 0), "order two streams");
}

bool Event::has_passed() const { return is_ready(cudaEventQuery(event_.get())); }

Owned allocate_mapped(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "map host memory");
  std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

}  // namespace cuda
}  // namespace tutti
