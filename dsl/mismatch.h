// Compares the final symbolic values of the outputs with a collective's specification, and explains
// the differences. The program checker and the schedule verifier both use this code.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/value_table.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// The result of a symbolic execution.
struct SymbolicOutputs {
  const ValueTable& values;
  /// Returns the value that `rank` holds in `output[index]`.
  std::function<Value(int rank, int index)> at;
};

struct OutputChunk {
  int rank = 0;
  int index = 0;
};

struct WrongChunks {
  std::int64_t count = 0;
  std::vector<OutputChunk> first{};  ///< The first `limits::faults_shown` wrong chunks.
};

/// Finds the output chunks whose values differ from the specification. Stops once it has found
/// `max_count` of them.
WrongChunks find_wrong_chunks(const Collective& collective, const SymbolicOutputs& outputs,
                              std::int64_t max_count = INT64_MAX);

/// The text of the diagnostic for one wrong output chunk.
struct Mismatch {
  /// Says what the chunk must hold. Then names the input chunks that are missing, doubled or
  /// unexpected, or says that nothing writes the chunk.
  std::string message{};
  /// The origin (see `ValueTable::reduce`) of the reduction that added a doubled or unexpected
  /// input. If inputs are only missing, this is the value's last reduction. Unset if there is no
  /// such reduction.
  std::optional<int> faulty_reduction{};
  /// Says what the faulty reduction did, for a note at its location.
  std::string reduction_note{};
  std::string help{};
  std::optional<Contribution> first_missing{};
};

/// Explains how `actual`, the value of a wrong output chunk, differs from the specification.
Mismatch explain_mismatch(const Collective& collective, const ValueTable& values, OutputChunk chunk,
                          Value actual);

}  // namespace tutti
