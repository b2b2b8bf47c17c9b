#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/rank_files.h>

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <numeric>

namespace tutti::cli {
namespace {

std::string path_of(const std::string& folder, std::size_t rank) {
  return std::filesystem::path(folder) / fmt::format("rank{}.npy", rank);
}

}  // namespace

RankInputs read_inputs(const std::string& folder, const Collective& collective) {
  RankInputs inputs{.tensors = std::vector<std::optional<Tensor>>(collective.ranks())};
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.gives_input(rank)) continue;
    const std::string path = path_of(folder, rank);
    const Tensor& tensor = inputs.tensors[rank].emplace(read_npy(path));
    const int parts = collective.parts(rank).input;
    const auto fail = [&](std::string message) {
      throw UsageError(Diagnostic{.place = Place(path), .message = std::move(message)});
    };
    if (inputs.first_file.empty()) {
      if (tensor.count() % parts != 0)
        fail(fmt::format("it has {}, but {} needs a multiple of {}",
                         counted(tensor.count(), "element"), collective.name(), parts));
      inputs.type = tensor.type;
      inputs.part_count = tensor.count() / parts;
      inputs.first_file = path;
      inputs.first_shape = tensor.shape;
    }
    if (tensor.type != inputs.type)
      fail(fmt::format("its type is {}, but that of {} is {}", name(tensor.type), inputs.first_file,
                       name(inputs.type)));
    if (tensor.count() != inputs.part_count * parts)
      fail(fmt::format("it has {}, but needs {} to go with {}", counted(tensor.count(), "element"),
                       inputs.part_count * parts, inputs.first_file));
  }
  return inputs;
}

std::vector<std::int64_t> output_shape(std::vector<std::int64_t> input_shape, std::int64_t count) {
  if (input_shape.empty()) return count == 1 ? input_shape : std::vector{count};
  if (std::ranges::count(input_shape, 0) > 0) return count == 0 ? input_shape : std::vector{count};
  const std::int64_t row =
      std::reduce(input_shape.begin() + 1, input_shape.end(), std::int64_t{1}, std::multiplies());
  if (count % row != 0) return {count};
  input_shape[0] = count / row;
  return input_shape;
}

void write_outputs(const std::string& folder, const std::vector<std::optional<Tensor>>& tensors) {
  std::deque<OutputFile> files;
  for (std::size_t rank = 0; rank < tensors.size(); ++rank)
    if (const std::optional<Tensor>& tensor = tensors[rank]) {
      OutputFile& file = files.emplace_back(path_of(folder, rank));
      file.write(npy_header(*tensor));
      file.write(tensor->bytes);
      file.close();
    }
  for (OutputFile& file : files) file.commit();
}

}  // namespace tutti::cli
