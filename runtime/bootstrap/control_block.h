// What the ranks of a ShmBootstrap keep in the memory that they share. All zeros is how it starts.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/common/packed_error.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tutti {

/// The last few calls of one rank. Only that rank writes it, and others read it only to explain.
class CallLog {
 public:
  static constexpr std::uint64_t kept = 16;

  void add(const CallRecord& call) {
    Entry& entry = entries_[call.number % kept];
    entry.number.store(0, std::memory_order_relaxed);
    entry.kind.store(call.kind, std::memory_order_release);
    entry.type.store(call.type, std::memory_order_release);
    entry.op.store(call.op, std::memory_order_release);
    entry.count.store(call.count, std::memory_order_release);
    entry.plan.store(call.plan, std::memory_order_release);
    entry.history.store(call.history, std::memory_order_release);
    entry.number.store(call.number, std::memory_order_release);
    last_.store(call.number, std::memory_order_release);
  }

  std::uint64_t last() const { return last_.load(); }

  /// Nothing if it has not been made, or is no longer kept.
  std::optional<CallRecord> find(std::uint64_t number) const {
    const Entry& entry = entries_[number % kept];
    if (number == 0 || entry.number.load() != number) return std::nullopt;
    const CallRecord call{entry.kind.load(),   entry.type.load(), entry.op.load(),
                          entry.count.load(),  entry.plan.load(), number,
                          entry.history.load()};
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
    std::atomic<std::uint64_t> history;
  };

  std::atomic<std::uint64_t> last_;
  std::array<Entry, kept> entries_;
};

struct RankState {
  alignas(64) std::atomic<std::uint32_t> is_asleep;  ///< A futex. Peers read it with every signal.
  std::atomic<bool> has_left;
  alignas(64) std::atomic<bool> is_in_call;
  std::atomic<std::int64_t> barriers;  ///< That it has come to.
  std::array<std::uint64_t, 2> expected_sums;
  CallLog calls;
  alignas(64) std::array<std::byte, 1024> mailbox;
};

/// A RankState for each rank follows it.
struct ControlBlock {
  enum class Health : std::uint8_t { fine, failing, failed };

  alignas(64) std::atomic<std::int64_t> arrivals;  ///< At all barriers so far.
  /// The sum of all ranks' histories at the even barriers so far, and at the odd ones.
  std::array<std::atomic<std::uint64_t>, 2> histories;
  alignas(64) std::atomic<Health> health;
  PackedError error;  ///< Once it has failed.

  static constexpr std::size_t bytes_for(int ranks) {
    return sizeof(ControlBlock) + ranks * sizeof(RankState);
  }
};

}  // namespace tutti
