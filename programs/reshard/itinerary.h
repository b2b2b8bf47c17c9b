// Decides who sends what. The cells are cut further into pieces, so that replicas share the sending
// evenly and each rank that can reduce a Partial cell owns an even share of it.
#pragma once

#include <tutti/dsl/tensor/box_table.h>
#include <tutti/topologies/routes.h>

#include <vector>

namespace tutti {

/// A part of one rank's input or output.
struct RankPart {
  int rank = 0;
  int part = 0;
};

/// The way of one piece.
struct Itinerary {
  std::int64_t elements = 0;
  std::vector<RankPart> givers{};  ///< Partial copies if it is reduced, and otherwise replicas.
  std::vector<Hop> reductions{};   ///< Towards its owner. Each rank sends once, and last.
  std::vector<Hop> sends{};        ///< From its owner, or else from any giver.
  std::vector<RankPart> takers{};
  std::vector<RankPart> blanks{};  ///< In a Partial target, the outputs that hold the identity.
};

struct Itineraries {
  BoxTable table;
  std::vector<Itinerary> pieces{};
};

/// Throws a UsageError past one of the limits.
Itineraries plan_itineraries(const Reshard& reshard, const Topology& topology);

}  // namespace tutti
