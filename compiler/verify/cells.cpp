#include <tutti/compiler/verify/cells.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

/// Checks every range, and returns how much scratch each rank uses: it may declare far more.
std::vector<int> check_ranges(const Wiring& wiring, const Collective& collective,
                              Findings& findings) {
  std::vector<int> scratch(collective.ranks());
  std::int64_t all_scratch = 0;
  const auto check = [&](int node, Address at) {
    const Step& step = wiring.step(node);
    const int rank = wiring.block_of(node).rank;
    const std::array sizes{collective.input_chunks(rank), collective.output_chunks(rank),
                           wiring.gpus[rank]->declared(BufferKind::scratch)};
    const int size = sizes[static_cast<int>(at.buffer)];
    if (at.offset < 0 || step.count > size - at.offset) {
      findings.error(FindingKind::malformed, step.line,
                     fmt::format("{} reaches outside the {}, which has {}", wiring.describe(node),
                                 name(at.buffer), counted(size, "chunk")));
    } else if (at.buffer == BufferKind::scratch && all_scratch <= limits::chunks) {
      const int growth = std::max(0, at.offset + step.count - scratch[rank]);
      scratch[rank] += growth;
      all_scratch += growth;
      if (all_scratch > limits::chunks)
        findings.error(
            FindingKind::malformed, step.line,
            fmt::format("with this step, scratch grows past the limit of {} chunks in all",
                        limits::chunks));
    }
  };
  for (int node = 0; node < length(wiring.nodes); ++node) {
    const Step& step = wiring.step(node);
    if (reads_src(step.type)) check(node, step.src);
    if (writes_dst(step.type) && !(reads_src(step.type) && step.src == step.dst))
      check(node, step.dst);
  }
  return scratch;
}

}  // namespace

std::optional<Cells> Cells::lay_out(const Wiring& wiring, const Collective& collective,
                                    Findings& findings) {
  const std::vector<int> scratch = check_ranges(wiring, collective, findings);
  if (findings.failed()) return std::nullopt;

  Cells cells;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const int inputs = collective.input_chunks(rank);
    const int outputs = collective.output_chunks(rank);
    const int input = cells.size_ + collective.input_offset(rank);
    const int output =
        cells.size_ + (collective.in_place() ? collective.output_offset(rank) : inputs);
    cells.size_ += collective.in_place() ? std::max(inputs, outputs) : inputs + outputs;
    cells.starts_.push_back({input, output, cells.size_});
    cells.size_ += scratch[rank];
  }

  for (int node = 0; node < length(wiring.nodes); ++node) {
    const auto [read, write, count] = cells.touched_by(wiring, node);
    if (read != none && write != none && read != write && std::abs(read - write) < count)
      findings.error(FindingKind::malformed, wiring.step(node).line,
                     fmt::format("{}the source and the destination of {} partly overlap",
                                 collective.in_place() ? "in place, " : "", wiring.describe(node)),
                     "make them the same range, or go by way of scratch");
  }
  if (findings.failed()) return std::nullopt;
  return cells;
}

}  // namespace tutti
