#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/driver/gpu.h>

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>
#include <thread>

namespace tutti::cuda {
namespace {

bool is_ready(cudaError_t status) {
  if (status != cudaErrorNotReady) check(status, "run what was queued");
  return status == cudaSuccess;
}

/// Whether the status is one of those. If so, the error is cleared, or the caller's next
/// cudaGetLastError would report it.
bool is_expected(cudaError_t status, std::initializer_list<cudaError_t> expected) {
  if (std::ranges::count(expected, status) == 0) return false;
  cudaGetLastError();
  return true;
}

struct SetupGuard {
  explicit SetupGuard(Gpu gpu) : device(gpu) {}

  DeviceGuard device;
  RelaxedCaptureGuard capture;
};

/// A deleter that calls `release` with that GPU current. It has nobody to report a failure to.
template <class Release>
auto on_gpu(int number, Release release) {
  return [number, release](void* address) {
    const RelaxedCaptureGuard capture;
    int previous = number;
    cudaGetDevice(&previous);
    cudaSetDevice(number);
    release(address);
    cudaSetDevice(previous);
  };
}

/// cuMemGetAddressRange. The runtime has no such call, and tutti does not link the driver.
using GetAddressRange = int (*)(std::byte** base, std::size_t* bytes, const void* address);

GetAddressRange find_get_address_range() {
  constexpr const char* symbol = "cuMemGetAddressRange_v2";
  void* function = ::dlsym(RTLD_DEFAULT, symbol);
  if (function == nullptr)
    if (void* driver = ::dlopen("libcuda.so.1", RTLD_NOW)) function = ::dlsym(driver, symbol);
  if (function == nullptr) throw EnvironmentError("the CUDA driver has no cuMemGetAddressRange");
  return reinterpret_cast<GetAddressRange>(function);
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw EnvironmentError(fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(status)),
                         status == cudaErrorInitializationError
                             ? "a process that has used CUDA cannot fork ranks that use it"
                             : "");
}

std::vector<int> visible_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
    throw EnvironmentError(
        "there is no GPU to run on: found no CUDA driver, or one that is too old",
        "use --backend cpu");
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    throw EnvironmentError("there is no GPU to run on", "use --backend cpu");
  check(status, "count the GPUs");
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

DeviceGuard::DeviceGuard(Gpu gpu) : own_(gpu.number()), previous_(Gpu::current()) {
  if (own_ != previous_) check(cudaSetDevice(own_), "select the GPU");
}

DeviceGuard::~DeviceGuard() {
  if (own_ != previous_) cudaSetDevice(previous_);
}

RelaxedCaptureGuard::RelaxedCaptureGuard() { cudaThreadExchangeStreamCaptureMode(&mode_); }

RelaxedCaptureGuard::~RelaxedCaptureGuard() { cudaThreadExchangeStreamCaptureMode(&mode_); }

Gpu Gpu::open(int number) {
  if (const int count = length(visible_gpus()); number < 0 || number >= count)
    throw UsageError(
        fmt::format("there is no GPU {}: this process sees {}", number, pluralize(count, "GPU")));
  check(cudaSetDevice(number), "select the GPU");
  Gpu gpu;
  gpu.number_ = number;
  for (const cudaDeviceAttr need : {cudaDevAttrCooperativeLaunch, cudaDevAttrUnifiedAddressing})
    if (gpu.attribute(need) == 0)
      throw EnvironmentError(
          fmt::format("GPU {} lacks cooperative launches or unified addresses", number));
  return gpu;
}

Gpu Gpu::open_for_rank(int rank, const std::vector<int>& gpus) {
  if (!gpus.empty()) return open(gpus[rank % gpus.size()]);
  visible_gpus();  // If there is none, this gives the clearest error.
  return open(current());
}

int Gpu::current() {
  int number = 0;
  check(cudaGetDevice(&number), "name the current GPU");
  return number;
}

int Gpu::attribute(cudaDeviceAttr which) const {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, number_), "query the GPU");
  return value;
}

Owned Gpu::allocate(std::size_t bytes) const {
  const SetupGuard guard(*this);
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)),
        fmt::format("allocate {} bytes on GPU {}", bytes, number_));
  return {static_cast<std::byte*>(memory), [](void* address) {
            const RelaxedCaptureGuard capture;
            cudaFree(address);
          }};
}

Owned Gpu::allocate_async(std::size_t bytes, const OwnedStream& stream) const {
  if (attribute(cudaDevAttrMemoryPoolsSupported) == 0) return allocate(bytes);
  const SetupGuard guard(*this);
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, bytes, stream.get()),
        fmt::format("allocate {} bytes on GPU {}", bytes, number_));
  return {static_cast<std::byte*>(memory), [stream](void* address) {
            const RelaxedCaptureGuard capture;
            cudaFreeAsync(address, stream.get());
          }};
}

void Gpu::copy_async(void* to, const void* from, std::size_t bytes, cudaStream_t stream) const {
  const SetupGuard guard(*this);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy");
}

void Gpu::clear_async(void* memory, std::size_t bytes, cudaStream_t stream) const {
  const SetupGuard guard(*this);
  check(cudaMemsetAsync(memory, 0, bytes, stream), "clear memory");
}

void Gpu::synchronize() const {
  const DeviceGuard guard(*this);
  check(cudaDeviceSynchronize(), "run what was queued");
}

void Gpu::wait(cudaStream_t stream, Seconds timeout, std::string_view action,
               const std::function<void()>& poll) const {
  const auto start = std::chrono::steady_clock::now();
  while (!is_idle(stream)) {
    if (poll) poll();
    if (std::chrono::steady_clock::now() - start > timeout)
      throw EnvironmentError(fmt::format("timed out after {:g} s: GPU {} has failed to {}",
                                         timeout.count(), number_, action));
    std::this_thread::yield();
  }
}

bool Gpu::is_idle(cudaStream_t stream) const {
  const SetupGuard guard(*this);
  return is_ready(cudaStreamQuery(stream));
}

bool Gpu::is_capturing(cudaStream_t stream) const {
  const DeviceGuard guard(*this);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "look at the stream");
  return status != cudaStreamCaptureStatusNone;
}

OwnedStream Gpu::make_stream() const {
  const SetupGuard guard(*this);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  return {stream, cudaStreamDestroy};
}

bool Gpu::can_address(const void* address) const {
  const DeviceGuard guard(*this);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "look up a buffer");
  return attributes.type != cudaMemoryTypeUnregistered && attributes.devicePointer == address &&
         (attributes.type != cudaMemoryTypeDevice || attributes.device == number_);
}

bool Gpu::enable_peer_access(Gpu peer) const {
  const SetupGuard guard(*this);
  int is_possible = 0;
  check(cudaDeviceCanAccessPeer(&is_possible, number_, peer.number_), "ask for peer access");
  if (is_possible == 0) return false;
  const cudaError_t status = cudaDeviceEnablePeerAccess(peer.number_, 0);
  if (is_expected(status, {cudaErrorTooManyPeers})) return false;
  if (!is_expected(status, {cudaErrorPeerAccessAlreadyEnabled}))
    check(status, "turn on peer access");
  return true;
}

std::span<std::byte> Gpu::exportable_allocation(const void* address) const {
  static const GetAddressRange get_address_range = find_get_address_range();
  const SetupGuard guard(*this);
  std::byte* base = nullptr;
  std::size_t bytes = 0;
  if (!can_address(address) || get_address_range(&base, &bytes, address) != 0) return {};
  cudaIpcMemHandle_t handle{};
  const cudaError_t status = cudaIpcGetMemHandle(&handle, base);
  if (is_expected(status, {cudaErrorInvalidValue})) return {};
  check(status, "share memory with other processes");
  return {base, bytes};
}

cudaIpcMemHandle_t Gpu::export_memory(void* allocation) const {
  const SetupGuard guard(*this);
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, allocation), "share memory with other processes");
  return handle;
}

Owned Gpu::import_memory(const cudaIpcMemHandle_t& handle, int exporting_rank) const {
  const SetupGuard guard(*this);
  void* memory = nullptr;
  const cudaError_t status = cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess);
  if (is_expected(status,
                  {cudaErrorPeerAccessUnsupported, cudaErrorTooManyPeers, cudaErrorNotSupported}))
    return nullptr;
  if (status != cudaSuccess)
    throw EnvironmentError(fmt::format("CUDA cannot open the memory of rank {} on GPU {}: {}",
                                       exporting_rank, number_, cudaGetErrorString(status)),
                           "use --backend nccl");
  // It must be closed in the context that opened it.
  return {static_cast<std::byte*>(memory), on_gpu(number_, cudaIpcCloseMemHandle)};
}

void Gpu::load_kernel(const void* kernel) const {
  const SetupGuard guard(*this);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load the kernel");
}

int Gpu::max_resident_blocks(const void* kernel, int threads) const {
  const DeviceGuard guard(*this);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0),
        "size the grid");
  return blocks * attribute(cudaDevAttrMultiProcessorCount);
}

void Gpu::launch(const void* kernel, const LaunchConfig& config, void* argument,
                 cudaStream_t stream) const {
  const DeviceGuard guard(*this);
  const auto start = config.is_cooperative ? cudaLaunchCooperativeKernel : cudaLaunchKernel;
  check(start(kernel, dim3(config.blocks_x, config.blocks_y), dim3(config.threads), &argument, 0,
              stream),
        "launch the kernel");
}

Event::Event(Gpu gpu) : gpu_(gpu) {
  const SetupGuard guard(gpu);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  event_.reset(event, cudaEventDestroy);
}

void Event::record(cudaStream_t stream) const {
  const DeviceGuard guard(gpu_);
  check(cudaEventRecord(event_.get(), stream), "record an event");
}

void Event::stream_wait(cudaStream_t stream) const {
  const DeviceGuard guard(gpu_);
  check(cudaStreamWaitEvent(stream, event_.get(), 0), "order two streams");
}

bool Event::query() const {
  const RelaxedCaptureGuard guard;
  return is_ready(cudaEventQuery(event_.get()));
}

void leak(Owned memory) {
  static std::mutex mutex;
  static auto* const leaked = new std::vector<Owned>;
  const std::scoped_lock lock(mutex);
  leaked->push_back(std::move(memory));
}

Owned allocate_mapped(std::size_t bytes) {
  const RelaxedCaptureGuard guard;
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "map host memory");
  std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

}  // namespace tutti::cuda
