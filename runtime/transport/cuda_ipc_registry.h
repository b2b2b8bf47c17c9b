// Lets processes map each other's allocated and registered GPU memory through CUDA IPC, without a
// collective call.
//
// Each rank lists the regions that it owns (see DeviceRegion) in a table in shared host memory.
// Each entry has a counter, its generation, which is odd while peers should map the region, and
// even while the entry is unused or its region is retired. Generations are sequentially consistent
// atomics, and each one publishes the plain data written before it.
// 1. The owner writes the region's IPC handle, and increments the generation.
// 2. Each peer sees the new generation, opens the handle, writes its local address to its Mapping,
//    and acknowledges by storing that generation in the Mapping.
// 3. Once every peer has mapped the region, the owner's calls may let peers access it directly.
//    Until then those calls are staged: their data passes through the runtime's own buffers.
// 4. When the application releases the region, the owner retires it by incrementing the generation
//    again. Each peer closes its mapping and acknowledges, and then the owner frees the region.
//
// A background thread in each process runs steps 2 and 4 every few milliseconds. So they need no
// call from the application, and collectives do not block in cudaFree.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/memory/device_allocator.h>

#include <array>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

namespace tutti::cuda {

class IpcRegistry {
 public:
  /// The maximum regions that one rank can list at a time. Calls on further regions are staged.
  static constexpr int max_regions = 256;

  /// Every rank must construct its registry, because the ranks allocate the table together.
  IpcRegistry(ShmBootstrap& bootstrap, Gpu gpu);

  bool is_full() const;

  /// Adds the region to the table, unless it is already there. Returns its index, or `none` if the
  /// table is full.
  int add(const std::shared_ptr<DeviceRegion>& region);

  bool is_mapped_by_all(int index) const { return is_acknowledged(index) && is_mapped(index); }

  /// Returns the address in `peer`'s process of the byte `data` of this rank's region `index`.
  /// Requires `is_mapped_by_all(index)`.
  std::byte* address_on(int peer, int index, const std::byte* data) const;

  /// Runs one pass of the background thread's work now: retires this rank's released regions, opens
  /// or closes the regions that peers have changed, and frees the regions that all peers have
  /// closed. May synchronize the device.
  void progress();

  /// Rethrows the error that ended the background thread, if any.
  void throw_if_failed() const {
    if (has_thread_ended_) error_.throw_if_error();
  }

  /// Returns whether the application has released a region that is still in this rank's table.
  bool has_released_regions() const;

  /// Returns whether `has_released_regions` holds, or a peer has yet to acknowledge one of this
  /// rank's regions.
  bool has_pending_changes() const;

  /// Stops the background thread, and closes all mappings of the peers' regions.
  void unmap();

  /// Keeps this rank's regions allocated until the process exits, because a peer may still have
  /// them mapped.
  void leak();

 private:
  /// One region. Only its owner writes this.
  struct RegionEntry {
    std::atomic<std::uint64_t> generation;
    cudaIpcMemHandle_t handle;
  };

  /// One peer's mapping of one region. Only that peer writes this.
  struct Mapping {
    std::atomic<std::uint64_t> generation;
    std::byte* address;  // In the peer's address space. Null if it is closed or cannot be mapped.
  };

  std::atomic<std::uint64_t>& version() const;
  RegionEntry& entry(int owner, int index) const;
  Mapping& mapping(int owner, int index, int peer) const;
  bool is_acknowledged(int index) const;
  bool is_mapped(int index) const;
  bool is_live(int index) const { return entry(rank_, index).generation.load() % 2 == 1; }
  void increment_generation(int index);
  void retire_released();
  void update_peer_mappings();
  void free_closed();
  void run_background_thread(const std::stop_token& token);

  Gpu gpu_;
  int rank_;
  int ranks_;
  std::shared_ptr<std::byte> table_;

  mutable std::mutex regions_mutex_;  // Guards `regions_`. Never held while memory is freed.
  std::vector<std::shared_ptr<DeviceRegion>> regions_;  // This rank's regions, by table index.

  mutable std::mutex progress_mutex_;  // Guards `seen_version_` and `imports_`.
  std::uint64_t seen_version_ = 0;
  std::vector<OwnedMemory> imports_;  // Indexed by `owner * max_regions + index`.

  PackedError error_;  // Valid once `has_thread_ended_` is set.
  std::atomic<bool> has_thread_ended_ = false;
  std::jthread thread_;
};

}  // namespace tutti::cuda
