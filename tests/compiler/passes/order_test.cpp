// Tests the `order` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("order makes one rank receive first if an exchange on one block exceeds the FIFOs") {
  const Program p(allgather({.ranks = 2, .chunks = 3, .in_place = true}));
  for (const int rank : {0, 1})
    p.output()
        .chunk(rank, 3 * rank, {.count = 3})
        .send({.to = 1 - rank, .send_block = 0, .recv_block = 0});
  CHECK(outline(compiled(p), 0) == "s output[0:3]; r -> output[3:6]");
  CHECK(outline(compiled(p), 1) == "r -> output[0:3]; s output[3:6]");
}

TEST_CASE("order ends a multi-chunk relay chain before it revisits a rank") {
  const Program p(broadcast({.ranks = 3, .chunks = 4, .in_place = true}));
  Chunk chunk = p.input().chunk(0, 0, {.count = 4});
  for (const int rank : {1, 2, 0})
    chunk = chunk.send({.to = rank, .send_block = 0, .recv_block = 0});
  CHECK(outline(compiled(p), 1) == "rcs -> input[0:4]");
  CHECK(outline(compiled(p), 2) == "r -> input[0:4]; s input[0:4]");
}

}  // namespace
}  // namespace tutti::test
