// A soak test: random collectives of random sizes, with random delays, on ranks that are processes.
// Every element of every result is checked, and rank 0 prints its resident memory as it goes.
//
//   soak [CALLS [RANKS]]    By default, a million calls on 3 ranks.
#include <tutti/dsl/support/hash.h>
#include <tutti/runtime/communicator.h>

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>
#include <thread>

using namespace tutti;

namespace {

constexpr int max_count = 1 << 17;  // Elements per part.

using Numbers = std::span<std::uint32_t>;

std::uint32_t input_of(std::int64_t call, int rank, std::int64_t index) {
  return static_cast<std::uint32_t>((call * 7919 + rank + 1) * (2 * index + 1));
}

std::int64_t resident_kibibytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE) >> 10;
}

void check(const Collective& collective, std::int64_t call, int rank, std::int64_t count,
           Numbers output) {
  for (int part = 0; part < collective.parts(rank).output && collective.has_output(rank); ++part) {
    const Source source = collective.part_sources(rank, part).value_or(Sources(1))[0];
    for (std::int64_t i = 0; i < count; ++i) {
      std::uint32_t expected = 0;
      for (int source_rank = source.rank; source_rank < source.rank + source.ranks; ++source_rank)
        expected += input_of(call, source_rank, source.index * count + i);
      if (output[part * count + i] != expected)
        throw ProgramError(fmt::format("call {}, {}: element {} of rank {} is wrong", call,
                                       to_string(collective), part * count + i, rank));
    }
  }
}

/// Makes one random call and checks it. All ranks draw the same call from a shared seed, and each
/// draws its own kind of memory and its own delay.
void make_call(Communicator& comm, std::int64_t call, const std::array<Memory, 2>& memories) {
  const int rank = comm.rank();
  std::uint64_t shared_state = mix64(call);
  std::uint64_t rank_state = mix64(shared_state + rank);
  const auto random_below = [](std::uint64_t& state, std::int64_t end) {
    state = mix64(state);
    return static_cast<int>(state % end);
  };
  const auto kind = static_cast<CollectiveKind>(
      random_below(shared_state, static_cast<int>(CollectiveKind::custom)));
  const CollectiveConfig config{.ranks = comm.ranks(),
                                .in_place = random_below(shared_state, 2) == 0,
                                .root = random_below(shared_state, comm.ranks())};
  const Collective collective(kind, config);
  const int count_limit =
      random_below(shared_state, 200) == 0 ? max_count : 2 << random_below(shared_state, 12);
  const std::int64_t count = random_below(shared_state, count_limit);

  const Numbers numbers = memories[random_below(rank_state, 2)].as<std::uint32_t>();
  const std::int64_t output_offset =
      config.in_place ? collective.output_offset(rank) : comm.ranks();
  const Numbers input =
      numbers.subspan(collective.input_offset(rank) * count, collective.parts(rank).input * count);
  const Numbers output =
      numbers.subspan(output_offset * count, collective.parts(rank).output * count);
  for (std::int64_t i = 0; i < std::ssize(input); ++i) input[i] = input_of(call, rank, i);
  if (random_below(rank_state, 500) == 0)
    std::this_thread::sleep_for(std::chrono::microseconds(random_below(rank_state, 3000)));
  comm.call(kind, input, output, {.root = config.root, .in_place = config.in_place});
  check(collective, call, rank, count, output);
  if (random_below(shared_state, 20) == 0) comm.barrier();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::int64_t calls = argc > 1 ? std::stoll(argv[1]) : 1'000'000;
  Communicator::processes(argc > 2 ? std::stoi(argv[2]) : 3, [&](Communicator& comm) {
    const std::size_t bytes = sizeof(std::uint32_t) * 2 * comm.ranks() * max_count;
    const std::array memories{comm.allocate(bytes), Memory(bytes)};
    for (std::int64_t call = 1; call <= calls; ++call) {
      make_call(comm, call, memories);
      if (comm.rank() == 0 && call * 10 % calls < 10)
        fmt::print("{:>10} calls right, {:>7} KiB resident\n", call, resident_kibibytes());
    }
  });
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
