#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::test {
namespace {

constexpr int random_program_buffers = first_scratch_buffer + 2;

/// Maps each chunk location to a T. In an in-place collective, an input location and an output
/// location can name the same chunk. This class gives them one key without using the compiler's
/// code for that, so that it is an independent reference.
template <class T>
class AliasedChunkStore {
 public:
  explicit AliasedChunkStore(const Collective& collective) : collective_(collective) {}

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
T pop_random(Random& random, std::vector<T>& pool) {
  std::swap(pool[random.below(length(pool))], pool.back());
  T element = std::move(pool.back());
  pool.pop_back();
  return element;
}

/// Generates a standard collective as a set of tasks. Each task reduces a range of chunks along a
/// random tree, and broadcasts the result along another.
class StandardProgramGenerator {
 public:
  StandardProgramGenerator(Random& random, const Collective& collective)
      : random_(random), collective_(collective) {}

  std::vector<Operation> generate() {
    // An in-place alltoall must copy its input first, or it would overwrite unsent chunks.
    copies_input_ = random_.one_in(4) ||
                    (collective_.in_place() && collective_.kind() == CollectiveKind::alltoall);
    for (int rank = 0; copies_input_ && rank < collective_.ranks(); ++rank)
      if (collective_.has_input(rank))
        ops_.push_back({.from = {rank, input_buffer, 0},
                        .to = {rank, input_copy, 0},
                        .count = collective_.input_chunks(rank)});

    for (std::vector<RoutingTask> tasks = find_tasks(); !tasks.empty();) {
      // The tasks of a batch are interleaved. The next batch reuses their scratch chunks.
      scratch_used_.assign(collective_.ranks(), 0);
      std::vector<std::vector<Operation>> batch;
      for (int size = random_.between(1, 8); size > 0 && !tasks.empty(); --size)
        batch.push_back(route_task(pop_random(random_, tasks)));
      interleave(std::move(batch));
    }
    return std::move(ops_);
  }

 private:
  static constexpr int input_copy = first_scratch_buffer;
  static constexpr int temporaries = first_scratch_buffer + 1;

  struct RoutingTask {
    std::vector<Location> sources;
    std::vector<Location> destinations;
    int count = 0;
  };

  /// Returns one task for each distinct value that output parts need. The key is the rank and the
  /// part index of the value's first source.
  std::map<std::pair<int, int>, RoutingTask> find_part_tasks() const {
    const int chunks = collective_.config().chunks;
    std::map<std::pair<int, int>, RoutingTask> by_first_source;
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int part = 0; part < collective_.parts(rank).output; ++part)
        for (const Source& source : collective_.part_sources(rank, part).value_or(Sources{})) {
          RoutingTask& task = by_first_source[{source.rank, source.index}];
          for (int i = length(task.sources); i < source.ranks; ++i)
            task.sources.push_back({source.rank + i, copies_input_ ? input_copy : input_buffer,
                                    source.index * chunks});
          task.destinations.push_back({rank, output_buffer, part * chunks});
        }
    return by_first_source;
  }

  std::vector<RoutingTask> find_tasks() {
    const int chunks = collective_.config().chunks;
    std::vector<RoutingTask> tasks;
    for (const auto& [source, whole] : find_part_tasks())
      for (int first = 0; first < chunks; first += tasks.back().count) {
        RoutingTask& task = tasks.emplace_back(whole);
        task.count = random_.one_in(2) ? 1 : random_.between(1, chunks - first);
        for (Location& at : task.sources) at.index += first;
        for (Location& at : task.destinations) at.index += first;
      }
    return tasks;
  }

  std::vector<Operation> route_task(RoutingTask task) {
    std::vector<Operation> ops;
    const auto emit = [&](Location from, Location to, bool reduces = false) {
      ops.push_back({.from = from, .to = to, .count = task.count, .reduces = reduces});
      return to;
    };
    const auto copy_to_scratch = [&](Location from, int rank) {
      return emit(from, {rank, temporaries, (scratch_used_[rank] += task.count) - task.count});
    };
    const auto maybe_detour = [&](Location from) {
      while (random_.one_in(5)) from = copy_to_scratch(from, random_.below(collective_.ranks()));
      return from;
    };
    const auto writable = [&](Location at) {
      if (at.buffer != input_buffer || collective_.in_place()) return at;
      const auto own = std::ranges::find(task.destinations, at.rank, &Location::rank);
      return own != task.destinations.end() && random_.one_in(2) ? emit(at, *own)
                                                                 : copy_to_scratch(at, at.rank);
    };

    // Half of the tasks use a chain instead of a random tree. In a chain each rank forwards what it
    // has just received, which exercises the compiler's fusion of a receive with a send.
    const bool chains = random_.one_in(2);
    Location result = pop_random(random_, task.sources);
    while (!task.sources.empty()) {
      const Location from = maybe_detour(result);
      task.sources.push_back(
          emit(from, writable(pop_random(random_, task.sources)), /*reduces=*/true));
      if (!chains)
        std::swap(task.sources[random_.below(length(task.sources))], task.sources.back());
      result = task.sources.back();
      task.sources.pop_back();
    }
    for (std::vector holders{result}; !task.destinations.empty();) {
      const Location from =
          maybe_detour(chains ? holders.back() : holders[random_.below(length(holders))]);
      holders.push_back(emit(from, pop_random(random_, task.destinations)));
    }
    return ops;
  }

  void interleave(std::vector<std::vector<Operation>> batch) {
    for (std::vector<Operation>& ops : batch) std::ranges::reverse(ops);
    while (!batch.empty()) {
      std::vector<Operation> ops = pop_random(random_, batch);
      ops_.push_back(ops.back());
      ops.pop_back();
      if (!ops.empty()) batch.push_back(std::move(ops));
    }
  }

  Random& random_;
  const Collective& collective_;
  bool copies_input_ = false;
  std::vector<int> scratch_used_;
  std::vector<Operation> ops_;
};

/// Generates random legal operations, and tracks which inputs each chunk holds. Then declares the
/// final contents of most output chunks as the expected result of the custom collective.
class CustomProgramGenerator {
 public:
  CustomProgramGenerator(Random& random, Collective& collective)
      : random_(random), collective_(collective), contents_(collective) {
    for (int rank = 0; rank < collective.ranks(); ++rank)
      for (int index = 0; index < collective.input_chunks(rank); ++index)
        contents_[{rank, input_buffer, index}] = {{.rank = rank, .index = index}};
  }

  std::vector<Operation> generate() {
    for (int tries = random_.between(1, 200); tries > 0; --tries)
      if (const Operation op = random_operation(); is_legal(op)) apply(op);
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int index = 0; index < collective_.output_chunks(rank); ++index)
        if (const Sources& sources = contents_[{rank, output_buffer, index}];
            !sources.empty() && !random_.one_in(8))
          collective_.expect(rank, index, sources);
    return std::move(ops_);
  }

 private:
  static constexpr int scratch_chunks = 6;
  static constexpr std::size_t max_contributions = 12;

  int size(Location at) const {
    if (at.buffer >= first_scratch_buffer) return scratch_chunks;
    return at.buffer == input_buffer ? collective_.input_chunks(at.rank)
                                     : collective_.output_chunks(at.rank);
  }

  Location random_location() {
    const Location at{random_.below(collective_.ranks()), random_.below(random_program_buffers), 0};
    return at + random_.below(std::max(size(at), 1));
  }

  Operation random_operation() {
    Operation op{.from = random_location(),
                 .to = random_location(),
                 .count = random_.one_in(2) ? 1 : random_.between(1, 5),
                 .reduces = random_.one_in(2)};
    if (!ops_.empty() && random_.one_in(2))
      std::tie(op.from, op.count) = std::pair(ops_.back().to, ops_.back().count);
    if (random_.one_in(3)) op.to = {op.to.rank, op.from.buffer, op.from.index};
    return op;
  }

  bool is_legal(const Operation& op) {
    if (op.from.index + op.count > size(op.from) || op.to.index + op.count > size(op.to))
      return false;
    for (int i = 0; i < op.count; ++i) {
      const std::size_t sent = contents_[op.from + i].size();
      const std::size_t existing = contents_[op.to + i].size();
      if (sent == 0 || (op.reduces && (existing == 0 || sent + existing > max_contributions)))
        return false;
      if (i > 0 && (contents_.key(op.from + i) == contents_.key(op.to) ||
                    contents_.key(op.to + i) == contents_.key(op.from)))
        return false;
    }
    return true;
  }

  void apply(const Operation& op) {
    ops_.push_back(op);
    for (int i = 0; i < op.count; ++i) {
      Sources result = contents_[op.from + i];
      if (op.reduces) std::ranges::copy(contents_[op.to + i], std::back_inserter(result));
      contents_[op.to + i] = result;
    }
  }

  Random& random_;
  Collective& collective_;
  AliasedChunkStore<Sources> contents_;
  std::vector<Operation> ops_;
};

/// Adds channel and thread block hints that never conflict, because each block id is derived from
/// the block's peer and channel.
void add_random_hints(Random& random, std::vector<Operation>& ops, int ranks) {
  const bool channels = random.one_in(3);
  const bool blocks = random.one_in(3);
  const int shift = random.below(ranks);
  for (Operation& op : ops) {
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
    operations = StandardProgramGenerator(random, collective).generate();
  } else {
    std::vector<Parts> parts(config.ranks,
                             {.input = random.between(1, 6), .output = random.between(1, 6)});
    for (int rank = 1; rank < config.ranks; ++rank)
      if (random.one_in(5)) parts[rank] = {.input = random.below(4), .output = random.below(4)};
    collective = Collective("random", config, parts);
    while (collective.listed_sources() == 0)  // A collective must ask for some output.
      operations = CustomProgramGenerator(random, collective).generate();
  }
  add_random_hints(random, operations, config.ranks);
  options = {.instances = random.one_in(2) ? 1 : random.between(2, 4),
             .protocol = static_cast<Protocol>(random.below(3))};
}

Program RandomProgram::record() const {
  Program program(collective);
  const std::vector buffers{program.input(), program.output(), program.scratch("a"),
                            program.scratch("b")};
  for (const Operation& op : operations) {
    const Chunk chunk =
        buffers[op.from.buffer].chunk(op.from.rank, op.from.index, {.count = op.count});
    if (op.reduces)
      chunk.reduce({op.to.rank, buffers[op.to.buffer], op.to.index, op.channel, op.send_block,
                    op.recv_block});
    else
      chunk.send({op.to.rank, buffers[op.to.buffer], op.to.index, op.channel, op.send_block,
                  op.recv_block});
  }
  return program;
}

RandomProgram::Data RandomProgram::evaluate(const Data& inputs, int part_count) const {
  // Here element i of a part belongs to chunk i % chunks. The runtime divides a part differently,
  // but the outputs do not depend on that, because a collective treats all chunks of a part alike.
  const int chunks = collective.config().chunks;
  const auto chunk_of = [&](int element) {
    return element / part_count * chunks + element % part_count % chunks;
  };
  const auto position_in_chunk = [&](int element) { return element % part_count / chunks; };

  AliasedChunkStore<std::map<int, std::uint32_t>> contents(collective);
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int element = 0; element < length(inputs[rank]); ++element)
      contents[{rank, input_buffer, chunk_of(element)}][position_in_chunk(element)] =
          inputs[rank][element];
  for (const Operation& op : operations)
    for (int i = 0; i < op.count; ++i) {
      auto result = contents[op.from + i];
      for (auto& [position, value] : result)
        value += op.reduces ? contents[op.to + i][position] : 0;
      contents[op.to + i] = result;
    }

  Data outputs(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int element = 0; element < collective.parts(rank).output * part_count; ++element)
      outputs[rank].push_back(
          contents[{rank, output_buffer, chunk_of(element)}][position_in_chunk(element)]);
  return outputs;
}

}  // namespace tutti::test
