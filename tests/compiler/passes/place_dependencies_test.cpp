// Tests the `place_dependencies` pass, through the schedules that `compile` returns.
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("place_dependencies adds no redundant dependency") {
  int dependencies = 0;
  for (int seed = 0; seed < trials(150); ++seed) {
    CAPTURE(seed);
    Schedule schedule = compiled(RandomProgram(seed).record()).schedule();
    for (Gpu& gpu : schedule.gpus)
      for (ThreadBlock& block : gpu.blocks)
        for (Step& step : block.steps) {
          if (!step.after) continue;
          ++dependencies;
          const auto after = std::exchange(step.after, std::nullopt);
          const Verdict verdict = verify(schedule);
          REQUIRE(!verdict.ok());
          REQUIRE(verdict.errors[0].kind == FindingKind::race);
          step.after = after;
        }
  }
  CHECK(dependencies > 1000);
}

TEST_CASE("place_dependencies lets a step's message order its read of src only under Simple") {
  const Program p(with_identity_output(Collective("any", {.ranks = 3})));
  p.input()
      .chunk(2, 0)
      .send({.to = 0, .buffer = p.output(), .recv_block = 0})
      .send({.to = 1, .send_block = 0});
  p.output().chunk(1, 0).reduce({.into = 0, .recv_block = 1});
  CHECK(outline(compiled(p), 0) == "rcs -> output[0] | rrc output[0] -> output[0]");
  CHECK(outline(compiled(p, {.protocol = Protocol::ll}), 0) ==
        "rcs -> output[0] | rrc output[0] -> output[0] after 0.0");
}

}  // namespace
}  // namespace tutti::test
