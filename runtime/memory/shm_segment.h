// The memory that the processes of one host share: a header, and then an arena for each rank.
//
// It is a file with no name, which only its owner's processes can open, by way of /proc, and which
// goes away with the last of them. Only the pages that are touched take memory. Every process maps
// all of it, so an offset is an address that all can read.
#pragma once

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
  ShmSegment(int ranks, std::int64_t board_bytes, std::optional<std::int64_t> arena_bytes);
  explicit ShmSegment(const Handle& handle);
  ShmSegment(const ShmSegment&) = delete;
  ShmSegment& operator=(const ShmSegment&) = delete;
  ~ShmSegment();

  const Handle& handle() const { return handle_; }
  std::byte* base() const { return base_; }
  std::int64_t size() const { return handle_.header_bytes + handle_.ranks * handle_.arena_bytes; }

  /// The `board_bytes` of its header.
  std::shared_ptr<std::byte> board();

  /// Makes this process that rank. It then holds a lock, which the kernel lifts when it ends.
  void claim(int rank);
  bool has_died(int rank) const;

  /// Not so in a child that the rank has forked, whose destructors must leave the segment alone.
  bool is_claimed_here() const;

  /// Zeros, from this rank's arena.
  std::shared_ptr<std::byte> allocate(std::size_t bytes);

  /// The same, for so many users, who each `accept` its offset. It is free once all have let go.
  std::int64_t offer(std::size_t bytes, int users);
  std::shared_ptr<std::byte> accept(std::int64_t offset);

 private:
  struct Block {
    std::int64_t offset;
    std::int64_t bytes;
  };

  void map();
  Block take(std::size_t bytes);
  void deallocate(Block block);

  Handle handle_;
  int descriptor_ = -1;
  std::byte* base_ = nullptr;
  int rank_ = 0;
  std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> free_;  // sizes by offset
  std::vector<Block> offered_;
};

}  // namespace tutti
