// Against files from other tools, in the folder that TUTTI_CONFORMANCE_DATA names.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/traffic.h>
#include <tutti/compiler/verify/reshard/view.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/conformance/data.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/catalog.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

Json read_json(const std::string& name) { return Json::parse(read_file(path_of(name), 1 << 30)); }

TEST_CASE("the built-in machines have the links of the published ones") {
  if (skipped()) return;
  for (const auto& [family, nodes] : std::vector<std::pair<std::string, int>>{{"ndv2", 1},
                                                                              {"ndv2", 2},
                                                                              {"ndv4", 1},
                                                                              {"ndv4", 2},
                                                                              {"ndv4", 4},
                                                                              {"ndv5", 2},
                                                                              {"mi300x", 1}}) {
    const Topology ours = find_topology(family, {.nodes = nodes});
    INFO(ours.name());
    const Topology published = find_topology(path_of("topologies/" + ours.name() + ".json"));
    CHECK(ours.nodes() == published.nodes());
    CHECK(ours.desc().switches == published.desc().switches);
    std::vector<Link> links = ours.links();
    for (Link& link : links) link.kind.reset();  // the files name none
    CHECK(links == published.links());
  }
}

TEST_CASE("topologies get the published bounds") {
  if (skipped()) return;
  const Json answers = read_json("bounds.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Topology topology = find_topology(path_of("topologies/" + item.key() + ".json"));
    for (const auto& [key, bound] : {std::pair{"allgather_algbw", allgather_bound(topology)},
                                     {"broadcast_algbw", broadcast_bound(topology)}})
      CHECK(bound.value_or(Bound()).algbw == doctest::Approx(item.value().at(key).get<double>()));
  }
}

Layout layout_in(const Json& sample, const char* placements) {
  return Layout::parse(sample.at("shape").dump(), sample.at("mesh").dump(),
                       sample.at(placements).get<std::string>());
}

TEST_CASE("ranks hold the elements that PyTorch gives them") {
  if (skipped()) return;
  for (const Json& sample : read_json("layouts.json")) {
    const Layout layout = layout_in(sample, "placements");
    INFO(to_string(layout));
    for (const int rank : layout.mesh().ranks()) {
      const View view(layout, rank);
      std::vector<std::int64_t> elements(layout.local_elements(rank));
      for (int local = 0; local < length(elements); ++local) elements[local] = view[local];
      CHECK(sample.at("locals").at(std::to_string(rank)) ==
            Json{{"shape", layout.local_shape(rank)}, {"elements", elements}});
    }
  }
}

TEST_CASE("reshards receive the minimum, and where none is known no more than DTensor") {
  if (skipped()) return;
  for (const Json& sample : read_json("traffic.json")) {
    const Reshard reshard(layout_in(sample, "from"), layout_in(sample, "to"));
    INFO(to_string(reshard));
    const std::int64_t received = count_traffic(resharded(reshard)).received;
    CHECK(received <= sample.at("dtensor_recv_elements").get<std::int64_t>());
    if (const Json& least = sample.at("minimum_recv_elements"); !least.is_null())
      CHECK(received == least.get<std::int64_t>());
  }
}

TEST_CASE("pastes of nvidia-smi get the expected readings") {
  if (skipped()) return;
  const Json answers = read_json("nvidia-smi/expected.json");
  for (const auto& item : answers.items()) {
    INFO(item.key());
    const Topology topology = find_topology(path_of("nvidia-smi/" + item.key()));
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
                         {}, {.in_place = in_place}) == "");
  }
}

}  // namespace
}  // namespace tutti::test
