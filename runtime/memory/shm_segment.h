// The shared memory of the processes on one host: a header, followed by one arena for each rank. An
// arena is the range that only that rank allocates from. Every rank can access all of the arenas.
//
// The segment is an anonymous file (memfd_create). Only processes of the same user can open it,
// through /proc, and it disappears with the last of them. Only touched pages use physical memory.
// Every process maps the whole segment, so an offset identifies the same bytes in all of them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace tutti {

class ShmSegment : public std::enable_shared_from_this<ShmSegment> {
 public:
  /// What another process needs to open the segment. A handle is valid while its creator keeps the
  /// segment open.
  struct Handle {
    int process = 0;
    int descriptor = -1;
    int ranks = 0;
    std::int64_t header_bytes = 0;
    std::int64_t arena_bytes = 0;
    /// Ranks that are threads of the creator's process share its mapping.
    const std::shared_ptr<std::byte>* mapping = nullptr;
  };

  /// The first constructor creates a segment, and the second opens an existing one. `control_bytes`
  /// is the size of `control_block()`. If `arena_bytes` is unset, each arena is as large as the
  /// machine's physical memory, or smaller if the limits on file size and address space require
  /// that. Both throw an EnvironmentError on failure.
  ShmSegment(int ranks, std::int64_t control_bytes, std::optional<std::int64_t> arena_bytes);
  explicit ShmSegment(const Handle& handle);
  ShmSegment(const ShmSegment&) = delete;
  ShmSegment& operator=(const ShmSegment&) = delete;
  ~ShmSegment();

  const Handle& handle() const { return handle_; }
  std::byte* base() const { return base_; }
  std::int64_t size() const { return handle_.header_bytes + handle_.ranks * handle_.arena_bytes; }

  /// Returns the `control_bytes` bytes of the header that are reserved for the caller's own shared
  /// state. They start zeroed.
  std::shared_ptr<std::byte> control_block();

  /// Records this process as `rank`, and takes a file lock that the kernel releases when the
  /// process exits.
  void claim(int rank);

  /// Returns whether the process that claimed `rank` has exited, as shown by the release of its
  /// file lock. Always returns false if `rank` is not claimed yet, or if its process holds several
  /// ranks or is this one.
  bool has_died(int rank) const;

  /// Returns whether this process is the one that called `claim`. Returns false in a forked child,
  /// whose destructors must not modify the segment.
  bool is_claimed_here() const;

  /// Allocates zeroed memory from this rank's arena.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

  /// Allocates zeroed memory for `users` ranks, and returns its offset. Each user calls `attach`
  /// once with that offset. The memory can be reused after all of them have dropped the result.
  std::int64_t allocate_shared(std::size_t bytes, int users);
  std::shared_ptr<std::byte> attach(std::int64_t offset);

  /// Moves whole pages of private memory into this rank's arena, and maps them at the same address.
  /// When the result is destroyed, they become private again. Both steps keep their contents.
  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes);

  /// Returns the segment offset of `data` if it points into the segment, or if all `bytes` lie in
  /// one registered range. Otherwise returns nullopt.
  std::optional<std::int64_t> offset_of(const std::byte* data, std::int64_t bytes);

 private:
  struct Block {
    std::int64_t offset;
    std::int64_t bytes;
  };

  void map();
  void unregister(std::byte* data, Block block);
  /// Allocates whole pages by first fit. This and `deallocate` require `mutex_` to be held.
  Block allocate_block(std::size_t bytes);
  void deallocate(Block block);

  Handle handle_;
  int descriptor_ = -1;
  std::shared_ptr<std::byte> mapping_;
  std::byte* base_ = nullptr;  // The start of `mapping_`.
  int rank_ = 0;
  std::mutex mutex_;                            // Guards the three containers below.
  std::map<std::int64_t, std::int64_t> free_;   // The free list: offset to size, in bytes.
  std::vector<Block> shared_blocks_;            // From `allocate_shared`.
  std::map<std::uintptr_t, Block> registered_;  // Keyed by the end address of each range.
  std::atomic<bool> has_registered_ = false;
};

}  // namespace tutti
