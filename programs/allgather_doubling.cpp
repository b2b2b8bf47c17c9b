// Recursive doubling. In each round, adjacent groups of ranks merge in pairs: each rank receives
// all that the other group holds, in one message. The ranks are divided evenly, so two groups that
// merge differ in size by at most one.
//
// ceil(log2(n)) hops. If n is a power of two, a rank sends (n-1)/n times the output.
#include <tutti/programs/prelude.h>

using namespace tutti;

static Program allgather_doubling(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  Program p(allgather({.ranks = n, .in_place = params.in_place()}));
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0).send({.to = rank, .buffer = p.output(), .index = rank});

  for (int groups = static_cast<int>(std::bit_ceil<unsigned>(n)); groups > 1; groups /= 2) {
    const auto first = [&](int group) { return group * n / groups; };
    const auto size = [&](int group) { return first(group + 1) - first(group); };
    for (int group = 0; group < groups; ++group) {
      if (size(group) == 0) continue;
      const int other = group ^ 1;
      for (int local = 0; local < size(other); ++local)
        p.output()
            .chunk(first(group) + local % size(group), first(group), {.count = size(group)})
            .send({.to = first(other) + local});
    }
  }
  return p;
}
TUTTI_PROGRAM(allgather_doubling, "Allgather by recursive doubling, for small buffers",
              in_place_parameter(false));
