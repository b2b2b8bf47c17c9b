// A folder with a file rankR.npy for each rank that the collective gives or asks something.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/tools/workload/npy.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

struct RankInputs {
  std::vector<std::optional<Tensor>> tensors;  ///< By rank.
  DataType type = DataType::f32;
  std::int64_t part_count = 0;
  std::string first_file{};  ///< That gave the type and the count.
  std::vector<std::int64_t> first_shape{};
};

/// Throws a UsageError for a file that is missing, or whose type or size differs from the others';
/// or in a reshard, whose shape is not its rank's.
RankInputs read_inputs(const std::string& folder, const Collective& collective);

/// The input's shape, with its first dimension scaled to hold `count`; flat where that cannot be.
std::vector<std::int64_t> output_shape(std::vector<std::int64_t> input_shape, std::int64_t count);

/// No file is replaced until all have been written.
void write_outputs(const std::string& folder, const std::vector<std::optional<Tensor>>& tensors);

}  // namespace tutti::cli
