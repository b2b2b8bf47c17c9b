// `tutti layout`: shows which part of a tensor each rank holds.
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/tools/cli/console.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::cli {
namespace {

void require_printable(const Layout& layout) {
  std::int64_t ranges = 0;
  for (const int rank : layout.mesh().ranks())
    for (int dim = 0; dim < length(layout.shape()); ++dim)
      ranges += length(layout.ranges(rank, dim));
  if (ranges > limits::boxes)
    throw UsageError(fmt::format("all ranks together have {} ranges, past the limit of {}", ranges,
                                 limits::boxes));
}

Json to_json(const Layout& layout) {
  require_printable(layout);
  Json::object_t ranks;
  for (int rank = 0; rank < layout.mesh().end_rank(); ++rank) {
    if (!layout.mesh().contains(rank)) continue;
    Json ranges = Json::array();
    for (int dim = 0; dim < length(layout.shape()); ++dim) {
      Json& pairs = ranges.emplace_back(Json::array());
      for (const auto [start, stop] : layout.ranges(rank, dim)) pairs.push_back({start, stop});
    }
    // Unlike operator[], emplace_back does not do a linear search of the existing keys.
    ranks.emplace_back(std::to_string(rank),
                       Json{{"shape", layout.local_shape(rank)}, {"ranges", std::move(ranges)}});
  }
  return {{"shape", layout.shape()},
          {"mesh", to_string(layout.mesh())},
          {"placements", to_string(layout.placements())},
          {"ranks", std::move(ranks)}};
}

}  // namespace

ExitCode layout_command(const LayoutArguments& arguments) {
  const Layout layout = Layout::parse(arguments.shape, arguments.mesh, arguments.placements);
  if (arguments.json)
    print_json(to_json(layout));
  else
    print_result(draw(layout));
  return ExitCode::success;
}

}  // namespace tutti::cli
