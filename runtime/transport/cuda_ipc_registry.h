// Lets processes map each other's allocated and registered GPU memory, with no collective call.
//
// Each rank lists its regions in a table in shared host memory. An entry's generation is odd while
// the region is live, and even once it has been retired; the owner stores it with release order
// after the IPC handle. A peer that sees a new generation opens or closes the region, writes the
// address at which it has it, and acknowledges that generation with a release store. The owner
// passes a region to a kernel as mapped, or frees it, only when every peer has acknowledged.
//
// A thread in each process takes these steps every few milliseconds. So they need no call from the
// application, and no call blocks in cudaFree.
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
  /// Of one rank at a time. Further regions are staged.
  static constexpr int max_regions = 256;

  /// All ranks call this together.
  IpcRegistry(ShmBootstrap& bootstrap, Gpu gpu);

  bool is_full() const;

  /// Lists the region if it is not listed yet. Returns its index, or `none` if the table is full.
  int add(const std::shared_ptr<DeviceRegion>& region);

  bool is_mapped_by_all(int index) const { return is_acknowledged(index) && is_mapped(index); }

  /// The address at which the peer has that byte of the region.
  std::byte* address_on(int peer, int index, const std::byte* data) const;

  /// Takes the thread's steps now: retires this rank's released regions, opens or closes those that
  /// peers have changed, and frees those that all peers have closed. It may wait for the GPU.
  void progress();

  /// Throws what has gone wrong on the thread.
  void throw_if_failed() const {
    if (has_ended_) error_.raise();
  }

  /// Whether the caller has released a region that is yet to be freed.
  bool has_released_regions() const;

  /// The same, or whether a peer has yet to open one of this rank's regions.
  bool has_pending_changes() const;

  /// Ends the thread, and closes all regions of the peers.
  void unmap();

  /// Leaves this rank's regions allocated, for a peer that may still have them mapped.
  void leak();

 private:
  struct Entry {
    std::atomic<std::uint64_t> generation;
    cudaIpcMemHandle_t handle;
  };

  struct Mapping {
    std::atomic<std::uint64_t> generation;
    std::byte* address;  // Null if the peer cannot map it.
  };

  std::atomic<std::uint64_t>& version() const;
  Entry& entry(int owner, int index) const;
  Mapping& mapping(int owner, int index, int peer) const;
  bool is_acknowledged(int index) const;
  bool is_mapped(int index) const;
  bool is_live(int index) const { return entry(rank_, index).generation.load() % 2 == 1; }
  void next_generation(int index);
  void retire_released();
  void follow_peers();
  void free_closed();
  void serve(const std::stop_token& token);

  Gpu gpu_;
  int rank_;
  int ranks_;
  std::shared_ptr<std::byte> table_;

  mutable std::mutex regions_mutex_;                    // It is never held while memory is freed.
  std::vector<std::shared_ptr<DeviceRegion>> regions_;  // This rank's, by index.

  mutable std::mutex progress_mutex_;  // For the next two.
  std::uint64_t seen_version_ = 0;
  std::vector<Owned> imports_;  // By owner and index.

  PackedError error_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;
};

}  // namespace tutti::cuda
