#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::test {
namespace {

constexpr int buffers = first_scratch_buffer + 2;

/// The chunks of all buffers, with aliases worked out apart from the product's own code.
template <class T>
class Store {
 public:
  explicit Store(const Collective& collective) : collective_(collective) {}

  std::tuple<int, int, int> key(Location at) const {
    if (!collective_.in_place() || at.buffer >= first_scratch_buffer)
      return {at.rank, at.buffer, at.index};
    const int start = at.buffer == input_buffer ? collective_.input_offset(at.rank)
                                                : collective_.output_offset(at.rank);
    return {at.rank, input_buffer, start + at.index};
  }

  T& operator[](Location at) { return chunks_[key(at)]; }

 private:
  const Collective& collective_;
  std::map<std::tuple<int, int, int>, T> chunks_;
};

template <class T>
T take_any(Random& random, std::vector<T>& pool) {
  std::swap(pool[random.below(length(pool))], pool.back());
  T taken = std::move(pool.back());
  pool.pop_back();
  return taken;
}

/// Computes a standard collective as jobs: each reduces some chunks of its sources along a random
/// tree, and spreads the result along another.
class Router {
 public:
  Router(Random& random, const Collective& collective) : random_(random), collective_(collective) {}

  std::vector<Operation> route() {
    // In place, an alltoall would overwrite what it has yet to send.
    stashed_ = random_.one_in(4) ||
               (collective_.in_place() && collective_.kind() == CollectiveKind::alltoall);
    for (int rank = 0; stashed_ && rank < collective_.ranks(); ++rank)
      if (collective_.has_input(rank))
        moves_.push_back({.from = {rank, input_buffer, 0},
                          .to = {rank, stash, 0},
                          .count = collective_.input_chunks(rank)});

    for (std::vector<Job> jobs = find_jobs(); !jobs.empty();) {
      // Jobs of one batch interleave, and the next batch overwrites their scratch.
      scratch_used_.assign(collective_.ranks(), 0);
      std::vector<std::vector<Operation>> batch;
      for (int size = random_.between(1, 8); size > 0 && !jobs.empty(); --size)
        batch.push_back(plan(take_any(random_, jobs)));
      interleave(std::move(batch));
    }
    return std::move(moves_);
  }

 private:
  static constexpr int stash = first_scratch_buffer;
  static constexpr int workshop = first_scratch_buffer + 1;

  struct Job {
    std::vector<Location> sources;
    std::vector<Location> destinations;
    int count = 0;
  };

  /// One for each part that some outputs want.
  std::map<std::pair<int, int>, Job> find_whole_jobs() const {
    const int chunks = collective_.config().chunks;
    std::map<std::pair<int, int>, Job> by_first_source;
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int part = 0; part < collective_.parts(rank).output; ++part)
        for (const Source& source : collective_.part_sources(rank, part).value_or(Sources{})) {
          Job& job = by_first_source[{source.rank, source.index}];
          for (int i = length(job.sources); i < source.ranks; ++i)
            job.sources.push_back(
                {source.rank + i, stashed_ ? stash : input_buffer, source.index * chunks});
          job.destinations.push_back({rank, output_buffer, part * chunks});
        }
    return by_first_source;
  }

  std::vector<Job> find_jobs() {
    const int chunks = collective_.config().chunks;
    std::vector<Job> jobs;
    for (const auto& [source, whole] : find_whole_jobs())
      for (int first = 0; first < chunks; first += jobs.back().count) {
        Job& job = jobs.emplace_back(whole);
        job.count = random_.one_in(2) ? 1 : random_.between(1, chunks - first);
        for (Location& at : job.sources) at.index += first;
        for (Location& at : job.destinations) at.index += first;
      }
    return jobs;
  }

  std::vector<Operation> plan(Job job) {
    std::vector<Operation> moves;
    const auto move = [&](Location from, Location to, bool reduces = false) {
      moves.push_back({.from = from, .to = to, .count = job.count, .reduces = reduces});
      return to;
    };
    const auto park = [&](Location from, int rank) {
      return move(from, {rank, workshop, (scratch_used_[rank] += job.count) - job.count});
    };
    const auto maybe_detour = [&](Location from) {
      while (random_.one_in(5)) from = park(from, random_.below(collective_.ranks()));
      return from;
    };
    const auto writable = [&](Location at) {
      if (at.buffer != input_buffer || collective_.in_place()) return at;
      const auto own = std::ranges::find(job.destinations, at.rank, &Location::rank);
      return own != job.destinations.end() && random_.one_in(2) ? move(at, *own)
                                                                : park(at, at.rank);
    };

    // Chains are what fuses, so they are likelier than chance would have them.
    const bool chains = random_.one_in(2);
    Location result = take_any(random_, job.sources);
    while (!job.sources.empty()) {
      const Location from = maybe_detour(result);
      job.sources.push_back(move(from, writable(take_any(random_, job.sources)), /*reduces=*/true));
      if (!chains) std::swap(job.sources[random_.below(length(job.sources))], job.sources.back());
      result = job.sources.back();
      job.sources.pop_back();
    }
    for (std::vector holders{result}; !job.destinations.empty();) {
      const Location from =
          maybe_detour(chains ? holders.back() : holders[random_.below(length(holders))]);
      holders.push_back(move(from, take_any(random_, job.destinations)));
    }
    return moves;
  }

  void interleave(std::vector<std::vector<Operation>> batch) {
    for (std::vector<Operation>& moves : batch) std::ranges::reverse(moves);
    while (!batch.empty()) {
      std::vector<Operation> moves = take_any(random_, batch);
      moves_.push_back(moves.back());
      moves.pop_back();
      if (!moves.empty()) batch.push_back(std::move(moves));
    }
  }

  Random& random_;
  const Collective& collective_;
  bool stashed_ = false;
  std::vector<int> scratch_used_;
  std::vector<Operation> moves_;
};

/// Makes any moves that are legal, and then asks a custom collective for most of what they left.
class Wanderer {
 public:
  Wanderer(Random& random, Collective& collective)
      : random_(random), collective_(collective), held_(collective) {
    for (int rank = 0; rank < collective.ranks(); ++rank)
      for (int index = 0; index < collective.input_chunks(rank); ++index)
        held_[{rank, input_buffer, index}] = {{.rank = rank, .index = index}};
  }

  std::vector<Operation> wander() {
    for (int tries = random_.between(1, 200); tries > 0; --tries)
      if (const Operation op = any_move(); is_legal(op)) make(op);
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int index = 0; index < collective_.output_chunks(rank); ++index)
        if (const Sources& sources = held_[{rank, output_buffer, index}];
            !sources.empty() && !random_.one_in(8))
          collective_.expect(rank, index, sources);
    return std::move(moves_);
  }

 private:
  static constexpr int scratch_chunks = 6;
  static constexpr std::size_t max_contributions = 12;

  int size(Location at) const {
    if (at.buffer >= first_scratch_buffer) return scratch_chunks;
    return at.buffer == input_buffer ? collective_.input_chunks(at.rank)
                                     : collective_.output_chunks(at.rank);
  }

  Location anywhere() {
    const Location at{random_.below(collective_.ranks()), random_.below(buffers), 0};
    return at + random_.below(std::max(size(at), 1));
  }

  Operation any_move() {
    Operation op{.from = anywhere(),
                 .to = anywhere(),
                 .count = random_.one_in(2) ? 1 : random_.between(1, 5),
                 .reduces = random_.one_in(2)};
    if (!moves_.empty() && random_.one_in(2))
      std::tie(op.from, op.count) = std::pair(moves_.back().to, moves_.back().count);
    if (random_.one_in(3)) op.to = {op.to.rank, op.from.buffer, op.from.index};
    return op;
  }

  bool is_legal(const Operation& op) {
    if (op.from.index + op.count > size(op.from) || op.to.index + op.count > size(op.to))
      return false;
    for (int i = 0; i < op.count; ++i) {
      const std::size_t sent = held_[op.from + i].size();
      const std::size_t there = held_[op.to + i].size();
      if (sent == 0 || (op.reduces && (there == 0 || sent + there > max_contributions)))
        return false;
      if (i > 0 && (held_.key(op.from + i) == held_.key(op.to) ||
                    held_.key(op.to + i) == held_.key(op.from)))
        return false;
    }
    return true;
  }

  void make(const Operation& op) {
    moves_.push_back(op);
    for (int i = 0; i < op.count; ++i) {
      Sources result = held_[op.from + i];
      if (op.reduces) std::ranges::copy(held_[op.to + i], std::back_inserter(result));
      held_[op.to + i] = result;
    }
  }

  Random& random_;
  Collective& collective_;
  Store<Sources> held_;
  std::vector<Operation> moves_;
};

/// Hints that can be met: a block's name follows from its peers and its channel.
void add_hints(Random& random, std::vector<Operation>& moves, int ranks) {
  const bool channels = random.one_in(3);
  const bool blocks = random.one_in(3);
  const int shift = random.below(ranks);
  for (Operation& op : moves) {
    if (random.one_in(2)) continue;
    if (channels) op.channel = random.below(3);
    const int first_block = op.channel.value_or(0) * ranks;
    if (blocks && random.one_in(2)) op.send_block = first_block + op.to.rank;
    if (blocks && random.one_in(2) && !op.is_local())
      op.recv_block = first_block + (op.from.rank + shift) % ranks;
  }
}

}  // namespace

RandomProgram::RandomProgram(std::uint64_t seed) {
  Random random(seed);
  CollectiveConfig config{.ranks = random.between(1, 6), .in_place = random.one_in(2)};
  if (random.one_in(2)) {
    config.chunks = random.between(1, 6);
    config.root = random.below(config.ranks);
    collective = Collective(
        static_cast<CollectiveKind>(random.below(static_cast<int>(CollectiveKind::custom))),
        config);
    moves = Router(random, collective).route();
  } else {
    std::vector<Parts> parts(config.ranks,
                             {.input = random.between(1, 6), .output = random.between(1, 6)});
    for (int rank = 1; rank < config.ranks; ++rank)
      if (random.one_in(5)) parts[rank] = {.input = random.below(4), .output = random.below(4)};
    collective = Collective("random", config, parts);
    moves = Wanderer(random, collective).wander();
  }
  add_hints(random, moves, config.ranks);
  options = {.instances = random.one_in(2) ? 1 : random.between(2, 4),
             .protocol = static_cast<Protocol>(random.below(3))};
}

Program RandomProgram::record() const {
  Program program(collective);
  const std::vector named{program.input(), program.output(), program.scratch("a"),
                          program.scratch("b")};
  for (const Operation& op : moves) {
    const Chunk chunk =
        named[op.from.buffer].chunk(op.from.rank, op.from.index, {.count = op.count});
    if (op.reduces)
      chunk.reduce(
          {op.to.rank, named[op.to.buffer], op.to.index, op.channel, op.send_block, op.recv_block});
    else
      chunk.send(
          {op.to.rank, named[op.to.buffer], op.to.index, op.channel, op.send_block, op.recv_block});
  }
  return program;
}

RandomProgram::Data RandomProgram::evaluate(const Data& inputs, int part_count) const {
  // Chunk k of a part has every element whose place in the part is k, modulo the chunks.
  const int chunks = collective.config().chunks;
  const auto chunk_of = [&](int element) {
    return element / part_count * chunks + element % part_count % chunks;
  };
  const auto to_file_location = [&](int element) { return element % part_count / chunks; };

  Store<std::map<int, std::uint32_t>> held(collective);
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int element = 0; element < length(inputs[rank]); ++element)
      held[{rank, input_buffer, chunk_of(element)}][to_file_location(element)] =
          inputs[rank][element];
  for (const Operation& op : moves)
    for (int i = 0; i < op.count; ++i) {
      auto result = held[op.from + i];
      for (auto& [place, value] : result) value += op.reduces ? held[op.to + i][place] : 0;
      held[op.to + i] = result;
    }

  Data outputs(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int element = 0; element < collective.parts(rank).output * part_count; ++element)
      outputs[rank].push_back(
          held[{rank, output_buffer, chunk_of(element)}][to_file_location(element)]);
  return outputs;
}

}  // namespace tutti::test
