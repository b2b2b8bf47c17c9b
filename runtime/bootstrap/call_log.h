// Records each rank's most recent calls, to detect and explain mismatched calls and timeouts.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <vector>

namespace tutti {

/// A copy of a CallLog, as plain data that can be sent to another host.
struct RecentCalls {
  static constexpr std::uint64_t capacity = 16;

  /// A call is at its `number` modulo `capacity`. An unused element has the number 0.
  std::array<CallRecord, capacity> collectives{};
  std::uint64_t last = 0;  ///< The number of the last collective call, or 0 if there is none.
  /// The last send or receive. Its `number` is 1 more than that of the collective call before it.
  CallRecord p2p{};

  const CallRecord& last_collective() const { return collectives[last % capacity]; }
};

/// One rank's log. The log may be in shared memory, where it starts zeroed. One thread writes the
/// collective calls, one the point-to-point calls, and any thread of any rank may read both.
class CallLog {
 public:
  void add(const CallRecord& call) {
    collectives_[call.number % RecentCalls::capacity].store(call);
    last_.store(call.number, std::memory_order_release);
  }

  void add_p2p(CallRecord call) {
    call.number = last() + 1;
    p2p_.store(call);
  }

  /// Returns the number of the last collective call, or 0 if there is none.
  std::uint64_t last() const { return last_.load(); }

  /// Returns the call with this number, or nullopt if it has not been made or has been overwritten.
  std::optional<CallRecord> find(std::uint64_t number) const;

  RecentCalls recent() const;

 private:
  /// A seqlock: `store` clears `number_`, writes the fields, and then sets `number_`.
  class Entry {
   public:
    void store(const CallRecord& call) {
      number_.store(0, std::memory_order_relaxed);
      kind_.store(call.kind, std::memory_order_release);
      type_.store(call.type, std::memory_order_release);
      op_.store(call.op, std::memory_order_release);
      count_.store(call.count, std::memory_order_release);
      plan_.store(call.plan, std::memory_order_release);
      history_hash_.store(call.history_hash, std::memory_order_release);
      number_.store(call.number, std::memory_order_release);
    }

    /// Returns a record with the number 0 if the entry is unused or is being written.
    CallRecord load() const;

   private:
    std::atomic<std::uint64_t> number_;
    std::atomic<std::uint64_t> kind_;
    std::atomic<std::uint64_t> type_;
    std::atomic<std::uint64_t> op_;
    std::atomic<std::int64_t> count_;
    std::atomic<std::int64_t> plan_;
    std::atomic<std::uint64_t> history_hash_;
  };

  std::atomic<std::uint64_t> last_;
  std::array<Entry, RecentCalls::capacity> collectives_;
  Entry p2p_;
};

/// Returns an error for the oldest collective call that both ranks still list, and that differs.
std::optional<UsageError> compare_calls(int rank, const RecentCalls& own, int peer,
                                        const RecentCalls& others);

/// Returns notes that give each rank's last call, with one note for all ranks that have the same.
/// `calls` is indexed by rank, and has nullopt for a rank whose calls are unknown.
std::vector<Note> describe_last_calls(std::span<const std::optional<RecentCalls>> calls);

}  // namespace tutti
