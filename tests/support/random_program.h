// Seeded programs that are right by construction, and their meaning on real numbers.
#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/program.h>

#include <cstdint>
#include <vector>

namespace tutti::test {

/// Half are a standard collective, by random trees and detours. The others are random sends and
/// reductions, with a custom collective that asks for what they leave.
struct RandomProgram {
  explicit RandomProgram(std::uint64_t seed);

  Program record() const;

  using Data = std::vector<std::vector<std::uint32_t>>;  ///< By rank.

  /// The outputs, from doing one move after another on plain arrays.
  Data evaluate(const Data& inputs, int part_count) const;

  Collective collective = allreduce({.ranks = 1});
  std::vector<Operation> moves;  ///< With locations as a user names them.
  CompileOptions options;
};

}  // namespace tutti::test
