// The shared-memory state of a ShmBootstrap: one ControlBlock, followed by one RankState for each
// rank. The memory starts zeroed, and no constructor runs. Accesses are sequentially consistent
// unless noted. shm_bootstrap.h describes the protocols.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/common/packed_error.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tutti {

/// A ring buffer of one rank's most recent calls. Only that rank writes the log. Peers read it to
/// detect and explain mismatched calls. Each entry is a seqlock: `add` clears `number`, writes the
/// fields, and then sets `number`; `find` checks `number` before and after reading.
class CallLog {
 public:
  static constexpr std::uint64_t capacity = 16;

  void add(const CallRecord& call) {
    Entry& entry = entries_[call.number % capacity];
    entry.number.store(0, std::memory_order_relaxed);
    entry.kind.store(call.kind, std::memory_order_release);
    entry.type.store(call.type, std::memory_order_release);
    entry.op.store(call.op, std::memory_order_release);
    entry.count.store(call.count, std::memory_order_release);
    entry.plan.store(call.plan, std::memory_order_release);
    entry.history_hash.store(call.history_hash, std::memory_order_release);
    entry.number.store(call.number, std::memory_order_release);
    last_.store(call.number, std::memory_order_release);
  }

  /// Returns the number of the most recent call, or 0 if there is none.
  std::uint64_t last() const { return last_.load(); }

  /// Returns the call with this number, or nullopt if it has not been made or has been overwritten.
  std::optional<CallRecord> find(std::uint64_t number) const {
    const Entry& entry = entries_[number % capacity];
    if (number == 0 || entry.number.load() != number) return std::nullopt;
    const CallRecord call{entry.kind.load(),        entry.type.load(), entry.op.load(),
                          entry.count.load(),       entry.plan.load(), number,
                          entry.history_hash.load()};
    return entry.number.load() == number ? std::optional(call) : std::nullopt;
  }

 private:
  struct Entry {
    std::atomic<std::uint64_t> number;
    std::atomic<std::uint64_t> kind;
    std::atomic<std::uint64_t> type;
    std::atomic<std::uint64_t> op;
    std::atomic<std::int64_t> count;
    std::atomic<std::int64_t> plan;
    std::atomic<std::uint64_t> history_hash;
  };

  std::atomic<std::uint64_t> last_;
  std::array<Entry, capacity> entries_;
};

/// Only the owning rank writes its RankState, except that a peer clears `is_asleep` to wake it.
struct RankState {
  /// The futex word on which the rank sleeps. Peers load it with relaxed order in every `notify`.
  alignas(64) std::atomic<std::uint32_t> is_asleep;
  std::atomic<bool> has_left;                ///< The rank will make no more calls.
  alignas(64) std::atomic<bool> is_in_call;  ///< The rank may be accessing its peers' buffers.
  std::atomic<std::int64_t> barriers;        ///< The number of barriers that the rank has reached.
  /// The values that `ControlBlock::hash_sums` must have if all ranks have made the same calls.
  std::array<std::uint64_t, 2> expected_sums;
  CallLog calls;
  alignas(64) std::array<std::byte, 1024> allgather_buffer;  ///< The rank's data in an allgather.
};

/// The state that all ranks write.
struct ControlBlock {
  enum class Status : std::uint8_t { ok, failing, failed };

  /// The number of arrivals at a barrier, summed over all ranks and all barriers so far.
  alignas(64) std::atomic<std::int64_t> arrivals;
  /// The sum of the history hashes that the ranks have brought to barriers so far. Element 0 is for
  /// the even-numbered barriers, and element 1 for the odd-numbered ones.
  std::array<std::atomic<std::uint64_t>, 2> hash_sums;
  alignas(64) std::atomic<Status> status;
  PackedError error;  ///< The first error. Valid once `status` is `failed`.

  static constexpr std::size_t bytes_for(int ranks) {
    return sizeof(ControlBlock) + ranks * sizeof(RankState);
  }
};

}  // namespace tutti
