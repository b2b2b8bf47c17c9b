// Tests that programs and options which cannot mean what their author wants are refused.
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

namespace tutti::test {
namespace {

TEST_CASE("a custom collective must expect something, before its program is made") {
  const int first = __LINE__;
  Collective rotate("rotate", {.ranks = 3});
  const Program program(rotate);
  CHECK(with_relative_lines(error_of<ProgramError>([&] { compiled(program); }), first) ==
        "+2: error: the collective rotate asks for no output, so any program would be right\n"
        "help: call expect on the collective, before making the Program");
  CHECK(error_of<ProgramError>([&] { rotate.expect(1, 0, {{0}}); }) ==
        Containing("this expect has no effect, because a Program was already made"));

  Collective copy = rotate;
  copy.expect(1, 0, {{0}});
  CHECK(compiled(direct_program(copy)).verdict().ok());
}

TEST_CASE("the error for a lost term names the send that overwrote it") {
  const int first = __LINE__;
  Program p(reduce({.ranks = 3}));
  p.input().chunk(1, 0).send({.to = 0, .buffer = p.output()});
  p.input().chunk(2, 0).send({.to = 0, .buffer = p.output()});
  p.input().chunk(0, 0).reduce({.into = 0, .buffer = p.output()});
  CHECK(with_relative_lines(error_of<ProgramError>([&] { compiled(p); }), first) ==
        Containing("\n+3: note: this send overwrites input[0] of rank 1 in rank 0 output[0], "
                   "before anything has read it\n"));
}

TEST_CASE("no error points into the standard library") {
  const auto program = std::make_unique<Program>(allgather({.ranks = 1}));
  CHECK(error_of<ProgramError>([&] { compiled(*program); }).starts_with("error: rank 0 output[0]"));
}

TEST_CASE("a name that XML cannot hold is refused at its line") {
  for (const std::string name :
       {"na\xefve", "\xed\xa0\x80", "bell\a", "\xc2\x9b", "\xef\xbf\xbf"}) {
    Program p(allreduce({.ranks = 1, .in_place = true}));
    const auto is_refused_here = [](const std::function<void()>& work) {
      return error_of<ProgramError>(work) == Containing("invalid_input_test.cpp:");
    };
    CHECK(is_refused_here([&] { p.defaults({.name = name}); }));
    CHECK(is_refused_here([&] { p.scratch(name); }));
    CHECK(is_refused_here([&] { const Program other(Collective(name, {.ranks = 1})); }));
    CHECK(error_of<UsageError>([&] { compiled(p, {.name = name}); }) == Containing("the name \""));
    CHECK(compiled(p, {.name = "naïve ✓"}).schedule().name == "naïve ✓");
  }
}

TEST_CASE("a value that is no enumerator is refused") {
  const Program p(allreduce({.ranks = 1, .in_place = true}));
  const auto require_refused = [](const std::string& type, const std::function<void()>& work) {
    CHECK(error_of<UsageError>(work) == Containing("42 is not a value of " + type + "\nhelp: its"));
  };
  // NOLINTBEGIN(*EnumCastOutOfRange)
  require_refused("Protocol", [&] { compiled(p, {.protocol = Protocol{42}}); });
  require_refused("Target", [&] { compiled(p, {.target = Target{42}}); });
  require_refused("Target", [&] { VerifiedSchedule(compiled(p).schedule(), Target{42}); });
  require_refused("CollectiveKind", [] { Collective(CollectiveKind{42}, {.ranks = 1}); });
  require_refused("Op", [] { Layout({4}, Mesh({2}), {Partial{Op{42}}}); });
  require_refused("LinkKind",
                  [] { Topology({.ranks = 2, .links = {{0, 1, 1, 0, LinkKind{42}}}}); });
  // NOLINTEND(*EnumCastOutOfRange)
}

TEST_CASE("no MSCCL runtime loads a schedule of more than 1,024 ranks") {
  CHECK(built_in("broadcast_tree", "full:1024").verdict().loads_in() ==
        std::vector{Target::msccl, Target::azure});
  CHECK(built_in("broadcast_tree", "full:1025").verdict().loads_in().empty());
  CHECK(error_of<ProgramError>([] {
          built_in("broadcast_tree", "full:1025", {}, {.target = Target::azure});
        }) == Containing("its XML parser holds at most 1024 <gpu> elements, not 1025"));
}

}  // namespace
}  // namespace tutti::test
