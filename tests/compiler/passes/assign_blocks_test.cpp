// Tests the `assign_blocks` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

Program ring_allgather_program(int ranks, int count) {
  Program p(allgather({.ranks = ranks, .chunks = count, .in_place = true}));
  for (int start = 0; start < ranks; ++start) {
    Chunk chunk = p.output().chunk(start, start * count, {.count = count});
    for (int hop = 1; hop < ranks; ++hop) chunk = chunk.send({.to = (start + hop) % ranks});
  }
  return p;
}

TEST_CASE("assign_blocks pairs a ring's connections only if its transfers are single chunks") {
  CHECK(outline(compiled(ring_allgather_program(3, 1)), 0) ==
        "s output[0]; rcs -> output[2]; r -> output[1]");
  CHECK(outline(compiled(ring_allgather_program(3, 2)), 0) ==
        "s output[0:2]; s output[4:6] after 1.0 | r -> output[4:6]; r -> output[2:4]");
}

TEST_CASE("assign_blocks uses one block for a peer only if the transfers fit in the FIFOs") {
  CHECK(outline(compiled(ring_allgather_program(2, 2)), 0) == "s output[0:2]; r -> output[2:4]");
  CHECK(outline(compiled(ring_allgather_program(2, 3)), 0) == "s output[0:3] | r -> output[3:6]");
}

TEST_CASE("assign_blocks puts a local step in the block of its predecessor") {
  Program p(reduce({.ranks = 2, .in_place = true}));
  p.input()
      .chunk(1, 0)
      .send({.to = 0, .buffer = p.scratch("s")})
      .reduce({.into = 0, .buffer = p.input()});
  CHECK(outline(compiled(p), 0) == "r -> scratch[0]; re scratch[0] -> input[0]");
}

}  // namespace
}  // namespace tutti::test
