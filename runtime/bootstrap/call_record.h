// What all ranks must agree on in a call.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/support/hash.h>
#include <tutti/runtime/data_type.h>

#include <cstdint>

namespace tutti {

enum class ApiCall : std::uint8_t { collective, reshard, barrier, load, split, exchange };

struct CallKind {
  ApiCall verb = ApiCall::barrier;
  CollectiveKind collective = CollectiveKind::custom;
  bool in_place = false;
  int root = 0;
};

/// All whole words, since a copy of fields that were just written byte by byte stalls the
/// processor.
struct CallRecord {
  static constexpr std::uint64_t idle = 0xff;

  std::uint64_t kind = pack({});
  std::uint64_t type = 0;  ///< A DataType; or `idle`, on a rank that has no part in a reshard.
  std::uint64_t op = 0;
  std::int64_t count = 0;  ///< Elements a part; in an exchange, bytes.
  std::int64_t plan = 0;   ///< Counts the loads from 1.
  std::uint64_t number = 0;
  /// A hash of this call and all before it. So a disagreement that nobody could see, as between two
  /// ranks that only send, shows in the next message.
  std::uint64_t history = 0;

  static constexpr std::uint64_t pack(const CallKind& kind) {
    return static_cast<std::uint64_t>(kind.verb) |
           static_cast<std::uint64_t>(kind.collective) << 8 |
           static_cast<std::uint64_t>(kind.in_place) << 16 |
           static_cast<std::uint64_t>(kind.root) << 24;
  }

  CallKind unpack() const {
    return {static_cast<ApiCall>(kind & 0xff), static_cast<CollectiveKind>(kind >> 8 & 0xff),
            (kind >> 16 & 1) != 0, static_cast<int>(kind >> 24)};
  }

  /// The type of a reshard stays out of the history, since an idle rank need not know it.
  void follow(std::uint64_t last_number, std::uint64_t last_history) {
    const std::uint64_t common_type = unpack().verb == ApiCall::reshard ? 0 : type;
    number = last_number + 1;
    history = mix64(last_history ^ (kind | common_type << 48 | op << 56)) + mix64(count) + plan;
  }

  bool agrees_with(const CallRecord& other) const {
    return history == other.history && (type == other.type || type == idle || other.type == idle);
  }
};

/// Names what differs between two calls with one number.
UsageError disagreement(int rank, const CallRecord& its, int peer, const CallRecord& peers);

}  // namespace tutti
