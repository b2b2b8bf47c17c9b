#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

TEST_CASE("synthesize writes the same bytes each time, and predicts what simulate does") {
  const Shell shell;
  const std::string flags = " --topology ndv2 --bytes 64K --json";
  const Json made =
      Json::parse(shell.script("tutti synthesize reduce root=5 -o r.xml 2>/dev/null" + flags).out);
  const Json played = Json::parse(shell.script("tutti simulate r.xml" + flags).out);
  for (const char* key : {"time_us", "algbw", "bound_algbw"}) CHECK(made.at(key) == played.at(key));
  CHECK(Json::parse(shell.tutti({"verify", "r.xml", "--json"}).out).at("root") == 5);
  CHECK(
      shell.tutti({"synthesize", "reduce", "root=5", "--topology", "ndv2", "--bytes", "64K"}).out ==
      shell.read("r.xml"));
}

TEST_CASE("synthesize says what a target's limits cost") {
  const Shell shell;
  const Exit exit = shell.tutti({"synthesize", "broadcast", "--topology", "full:40", "--instances",
                                 "4", "--target", "rccl", "-o", "b.xml", "--json"});
  const Json made = Json::parse(exit.out);
  const double kept =
      made.at("link_algbw").get<double>() / made.at("unlimited").at("link_algbw").get<double>();
  CHECK(kept < 0.5);
  const std::string lead = "the limits of rccl cost ";
  REQUIRE(exit.err == Containing(lead));
  CHECK(std::stod(exit.err.substr(exit.err.find(lead) + lead.size())) ==
        doctest::Approx(100 * (1 - kept)).epsilon(0.001));
  CHECK(shell.tutti({"verify", "b.xml", "--target", "rccl"}).status == 0);
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "ndv2", "--target", "azure"}).err ==
        Containing("the limits of azure cost no bandwidth"));
}

TEST_CASE("synthesize says when fixed routes keep it from the bound") {
  const Shell shell;
  shell.write("x.json", R"({"ranks": 2, "switches": ["s"], "links": [
    {"from": 0, "to": 1, "bandwidth": 10, "duplex": true},
    {"from": 0, "to": "s", "bandwidth": 30, "duplex": true},
    {"from": 1, "to": "s", "bandwidth": 30, "duplex": true}]})");
  const std::string note = "two ranks talk only over their widest";
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "x.json"}).err == Containing(note));
  CHECK(shell.tutti({"synthesize", "allgather", "--topology", "ndv4"}).err != Containing(note));
}

TEST_CASE("a topology in two pieces gets an error that names the cut") {
  const Shell shell;
  shell.write("x.json", R"({"ranks": 5, "links": [
    {"from": 0, "to": 1, "bandwidth": 5, "duplex": true},
    {"from": 1, "to": 2, "bandwidth": 5, "duplex": true},
    {"from": 3, "to": 4, "bandwidth": 5, "duplex": true}]})");
  for (const char* command : {"synthesize", "tune"}) {
    const Exit exit = shell.tutti({command, "allgather", "--topology", "x.json", "-o", "out"});
    CHECK(exit.status == 2);
    CHECK(exit.err == Containing("links cut off ranks 3-4: no path leads there from rank 0"));
  }
  CHECK(shell.list() == "x.json ");
}

}  // namespace
}  // namespace tutti::test
