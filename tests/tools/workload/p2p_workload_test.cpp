// Checks the counts of the alltoallv benchmark, and that its check detects wrong results.
#include <tutti/tests/support/testing.h>
#include <tutti/tools/workload/p2p_workload.h>
#include <tutti/tools/workload/seeded_data.h>

#include <algorithm>
#include <numeric>

namespace tutti::test {
namespace {

TEST_CASE("uneven counts have an exact mean, include zeros, and depend on the seed") {
  constexpr int mean = 1000;
  for (const int ranks : {7, 8}) {
    const auto counts_to_peers = [&](std::uint64_t seed) {
      std::vector<std::int64_t> counts;
      for (int from = 0; from < ranks; ++from)
        for (int to = 0; to < ranks; ++to)
          if (from != to) counts.push_back(uneven_count(seed, ranks, from, to, mean));
      return counts;
    };
    const std::vector<std::int64_t> counts = counts_to_peers(1);
    CHECK(std::reduce(counts.begin(), counts.end()) == mean * std::ssize(counts));
    CHECK(std::ranges::min(counts) == 0);
    CHECK(std::ranges::max(counts) ==
          p2p_capacity(P2pKind::alltoallv, {.part_count = mean}).part_count);
    CHECK(counts != counts_to_peers(2));
  }
}

TEST_CASE("SeededData checks every element of an alltoallv whose counts change") {
  constexpr int mean = 100;
  const Collective collective = p2p_collective(P2pKind::alltoallv, 3);
  const Workload capacity = p2p_capacity(P2pKind::alltoallv, {DataType::i32, Op::sum, mean});
  Communicator::threads(3, [&](Communicator& communicator) {
    RankBuffers buffers(communicator, collective, capacity);
    const SeededData data(collective, communicator.rank(), capacity);
    P2pWorkload calls(P2pKind::alltoallv, communicator, buffers, mean);
    for (int call = 0; call < 4; ++call) {
      const std::vector<std::int64_t> previous = buffers.output().uneven_counts;
      calls.change_counts();
      CHECK(buffers.output().uneven_counts != previous);
      data.prepare(buffers);
      CHECK(data.check(buffers).count == calls.arguments().output.count);
      calls.run();
      CHECK(data.check(buffers).count == 0);
    }
  });
}

}  // namespace
}  // namespace tutti::test
