// Turns the transfer plans of a reshard into a Collective, which specifies the result, and a DSL
// program of sends and reductions.
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/programs/reshard/reshard_plan.h>

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace tutti {
namespace {

/// Returns the sources of a reduction, with consecutive ranks that have the same part merged into
/// runs.
Sources to_source_runs(const std::vector<RankPart>& sources) {
  Sources runs;
  for (const auto [rank, part] : sources)
    if (!runs.empty() && runs.back().index == part && runs.back().rank + runs.back().ranks == rank)
      ++runs.back().ranks;
    else
      runs.push_back({.rank = rank, .index = part});
  return runs;
}

/// Returns the collective that says which inputs each output box must hold.
Collective make_reshard_collective(BoxTable table, const std::vector<PiecePlan>& pieces) {
  std::int64_t listed = 0;
  for (const PiecePlan& transfer : pieces)
    if (!transfer.reductions.empty())
      listed += std::ssize(transfer.destinations) * std::ssize(to_source_runs(transfer.sources));
  if (listed > limits::step_chunks)
    throw UsageError(fmt::format("the reshard's sums list {} sources, past the limit of {}", listed,
                                 limits::step_chunks),
                     "reduce to a sharded layout first, and replicate that");

  Collective collective(std::make_shared<const BoxTable>(std::move(table)));
  std::vector<Source> origins(collective.ranks());
  for (const PiecePlan& transfer : pieces) {
    for (const auto [rank, part] : transfer.sources) origins[rank] = {.rank = rank, .index = part};
    for (const Hop hop : transfer.sends) origins[hop.to] = origins[hop.from];
    const Sources sum = transfer.reductions.empty() ? Sources{} : to_source_runs(transfer.sources);
    for (const auto [rank, part] : transfer.destinations)
      collective.expect(rank, part, sum.empty() ? Sources{origins[rank]} : sum);
    for (const auto [rank, part] : transfer.identity_outputs) collective.expect(rank, part, {});
  }
  return collective;
}

/// Returns the number of scratch chunks, which a rank reuses round-robin. Together they are no
/// larger than the largest local tensor.
int count_scratch_slots(const Reshard& reshard, const std::vector<PiecePlan>& pieces) {
  constexpr std::int64_t max_slots = 64;
  const std::int64_t max_scratch_elements =
      std::max(reshard.from().max_local_elements(), reshard.to().max_local_elements());
  std::int64_t largest = 1;
  for (const PiecePlan& transfer : pieces) largest = std::max(largest, transfer.elements);
  return static_cast<int>(std::min(max_scratch_elements / largest, max_slots));
}

class ReshardProgramWriter {
 public:
  ReshardProgramWriter(Program& program, int slots)
      : input_(program.input()),
        output_(program.output()),
        scratch_(program.scratch("relay")),
        slots_(slots),
        next_slot_(program.collective().ranks()),
        states_(program.collective().ranks()) {}

  void write(const PiecePlan& transfer) {
    ++piece_;
    for (const auto [rank, part] : transfer.sources) state(rank).input = input_.chunk(rank, part);
    for (const auto [rank, part] : transfer.destinations)
      state(rank).location = {rank, output_, part};

    for (const auto [from, to] : transfer.reductions) {
      if (state(to).input && !state(to).current) send(to, to);
      if (const std::optional<Chunk> sum = state(to).current)
        state(to).current = value(from).reduce({to, sum->buffer(), sum->index()});
      else
        send(from, to);
    }
    for (const auto [from, to] : transfer.sends) send(from, to);
    for (const RankPart destination : transfer.destinations)
      if (!state(destination.rank).current) send(destination.rank, destination.rank);
  }

 private:
  /// Where one rank has the current piece.
  struct RankState {
    int piece = 0;                     // the other fields are valid only if this equals `piece_`
    std::optional<Chunk> input{};      // the piece in the rank's input, if it is a source
    std::optional<SendTo> location{};  // where the rank stores the piece: output or scratch
    std::optional<Chunk> current{};    // the chunk at `location`, once written
  };

  RankState& state(int rank) {
    if (states_[rank].piece != piece_) states_[rank] = {.piece = piece_};
    return states_[rank];
  }

  const Chunk& value(int rank) {
    const std::optional<Chunk>& chunk =
        state(rank).current ? state(rank).current : state(rank).input;
    if (!chunk) throw InternalError("the reshard planner sends a piece that has not arrived");
    return *chunk;
  }

  void send(int from, int to) {
    std::optional<SendTo>& location = state(to).location;
    if (!location) location = {to, scratch_, next_slot_[to]++ % slots_};
    state(to).current = value(from).send(*location);
  }

  Buffer input_;
  Buffer output_;
  Buffer scratch_;
  int slots_;
  std::vector<int> next_slot_;     // indexed by rank
  std::vector<RankState> states_;  // indexed by rank
  int piece_ = 0;
};

}  // namespace

Program reshard_program(const Reshard& reshard, const Topology& topology) {
  auto [table, pieces] = plan_reshard(reshard, topology);
  Program program(make_reshard_collective(std::move(table), pieces));
  ReshardProgramWriter writer(program, count_scratch_slots(reshard, pieces));
  for (const PiecePlan& transfer : pieces) writer.write(transfer);
  return program;
}

}  // namespace tutti
