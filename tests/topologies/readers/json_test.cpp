// Tests the reader of JSON topology files.
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/readers/readers.h>

namespace tutti::test {
namespace {

constexpr const char* sample_json = R"({"name": "two", "ranks": 2,
 "nodes": [[0], [1]],
 "switches": ["ib"],
 "links": [
  {"from": 0, "to": "ib", "bandwidth": 25, "latency": 1.3, "duplex": true},
  {"from": 1, "to": "ib", "bandwidth": 12.5, "kind": "Network"},
  {"from": "ib", "to": 1, "bandwidth": 50
  }
 ]})";

Topology read_json(const std::string& text) {
  return Topology(parse_topology_json(text, "x.json"));
}

TEST_CASE("a topology file gives its nodes, its switches and its links") {
  const Topology topology = read_json(sample_json);
  CHECK(topology.name() == "two");
  CHECK(topology.node_of(1) == 1);
  CHECK(topology.links() ==
        std::vector<Link>{
            {0, 2, 25, 1.3}, {1, 2, 12.5, 0, LinkKind::network}, {2, 0, 25, 1.3}, {2, 1, 50}});
  CHECK(read_json(R"({"ranks": 1, "links": []})").name() == "x");
}

TEST_CASE("comments, string-valued keys, extra top-level keys and CRLF are ignored") {
  for (const auto& [old, with] : {std::pair{"\n", " // so\r\n"},
                                  {R"("ranks": 2)", R"("ranks": 2.0, "allgather_algbw": 3)"},
                                  {R"("from": 0)", R"("note": "port 1", "kind": null, "from": 0)"}})
    CHECK(read_json(replaced(sample_json, old, with)).links() == read_json(sample_json).links());
}

TEST_CASE("the bandwidths of parallel links add up") {
  const Topology topology =
      read_json(replaced(sample_json, R"("Network")", R"("network", "duplex": true)"));
  CHECK(topology.link(2, 1).value_or(Link()).bandwidth == 62.5);
}

TEST_CASE("each error in a topology file gives its line and its JSON path") {
  const std::vector<std::array<std::string, 3>> faults{
      {R"("to": "ib", "bandwidth": 12.5)", R"("to": "ibb", "bandwidth": 12.5)",
       "6: error: links[1].to is 'ibb', which is not a switch\nhelp: did you mean 'ib'?"},
      {R"("to": 1)", R"("to": "1")",
       "7: error: links[2].to is '1', which is not a switch\nhelp: write a rank as a number"},
      {R"("to": 1)", R"("to": 2)",
       "7: error: links[2].to must be a whole number from 0 to 1, not 2"},
      {R"("to": 1)", R"("to": "ib")", "7: error: links[2] ends where it starts"},
      {"50", "-50", "7: error: links[2].bandwidth is -50, but must be from 0.001 to 1000000 GB/s"},
      {"50", "0", "7: error: links[2].bandwidth is 0, but"},
      {"50", R"("50")", R"(7: error: links[2].bandwidth must be a number, not "50")"},
      {"50", "1e999", "7: error: this is not JSON: number overflow"},
      {R"(, "bandwidth": 50)", "", R"(7: error: links[2] has no "bandwidth")"},
      {"1.3", "-1", "5: error: links[0].latency is -1, but must be from 0"},
      {"true", "1", "5: error: links[0].duplex must be true or false, not 1"},
      {"duplex", "duplx",
       "5: error: links[0].duplx is not a known key\nhelp: did you mean 'duplex'?"},
      {"nodes", "node", "2: error: node is not a known key\nhelp: did you mean 'nodes'?"},
      {"Network", "ethernet", "6: error: links[1].kind is 'ethernet', which is not a link kind"},
      {R"("to": 1)", R"("to": 0)",
       "4: error: links cut off rank 1: no path leads there from rank 0"},
      {R"("from": 1,)", R"("from": 0,)",
       "4: error: links cut off rank 1: no path leads from there to rank 0"},
      {"[[0], [1]]", "[[0], [0]]", "2: error: nodes[1][0] is rank 0, which is in nodes[0] already"},
      {"[[0], [1]]", "[[0]]", "2: error: nodes leave out rank 1"},
      {"[[0], [1]]", "[[0, 1], []]", "2: error: nodes[1] has no ranks"},
      {"[[0], [1]]", "2", "2: error: nodes must be an array, not 2"},
      {R"(["ib"])", R"(["ib", "ib"])", "3: error: switches[1] is a second switch named 'ib'"},
      {R"("ranks": 2)", R"("ranks": 2e9)",
       "1: error: ranks must be a whole number from 1 to 16384"},
      {R"("switches")", R"("ranks": 3, "switches")", "3: error: ranks appears twice"},
      {"}\n ]", "},\n ]", "9: error: this is not JSON: unexpected ']'"},
      {"[[0], [1]]", std::string(100'000, '['), "2: error: values nest past the limit of 64"},
      {sample_json, "[]", "1: error: the file must be an object, not an array"},
      {sample_json, "", "1: error: this is not JSON: unexpected end of input"}};
  for (const auto& fault : faults)
    CHECK(error_of<UsageError>([&] { read_json(replaced(sample_json, fault[0], fault[1])); }) ==
          Containing("x.json:" + fault[2]));
}

}  // namespace
}  // namespace tutti::test
