// Tests the `replicate` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("replicate gives each instance its own share of a part, and its own channel") {
  const Program p(broadcast({.ranks = 2, .chunks = 3, .in_place = true}));
  p.input().chunk(0, 0, {.count = 2}).send({.to = 1});
  p.input().chunk(0, 2).send({.to = 1});
  const VerifiedSchedule schedule = compiled(p, {.instances = 2});
  CHECK(outline(schedule, 0) == "s input[0:2]; s input[2] | s input[3:5]; s input[5]");
  CHECK(schedule.schedule().channels == 2);
}

TEST_CASE("replicate orders the instances where a range spans parts") {
  const Program p(gather({.ranks = 3, .in_place = true, .root = 2}));
  p.input().chunk(0, 0).send({.to = 1, .buffer = p.output()});
  p.output().chunk(1, 0, {.count = 2}).send({.to = 2});
  CHECK(outline(compiled(p, {.instances = 2}), 1) ==
        "r -> output[0] | nop after 0.0; s output[0:2] after 2.0 | r -> output[1] | s output[2:4]");
}

TEST_CASE("replicate rejects an instance count that exceeds the size limits") {
  const Program p(allreduce({.ranks = 1, .chunks = 1 << 16, .in_place = true}));
  CHECK(error_of<UsageError>([&] { compiled(p, {.instances = 1000}); }) ==
        "error: 1000 instances make 65536000 chunks, past the limit of 16777216\nhelp: use at most "
        "256");
}

}  // namespace
}  // namespace tutti::test
