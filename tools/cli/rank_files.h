// Reads and writes the folders of `run --input` and `run --output`. A folder has a file rankR.npy
// for each rank R that has an input, or an output, in the collective.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/tools/workload/npy.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

struct RankInputs {
  std::vector<std::optional<Tensor>> tensors;  ///< Indexed by rank.
  Tensor element{};                            ///< Has the type of all files, and no data.
  std::int64_t part_count = 0;
  std::string first_file{};  ///< The file that determined `element` and `part_count`.
  std::vector<std::int64_t> first_shape{};
};

/// Reads every rank's input. Throws a UsageError if a file is missing, or if its type or size
/// differs from the others'. In a reshard the sizes may differ, and each file must have its rank's
/// local shape.
RankInputs read_inputs(const std::string& folder, const Collective& collective);

/// Returns `input_shape` with its first dimension scaled to hold `count` elements, or a flat shape
/// if no first dimension gives that count.
std::vector<std::int64_t> output_shape(std::vector<std::int64_t> input_shape, std::int64_t count);

/// Writes a file for each tensor that is present. Replaces no file until all have been written.
void write_outputs(const std::string& folder, const std::vector<std::optional<Tensor>>& tensors);

}  // namespace tutti::cli
