#include <tutti/compiler/verify/cells.h>
#include <tutti/compiler/verify/progress.h>
#include <tutti/compiler/verify/wiring.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/memory/offset_allocator.h>
#include <tutti/runtime/pass.h>
#include <tutti/runtime/script.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

void add_rank(Script& script, int rank) {
  const Collective& collective = script.collective;
  const int inputs = collective.input_chunks(rank);
  const int outputs = collective.output_chunks(rank);
  RankEntry entry{.input_chunks = collective.gives_input(rank) ? inputs : 0,
                  .output_chunks = collective.asks_output(rank) ? outputs : 0,
                  .input_start = collective.input_offset(rank),
                  .output_start = collective.in_place() ? collective.output_offset(rank) : inputs,
                  .first_part = length(script.contributions)};
  entry.input_parts = entry.input_chunks / script.dimensions.chunks;
  entry.output_parts = entry.output_chunks / script.dimensions.chunks;
  for (int part = 0; part < entry.output_parts; ++part) {
    const auto sources = collective.part_sources(rank, part);
    int count = sources ? 0 : none;
    for (const Source& source : sources.value_or(Sources{})) count += source.ranks;
    script.contributions.push_back(count);
    entry.needs_identity |= count == 0;
  }
  entry.stage_chunks = std::max(entry.input_start + inputs, entry.output_start + outputs);
  script.ranks.push_back(entry);
}

void add_box(Script& script, const Box& box) {
  std::vector<Axis> axes = box.merged().axes;
  BoxEntry entry{.offset = box.offset, .first_axis = length(script.axes)};
  if (!axes.empty() && axes.back().stride == 1) {
    entry.width = axes.back().count;
    axes.pop_back();
  }
  script.axes.insert(script.axes.end(), axes.rbegin(), axes.rend());
  entry.end_axis = length(script.axes);
  for (int chunk = 0; chunk < script.dimensions.chunks; ++chunk) {
    const Interval share = even_share(box.elements(), script.dimensions.chunks, chunk);
    entry.first = share.start;
    entry.elements = share.size();
    script.boxes.push_back(entry);
    script.largest_chunk = std::max(script.largest_chunk, entry.elements);
  }
}

void add_boxes(Script& script, const BoxTable& table) {
  for (int rank = 0; rank < length(script.ranks); ++rank) {
    RankEntry& entry = script.ranks[rank];
    entry.first_box = length(script.boxes);
    entry.input_elements = table.reshard.from().local_elements(rank);
    entry.output_elements = table.reshard.to().local_elements(rank);
    for (const BoxTable::Entry& input : table.ranks[rank].inputs) add_box(script, input.box);
    for (const BoxTable::Entry& output : table.ranks[rank].outputs) add_box(script, output.box);
  }
  for (int command = 0; command < length(script.commands); ++command)
    script.commands[command].elements = script.source.loads()[command];
}

/// Whether a step may touch that range in the caller's own memory.
bool is_callers(const RankEntry& rank, bool in_place, Address at, int count, bool writes) {
  const int first =
      (at.buffer == BufferKind::input ? rank.input_start : rank.output_start) + at.offset;
  const auto within = [&](int start, int chunks) {
    return first >= start && first + count <= start + chunks;
  };
  return within(rank.output_start, rank.output_chunks) ||
         (within(rank.input_start, rank.input_chunks) && (in_place || !writes));
}

void add_command(Script& script, const BlockEntry& block, const Step& step) {
  script.commands.push_back({.type = step.type,
                             .signals = step.signals,
                             .src = step.src,
                             .dst = step.dst,
                             .count = step.count});
  RankEntry& rank = script.ranks[block.rank];
  const auto touch = [&](Address at, bool writes) {
    if (at.buffer == BufferKind::scratch)
      rank.scratch_chunks = std::max(rank.scratch_chunks, at.offset + step.count);
    else if (!is_callers(rank, script.dimensions.in_place, at, step.count, writes))
      rank.always_staged = true;
  };
  if (reads_src(step.type)) touch(step.src, false);
  if (writes_dst(step.type)) touch(step.dst, true);
  if (!sends(step.type)) return;
  int& slot_chunks = script.connections[block.outgoing].slot_chunks;
  slot_chunks = std::max(slot_chunks, step.count);
}

void add_blocks(Script& script) {
  const Wiring& wiring = script.source.wiring();
  std::vector<int> outgoing(wiring.blocks.size(), none);
  for (int number = 0; number < length(wiring.blocks); ++number)
    if (const Wiring::Block& block = wiring.blocks[number]; block.consumer != none) {
      outgoing[number] = length(script.connections);
      script.connections.push_back({.from = block.rank, .to = wiring.blocks[block.consumer].rank});
    }

  for (int rank = 0; rank < length(script.ranks); ++rank) {
    const int first = wiring.first_blocks[rank];
    const int first_block = script.ranks[rank].first_block = length(script.blocks);
    for (int number = first; number < wiring.first_blocks[rank + 1]; ++number) {
      const Wiring::Block& block = wiring.blocks[number];
      script.blocks.push_back(
          {.rank = rank,
           .first = block.first,
           .end = block.end,
           .outgoing = outgoing[number],
           .incoming = block.producer == none ? none : outgoing[block.producer]});
      for (int node = block.first; node < block.end; ++node) {
        add_command(script, script.blocks.back(), wiring.step(node));
        if (const int after = wiring.nodes[node].after; after != none) {
          script.commands.back().after = after;
          script.commands.back().after_block = first_block + wiring.nodes[after].block - first;
        }
      }
    }
    if (length(script.blocks) == first_block) script.blocks.push_back({.rank = rank});
    script.ranks[rank].end_block = length(script.blocks);
  }
}

void lay_out_workspace(Script& script, std::int64_t slice_bytes) {
  script.dimensions.slice_bytes = slice_bytes;
  OffsetAllocator ruler;
  for (RankEntry& rank : script.ranks) ruler.place(rank, slice_bytes);
  for (ConnectionEntry& connection : script.connections) {
    connection.slot_bytes =
        round_up(connection.slot_chunks * slice_bytes, OffsetAllocator::alignment);
    connection.slots_at = ruler.take(script.dimensions.fifo_depth * connection.slot_bytes);
  }
  script.workspace_bytes = ruler.bytes();
}

}  // namespace

Script::Script(VerifiedSchedule verified, bool in_place, std::int64_t slice_bytes)
    : source(std::move(verified)),
      collective(source.collective(in_place)),
      dimensions{.chunks = collective.shape().chunks,
                 .fifo_depth = fifo_depth(source.schedule().protocol),
                 .in_place = in_place} {
  Progress progress = make_progress(source.wiring(), {.depth = dimensions.fifo_depth});
  if (progress.hangs()) throw InternalError("a verified schedule hangs with the runtime's FIFOs");
  order = std::move(progress.order);

  for (int rank = 0; rank < collective.ranks(); ++rank) add_rank(*this, rank);
  add_blocks(*this);
  if (const BoxTable* table = collective.boxes()) {
    constexpr std::int64_t widest_element = 8;
    add_boxes(*this, *table);
    slice_bytes = std::min(
        slice_bytes, widest_element * std::clamp<std::int64_t>(largest_chunk, 1, slice_bytes));
  }

  constexpr std::int64_t workspace_budget = 512 << 20;
  do {
    lay_out_workspace(*this, round_up(slice_bytes, chunk_alignment));
    slice_bytes /= 2;
  } while (workspace_bytes > workspace_budget && slice_bytes >= chunk_alignment);
}

Cells Script::cells() const {
  Findings ignored("");
  std::optional<Cells> cells = Cells::lay_out(source.wiring(), collective, ignored);
  if (!cells) throw InternalError("a verified schedule does not fit its buffers");
  return *std::move(cells);
}

bool Script::is_idle(int rank) const {
  const RankEntry& entry = ranks[rank];
  return collective.boxes() != nullptr && entry.output_chunks == 0 &&
         blocks[entry.first_block].first == blocks[entry.end_block - 1].end;
}

Diagnostic Script::describe_wait(int command, Wait wait, int peer) const {
  const Wiring& wiring = source.wiring();
  std::string awaited = fmt::format("rank {} to take a message", peer);
  if (wait == Wait::message) awaited = fmt::format("a message from rank {}", peer);
  if (const int after = commands[command].after; wait == Wait::dependency)
    awaited = after == none ? "another block" : wiring.describe(after);
  return {.place = Place(source.schedule().file, wiring.step(command).line),
          .message = wiring.describe(command) + " waits for " + awaited};
}

}  // namespace tutti
