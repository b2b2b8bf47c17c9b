// Tests the errors that `check` reports for wrong programs, and the source lines that they name.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

namespace tutti::test {
namespace {

std::string compile_error(const Program& program, int first_line) {
  return with_relative_lines(error_of<ProgramError>([&] { compiled(program); }), first_line);
}

TEST_CASE("the error for a missing reduction names the missing contribution") {
  const int first = __LINE__;
  const Program p(allreduce({.ranks = 3, .in_place = true}));
  const Chunk sum = p.input().chunk(0, 0).reduce({.into = 1});
  sum.send({.to = 0}).send({.to = 2});
  CHECK(compile_error(p, first).starts_with(
      "+2: error: rank 0 output[0] must hold the sum of input[0] of ranks 0-2; missing: input[0] "
      "of rank 2\n"
      "+3: note: this send overwrites input[0] of rank 2 in rank 2 input[0], before anything has "
      "read it\n"
      "+2: note: into rank 1 input[0], this is its last reduction, which leaves the sum of "
      "input[0] of ranks 0-1\n"
      "+3: note: a send from rank 1 input[0] writes it last\n"
      "help: reduce what is missing into it, before it is passed on\n"));
}

TEST_CASE("a duplicate reduction is reported at its own source line") {
  const int first = __LINE__;
  Program p(reduce({.ranks = 3, .in_place = true}));
  p.phase("gather");
  p.input().chunk(1, 0).reduce({.into = 0});
  p.input().chunk(1, 0).reduce({.into = 0});
  p.input().chunk(2, 0).reduce({.into = 0});
  CHECK(compile_error(p, first) ==
        "+4: error: rank 0 output[0] must hold the sum of input[0] of ranks 0-2; doubled: input[0] "
        "of rank 1\n"
        "+4: note: into rank 0 input[0], this reduction adds input[0] of rank 1 again (in "
        "\"gather\")\n"
        "+5: note: a reduction from rank 2 input[0] writes it last (in \"gather\")\n"
        "help: reduce each contribution once; to replace a partial sum, send instead");
}

TEST_CASE("a chunk sent to the wrong index is reported as an unexpected contribution") {
  const int first = __LINE__;
  const Program p(broadcast({.ranks = 2, .chunks = 2, .in_place = true}));
  p.input().chunk(0, 0).send({.to = 1}).send({.to = 1, .index = 1});
  CHECK(compile_error(p, first) ==
        "+2: error: rank 1 output[1] must hold input[1] of rank 0; missing: input[1] of rank 0; "
        "unexpected: input[0] of rank 0\n"
        "+2: note: a send from rank 1 input[0] writes it last\n"
        "help: check the rank and the index of what is sent there");
}

TEST_CASE("many wrong chunks are counted, and the first few shown") {
  const int first = __LINE__;
  const Program p(allgather({.ranks = 4}));
  const std::string text = compile_error(p, first);
  CHECK(text.starts_with(
      "+1: error: rank 0 output[0] must hold input[0] of rank 0, but nothing writes it"));
  CHECK(text == Containing("output[2] must hold input[0] of rank 2, but nothing writes it\nnote: "
                           "and 13 more wrong chunks"));
}

TEST_CASE("a missing link is reported at the send, with a suggested relay") {
  const Program p(broadcast({.ranks = 8, .in_place = true}));
  const int first = __LINE__;
  for (int rank = 1; rank < 6; ++rank) p.input().chunk(0, 0).send({.to = rank});
  p.input().chunk(5, 0).send({.to = 6}).send({.to = 7});
  CHECK(with_relative_lines(error_of<ProgramError>([&] { compile(p, find_topology("ndv2")); }),
                            first) ==
        "+1: error: ndv2 has no link from rank 0 to rank 5\n"
        "help: relay it, by way of rank 1");
  CHECK(error_of<ProgramError>([&] { compile(p, full(4)); }) ==
        Containing("the program is for 8 ranks, but full:4 has 4"));
}

}  // namespace
}  // namespace tutti::test
