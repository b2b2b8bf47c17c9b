#include <tutti/runtime/cpu/loans.h>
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
