#include <tutti/compiler/decompile.h>
#include <tutti/dsl/chunk_graph.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace tutti {
namespace {

using Expression = plan_verifier::ExpressionTable::Node;
using ExpressionKind = plan_verifier::ExpressionTable::Kind;

struct OutputPart {
  int rank = 0;
  int part = 0;
};

/// Consecutive chunks of every part, with the expression of each specified output part.
struct ChunkRun {
  int first = 0;
  int count = 1;
  std::optional<int> channel{};
  const std::vector<int>* roots = nullptr;
};

/// Records the operations of one ChunkRun. This is register allocation: the DSL's reduction
/// overwrites one operand, and a value is stored in its output as soon as that is free.
class RunWriter {
 public:
  RunWriter(Program& program, const plan_verifier::ExpressionTable& expressions,
            const std::vector<OutputPart>& parts, const ChunkRun& run)
      : program_(program), expressions_(expressions), parts_(parts), run_(run) {}

  void write() {
    count_uses();
    for (auto& [id, value] : std::views::reverse(values_))
      if (expressions_[id].kind == ExpressionKind::reduce) choose_accumulator(id, value);
    for (auto& [id, value] : values_)
      if (const Expression& node = expressions_[id]; node.kind == ExpressionKind::input)
        store(id, {node.rank, input_buffer, index_of(node.a)});
    for (const auto& [id, value] : values_) {
      if (expressions_[id].kind == ExpressionKind::reduce) write_reduction(id);
      if (expressions_[id].kind == ExpressionKind::hop && !value.is_fused) write_hop(id);
    }
    write_outputs();
  }

 private:
  struct LiveValue {
    int uses = 0;            // Those that are still to come. An output's use never ends.
    int output_part = none;  // Where it belongs, or where the sum that overwrites it belongs.
    int accumulator = none;  // For a reduction, the operand that it overwrites.
    bool is_fused = false;   // A hop that a reduction receives directly.
    Location location{};
  };

  int index_of(int part) const { return part * program_.collective().config().chunks + run_.first; }

  void count_uses() {
    std::vector<int> stack = *run_.roots;
    while (!stack.empty()) {
      const int id = stack.back();
      stack.pop_back();
      if (values_[id].uses++ > 0) continue;
      const Expression& node = expressions_[id];
      if (node.kind != ExpressionKind::input) stack.push_back(node.a);
      if (node.kind == ExpressionKind::reduce) stack.push_back(node.b);
    }
    for (int k = length(parts_) - 1; k >= 0; --k)
      values_[(*run_.roots)[k]].output_part = parts_[k].part;
  }

  void choose_accumulator(int id, LiveValue& sum) {
    const auto is_single_use = [&](int operand, ExpressionKind kind) {
      return expressions_[operand].kind == kind && values_[operand].uses == 1;
    };
    int accumulator = expressions_[id].b;
    int source = expressions_[id].a;
    if (!is_single_use(source, ExpressionKind::hop) &&
        (is_single_use(accumulator, ExpressionKind::hop) ||
         is_single_use(source, ExpressionKind::reduce)))
      std::swap(accumulator, source);
    sum.accumulator = accumulator;
    values_[source].is_fused = is_single_use(source, ExpressionKind::hop);
    if (values_[accumulator].uses == 1) values_[accumulator].output_part = sum.output_part;
  }

  std::tuple<int, int, int> key_of(Location location) const {
    const auto [rank, buffer, index] = resolve_alias(program_.collective(), location);
    return {rank, buffer, index};
  }

  void store(int id, Location location) {
    values_[id].location = location;
    holders_[key_of(location)] = id;
  }

  Location output_location(int rank, int part) const {
    return {rank, output_buffer, index_of(part)};
  }

  /// Returns the value's output if no live value is there, or else new scratch.
  Location allocate(int id) {
    const int rank = expressions_[id].rank;
    if (const int part = values_[id].output_part; part != none) {
      const auto holder = holders_.find(key_of(output_location(rank, part)));
      if (holder == holders_.end() || values_[holder->second].uses == 0)
        return output_location(rank, part);
    }
    return new_scratch(rank);
  }

  Location new_scratch(int rank) {
    return {rank, first_scratch_buffer, buffer(first_scratch_buffer).size(rank)};
  }

  Buffer buffer(int id) {
    if (id == first_scratch_buffer) return program_.scratch("scratch");
    return id == input_buffer ? program_.input() : program_.output();
  }

  Chunk chunk_at(Location at) { return buffer(at.buffer).chunk(at.rank, at.index, {run_.count}); }

  void send(Location from, Location to) {
    if (key_of(from) == key_of(to)) return;
    chunk_at(from).send({.to = to.rank,
                         .buffer = buffer(to.buffer),
                         .index = to.index,
                         .channel = from.rank == to.rank ? std::nullopt : run_.channel},
                        program_.graph().where);
  }

  /// Ends one use of the value, and returns where it is.
  Location consume(int id) {
    --values_[id].uses;
    return values_[id].location;
  }

  void write_hop(int id) {
    const Location to = allocate(id);
    send(consume(expressions_[id].a), to);
    store(id, to);
  }

  void write_reduction(int id) {
    const int accumulator = values_[id].accumulator;
    int source = expressions_[id].a + expressions_[id].b - accumulator;
    if (values_[source].is_fused) source = expressions_[source].a;

    const Location operand = consume(accumulator);
    Location to = allocate(id);
    if (to.buffer == first_scratch_buffer && operand.buffer == first_scratch_buffer &&
        values_[accumulator].uses == 0)
      to = operand;
    send(operand, to);
    const Location from = consume(source);
    chunk_at(from).reduce({.into = to.rank,
                           .buffer = buffer(to.buffer),
                           .index = to.index,
                           .channel = from.rank == to.rank ? std::nullopt : run_.channel},
                          program_.graph().where);
    store(id, to);
  }

  void write_outputs() {
    // In place, an input that moves to another part may be in the way of a different output.
    for (int k = 0; program_.collective().in_place() && k < length(parts_); ++k) {
      const Location from = values_[(*run_.roots)[k]].location;
      const Location to = output_location(parts_[k].rank, parts_[k].part);
      if (from.buffer != input_buffer || key_of(from) == key_of(to)) continue;
      const Location spill = new_scratch(from.rank);
      send(from, spill);
      values_[(*run_.roots)[k]].location = spill;
    }
    for (int k = 0; k < length(parts_); ++k)
      send(values_[(*run_.roots)[k]].location, output_location(parts_[k].rank, parts_[k].part));
  }

  Program& program_;
  const plan_verifier::ExpressionTable& expressions_;
  const std::vector<OutputPart>& parts_;
  const ChunkRun& run_;
  std::map<int, LiveValue> values_;  // Keyed by expression, so operands come first.
  std::map<std::tuple<int, int, int>, int> holders_;  // The last value stored in each location.
};

}  // namespace

Program decompile(const Collective& collective, const plan_verifier::ExpressionTable& expressions,
                  const std::vector<std::vector<int>>& outputs, int max_channels,
                  SourceLocation where) {
  std::vector<OutputPart> parts;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int part = 0; part < collective.parts(rank).output; ++part)
      if (const auto sources = collective.part_sources(rank, part); sources && !sources->empty())
        parts.push_back({rank, part});

  const int chunks = collective.config().chunks;
  std::map<std::vector<int>, std::vector<int>> alike;  // The chunks that have each list of roots.
  for (int chunk = 0; chunk < chunks; ++chunk) {
    std::vector<int> roots(parts.size());
    std::ranges::transform(parts, roots.begin(), [&](const OutputPart& output) {
      return outputs[output.rank][output.part * chunks + chunk];
    });
    alike[std::move(roots)].push_back(chunk);
  }

  constexpr int msccl_channels = 32;
  std::vector<ChunkRun> runs;
  for (const auto& [roots, members] : alike) {
    const int channels = std::min({length(members), max_channels, msccl_channels});
    for (int k = 0; k < length(members); ++k) {
      ChunkRun run{.first = members[k], .roots = &roots};
      if (channels > 1)
        run.channel = static_cast<int>(std::int64_t{k} * channels / length(members));
      if (k > 0 && members[k - 1] + 1 == run.first && runs.back().channel == run.channel)
        ++runs.back().count;
      else
        runs.push_back(run);
    }
  }
  std::ranges::sort(runs, {}, &ChunkRun::first);

  Program program(collective, where);
  for (const ChunkRun& run : runs) RunWriter(program, expressions, parts, run).write();
  return program;
}

}  // namespace tutti
