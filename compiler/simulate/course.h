// A schedule laid on a topology: the links that each block sends over, and what each step moves.
// It holds for every size. Amounts are shares of the larger buffer.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/simulate/cost_model.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

struct LinkLoad {
  Link link{};
  double share = 0;  ///< The bytes that cross it, for each byte of the larger buffer.
};

struct Course {
  struct Leg {
    int link = 0;
    double bandwidth = 0;  ///< Of data, in GB/s; likewise below.
  };

  struct Block {
    double bandwidth = 0;
    double hop = 0;  ///< Microseconds, to the block that receives from it.
    std::vector<Leg> route{};
  };

  /// Throws a UsageError if the two differ in their ranks, and a ProgramError at a step that has no
  /// link. `elements` has what each step of a reshard moves, and is otherwise empty.
  Course(const Schedule& schedule, const StepGraph& steps, std::span<const std::int64_t> elements,
         const Topology& topology, const CostModel& model);

  const StepGraph* step_graph;
  Protocol protocol;
  std::int64_t message_bytes;
  double largest_chunk = 0;
  std::vector<double> shares;  ///< By step.
  std::vector<Block> blocks;
  std::vector<LinkLoad> links;  ///< Those that it uses.
  /// The microseconds that the busiest link or block works for each byte of the larger buffer.
  double pace = 0;
};

}  // namespace tutti
