// Tests the `forward_copies` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("forward_copies redirects reads to the original, and deletes the dead copies") {
  const Program p(allreduce({.ranks = 2, .chunks = 2}));
  for (const int rank : {0, 1})
    p.input().chunk(rank, 0, {.count = 2}).send({.to = rank, .buffer = p.output()});
  p.output().chunk(0, 0, {.count = 2}).reduce({.into = 1}).send({.to = 0, .channel = 1});
  CHECK(outline(compiled(p), 0) == "s input[0:2] | r -> output[0:2]");
  CHECK(outline(compiled(p), 1) == "rrc input[0:2] -> output[0:2] | s output[0:2] after 0.0");
}

TEST_CASE("forward_copies keeps a copy whose original is overwritten") {
  Program p(alltoall({.ranks = 2, .in_place = true}));
  const Chunk from_0 = p.input().chunk(0, 1).send({.to = 0, .buffer = p.scratch("s")});
  const Chunk from_1 = p.input().chunk(1, 0).send({.to = 1, .buffer = p.scratch("s")});
  from_0.send({.to = 1, .buffer = p.output(), .index = 0});
  from_1.send({.to = 0, .buffer = p.output(), .index = 1});
  CHECK(outline(compiled(p), 0) ==
        "s scratch[0] after 1.0; r -> input[1] | cpy input[1] -> scratch[0]");
}

}  // namespace
}  // namespace tutti::test
