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

/// Returns the value that `rank` holds in `output[index]`.
using OutputLookup = std::function<Value(int rank, int index)>;

struct OutputChunk {
  int rank = 0;
  int index = 0;
};

struct WrongChunks {
  std::int64_t count = 0;
  std::vector<OutputChunk> first{};  ///< The first `limits::faults_shown` wrong chunks.
};

/// Finds the output chunks whose values differ from the specification. Stops after `max_count`.
WrongChunks find_wrong_chunks(const Collective& collective, const ValueTable& values,
                              const OutputLookup& outputs, std::int64_t max_count = INT64_MAX);

/// The text of the diagnostic for one wrong output chunk.
struct Mismatch {
  /// Names the contributions that are missing, doubled or unexpected.
  std::string message{};
  /// The origin (see `ValueTable::reduce`) of the reduction that is at fault, if there is one.
  std::optional<int> faulty_reduction{};
  /// Says what the faulty reduction did, for a note at its location.
  std::string reduction_note{};
  std::string help{};
};

/// Explains how `actual`, the value of a wrong output chunk, differs from the specification.
Mismatch explain_mismatch(const Collective& collective, const ValueTable& values, OutputChunk chunk,
                          Value actual);

}  // namespace tutti
