// Tests tutti against files from other tools, in the folder that the CMake option
// TUTTI_CONFORMANCE_DATA names.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/traffic.h>
#include <tutti/compiler/verify/reshard/subtensor_view.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/conformance/data.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/catalog.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

/// Reads a JSON list or object of test cases, and fails the test if it is empty.
Json read_cases(const std::string& name) {
  Json cases = Json::parse(read_file(conformance_path(name), 1 << 30));
  REQUIRE(!cases.empty());
  return cases;
}

TEST_CASE("the built-in topologies have the same links as the published ones") {
  if (skip_without_data()) return;
  for (const auto& [family, nodes] : std::vector<std::pair<std::string, int>>{{"ndv2", 1},
                                                                              {"ndv2", 2},
                                                                              {"ndv4", 1},
                                                                              {"ndv4", 2},
                                                                              {"ndv4", 4},
                                                                              {"ndv5", 2},
                                                                              {"mi300x", 1}}) {
    const Topology built_in_topology = find_topology(family, {.nodes = nodes});
    INFO(built_in_topology.name());
    const Topology published =
        find_topology(conformance_path("topologies/" + built_in_topology.name() + ".json"));
    CHECK(built_in_topology.nodes() == published.nodes());
    CHECK(built_in_topology.desc().switches == published.desc().switches);
    std::vector<Link> links = built_in_topology.links();
    for (Link& link : links) link.kind.reset();  // The published files have no link kinds.
    CHECK(links == published.links());
  }
}

TEST_CASE("bandwidth bounds match the published values") {
  if (skip_without_data()) return;
  const Json answers = read_cases("bounds.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Topology topology = find_topology(conformance_path("topologies/" + item.key() + ".json"));
    for (const auto& [key, bound] : {std::pair{"allgather_algbw", allgather_bound(topology)},
                                     {"broadcast_algbw", broadcast_bound(topology)}})
      CHECK(bound.value_or(Bound()).algbw == doctest::Approx(item.value().at(key).get<double>()));
  }
}

Layout parse_sample_layout(const Json& sample, const char* placements) {
  return Layout::parse(sample.at("shape").dump(), sample.at("mesh").dump(),
                       sample.at(placements).get<std::string>());
}

TEST_CASE("ranks hold the elements that PyTorch gives them") {
  if (skip_without_data()) return;
  for (const Json& sample : read_cases("layouts.json")) {
    const Layout layout = parse_sample_layout(sample, "placements");
    INFO(to_string(layout));
    for (const int rank : layout.mesh().ranks()) {
      const SubtensorView view(layout, rank);
      std::vector<std::int64_t> elements(layout.local_elements(rank));
      for (int local = 0; local < length(elements); ++local) elements[local] = view[local];
      CHECK(sample.at("locals").at(std::to_string(rank)) ==
            Json{{"shape", layout.local_shape(rank)}, {"elements", elements}});
    }
  }
}

TEST_CASE("reshards receive no more than DTensor does, and exactly the minimum where it is known") {
  if (skip_without_data()) return;
  int known_minimums = 0;
  for (const Json& sample : read_cases("traffic.json")) {
    const Reshard reshard(parse_sample_layout(sample, "from"), parse_sample_layout(sample, "to"));
    INFO(to_string(reshard));
    const std::int64_t received = count_traffic(compile_reshard(reshard)).received;
    CHECK(received <= sample.at("dtensor_recv_elements").get<std::int64_t>());
    if (const Json& minimum = sample.at("minimum_recv_elements"); !minimum.is_null()) {
      CHECK(received == minimum.get<std::int64_t>());
      ++known_minimums;
    }
  }
  CHECK(known_minimums > 0);
}

TEST_CASE("nvidia-smi output parses to the expected topologies") {
  if (skip_without_data()) return;
  const Json answers = read_cases("nvidia-smi/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Topology topology = find_topology(conformance_path("nvidia-smi/" + item.key()));
    const bool switched = topology.desc().switches == std::vector<std::string>{"nvswitch0"};
    CHECK(switched == item.value().at("switched").get<bool>());
    REQUIRE(topology.ranks() == item.value().at("ranks").get<int>());
    for (int a = 0; a < topology.ranks(); ++a)
      for (int b = 0; b < topology.ranks(); ++b) {
        const auto link = topology.link(a, switched && a != b ? topology.ranks() : b);
        CHECK(link.value_or(Link()).bandwidth ==
              25 * item.value().at("nvlinks").at(a).at(b).get<int>());
      }
  }
}

TEST_CASE("other tools' schedules get the expected verdicts") {
  if (skip_without_data()) return;
  const Json answers = read_cases("schedules/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Json& expected = item.value();
    const Verdict verdict = verify(read_xml(conformance_path("schedules/" + item.key())));
    REQUIRE(verdict.ok() == expected.at("ok").get<bool>());
    Json loads_in = Json::array();
    for (const Target target : verdict.loads_in()) loads_in.push_back(name(target));
    if (verdict.ok())
      CHECK(loads_in.dump() == expected.at("loads_in").dump());
    else
      CHECK(expected.at("kinds").dump() == Containing(std::string(name(verdict.errors[0].kind))));
  }
}

TEST_CASE("other tools' valid schedules compute correct results") {
  if (skip_without_data()) return;
  int runs = 0;
  const Json answers = read_cases("schedules/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    if (!item.value().at("ok").get<bool>()) continue;
    const VerifiedSchedule schedule =
        VerifiedSchedule::load(conformance_path("schedules/" + item.key()));
    for (const bool in_place : {false, true}) {
      if (!schedule.schedule().allows(in_place)) continue;
      CHECK(run_seeded(schedule, {{DataType::f32, Op::sum, 5}, {DataType::i64, Op::avg, 100'003}},
                       {}, {.in_place = in_place}) == "");
      ++runs;
    }
  }
  CHECK(runs > 0);
}

}  // namespace
}  // namespace tutti::test
