// Against files from other tools, in the folder that TUTTI_CONFORMANCE_DATA names.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/topology.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

std::string path_of(const std::string& name) { return TUTTI_CONFORMANCE_DATA "/" + name; }

Json read_json(const std::string& name) { return Json::parse(read_file(path_of(name), 1 << 30)); }

bool skipped() {
  if (path_of("") != "/") return false;
  MESSAGE("SKIPPED: TUTTI_CONFORMANCE_DATA is not set");
  return true;
}

TEST_CASE("ndv2 has the links of the published machine") {
  if (skipped()) return;
  const Json file = read_json("topologies/ndv2.json");
  std::vector<Link> links;
  for (const Json& link : file.at("links")) {
    links.push_back({link.at("from"), link.at("to"), link.at("bandwidth"), link.at("latency")});
    if (link.value("duplex", false))
      links.push_back({link.at("to"), link.at("from"), link.at("bandwidth"), link.at("latency")});
  }
  const Topology published("ndv2", file.at("ranks"), links);
  for (int from = 0; from < 8; ++from)
    for (int to = 0; to < 8; ++to) CHECK(ndv2().link(from, to) == published.link(from, to));
}

TEST_CASE("other tools' schedules get the expected verdicts") {
  if (skipped()) return;
  const Json answers = read_json("schedules/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Json& expected = item.value();
    const Verdict verdict = verify(read_xml(path_of("schedules/" + item.key())));
    REQUIRE(verdict.ok() == expected.at("ok").get<bool>());
    Json loads_in = Json::array();
    for (const Target target : verdict.loads_in()) loads_in.push_back(name(target));
    if (verdict.ok())
      CHECK(loads_in.dump() == expected.at("loads_in").dump());
    else
      CHECK(expected.at("kinds").dump() == Containing(std::string(name(verdict.errors[0].kind))));
  }
}

TEST_CASE("other tools' right schedules give the right numbers") {
  if (skipped()) return;
  const Json answers = read_json("schedules/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    if (!item.value().at("ok").get<bool>()) continue;
    const VerifiedSchedule schedule = VerifiedSchedule::load(path_of("schedules/" + item.key()));
    for (const bool in_place : {false, true})
      if (schedule.schedule().allows(in_place))
        CHECK(run_seeded(schedule, {{DataType::f32, Op::sum, 5}, {DataType::i64, Op::avg, 100'003}},
                         plain_cpu, {.in_place = in_place}) == "");
  }
}

}  // namespace
}  // namespace tutti::test
