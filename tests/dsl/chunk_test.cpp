// Tests the DSL's buffers and chunk references, and the errors that they report.
#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/program.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

std::string program_error(const std::function<void()>& work) {
  return error_of<ProgramError>(work);
}

TEST_CASE("send and reduce default to the source's buffer and index, and return the destination") {
  Program p(allreduce({.ranks = 3, .chunks = 4}));
  const int first = __LINE__;
  const Chunk sent = p.input().chunk(0, 1, {.count = 2}).send({.to = 1, .buffer = p.output()});
  p.phase("second");
  const Chunk sum = p.input().chunk(2, 1, {.count = 2}).reduce({.into = 1, .buffer = p.output()});
  sum.send({.to = 2, .index = 0, .channel = 3, .recv_block = 1});
  CHECK(with_relative_lines(to_string(p.graph()), first) ==
        "+1: rank 1 output[1:3] = rank 0 input[1:3]\n"
        "# second\n"
        "+3: rank 1 output[1:3] = rank 2 input[1:3] + rank 1 output[1:3]\n"
        "+4: rank 2 output[0:2] = rank 1 output[1:3], channel 3, recv_block 1\n");
  CHECK(sent.rank() == 1);
  CHECK(sent.index() == 1);
  CHECK(sent.count() == 2);
}

TEST_CASE("scratch grows, and can be appended to") {
  Program p(allreduce({.ranks = 2, .chunks = 2}));
  const Chunk both = p.input().chunk(0, 0, {.count = 2});
  CHECK(both.send({.to = 1, .buffer = p.scratch("a"), .index = 3}).index() == 3);
  CHECK(both.send({.to = 1, .buffer = p.scratch("a"), .index = append}).index() == 5);
  CHECK(both.send({.to = 1, .buffer = p.scratch("b"), .index = append}).index() == 0);
  CHECK(p.scratch("a").size(1) == 7);
  CHECK(p.scratch("a").size(0) == 0);
  CHECK(program_error([&] { both.send({.to = 1, .index = append}); }) ==
        Containing("only scratch can be appended to"));
}

TEST_CASE("a reference splits into equal pieces, and adjacent references join") {
  const Program p(allreduce({.ranks = 2, .chunks = 6}));
  const std::vector<Chunk> thirds = p.input().chunk(0, 0, {.count = 6}).split(3);
  const Chunk joined = thirds[2].join(thirds[1]);
  CHECK(joined.index() == 2);
  CHECK(joined.count() == 4);
  CHECK(program_error([&] { thirds[0].join(thirds[2]); }) ==
        Containing("rank 0 input[0:2] and rank 0 input[4:6] are not adjacent"));
  CHECK(program_error([&] { joined.split(3); }) ==
        Containing("a count of 4 does not split into 3 equal pieces"));
}

TEST_CASE("a stale reference shows where it was taken and what overwrote it") {
  const Program p(allreduce({.ranks = 3, .chunks = 2, .in_place = true}));
  const int first = __LINE__;
  const Chunk old = p.input().chunk(1, 0, {.count = 2}).reduce({.into = 0});
  p.output().chunk(2, 1).send({.to = 0});
  const std::string error = program_error([&] { old.send({.to = 1}); });
  CHECK(with_relative_lines(error, first) ==
        "+3: error: this reference to rank 0 input[0:2] is stale\n"
        "+1: note: it was taken here, when input[1] held the sum of input[1] of ranks 0-1\n"
        "+2: note: a send from rank 2 then overwrote input[1]\n"
        "help: take the reference after +2, or copy the old value to scratch first");
  CHECK(program_error([&] { old.split(2); }) == Containing("is stale"));
}

TEST_CASE("an uninitialized reference is caught where it is made") {
  Program p(broadcast({.ranks = 2, .root = 1}));
  const int first = __LINE__;
  const std::string error = program_error([&] { p.output().chunk(0, 0); });
  CHECK(with_relative_lines(error, first) ==
        "+1: error: rank 0 output[0] is uninitialized: nothing has written it yet\n"
        "help: send a chunk there first");
  CHECK(program_error([&] { p.input().chunk(0, 0); }) ==
        Containing("in a broadcast from rank 1 only the root has an input"));
  CHECK(program_error([&] {
          p.input().chunk(1, 0).reduce({.into = 0, .buffer = p.scratch("s")});
        }) == Containing("rank 0 s[0] is uninitialized"));
}

TEST_CASE("invalid ranks, ranges, hints and buffers are rejected") {
  Program p(allreduce({.ranks = 2, .chunks = 3}));
  const Chunk two = p.input().chunk(0, 0, {.count = 2});
  CHECK(program_error([&] { p.input().chunk(2, 0); }) ==
        Containing("there is no rank 2; the ranks are 0 to 1"));
  CHECK(program_error([&] { p.input().chunk(0, 0, {.count = 0}); }) ==
        Containing("a count is at least 1, not 0"));
  CHECK(program_error([&] { two.send({.to = 1, .index = 2}); }) ==
        Containing("rank 1 input[2:4] is outside the buffer, which has 3 chunks"));
  CHECK(program_error([&] { two.send({.to = 0, .index = 1}); }) ==
        Containing("rank 0 input[0:2] partly overlaps its destination"));
  CHECK(program_error([&] { two.send({.to = 1, .channel = -1}); }) ==
        Containing("channel -1 is outside 0 to 65535"));
  CHECK(program_error([&] { two.send({.to = 1, .buffer = p.scratch("s"), .index = INT32_MAX}); }) ==
        Containing("is outside the buffer"));
  CHECK(program_error([&] { p.scratch("input"); }) ==
        Containing("scratch cannot be named 'input'"));

  const Program other(allreduce({.ranks = 2, .chunks = 3}));
  CHECK(program_error([&] { two.send({.to = 1, .buffer = other.output()}); }) ==
        Containing("belongs to another program"));
  CHECK(p.graph().operations.empty());
}

TEST_CASE("in place, an input chunk and the output chunk at its address are aliases") {
  const Program p(allgather({.ranks = 3, .chunks = 2, .in_place = true}));
  const Chunk own = p.input().chunk(1, 1);
  own.send({.to = 1, .buffer = p.output(), .index = 3});
  CHECK(p.graph().operations.empty());
  p.input().chunk(0, 0).send({.to = 1, .buffer = p.output(), .index = 3});
  CHECK(program_error([&] { own.send({.to = 2}); }) == Containing("rank 1 input[1] is stale"));
}

TEST_CASE(
    "a source location converts to and from the standard one, or names another language's line") {
  const std::source_location standard = std::source_location::current();
  const SourceLocation own = SourceLocation::current();
  CHECK(own.line() == standard.line() + 1);
  CHECK(std::source_location(own).line() == own.line());
  CHECK(std::string(SourceLocation(standard).function_name()) == standard.function_name());

  static const FileLocation python_line("my.py", 7);
  CHECK_THROWS_WITH(require(false, "no", SourceLocation(&python_line)), "my.py:7: error: no");
}

TEST_CASE("a clone of a program has its own buffers and operations") {
  const Program original(allreduce({.ranks = 2, .in_place = true}));
  const Program copy = original.clone();
  original.input().chunk(0, 0).send({.to = 1});
  CHECK(original.graph().operations.size() == 1);
  CHECK(copy.graph().operations.empty());
  CHECK(original.input() == original.input());
  CHECK(original.input() != copy.input());
  CHECK(copy.output().name() == "output");
}

}  // namespace
}  // namespace tutti::test
