// Call checking: detects ranks that make different calls, which would otherwise hang or corrupt
// data.
//
// Each rank describes each collective API call in a CallRecord, and folds the record into a running
// hash of all its calls, `history_hash`. Ranks compare that hash wherever they synchronize anyway:
// in barriers, in slot flags and in message headers. Some mismatches cannot be seen during the
// call, for example when two ranks both only send. The hash covers all earlier calls, so the next
// message between the ranks reveals those. The full records serve to explain a mismatch.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/support/hash.h>
#include <tutti/runtime/data_type.h>

#include <array>
#include <cstdint>
#include <string>

namespace tutti {

enum class ApiCall : std::uint8_t {
  collective,
  reshard,
  barrier,
  load,
  split,
  exchange,
  plan_transfer,
  transfer,
  alltoallv,
  allgatherv,
  reducescatterv,
  send,
  recv,
  skip,
};

/// Indexed by ApiCall.
inline constexpr std::array api_call_names{
    "collective", "reshard",   "barrier",    "load",           "split", "exchange", "plan_transfer",
    "transfer",   "alltoallv", "allgatherv", "reducescatterv", "send",  "recv",     "skip"};

constexpr const char* name(ApiCall call) { return api_call_names[static_cast<int>(call)]; }

/// The unpacked form of `CallRecord::kind`.
struct CallKind {
  ApiCall api_call = ApiCall::barrier;
  CollectiveKind collective = CollectiveKind::custom;
  bool in_place = false;
  int root = 0;  ///< In a send or a receive, the peer.
};

/// What all ranks must agree on in one call. Every field is 64 bits wide for speed: a record is
/// copied right after it is filled in, and a wide load of several narrow stores would cause a
/// store-forwarding stall.
struct CallRecord {
  static constexpr std::uint64_t idle = 0xff;

  std::uint64_t kind = pack({});  ///< A packed CallKind.
  std::uint64_t type = 0;  ///< A DataType, or `idle` on a rank that takes no part in a reshard.
  std::uint64_t op = 0;    ///< An Op.
  /// Elements per part; bytes in exchange; a hash in reducescatterv; the plan's number in transfer.
  std::int64_t count = 0;
  std::int64_t plan = 0;     ///< The plan's Plan::State::number, or 0 if the call runs no plan.
  std::uint64_t number = 0;  ///< The call's sequence number, from 1.
  /// A hash of this call and all earlier ones.
  std::uint64_t history_hash = 0;

  static constexpr std::uint64_t pack(const CallKind& kind) {
    return static_cast<std::uint64_t>(kind.api_call) |
           static_cast<std::uint64_t>(kind.collective) << 8 |
           static_cast<std::uint64_t>(kind.in_place) << 16 |
           static_cast<std::uint64_t>(kind.root) << 24;
  }

  CallKind unpack() const {
    return {static_cast<ApiCall>(kind & 0xff), static_cast<CollectiveKind>(kind >> 8 & 0xff),
            (kind >> 16 & 1) != 0, static_cast<int>(kind >> 24)};
  }

  /// Sets `number` and `history_hash` from those of the previous call. The data type of a reshard
  /// is left out of the hash, because a rank that takes no part in the reshard need not know it.
  void chain_after(std::uint64_t last_number, std::uint64_t last_hash) {
    const std::uint64_t common_type = unpack().api_call == ApiCall::reshard ? 0 : type;
    number = last_number + 1;
    history_hash = mix64(last_hash ^ (kind | common_type << 48 | op << 56)) + mix64(count) + plan;
  }

  /// Returns whether every message of the call carries a signature, from which its receiver detects
  /// a mismatch. Such a call needs no separate comparison.
  bool signs_its_messages() const { return plan != 0 || unpack().api_call >= ApiCall::alltoallv; }

  bool matches(const CallRecord& other) const {
    return history_hash == other.history_hash &&
           (type == other.type || type == idle || other.type == idle);
  }
};

/// Returns text such as "allreduce (sum of 8 f32 elements per part, in place)".
std::string describe_call(const CallRecord& call);

/// Returns an error that describes how two ranks' calls with the same sequence number differ. Given
/// two empty records, the error says only that the ranks have made different calls.
UsageError call_mismatch_error(int rank, const CallRecord& call, int peer,
                               const CallRecord& peer_call);

}  // namespace tutti
