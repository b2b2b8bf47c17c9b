// The internal state of fake CUDA. Each process has its own copy, except for SharedCounters.
#pragma once

#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/fake_cuda/stream.h>

#include <driver_types.h>

#include <atomic>

namespace tutti::fake_cuda {

struct Allocation {
  /// From cudaMalloc, cudaMallocAsync, cudaIpcOpenMemHandle and cudaHostAlloc, respectively.
  enum class Kind : std::uint8_t { device, pooled, imported, mapped };

  Kind kind = Kind::device;
  int gpu = 0;  ///< The GPU that allocated or imported the memory.
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int file = -1;  ///< The descriptor of the backing memfd.

  /// Returns the size rounded up to whole pages, plus one inaccessible guard page.
  std::size_t guarded_bytes() const;
};

enum class Resource : std::uint8_t { memory, import, stream, event, graph, comm };

/// Call counts, resource counts and the first violation, in memory that forked ranks share.
struct SharedCounters;

struct DriverState {
  DriverState(Settings requested, bool should_record);
  DriverState(const DriverState&) = delete;
  DriverState& operator=(const DriverState&) = delete;
  ~DriverState();

  /// Counts a call of `function`, and returns whether Settings::failure makes this call fail.
  bool should_fail(const char* function = __builtin_FUNCTION()) const;
  void report_violation(const std::string& text) const;
  void count(Resource resource, int change) const;

  /// Counts a CUDA runtime call, and checks that CUDA is usable and that no failure is injected.
  /// Returns the error that the call must return, or cudaSuccess.
  cudaError_t begin_call(const char* function = __builtin_FUNCTION());

  /// Like begin_call(), for a call that CUDA prohibits during stream capture. Unless the thread's
  /// capture mode is relaxed, the call fails and invalidates a capture that is global or that this
  /// thread began.
  cudaError_t begin_unsafe_call(const char* function = __builtin_FUNCTION());

  /// Returns the stream. Reports a violation and returns null if the handle is invalid or
  /// destroyed.
  std::shared_ptr<Stream> find(cudaStream_t handle);

  /// Returns the allocation that contains the whole range, if any.
  std::optional<Allocation> find(const void* address, std::size_t bytes = 1);
  bool is_local(int gpu, const void* address, std::size_t bytes = 1);
  bool is_reachable(int gpu, const void* address, std::size_t bytes = 1);

  /// Waits for all work that is queued on the GPUs that `includes` selects.
  void synchronize(const std::function<bool(int gpu)>& includes);

  const Settings settings;
  const bool records_violations;  // If false, a violation aborts the process.
  SharedCounters* const counters;

  // The pid of the first process to call CUDA. In a child that it forks afterward, calls fail.
  std::atomic<int> process = 0;
  std::vector<std::shared_ptr<Stream>> default_streams;

  std::mutex mutex;  // Guards the members below.
  std::map<const std::byte*, Allocation, std::greater<>> allocations;
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::vector<std::shared_ptr<Stream>> destroyed_streams;
  std::set<std::pair<int, int>> peers;  // Holds (a, b) if GPU a has enabled access to GPU b.
  std::set<std::pair<int, const void*>> loaded_kernels;
  Grid last_grid;
};

DriverState& driver();

/// Returns the calling thread's current device.
int& current_gpu();

/// Returns the calling thread's capture mode, which cudaThreadExchangeStreamCaptureMode sets.
cudaStreamCaptureMode& capture_mode();

/// Copies the kernel's argument, and returns the function that a stream will call to validate the
/// launch and run the kernel.
Stream::Work prepare_kernel(const void* address, Grid grid, const void* argument);

}  // namespace tutti::fake_cuda
