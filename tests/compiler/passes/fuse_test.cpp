// Tests the `fuse` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

/// Returns the steps of rank 1, which adds its input to the data that goes from rank 0 to rank 2.
/// With `keeps_one_chunk`, one chunk of that sum is also an output of rank 1.
std::string middle_of_chain(bool keeps_one_chunk) {
  Collective collective("chain", {.ranks = 3, .in_place = true}, {.input = 2, .output = 2});
  for (const int part : {0, 1})
    collective.expect(2, part, {{.rank = 0, .index = part, .ranks = 2}});
  if (keeps_one_chunk) collective.expect(1, 1, {{.rank = 0, .index = 1, .ranks = 2}});
  const Program p(collective);
  p.input().chunk(0, 0, {.count = 2}).reduce({.into = 1}).send({.to = 2});
  return outline(compiled(p), 1);
}

TEST_CASE("fuse emits rrs only if the rank needs no chunk of the sum") {
  CHECK(middle_of_chain(false) == "rrs input[0:2]");
  CHECK(middle_of_chain(true) == "rrcs input[0:2] -> input[0:2]");
}

}  // namespace
}  // namespace tutti::test
