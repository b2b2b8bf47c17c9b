// Tests `tutti reshard` and `tutti layout`, and running reshards on .npy files.
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/tools/command.h>
#include <tutti/tests/tools/npy_file.h>

#include <nlohmann/json.hpp>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

/// Returns a .npy file of the rank's local tensor. Each element is `factor` times its global index.
std::string local_tensor_file(const Layout& layout, int rank, int factor = 1) {
  std::vector<int> numbers;
  for (const std::int64_t number : reference_local_indices(layout, rank))
    numbers.push_back(factor * static_cast<int>(number));
  return npy(numbers, layout.local_shape(rank));
}

/// Plans, verifies and runs a reshard, and checks the output files. Returns the number of elements
/// that the ranks receive. The outputs must be `factor` times the inputs.
int check_reshard_command(const char* from_text, std::vector<std::string> flags,
                          const char* to_text, int factor = 1) {
  INFO(from_text, " to ", to_text);
  const Shell shell;
  const Layout from = layout_of(from_text);
  const Layout to = layout_of(to_text);
  flags.insert(flags.begin(),
               {"reshard", "--shape", format_sizes(from.shape()), "--mesh", to_string(from.mesh()),
                "--from", to_string(from.placements()), "-o", "x.xml", "--json"});
  const Json report = Json::parse(shell.tutti(flags).out);
  CHECK(report.at("shape") == Json(to.shape()));
  CHECK(report.at("to") == to_string(to.placements()));
  CHECK(shell.tutti({"verify", "x.xml"}).status == 0);
  CHECK(shell.tutti({"run", "x.xml"}).out == Containing("every element is right"));

  const auto name_of = [](int rank) { return "rank" + std::to_string(rank) + ".npy"; };
  for (const int rank : from.mesh().ranks())
    shell.write("in/" + name_of(rank), local_tensor_file(from, rank));
  CHECK(shell.tutti({"run", "x.xml", "--input", "in", "--output", "out"}).err == "");
  std::string names;
  for (int rank = 0; rank < to.mesh().end_rank(); ++rank)
    if (to.mesh().contains(rank)) {
      CHECK(shell.read("out/" + name_of(rank)) == local_tensor_file(to, rank, factor));
      names += name_of(rank) + " ";
    }
  CHECK(shell.list("out") == names);
  return report.at("received_elements");
}

TEST_CASE("reshard handles the cases that users have reported as bugs in other systems") {
  CHECK(check_reshard_command("8|4|S(0)", {"--slice", ":4"}, "4|4|S(0)") == 3);
  CHECK(check_reshard_command("10|4|S(0:1,2,3,4)", {"--to", "R"}, "10|4|R") == 30);
  CHECK(check_reshard_command("6|2x2|S(0),S(0)", {"--to", "R,R"}, "6|2x2|R,R") == 18);
  CHECK(check_reshard_command("4|[3,2,1,0]|S(0)", {"--to", "R"}, "4|4|R") == 12);
  CHECK(check_reshard_command("6x2|4|S(0)", {"--reshape", "-1"}, "12|4|S(0)") == 6);
  CHECK(check_reshard_command("2x2|2x2|S(0),S(1)", {"--to", "S(1),S(0)"}, "2x2|2x2|S(1),S(0)") ==
        2);
  CHECK(check_reshard_command("8|4|S(0)", {"--to-mesh", "[4,5]"}, "8|[4,5]|S(0)") == 8);
  CHECK(check_reshard_command("5x3|4|P", {"--to", "S(0)"}, "5x3|4|S(0)", 4) == 45);
  CHECK(check_reshard_command("0x4|4|P", {"--to", "S(1)"}, "0x4|4|S(1)") == 0);
  CHECK(check_reshard_command("0x4|4|S(0)", {"--to", "S(1)"}, "0x4|4|S(1)") == 0);
  CHECK(check_reshard_command("[]|3|P", {"--to", "R"}, "[]|3|R") == 4);
  CHECK(check_reshard_command("8x2|4|S(0)", {"--to", "R", "--nodes", "2", "--instances", "3"},
                              "8x2|4|R") == 48);
}

TEST_CASE("run checks a reshard's files and flags against its layouts") {
  const Shell shell;
  shell.tutti({"reshard", "--shape", "2x3", "--mesh", "2", "--from", "P(max)", "--to", "S(1)", "-o",
               "x.xml"});
  const auto run = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"run", "x.xml", "--input", "in", "--output", "out"});
    return shell.tutti(flags);
  };
  shell.write("in/rank0.npy", replaced(npy({0, 3, 1, 4, 2, 5}, {2, 3}), "False", "True "));
  shell.write("in/rank1.npy", npy({0, 0, 9, 0, 0, 0}, {3, 2}));
  CHECK(run({}).status == 2);
  CHECK(run({}).err ==
        "in/rank1.npy: error: its shape is 3x2, but rank 1 holds 2x3 of 2x3 on mesh 2 as P(max)\n");
  shell.write("in/rank1.npy", npy({0, 0, 9, 0, 0, 0}, {2, 3}));
  CHECK(run({"--op", "sum"}).err == "error: --op is sum, but the reshard's is max\n");
  CHECK(run({"--count", "7"}).status == 2);
  CHECK(run({"--op", "max"}).status == 0);
  CHECK(shell.read("out/rank0.npy") == npy({0, 1, 3, 4}, {2, 2}));
  CHECK(shell.read("out/rank1.npy") == npy({9, 5}, {2, 1}));
  CHECK(Json::parse(shell.tutti({"bench", "x.xml", "--json"}).out).at("rows").size() == 1);
}

TEST_CASE("layout gives each rank's ranges") {
  const Json ranks = Json::parse(Shell()
                                     .tutti({"layout", "--shape", "4x1", "--mesh", "[[7],[2],[0]]",
                                             "--placements", "SS(0,2),R", "--json"})
                                     .out)
                         .at("ranks");
  CHECK(ranks == Json::parse(R"({"0": {"shape": [0, 1], "ranges": [[], [[0, 1]]]},
                                 "2": {"shape": [2, 1], "ranges": [[[1, 2], [3, 4]], [[0, 1]]]},
                                 "7": {"shape": [2, 1], "ranges": [[[0, 1], [2, 3]], [[0, 1]]]}})"));
}

TEST_CASE("a rejected reshard writes no file") {
  const Shell shell;
  const auto rejection = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(),
                 {"reshard", "--shape", "8", "--mesh", "4", "--from", "S(0)", "-o", "x.xml"});
    const CommandResult result = shell.tutti(flags);
    CHECK(shell.list() == "");
    return std::to_string(result.status) + " " + result.err;
  };
  CHECK(rejection({"--reshape", "-1,-1"}) ==
        "2 error: cannot reshape 8 to -1x-1: only one size can be -1\n");
  CHECK(rejection({"--topology", "ring:3"}) ==
        "2 error: a mesh names rank 3, but ring:3 has only ranks 0 to 2\n");
  CHECK(rejection({"--slice", "-4:", "--target", "rccl"}) ==
        Containing("1 error: this does not fit rccl"));
}

}  // namespace
}  // namespace tutti::test
