// Tests the specifications of the standard and user-defined collectives.
#include <tutti/dsl/collective.h>
#include <tutti/dsl/value_table.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

std::string expected_output(const Collective& collective, int rank, int index) {
  const auto sources = collective.sources(rank, index);
  return sources ? describe_sum(expand(*sources)) : "anything";
}

TEST_CASE("each standard collective specifies the same outputs as in MPI") {
  const CollectiveConfig config{.ranks = 4, .chunks = 2, .root = 3};
  CHECK(expected_output(allreduce(config), 2, 1) == "the sum of input[1] of ranks 0-3");
  CHECK(expected_output(broadcast(config), 2, 1) == "input[1] of rank 3");
  CHECK(expected_output(reduce(config), 3, 1) == "the sum of input[1] of ranks 0-3");
  CHECK(expected_output(reduce(config), 2, 1) == "anything");
  CHECK(expected_output(allgather(config), 2, 3) == "input[1] of rank 1");
  CHECK(expected_output(reducescatter(config), 2, 1) == "the sum of input[5] of ranks 0-3");
  CHECK(expected_output(alltoall(config), 2, 3) == "input[5] of rank 1");
  CHECK(expected_output(gather(config), 3, 4) == "input[0] of rank 2");
  CHECK(expected_output(gather(config), 0, 4) == "anything");
  CHECK(expected_output(scatter(config), 2, 1) == "input[5] of rank 3");
}

TEST_CASE("in place, the smaller buffer is the rank's own part of the larger") {
  const CollectiveConfig config{.ranks = 4, .chunks = 2, .in_place = true};
  CHECK(allgather(config).input_offset(3) == 6);
  CHECK(gather(config).input_offset(3) == 6);
  CHECK(reducescatter(config).output_offset(3) == 6);
  CHECK(scatter(config).output_offset(3) == 6);
  CHECK(alltoall(config).output_offset(3) == 0);
}

TEST_CASE("a custom collective specifies only the outputs passed to expect") {
  Collective custom("mine", {.ranks = 3, .chunks = 2}, {.input = 2, .output = 2});
  custom.expect(1, 0, {{.rank = 0, .index = 1}, {.rank = 2, .index = 0}});
  custom.expect(1, 1, {});
  CHECK(expected_output(custom, 1, 1) == "the sum of input[1] of rank 2 and input[3] of rank 0");
  CHECK(expected_output(custom, 1, 2) == "nothing");
  CHECK(expected_output(custom, 0, 0) == "anything");
  CHECK(!custom.has_output(2));

  CHECK(error_of<ProgramError>([&] { custom.expect(1, 0, {}); }) ==
        Containing("output part 0 of rank 1 is specified twice"));
  CHECK(error_of<ProgramError>([&] { custom.expect(0, 2, {}); }) ==
        Containing("rank 0 has no output part 2"));
  CHECK(error_of<ProgramError>([&] { custom.expect(0, 0, {{.rank = 1, .ranks = 3}}); }) ==
        Containing("rank 3 has no input part 0"));
}

TEST_CASE("an invalid collective config is rejected at construction") {
  const auto config_error = [](const CollectiveConfig& config) {
    return error_of<ProgramError>([&] { alltoall(config); });
  };
  CHECK(config_error({.ranks = 0}) == Containing("a collective has 1 to 16384 ranks, not 0"));
  CHECK(config_error({.ranks = 2, .chunks = 0}) ==
        Containing("a part has at least 1 chunk, not 0"));
  CHECK(config_error({.ranks = 2, .root = 2}) ==
        Containing("root 2 is not one of the ranks 0 to 1"));
  CHECK(config_error({.ranks = 10'000, .chunks = INT32_MAX}) ==
        Containing("past the limit of 16777216 chunks"));
}

}  // namespace
}  // namespace tutti::test
