// Tests synthesis, tuning and the simulator on the topologies and schedules of the conformance
// data.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/synthesis/synthesize.h>
#include <tutti/compiler/synthesis/tune.h>
#include <tutti/programs/tuning_programs.h>
#include <tutti/tests/conformance/data.h>
#include <tutti/tests/support/link_loads.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/topologies/catalog.h>

#include <filesystem>

namespace tutti::test {
namespace {

std::vector<std::string> files_in(const std::string& folder, std::string_view extension) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(conformance_path(folder)))
    if (entry.path().extension() == extension) paths.push_back(entry.path());
  REQUIRE(!paths.empty());
  return paths;
}

/// Returns the fraction of the bandwidth bound that the best synthesized schedule reaches.
double synthesized_bound_fraction(const std::string& path, CollectiveKind kind) {
  const Topology topology = find_topology(path);
  return fraction_of_bound(Synthesizer(topology, {.kind = kind}).best_for().verified, topology);
}

TEST_CASE("synthesized allgathers and broadcasts reach the bound on every topology") {
  if (skip_without_data()) return;
  for (const std::string& path : files_in("topologies", ".json"))
    for (const CollectiveKind kind : {CollectiveKind::allgather, CollectiveKind::broadcast}) {
      INFO(path, " ", name(kind));
      CHECK(synthesized_bound_fraction(path, kind) == doctest::Approx(1).epsilon(1e-9));
    }
}

TEST_CASE("a synthesized alltoall reaches the bound on the small torus") {
  if (skip_without_data()) return;
  CHECK(synthesized_bound_fraction(conformance_path("topologies/torus_4x4.json"),
                                   CollectiveKind::alltoall) == doctest::Approx(1));
}

TEST_CASE("with a failed link, the tuned schedules are clearly faster than a ring") {
  if (skip_without_data()) return;
  const std::string path = conformance_path("topologies/ndv2_failed_link.json");
  const Topology topology = find_topology(path);
  const Goal goal{.kind = CollectiveKind::allgather};
  const Tuning tuning = tune(topology, goal, built_in_tuning_programs(goal));
  REQUIRE(!tuning.rows.empty());
  for (const int instances : {1, 8, 32})
    for (const Protocol protocol : {Protocol::simple, Protocol::ll, Protocol::ll128}) {
      const Simulator ring(
          built_in("allgather_ring", path, {}, {.instances = instances, .protocol = protocol}),
          topology);
      for (const Tuning::Row& row : tuning.rows) {
        INFO(row.bytes);
        const double time = tuning.ranges[row.range].candidate.simulator.time(row.bytes);
        CHECK(ring.time(row.bytes) / time >= (row.bytes < 4 << 20 ? 1.2 : 2.5));
      }
    }
}

TEST_CASE("other tools' valid schedules finish in the simulator, and stay below the bound") {
  if (skip_without_data()) return;
  int simulated = 0;
  for (const std::string& path : files_in("schedules", ".xml")) {
    INFO(path);
    const Schedule schedule = read_xml(path);
    const Verdict verdict = verify(schedule);
    if (!verdict.ok() || !verdict.computes) continue;
    const Topology topology = full(schedule.ranks);
    const std::optional<Bound> bound =
        find_bound(topology, verdict.computes->kind(), verdict.computes->config().root);
    const Prediction prediction =
        Simulator(VerifiedSchedule(schedule), topology, {.block_bandwidth = 1e4}).predict(1 << 24);
    CHECK(!prediction.hangs);
    CHECK(algbw(1 << 24, prediction.time) < bound.value_or(Bound()).algbw);
    ++simulated;
  }
  CHECK(simulated >= 20);
}

}  // namespace
}  // namespace tutti::test
