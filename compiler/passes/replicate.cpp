#include <tutti/compiler/passes/replicate.h>
#include <tutti/dsl/limits.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tutti {
namespace {

void require_within_limits(const ChunkGraph& graph, int instances) {
  std::int64_t moved = 0;
  for (const Operation& op : graph.operations) moved += op.count;
  std::int64_t scratch = 0;
  for (std::size_t buffer = first_scratch_buffer; buffer < graph.buffers.size(); ++buffer)
    scratch +=
        std::reduce(graph.buffers[buffer].chunks.begin(), graph.buffers[buffer].chunks.end());
  const Parts parts = graph.collective.max_parts();
  const std::int64_t given = std::int64_t{std::max(parts.input, parts.output)} *
                             graph.collective.config().chunks * graph.collective.ranks();

  const auto check = [&](std::int64_t each, std::int64_t limit, std::string_view what) {
    if (each * instances > limit)
      throw UsageError(fmt::format("{} instances make {} {}, past the limit of {}", instances,
                                   each * instances, what, limit),
                       fmt::format("use at most {}", limit / each));
  };
  check(std::ssize(graph.operations), limits::operations, "operations");
  check(moved, limits::moved_chunks, "moved chunks");
  check(std::max(given, scratch), limits::chunks, "chunks");
}

/// The chunks that are cut as one: a part, or the whole of a rank's scratch buffer.
int run_length(const ChunkGraph& graph, Location at) {
  return at.buffer < first_scratch_buffer ? graph.collective.config().chunks
                                          : graph.buffers[at.buffer].chunks[at.rank];
}

bool stays_within_parts(const ChunkGraph& graph) {
  return std::ranges::all_of(graph.operations, [&](const Operation& op) {
    const auto stays = [&](Location at) {
      return at.index % run_length(graph, at) + op.count <= run_length(graph, at);
    };
    return stays(op.from) && stays(op.to);
  });
}

}  // namespace

ChunkGraph replicate(const ChunkGraph& graph, int instances) {
  if (instances == 1) return graph;
  require_within_limits(graph, instances);

  CollectiveConfig config = graph.collective.config();
  config.chunks *= instances;
  ChunkGraph result(graph.collective.with_config(config), graph.where);
  result.instances = instances;
  result.phases = graph.phases;
  result.buffers = graph.buffers;
  for (BufferSizes& buffer : result.buffers)
    for (int& chunks : buffer.chunks) chunks *= instances;

  // At best each instance has its own slice of every part, and no two ever meet. A range that runs
  // on into the next part would not be contiguous then, so there each operation is cut on its own.
  const bool apart = stays_within_parts(graph);
  const auto share = [&](Location at, int count, int instance) {
    const int run = run_length(graph, at);
    at.index = apart ? (at.index / run * instances + instance) * run + at.index % run
                     : at.index * instances + instance * count;
    return at;
  };
  result.operations.reserve(graph.operations.size() * instances);
  for (const Operation& original : graph.operations)
    for (int instance = 0; instance < instances; ++instance) {
      Operation& op = result.operations.emplace_back(original);
      op.from = share(op.from, op.count, instance);
      op.to = op.operand = share(op.to, op.count, instance);
      op.instance = instance;
    }
  return result;
}

}  // namespace tutti
