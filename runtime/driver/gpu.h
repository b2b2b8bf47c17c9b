// The CUDA runtime, with every status checked and every resource owned. A failure is an
// EnvironmentError, except in a destructor, which releases what it can.
//
// The functions for set-up may be called while a stream is being captured, and leave the capture
// valid. Only `synchronize`, and freeing what `allocate` or `import_memory` gave, wait for the
// device.
#pragma once

#include <tutti/runtime/common/seconds.h>

#include <driver_types.h>

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace tutti::cuda {

void check(cudaError_t status, std::string_view action);

using Owned = std::shared_ptr<std::byte>;
using OwnedStream = std::shared_ptr<CUstream_st>;

/// The numbers of all GPUs that this process sees. Throws if there is none.
std::vector<int> visible_gpus();

struct LaunchConfig {
  int blocks_x = 1;
  int blocks_y = 1;
  int threads = 1;
  bool is_cooperative = false;  ///< All its blocks are resident at once, or the launch fails.
};

class Gpu {
 public:
  /// Also makes it the thread's current GPU.
  static Gpu open(int number);

  /// Opens `gpus[rank % size]`, or the current GPU if the list is empty.
  static Gpu open_for_rank(int rank, const std::vector<int>& gpus);

  static int current();

  int number() const { return number_; }
  bool operator==(const Gpu&) const = default;

  Owned allocate(std::size_t bytes) const;

  /// Stream-ordered memory, whose release waits for nothing. The result keeps the stream alive. On
  /// a GPU without memory pools, it is the same as `allocate`.
  Owned allocate_async(std::size_t bytes, const OwnedStream& stream) const;

  void copy_async(void* to, const void* from, std::size_t bytes, cudaStream_t stream) const;
  void clear_async(void* memory, std::size_t bytes, cudaStream_t stream) const;

  /// Waits for all its streams, with no deadline.
  void synchronize() const;

  /// Waits for one stream. `poll` is called meanwhile, and may throw. After the time-out, the error
  /// says that the GPU has failed to do `action`.
  void wait(cudaStream_t stream, Seconds timeout, std::string_view action,
            const std::function<void()>& poll = {}) const;

  bool is_idle(cudaStream_t stream) const;
  bool is_capturing(cudaStream_t stream) const;

  /// The stream does not wait for the default stream.
  OwnedStream make_stream() const;

  /// Whether its kernels may touch that address with no peer access.
  bool can_address(const void* address) const;

  /// Lets its kernels touch what `peer` allocates. Returns false if the machine does not allow
  /// that.
  bool enable_peer_access(Gpu peer) const;

  /// The allocation from cudaMalloc on this GPU that contains the address. Empty if there is none.
  std::span<std::byte> exportable_allocation(const void* address) const;

  cudaIpcMemHandle_t export_memory(void* allocation) const;

  /// Maps another process's allocation. Returns null if there is no peer access to its GPU.
  Owned import_memory(const cudaIpcMemHandle_t& handle, int exporting_rank) const;

  /// CUDA loads a kernel at its first use, and that could wait for another kernel that spins.
  void load_kernel(const void* kernel) const;

  /// How many blocks of that many threads can be resident at once.
  int max_resident_blocks(const void* kernel, int threads) const;

  void launch(const void* kernel, const LaunchConfig& config, void* argument,
              cudaStream_t stream) const;

 private:
  int attribute(cudaDeviceAttr which) const;

  int number_ = 0;
};

/// Makes a GPU current for as long as it lives.
class DeviceGuard {
 public:
  explicit DeviceGuard(Gpu gpu);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  int own_;
  int previous_;
};

/// For as long as it lives, this thread may make the calls that a stream capture otherwise forbids.
/// They must not touch the captured stream.
class RelaxedCaptureGuard {
 public:
  RelaxedCaptureGuard();
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  RelaxedCaptureGuard& operator=(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard();

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class Event {
 public:
  explicit Event(Gpu gpu);

  void record(cudaStream_t stream) const;

  /// Work that is queued on the stream from now on waits for the last record.
  void stream_wait(cudaStream_t stream) const;

  /// Whether the work before the last record is complete.
  bool query() const;

 private:
  Gpu gpu_;
  std::shared_ptr<CUevent_st> event_;
};

/// Keeps the memory allocated until the process ends.
void leak(Owned memory);

/// Zeros in the host's memory, which every GPU reaches at the same address.
Owned allocate_mapped(std::size_t bytes);

}  // namespace tutti::cuda
