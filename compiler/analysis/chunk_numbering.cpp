#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

struct RangeErrorReporter {
  const std::string& file;
  const DiagnosticHandler& on_error;
  bool failed = false;

  void report(int line, std::string message, std::string help = {}) {
    failed = true;
    if (on_error)
      on_error({.place = FileLocation(file, line),
                .message = std::move(message),
                .help = std::move(help)});
  }
};

/// Checks that every step's ranges lie within their buffers. Returns the number of scratch chunks
/// that each rank uses, which may be far fewer than the rank declares.
std::vector<int> check_step_ranges(const StepGraph& step_graph, const Collective& collective,
                                   RangeErrorReporter& errors) {
  std::vector<int> scratch(collective.ranks());
  std::int64_t total_scratch = 0;
  const auto check = [&](int node, Address at) {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const std::array sizes{collective.input_chunks(rank), collective.output_chunks(rank),
                           step_graph.gpus[rank]->declared(BufferKind::scratch)};
    const int size = sizes[static_cast<int>(at.buffer)];
    if (at.offset < 0 || step.count > size - at.offset) {
      errors.report(step.line, fmt::format("{} reaches outside the {}, which has {}",
                                           step_graph.describe(node), name(at.buffer),
                                           pluralize(size, "chunk")));
    } else if (at.buffer == BufferKind::scratch && total_scratch <= limits::chunks) {
      const int growth = std::max(0, at.offset + step.count - scratch[rank]);
      scratch[rank] += growth;
      total_scratch += growth;
      if (total_scratch > limits::chunks)
        errors.report(
            step.line,
            fmt::format("with this step, scratch grows past the limit of {} chunks in all",
                        limits::chunks));
    }
  };
  for (int node = 0; node < length(step_graph.nodes); ++node) {
    const Step& step = step_graph.step(node);
    if (reads_src(step.type)) check(node, step.src);
    if (writes_dst(step.type) && !(reads_src(step.type) && step.src == step.dst))
      check(node, step.dst);
  }
  return scratch;
}

/// Returns the chunks of each rank's input and output that get ids.
std::vector<std::array<IndexSpan, 2>> chunks_to_number(const StepGraph& step_graph,
                                                       const Collective& collective) {
  std::vector<std::array<IndexSpan, 2>> chunks(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank)
    chunks[rank] = {{{0, collective.input_chunks(rank)}, {0, collective.output_chunks(rank)}}};
  const CollectiveKind kind = collective.kind();
  if (kind != CollectiveKind::gather && kind != CollectiveKind::scatter) return chunks;

  const BufferKind larger = kind == CollectiveKind::gather ? BufferKind::output : BufferKind::input;
  const auto larger_on = [&](int rank) -> IndexSpan& {
    return chunks[rank][static_cast<int>(larger)];
  };
  const int part = collective.config().chunks;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    if (rank != collective.config().root)
      larger_on(rank) = collective.in_place() ? IndexSpan{rank * part, (rank + 1) * part}  // alias
                                              : IndexSpan{};
  for (int node = 0; node < length(step_graph.nodes); ++node) {
    const Step& step = step_graph.step(node);
    IndexSpan& used = larger_on(step_graph.block_of(node).rank);
    if (reads_src(step.type) && step.src.buffer == larger) used.cover(step.src.offset, step.count);
    if (writes_dst(step.type) && step.dst.buffer == larger) used.cover(step.dst.offset, step.count);
  }
  return chunks;
}

}  // namespace

std::optional<ChunkNumbering> ChunkNumbering::build(const StepGraph& step_graph,
                                                    const Collective& collective,
                                                    const DiagnosticHandler& on_error) {
  RangeErrorReporter errors{step_graph.file, on_error};
  const std::vector<int> scratch = check_step_ranges(step_graph, collective, errors);
  if (errors.failed) return std::nullopt;

  ChunkNumbering chunk_ids;
  chunk_ids.numbered_ = chunks_to_number(step_graph, collective);
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const auto [inputs, outputs] = chunk_ids.numbered_[rank];
    int input = chunk_ids.size_ - inputs.first;
    int output = chunk_ids.size_ + inputs.size() - outputs.first;
    if (collective.in_place()) {
      // The smaller buffer lies inside the larger, and starts at its own chunk 0.
      const int larger = chunk_ids.size_ - std::max(inputs.first, outputs.first);
      input = larger + collective.input_offset(rank);
      output = larger + collective.output_offset(rank);
    }
    chunk_ids.size_ = std::max(input + inputs.end, output + outputs.end);
    chunk_ids.starts_.push_back({input, output, chunk_ids.size_});
    chunk_ids.size_ += scratch[rank];
  }

  for (int node = 0; node < length(step_graph.nodes); ++node) {
    const auto [read, write, count] = chunk_ids.accesses_of(step_graph, node);
    if (read != none && write != none && read != write && std::abs(read - write) < count)
      errors.report(
          step_graph.step(node).line,
          fmt::format("{}the source and the destination of {} partly overlap",
                      collective.in_place() ? "in place, " : "", step_graph.describe(node)),
          "make them the same range, or copy through scratch");
  }
  if (errors.failed) return std::nullopt;
  return chunk_ids;
}

}  // namespace tutti
