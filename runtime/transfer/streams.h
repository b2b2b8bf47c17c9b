// Extracts one rank's part of a transfer, as byte streams.
//
// All that one rank sends to another in one phase is a single stream: the shares of cells, with no
// gaps and no headers, in the order of pattern, instance, cell and hop. Both ends derive the same
// order from the tables. So small tensors travel together, and a message is any slice of a stream.
#pragma once

#include <tutti/runtime/transfer/tables.h>

namespace tutti {

/// A copy of some elements of a cell, between two places on this rank.
struct StreamSegment {
  // A place is one of these, or else an index into TransferCell::targets.
  static constexpr int source = -1;
  static constexpr int message = -2;

  int cell = 0;
  int from = source;
  int to = message;
  Interval elements{};
};

/// The segments that a stream has for each instance of one pattern.
struct StreamSection {
  int pattern = 0;
  std::vector<StreamSegment> segments{};
};

struct TransferStream {
  int peer = 0;
  std::int64_t bytes = 0;  ///< In the wire types.
  std::vector<StreamSection> sections{};
};

/// The copies of a phase are independent of each other. No stream of a peer is empty.
struct TransferPhase {
  std::vector<TransferStream> sends{};
  std::vector<TransferStream> receives{};
  TransferStream local{};
};

/// The phases are the sends of all routes, their forwards, and the copies between a rank's targets.
using TransferPhases = std::array<TransferPhase, 3>;

TUTTI_PRIVATE_API TransferPhases extract_streams(const TransferTables& tables, int rank);

}  // namespace tutti
