// Seeded random programs that are correct by construction, and a reference evaluation of them on
// integer data.
#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/program.h>

#include <cstdint>
#include <vector>

namespace tutti::test {

/// A random program. Half of the seeds give a standard collective, whose data moves along random
/// trees and sometimes through the scratch buffers of unrelated ranks. The others give random sends
/// and reductions, with a custom collective that specifies their result.
struct RandomProgram {
  explicit RandomProgram(std::uint64_t seed);

  /// Returns the program as the DSL records it.
  Program record() const;

  using Data = std::vector<std::vector<std::uint32_t>>;  ///< Indexed by rank.

  /// Returns the outputs of running the operations in order on plain arrays, with sum as the
  /// reduction. `part_count` is the number of elements in a part.
  Data evaluate(const Data& inputs, int part_count) const;

  Collective collective = allreduce({.ranks = 1});
  /// The operations in program order. In an in-place program, a location may name a chunk through
  /// either the input or the output buffer.
  std::vector<Operation> operations;
  CompileOptions options;
};

}  // namespace tutti::test
