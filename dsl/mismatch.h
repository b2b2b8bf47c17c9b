// Holds the values that ended in the outputs against what a collective asks for.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/values.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// What `rank` holds in `output[index]`.
using Outputs = std::function<Value(int rank, int index)>;

struct OutputChunk {
  int rank = 0;
  int index = 0;
};

struct WrongChunks {
  std::int64_t count = 0;
  std::vector<OutputChunk> first{};  ///< As many as are shown.
};

/// Stops once it has counted `enough`.
WrongChunks find_wrong_chunks(const Collective& collective, const Values& values,
                              const Outputs& outputs, std::int64_t enough = INT64_MAX);

struct Mismatch {
  std::string message{};         ///< Names the contributions that are missing, doubled or foreign.
  std::optional<int> culprit{};  ///< The origin of the reduction to blame, if there is one.
  std::string deed{};            ///< What that reduction did.
  std::string help{};
};

Mismatch explain(const Collective& collective, const Values& values, OutputChunk chunk, Value held);

}  // namespace tutti
