#include <tutti/dsl/evaluate.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/recorder.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

[[noreturn]] void throw_program_error(SourceLocation where, std::string message,
                                      std::string help = {}) {
  throw ProgramError(Diagnostic{
      .place = to_file_location(where), .message = std::move(message), .help = std::move(help)});
}

void require_valid_hints(const Operation& op) {
  for (const auto& [name, hint] : {std::pair{"channel", op.channel},
                                   {"send_block", op.send_block},
                                   {"recv_block", op.recv_block}})
    if (hint && (*hint < 0 || *hint >= limits::hints))
      throw_program_error(op.where,
                          fmt::format("{} {} is outside 0 to {}", name, *hint, limits::hints - 1));
  if (op.is_local() && op.send_block && op.recv_block && op.send_block != op.recv_block)
    throw_program_error(op.where,
                        fmt::format("a local step runs on one thread block, not on {} and {}",
                                    *op.send_block, *op.recv_block),
                        "name one of them");
}

}  // namespace

Recorder::Recorder(Collective collective, SourceLocation where)
    : graph_(std::move(collective), where) {
  const Collective& spec = graph_.collective;
  for (const int buffer : {input_buffer, output_buffer}) {
    std::vector<Writers>& by_rank = writers_.emplace_back();
    for (int rank = 0; rank < spec.ranks(); ++rank) {
      const IndexSpan chunks = specified_chunks(graph_, rank, buffer);
      by_rank.push_back({chunks.first, std::vector(chunks.size(), uninitialized)});
    }
  }
  for (int rank = 0; rank < spec.ranks(); ++rank)
    if (spec.has_input(rank))
      set_last_writer(resolve_alias(spec, {rank, input_buffer, 0}), spec.input_chunks(rank),
                      initial_input);
}

int Recorder::scratch(std::string_view name, SourceLocation where) {
  auto& buffers = graph_.buffers;
  const int id =
      static_cast<int>(std::ranges::find(buffers, name, &BufferSizes::name) - buffers.begin());
  if (id < first_scratch_buffer)
    throw_program_error(where, fmt::format("scratch cannot be named '{}'", name));
  if (id == std::ssize(buffers)) {
    const int ranks = graph_.collective.ranks();
    buffers.push_back({.name = std::string(name), .chunks = std::vector(ranks, 0)});
    writers_.emplace_back(ranks);
  }
  return id;
}

int Recorder::size(int rank, int buffer, SourceLocation where) const {
  const Collective& spec = graph_.collective;
  if (rank < 0 || rank >= spec.ranks())
    throw_program_error(
        where, fmt::format("there is no rank {}; the ranks are 0 to {}", rank, spec.ranks() - 1));
  if (buffer == input_buffer) return spec.input_chunks(rank);
  if (buffer == output_buffer) return spec.output_chunks(rank);
  return graph_.buffers[buffer].chunks[rank];
}

int Recorder::last_writer(Location resolved) const {
  const auto& [first, operations] = writers_[resolved.buffer][resolved.rank];
  const int offset = resolved.index - first;
  return offset >= 0 && offset < std::ssize(operations) ? operations[offset] : uninitialized;
}

void Recorder::set_last_writer(Location resolved, int count, int writer) {
  auto& [first, operations] = writers_[resolved.buffer][resolved.rank];
  // Extending the range down to chunk 0 at once means that its entries move only once.
  if (resolved.index < first)
    operations.insert(operations.begin(), std::exchange(first, 0), uninitialized);
  if (const int size = resolved.index + count - first; size > std::ssize(operations))
    operations.resize(size, uninitialized);
  std::fill_n(operations.begin() + (resolved.index - first), count, writer);
}

void Recorder::require_in_bounds(Location start, int count, SourceLocation where) const {
  const int chunks = size(start.rank, start.buffer, where);
  if (count < 1) throw_program_error(where, fmt::format("a count is at least 1, not {}", count));
  const bool is_scratch = start.buffer >= first_scratch_buffer;
  if (start.index >= 0 && count <= (is_scratch ? limits::chunks : chunks) - start.index) return;
  throw_program_error(
      where, fmt::format("{} is outside the buffer, which {}", graph_.describe(start, count),
                         is_scratch ? fmt::format("may have up to {} chunks", limits::chunks)
                                    : "has " + pluralize(chunks, "chunk")));
}

void Recorder::require_initialized(Location start, int count, SourceLocation where) const {
  require_in_bounds(start, count, where);
  const Location resolved = resolve_alias(graph_.collective, start);
  for (int i = 0; i < count; ++i)
    if (last_writer(resolved + i) == uninitialized)
      throw_program_error(where,
                          fmt::format("{} is uninitialized: {}", graph_.describe(start + i),
                                      start.buffer == input_buffer
                                          ? fmt::format("in a {} only the root has an input",
                                                        to_string(graph_.collective))
                                          : "nothing has written it yet"),
                          "send a chunk there first");
}

void Recorder::require_not_stale(Location start, int count, int timestamp, SourceLocation taken_at,
                                 SourceLocation where) const {
  const Location resolved = resolve_alias(graph_.collective, start);
  for (int i = 0; i < count; ++i)
    if (last_writer(resolved + i) >= timestamp)
      fail_stale(start, count, timestamp, taken_at, where);
}

void Recorder::fail_stale(Location start, int count, int timestamp, SourceLocation taken_at,
                          SourceLocation where) const {
  const Location resolved = resolve_alias(graph_.collective, start);
  const auto overwrites = [&](const Operation& op) {
    return op.to.rank == resolved.rank && op.to.buffer == resolved.buffer &&
           op.to.index < resolved.index + count && resolved.index < op.to.index + op.count;
  };
  const Operation& overwriter =
      *std::find_if(graph_.operations.begin() + timestamp, graph_.operations.end(), overwrites);
  const int first_overwritten = std::max(0, overwriter.to.index - resolved.index);
  const std::string chunk =
      format_range(graph_.buffers[start.buffer].name, start.index + first_overwritten);
  const Evaluation before = evaluate(graph_, timestamp);

  throw ProgramError(Diagnostic{
      .place = to_file_location(where),
      .message = fmt::format("this reference to {} is stale", graph_.describe(start, count)),
      .notes = {{to_file_location(taken_at),
                 fmt::format("it was taken here, when {} held {}", count == 1 ? "it" : chunk,
                             describe_sum(before.values.flatten(
                                 before.contents[resolved + first_overwritten])))},
                {to_file_location(overwriter.where),
                 fmt::format("a {} from rank {} then overwrote {}",
                             overwriter.reduces ? "reduction" : "send", overwriter.from.rank,
                             chunk)}},
      .help =
          fmt::format("take the reference after line {}, or copy the old value to scratch first",
                      overwriter.where.line())});
}

void Recorder::grow_scratch(Location start, int count, SourceLocation where) {
  int& chunks = graph_.buffers[start.buffer].chunks[start.rank];
  const int growth = start.index + count - chunks;
  if (growth <= 0) return;
  if (scratch_chunks_ + growth > limits::chunks)
    throw_program_error(
        where, fmt::format("scratch grows past the limit of {} chunks in all", limits::chunks));
  scratch_chunks_ += growth;
  chunks += growth;
}

void Recorder::record(Operation op) {
  require_valid_hints(op);
  if (op.reduces)
    require_initialized(op.to, op.count, op.where);
  else
    require_in_bounds(op.to, op.count, op.where);

  const Location from = resolve_alias(graph_.collective, op.from);
  const Location to = resolve_alias(graph_.collective, op.to);
  if (partly_overlap(from, to, op.count))
    throw_program_error(
        op.where,
        fmt::format("{} partly overlaps its destination, {}", graph_.describe(op.from, op.count),
                    graph_.describe(op.to, op.count)),
        "copy it to scratch first");
  // A copy onto itself is a no-op, so that one program works both in place and out of place.
  if (from == to && !op.reduces) return;

  if (now() == limits::operations || moved_chunks_ + op.count > limits::moved_chunks)
    throw_program_error(
        op.where, fmt::format("the program grows past the limit of {} operations on {} chunks",
                              limits::operations, limits::moved_chunks));
  if (to.buffer >= first_scratch_buffer) grow_scratch(to, op.count, op.where);
  moved_chunks_ += op.count;
  set_last_writer(to, op.count, now());

  op.from = from;
  op.to = op.operand = to;
  op.phase = static_cast<int>(graph_.phases.size()) - 1;
  graph_.operations.push_back(op);
}

}  // namespace tutti
