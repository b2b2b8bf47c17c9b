// The CUDA runtime, with every status checked and every resource owned. A failure is an
// EnvironmentError; but a destructor has nobody to tell, and lets go as best it can.
#pragma once

#include <tutti/runtime/cuda/launch.h>
#include <tutti/runtime/memory/allocator.h>

#include <driver_types.h>

#include <memory>
#include <string_view>
#include <vector>

namespace tutti::cuda {

void check(cudaError_t status, std::string_view action);

using Owned = std::shared_ptr<std::byte>;

class Gpu {
 public:
  /// Makes it the thread's current GPU for good, and loads the kernels there: loading one later
  /// could wait for another that spins.
  static Gpu open(int number);
  static int current();

  /// Makes it current for a while.
  class Visit {
   public:
    explicit Visit(Gpu gpu);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    int own_;
    int former_;
  };

  int number() const { return number_; }
  bool operator==(const Gpu&) const = default;

  Owned allocate(std::size_t bytes) const;
  Owned allocate_zeros(std::size_t bytes) const;

  /// The copy is complete only after `finish`.
  template <class T>
  const T* upload(const std::vector<T>& table, std::vector<Owned>& owner) const {
    if (table.empty()) return nullptr;
    std::byte* address = owner.emplace_back(allocate(table.size() * sizeof(T))).get();
    copy(address, table.data(), table.size() * sizeof(T));
    return reinterpret_cast<const T*>(address);
  }

  void copy(void* to, const void* from, std::size_t bytes) const;
  void copy_async(void* to, const void* from, std::size_t bytes, cudaStream_t stream) const;

  /// Waits for all its streams.
  void finish() const;

  /// Whether its kernels may touch that address, with no peer access.
  bool reaches(const void* address) const;

  /// Lets its kernels touch what `peer` allocates. False if the machine does not allow that.
  bool enable_peer_access(Gpu peer) const;

  /// How many blocks of that many lanes can be resident at once.
  int capacity(Kernel kernel, int lanes) const;

  /// The interpreter's blocks wait for each other, so its launch is cooperative. So is the probe's,
  /// which shows at the load where that is not allowed.
  void launch(Kernel kernel, int blocks, int lanes, void* argument, cudaStream_t stream) const;

  bool is_idle(cudaStream_t stream) const;
  bool is_capturing(cudaStream_t stream) const;

  /// It does not wait for the default stream.
  std::shared_ptr<CUstream_st> make_stream() const;

  /// Another process's memory.
  Owned import(const cudaIpcMemHandle_t& handle, int exporter) const;
  cudaIpcMemHandle_t share(const Owned& memory) const;

 private:
  int attribute(cudaDeviceAttr which) const;

  int number_ = 0;
};

class Event {
 public:
  explicit Event(Gpu gpu);

  void record(cudaStream_t stream) const;

  /// What is queued there from now on waits for the last record.
  void hold(cudaStream_t stream) const;

  bool has_passed() const;

 private:
  Gpu gpu_;
  std::shared_ptr<CUevent_st> event_;
};

/// Zeros in the host's memory, which every GPU reaches at the same address.
Owned allocate_mapped(std::size_t bytes);

std::shared_ptr<Allocator> make_allocator(Gpu gpu);

/// Whether such an allocator gave it. Peer access does not cover all of a GPU's memory: neither
/// pools nor mapped ranges, which is where frameworks may have their tensors.
bool is_open_to_peers(const void* address);

}  // namespace tutti::cuda
