// Tests `tutti explain`, which prints execution plans.
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

TEST_CASE("explain counts levels, and the chunks that all ranks read and write") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_allpairs", "-o", "a.xml"});
  CHECK(Json::parse(shell.tutti({"explain", "a.xml", "--json"}).out) ==
        Json{{"collective", "allreduce"},
             {"ranks", 8},
             {"in_place", true},
             {"access", "direct"},
             {"levels", 1},
             {"operations", 8},
             {"chunk_reads", 64},
             {"chunk_writes", 64},
             {"signals", 56},
             {"slot_chunks", 0}});

  const Json staged =
      Json::parse(shell.tutti({"explain", "a.xml", "--access", "staged", "--json"}).out);
  CHECK(staged.at("levels") == 3);
  CHECK(staged.at("chunk_reads") == 8 * (7 + 8 + 7));
  CHECK(staged.at("chunk_writes") == 8 * (7 + 8 + 7));

  // One operation covers the chunks of all four instances.
  shell.tutti({"compile", "allgather_direct", "--instances", "4", "-o", "b.xml"});
  const Json replicated = Json::parse(shell.tutti({"explain", "b.xml", "--json"}).out);
  CHECK(replicated.at("operations") == 8);
  CHECK(replicated.at("chunk_reads") == 4 * 8);
  CHECK(replicated.at("chunk_writes") == 4 * 64);
}

TEST_CASE("explain lists every rank, or the one that is asked for") {
  const Shell shell;
  shell.tutti({"compile", "allgather_direct", "--topology", "full:3", "-o", "a.xml"});
  const std::string all = shell.tutti({"explain", "a.xml"}).out;
  CHECK(all == Containing("a.xml: allgather on 3 ranks, out of place, with direct access\n"));
  CHECK(all == Containing("\nrank 0\n  level 0\n    output[0]@0-2 = input[0]@0\n"));
  CHECK(all == Containing("\nrank 2\n"));
  const std::string one = shell.tutti({"explain", "a.xml", "--rank", "1"}).out;
  CHECK(one.substr(one.find("\n\n")) == R"(

rank 1
  level 0
    output[1]@0-2 = input[0]@1
    signal ranks 0, 2
  at exit, wait for level 0 of ranks 0, 2
)");
}

TEST_CASE("explain truncates a long listing, unless --rank is given") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ring", "--topology", "full:64", "-o", "a.xml"});
  const std::string all = shell.tutti({"explain", "a.xml"}).out;
  CHECK(std::ranges::count(all, '\n') < 410);
  CHECK(all == Containing("--rank R shows all of rank R"));
  CHECK(std::ranges::count(shell.tutti({"explain", "a.xml", "--rank", "63"}).out, '\n') > 410);
}

TEST_CASE("explain gives the size of a reshard's boxes") {
  const Shell shell;
  shell.script("tutti reshard --shape 6x4 --mesh 2 --from 'S(0)' --to 'S(1)' -o r.xml");
  CHECK(shell.tutti({"explain", "r.xml"}).out == Containing("(box of 6)\n"));
}

TEST_CASE("explain exits with 2 for bad usage, and with 1 for a wrong schedule") {
  const Shell shell;
  shell.tutti({"compile", "allreduce_ring", "--topology", "full:2", "-o", "a.xml"});
  const auto check = [&](const std::vector<std::string>& arguments, int status,
                         const std::string& message) {
    const CommandResult result = shell.tutti(arguments);
    CHECK(result.status == status);
    CHECK(result.out.empty());
    CHECK(result.err == Containing(message));
  };
  check({"explain", "missing.xml"}, 2, "missing.xml");
  check({"explain", "a.xml", "--access", "stagd"}, 2, "did you mean 'staged'?");
  check({"explain", "a.xml", "--rank", "2"}, 2, "the schedule has ranks 0 to 1");
  check({"explain", "a.xml", "--in-place", "false"}, 2, "the schedule runs only in place");
  shell.write("wrong.xml", replaced(shell.read("a.xml"), R"(type="rrcs")", R"(type="rcs")"));
  check({"explain", "wrong.xml", "--json"}, 1, "[wrong-result]");
}

}  // namespace
}  // namespace tutti::test
