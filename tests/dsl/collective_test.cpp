#include <tutti/dsl/collective.h>
#include <tutti/dsl/values.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

std::string wanted(const Collective& collective, int rank, int index) {
  const auto sources = collective.sources(rank, index);
  return sources ? describe_sum(expand(*sources)) : "anything";
}

TEST_CASE("each standard collective asks for what MPI's does") {
  const CollectiveConfig config{.ranks = 4, .chunks = 2, .root = 3};
  CHECK(wanted(allreduce(config), 2, 1) == "the sum of input[1] of ranks 0-3");
  CHECK(wanted(broadcast(config), 2, 1) == "input[1] of rank 3");
  CHECK(wanted(reduce(config), 3, 1) == "the sum of input[1] of ranks 0-3");
  CHECK(wanted(reduce(config), 2, 1) == "anything");
  CHECK(wanted(allgather(config), 2, 3) == "input[1] of rank 1");
  CHECK(wanted(reducescatter(config), 2, 1) == "the sum of input[5] of ranks 0-3");
  CHECK(wanted(alltoall(config), 2, 3) == "input[5] of rank 1");
  CHECK(wanted(gather(config), 3, 4) == "input[0] of rank 2");
  CHECK(wanted(gather(config), 0, 4) == "anything");
  CHECK(wanted(scatter(config), 2, 1) == "input[5] of rank 3");
}

TEST_CASE("in place, the smaller buffer is the rank's own part of the larger") {
  const CollectiveConfig config{.ranks = 4, .chunks = 2, .in_place = true};
  CHECK(allgather(config).input_offset(3) == 6);
  CHECK(gather(config).input_offset(3) == 6);
  CHECK(reducescatter(config).output_offset(3) == 6);
  CHECK(scatter(config).output_offset(3) == 6);
  CHECK(alltoall(config).output_offset(3) == 0);
}

TEST_CASE("a custom collective asks only for what it is told") {
  Collective mine("mine", {.ranks = 3, .chunks = 2}, {.input = 2, .output = 2});
  mine.expect(1, 0, {{.rank = 0, .index = 1}, {.rank = 2, .index = 0}});
  mine.expect(1, 1, {});
  CHECK(wanted(mine, 1, 1) == "the sum of input[1] of rank 2 and input[3] of rank 0");
  CHECK(wanted(mine, 1, 2) == "nothing");
  CHECK(wanted(mine, 0, 0) == "anything");
  CHECK(!mine.has_output(2));

  CHECK(error_of<ProgramError>([&] { mine.expect(1, 0, {}); }) ==
        Containing("output part 0 of rank 1 is specified twice"));
  CHECK(error_of<ProgramError>([&] { mine.expect(0, 2, {}); }) ==
        Containing("rank 0 has no output part 2"));
  CHECK(error_of<ProgramError>([&] { mine.expect(0, 0, {{.rank = 1, .ranks = 3}}); }) ==
        Containing("rank 3 has no input part 0"));
}

TEST_CASE("a shape that cannot be is refused at once") {
  const auto refusal = [](const CollectiveConfig& config) {
    return error_of<ProgramError>([&] { alltoall(config); });
  };
  CHECK(refusal({.ranks = 0}) == Containing("a collective has 1 to 16384 ranks, not 0"));
  CHECK(refusal({.ranks = 2, .chunks = 0}) == Containing("a part has at least 1 chunk, not 0"));
  CHECK(refusal({.ranks = 2, .root = 2}) == Containing("root 2 is not one of the ranks 0 to 1"));
  CHECK(refusal({.ranks = 10'000, .chunks = INT32_MAX}) ==
        Containing("past the limit of 16777216 chunks"));
}

}  // namespace
}  // namespace tutti::test
