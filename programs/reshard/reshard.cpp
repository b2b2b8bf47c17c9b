// Writes the itineraries as sends and reductions.
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/itinerary.h>
#include <tutti/programs/reshard/reshard.h>

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace tutti {
namespace {

Sources sum_of(const std::vector<RankPart>& givers) {
  Sources sources;
  for (const auto [rank, part] : givers)
    if (!sources.empty() && sources.back().index == part &&
        sources.back().rank + sources.back().ranks == rank)
      ++sources.back().ranks;
    else
      sources.push_back({.rank = rank, .index = part});
  return sources;
}

Collective specify(BoxTable table, const std::vector<Itinerary>& pieces) {
  std::int64_t listed = 0;
  for (const Itinerary& way : pieces)
    if (!way.reductions.empty()) listed += std::ssize(way.takers) * std::ssize(sum_of(way.givers));
  if (listed > limits::step_chunks)
    throw UsageError(fmt::format("the reshard's sums list {} sources, past the limit of {}", listed,
                                 limits::step_chunks),
                     "reduce to a sharded layout first, and replicate that");

  Collective collective(std::make_shared<const BoxTable>(std::move(table)));
  std::vector<Source> origins(collective.ranks());
  for (const Itinerary& way : pieces) {
    for (const auto [rank, part] : way.givers) origins[rank] = {.rank = rank, .index = part};
    for (const Hop hop : way.sends) origins[hop.to] = origins[hop.from];
    const Sources sum = way.reductions.empty() ? Sources{} : sum_of(way.givers);
    for (const auto [rank, part] : way.takers)
      collective.expect(rank, part, sum.empty() ? Sources{origins[rank]} : sum);
    for (const auto [rank, part] : way.blanks) collective.expect(rank, part, {});
  }
  return collective;
}

/// Scratch chunks are used in turn, and together are no larger than the largest local tensor.
int count_slots(const Reshard& reshard, const std::vector<Itinerary>& pieces) {
  constexpr std::int64_t enough = 64;
  const std::int64_t room =
      std::max(reshard.from().max_local_elements(), reshard.to().max_local_elements());
  std::int64_t largest = 1;
  for (const Itinerary& way : pieces) largest = std::max(largest, way.elements);
  return static_cast<int>(std::min(room / largest, enough));
}

class Writer {
 public:
  Writer(Program& program, int slots)
      : input_(program.input()),
        output_(program.output()),
        scratch_(program.scratch("relay")),
        slots_(slots),
        turns_(program.collective().ranks()),
        stops_(program.collective().ranks()) {}

  void write(const Itinerary& way) {
    ++piece_;
    for (const auto [rank, part] : way.givers) stop(rank).given = input_.chunk(rank, part);
    for (const auto [rank, part] : way.takers) stop(rank).place = {rank, output_, part};

    for (const auto [from, to] : way.reductions) {
      if (stop(to).given && !stop(to).held) send(to, to);
      if (const std::optional<Chunk> sum = stop(to).held)
        stop(to).held = value(from).reduce({to, sum->buffer(), sum->index()});
      else
        send(from, to);
    }
    for (const auto [from, to] : way.sends) send(from, to);
    for (const RankPart taker : way.takers)
      if (!stop(taker.rank).held) send(taker.rank, taker.rank);
  }

 private:
  /// What one rank has of the piece at hand.
  struct Stop {
    int piece = 0;
    std::optional<Chunk> given{};
    std::optional<SendTo> place{};  // in its output, or else in scratch
    std::optional<Chunk> held{};    // there
  };

  Stop& stop(int rank) {
    if (stops_[rank].piece != piece_) stops_[rank] = {.piece = piece_};
    return stops_[rank];
  }

  const Chunk& value(int rank) {
    const std::optional<Chunk>& chunk = stop(rank).held ? stop(rank).held : stop(rank).given;
    if (!chunk) throw InternalError("the reshard planner sends a piece that has not arrived");
    return *chunk;
  }

  void send(int from, int to) {
    std::optional<SendTo>& place = stop(to).place;
    if (!place) place = {to, scratch_, turns_[to]++ % slots_};
    stop(to).held = value(from).send(*place);
  }

  Buffer input_;
  Buffer output_;
  Buffer scratch_;
  int slots_;
  std::vector<int> turns_;  // these two are by rank
  std::vector<Stop> stops_;
  int piece_ = 0;
};

}  // namespace

Program reshard_program(const Reshard& reshard, const Topology& topology) {
  auto [table, pieces] = plan_itineraries(reshard, topology);
  Program program(specify(std::move(table), pieces));
  Writer writer(program, count_slots(reshard, pieces));
  for (const Itinerary& way : pieces) writer.write(way);
  return program;
}

}  // namespace tutti
