// The memory that the processes of one host share: a header, and then an arena for each rank.
//
// It is a file with no name, which only its owner's processes can open, by way of /proc, and which
// goes away with the last of them. Only the pages that are touched take memory. Every process maps
// all of it, so an offset is an address that all can read.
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
  /// All that another process needs to open it, while its maker lives.
  struct Handle {
    int process = 0;
    int descriptor = -1;
    int ranks = 0;
    std::int64_t header_bytes = 0;
    std::int64_t arena_bytes = 0;
  };

  /// With no size given, an arena can hold all of this machine's memory. Both constructors throw an
  /// EnvironmentError.
  ShmSegment(int ranks, std::int64_t control_bytes, std::optional<std::int64_t> arena_bytes);
  explicit ShmSegment(const Handle& handle);
  ShmSegment(const ShmSegment&) = delete;
  ShmSegment& operator=(const ShmSegment&) = delete;
  ~ShmSegment();

  const Handle& handle() const { return handle_; }
  std::byte* base() const { return base_; }
  std::int64_t size() const { return handle_.header_bytes + handle_.ranks * handle_.arena_bytes; }

  /// The `control_bytes` of its header.
  std::shared_ptr<std::byte> control_block();

  /// Makes this process that rank. It then holds a lock, which the kernel lifts when it ends.
  void claim(int rank);
  bool has_died(int rank) const;

  /// Not so in a child that the rank has forked, whose destructors must leave the segment alone.
  bool is_claimed_here() const;

  /// Zeros, from this rank's arena.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

  /// The same, for so many users, who each `attach` to its offset. It is freed after the last.
  std::int64_t allocate_shared(std::size_t bytes, int users);
  std::shared_ptr<std::byte> attach(std::int64_t offset);

  /// Moves whole pages of private memory into this rank's arena, and maps them at the same address.
  /// When the result is destroyed, they become private again. Both steps keep their contents.
  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes);

  /// Where those bytes are in the segment, if they are in it or in one registered range.
  std::optional<std::int64_t> offset_of(const std::byte* data, std::int64_t bytes);

 private:
  struct Block {
    std::int64_t offset;
    std::int64_t bytes;
  };

  void map();
  void unregister(std::byte* data, Block block);
  Block take(std::size_t bytes);
  void deallocate(Block block);

  Handle handle_;
  int descriptor_ = -1;
  std::byte* base_ = nullptr;
  int rank_ = 0;
  std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> free_;  // sizes by offset
  std::vector<Block> shared_blocks_;
  std::map<std::uintptr_t, Block> registered_;  // by the address of their ends
  std::atomic<bool> has_registered_ = false;
};

}  // namespace tutti
