// Tests the `allocate_scratch` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("allocate_scratch packs the used chunks of all scratch buffers without gaps") {
  Program p(with_identity_output(Collective("any", {.ranks = 2}, Parts{.input = 2})));
  const Chunk both = p.input().chunk(0, 0, {.count = 2});
  both.send({.to = 1, .buffer = p.scratch("a"), .index = 100});
  both.send({.to = 0, .buffer = p.scratch("b")}).send({.to = 1, .index = 7});
  const VerifiedSchedule schedule = compiled(p);
  CHECK(outline(schedule, 1) == "r -> scratch[0:2]; r -> scratch[2:4]");
  CHECK(schedule.schedule().gpus[0].declared(BufferKind::scratch) == 0);
  CHECK(schedule.schedule().gpus[1].declared(BufferKind::scratch) == 4);
}

}  // namespace
}  // namespace tutti::test
