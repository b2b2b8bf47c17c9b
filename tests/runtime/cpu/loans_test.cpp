#include <tutti/runtime/cpu/loans.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>

namespace tutti::test {
namespace {

TEST_CASE("a ring of two copies nothing through a FIFO") {
  const cpu::Loans loans(Script(built_in("allreduce_ring", "full:2"), /*in_place=*/true, 1024));
  // s, rrcs and r on each rank. The r overwrites what the s lent.
  CHECK(loans.lends == std::vector{true, true, false, true, true, false});
  CHECK(std::ranges::equal(loans.recalls[2], std::vector{0}));
  CHECK(loans.recalls[1].empty());
}

TEST_CASE("an answer goes straight over the loan, unless another step may still read that") {
  const auto answers = [](const std::string& other_block) {
    const VerifiedSchedule schedule(sketch(R"(
      allreduce ngpus=2 nchunksperloop=1 inplace=1 nchannels=2
      gpu
      tb send=1 recv=1
      rrcs i0 i0
      gpu s_chunks=1
      tb send=0 recv=0
      s i0
      r i0)" + other_block));
    return cpu::Loans(Script(schedule, /*in_place=*/true, 1024)).answers;
  };
  CHECK(answers("") == std::vector{true, false, false});
  CHECK(answers(" depid=1 deps=0\ntb\ncpy i0 s0 hasdep=1") ==
        std::vector{false, false, false, false});
}

TEST_CASE("a step that gets an answer still passes it on") {
  const VerifiedSchedule schedule(sketch(R"(
      custom ngpus=3 nchunksperloop=1 inplace=1
      gpu i_chunks=1
      tb send=1 recv=1
      rrcs i0 i0
      gpu i_chunks=1
      tb send=0
      s i0
      tb send=2 recv=0
      rcs i0
      gpu i_chunks=1
      tb recv=1
      r i0)"));
  REQUIRE(cpu::Loans(Script(schedule, /*in_place=*/true, 1024)).answers[0]);
  CHECK(run_seeded(schedule, {{.part_count = 100}, {.part_count = 10'000}}) == "");
}

TEST_CASE("two ranks that overwrite what they send each other do not both lend") {
  const VerifiedSchedule exchange(sketch(R"(
      allreduce ngpus=2 nchunksperloop=1 inplace=1 outofplace=1
      gpu
      tb send=1 recv=1
      s i0
      rrc i0 o0
      gpu
      tb send=0 recv=0
      s i0
      rrc i0 o0)"));
  CHECK(std::ranges::count(cpu::Loans(Script(exchange, /*in_place=*/true, 1024)).lends, true) == 1);
  CHECK(std::ranges::count(cpu::Loans(Script(exchange, /*in_place=*/false, 1024)).lends, true) ==
        2);
}

}  // namespace
}  // namespace tutti::test
