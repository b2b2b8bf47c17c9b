// Tests `tutti synthesize`.
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

TEST_CASE("synthesize is deterministic, and its prediction matches simulate") {
  const Shell shell;
  const std::string flags = " --topology ndv2 --bytes 64K --json";
  const Json synthesized =
      Json::parse(shell.script("tutti synthesize reduce root=5 -o r.xml 2>/dev/null" + flags).out);
  const Json simulated = Json::parse(shell.script("tutti simulate r.xml" + flags).out);
  for (const char* key : {"time_us", "algbw", "bound_algbw"})
    CHECK(synthesized.at(key) == simulated.at(key));
  CHECK(Json::parse(shell.tutti({"verify", "r.xml", "--json"}).out).at("root") == 5);
  CHECK(
      shell.tutti({"synthesize", "reduce", "root=5", "--topology", "ndv2", "--bytes", "64K"}).out ==
      shell.read("r.xml"));
}

TEST_CASE("synthesize reports the bandwidth that a target's limits cost") {
  const Shell shell;
  const CommandResult result =
      shell.tutti({"synthesize", "broadcast", "--topology", "full:40", "--instances", "4",
                   "--target", "rccl", "-o", "b.xml", "--json"});
  const Json synthesized = Json::parse(result.out);
  const double bandwidth_fraction = synthesized.at("link_algbw").get<double>() /
                                    synthesized.at("unlimited").at("link_algbw").get<double>();
  CHECK(bandwidth_fraction < 0.5);
  const std::string prefix = "the limits of rccl cost ";
  REQUIRE(result.err == Containing(prefix));
  CHECK(std::stod(result.err.substr(result.err.find(prefix) + prefix.size())) ==
        doctest::Approx(100 * (1 - bandwidth_fraction)).epsilon(0.001));
  CHECK(shell.tutti({"verify", "b.xml", "--target", "rccl"}).status == 0);
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "ndv2", "--target", "azure"}).err ==
        Containing("the limits of azure cost no bandwidth"));
}

TEST_CASE("synthesize reports when fixed routes prevent it from reaching the bound") {
  const Shell shell;
  shell.write("x.json", R"({"ranks": 2, "switches": ["s"], "links": [
    {"from": 0, "to": 1, "bandwidth": 10, "duplex": true},
    {"from": 0, "to": "s", "bandwidth": 30, "duplex": true},
    {"from": 1, "to": "s", "bandwidth": 30, "duplex": true}]})");
  const std::string note = "two ranks talk only over their widest path";
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "x.json"}).err == Containing(note));
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "ndv4"}).err != Containing(note));
}

TEST_CASE("a disconnected topology gets an error that names the cut") {
  const Shell shell;
  shell.write("x.json", R"({"ranks": 5, "links": [
    {"from": 0, "to": 1, "bandwidth": 5, "duplex": true},
    {"from": 1, "to": 2, "bandwidth": 5, "duplex": true},
    {"from": 3, "to": 4, "bandwidth": 5, "duplex": true}]})");
  for (const char* command : {"synthesize", "tune"}) {
    const CommandResult result =
        shell.tutti({command, "allgather", "--topology", "x.json", "-o", "out"});
    CHECK(result.status == 2);
    CHECK(result.err == Containing("links cut off ranks 3-4: no path leads there from rank 0"));
  }
  CHECK(shell.list() == "x.json ");
}

}  // namespace
}  // namespace tutti::test
