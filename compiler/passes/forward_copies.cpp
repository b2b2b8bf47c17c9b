#include <tutti/compiler/passes/forward_copies.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <ranges>

namespace tutti {
namespace {

void propagate_copies(ChunkGraph& graph) {
  std::vector<Operation>& operations = graph.operations;
  // The last operation in the whole program that writes each chunk.
  PerChunk<int> final_writers(graph, none);
  for (int number = 0; number < length(operations); ++number)
    for (int i = 0; i < operations[number].count; ++i)
      final_writers[operations[number].to + i] = number;

  // The last operation so far that wrote each chunk.
  PerChunk<int> writers(graph, none);
  const auto original_of = [&](Location chunk) -> std::optional<Location> {
    const int writer = writers[chunk];
    if (writer == none || !operations[writer].is_copy()) return std::nullopt;
    const Location original = operations[writer].from + (chunk.index - operations[writer].to.index);
    return final_writers[original] < writer ? std::optional(original) : std::nullopt;
  };
  // Redirects a range if all its chunks are copies of one contiguous range.
  const auto forward = [&](Location& start, int count) {
    const std::optional<Location> original = original_of(start);
    if (!original) return;
    for (int i = 1; i < count; ++i)
      if (original_of(start + i) != *original + i) return;
    start = *original;
  };

  for (int number = 0; number < length(operations); ++number) {
    Operation& op = operations[number];
    forward(op.from, op.count);
    // A local reduction becomes `re`, whose second operand is always its destination.
    if (op.reduces && !op.is_local()) forward(op.operand, op.count);
    for (int i = 0; i < op.count; ++i) writers[op.to + i] = number;
  }
}

/// Deletes the local copies whose result is neither read nor a final output, by backward liveness
/// analysis. A copy that is only partly dead shrinks to its live ranges.
void delete_dead_copies(ChunkGraph& graph) {
  PerChunk<char> live(graph, 0);
  for_each_result(graph.collective, [&](Location chunk) { live[chunk] = 1; });

  std::vector<Operation> kept;  // In reverse program order.
  kept.reserve(graph.operations.size());
  const auto keep = [&](const Operation& op) {
    for (int i = 0; i < op.count; ++i) {
      live[op.to + i] = 0;
      live[op.from + i] = 1;
      if (op.reduces) live[op.operand + i] = 1;
    }
    kept.push_back(op);
  };
  for (const Operation& op : std::views::reverse(graph.operations))
    for (int end = op.count; end > 0;) {
      int first = end;
      while (first > 0 && (!op.is_copy() || live[op.to + (first - 1)] != 0)) --first;
      if (first < end) keep(op.piece(first, end - first));
      end = first - 1;
    }
  std::ranges::reverse(kept);
  graph.operations = std::move(kept);
}

}  // namespace

void forward_copies(ChunkGraph& graph) {
  if (std::ranges::none_of(graph.operations, &Operation::is_copy)) return;
  propagate_copies(graph);
  delete_dead_copies(graph);
}

}  // namespace tutti
