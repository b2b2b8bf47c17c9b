#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

Program ring_allgather(int ranks, int count) {
  Program p(allgather({.ranks = ranks, .chunks = count, .in_place = true}));
  for (int start = 0; start < ranks; ++start) {
    Chunk chunk = p.output().chunk(start, start * count, {.count = count});
    for (int hop = 1; hop < ranks; ++hop) chunk = chunk.send({.to = (start + hop) % ranks});
  }
  return p;
}

TEST_CASE("assign_blocks fuses a ring of single chunks, and takes a wider one apart") {
  CHECK(outline(compiled(ring_allgather(3, 1)), 0) ==
        "s output[0]; rcs -> output[2]; r -> output[1]");
  CHECK(outline(compiled(ring_allgather(3, 2)), 0) ==
        "s output[0:2]; s output[4:6] after 1.0 | r -> output[4:6]; r -> output[2:4]");
}

TEST_CASE("assign_blocks gives one block to a peer only where the FIFOs hold the exchange") {
  CHECK(outline(compiled(ring_allgather(2, 2)), 0) == "s output[0:2]; r -> output[2:4]");
  CHECK(outline(compiled(ring_allgather(2, 3)), 0) == "s output[0:3] | r -> output[3:6]");
}

TEST_CASE("assign_blocks puts a local step after what it needs") {
  Program p(reduce({.ranks = 2, .in_place = true}));
  p.input()
      .chunk(1, 0)
      .send({.to = 0, .buffer = p.scratch("s")})
      .reduce({.into = 0, .buffer = p.input()});
  CHECK(outline(compiled(p), 0) == "r -> scratch[0]; re scratch[0] -> input[0]");
}

}  // namespace
}  // namespace tutti::test
