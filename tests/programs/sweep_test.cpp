// Every program of the library, on every shape of machine.
#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/programs/registry.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti::test {
namespace {

bool takes(const ProgramEntry& program, std::string_view parameter) {
  return std::ranges::count(program.parameters, parameter, &Parameter::name) > 0;
}

/// Both placements, with the first, a middle and the last rank as the root.
std::vector<std::vector<std::string>> every_setting(const ProgramEntry& program, int ranks) {
  std::vector<std::vector<std::string>> all;
  for (const bool in_place : {false, true})
    for (const int root : {0, ranks / 2, ranks - 1}) {
      std::vector<std::string> settings;
      if (takes(program, "in_place")) settings.push_back(fmt::format("in_place={}", in_place));
      if (takes(program, "root")) settings.push_back(fmt::format("root={}", root));
      if (std::ranges::count(all, settings) == 0) all.push_back(settings);
    }
  return all;
}

void require_right(const ProgramEntry& entry, const Topology& topology,
                   const CompileOptions& options) {
  for (const std::vector<std::string>& settings : every_setting(entry, topology.ranks())) {
    INFO(fmt::format("{} {} on {}, {} instances, for {}", entry.name, fmt::join(settings, " "),
                     topology.name(), options.instances.value_or(1),
                     name(options.target.value_or(Target::tutti))));
    const VerifiedSchedule verified = compile(entry.record(topology, settings), topology, options);
    for (const Finding& warning : verified.verdict().warnings) {
      CHECK(warning.kind != FindingKind::reduction_order);
      CHECK(warning.kind != FindingKind::overwrites_input);
    }
    CHECK(run_seeded(verified, {{DataType::f32, Op::sum, 101}, {DataType::i64, Op::avg, 3}}) == "");
  }
}

TEST_CASE("the library has its 24 programs, each with the usual parameters") {
  CHECK(all_programs().size() == 24);
  for (const ProgramEntry& entry : all_programs()) {
    INFO(entry.name);
    const Program program = entry.record(full(8));
    const CollectiveKind kind = program.collective().kind();
    CHECK(entry.name.starts_with(program.collective().name()));
    CHECK(takes(entry, "root") == has_root(kind));
    CHECK(takes(entry, "in_place") == (entry.name != "allreduce_ndv2"));
    CHECK(program.collective().in_place() ==
          (kind == CollectiveKind::allreduce || kind == CollectiveKind::broadcast));
  }
}

TEST_CASE("every program is right for any ranks, nodes, root, placement and instances") {
  for (const auto& [ranks, nodes, instances] : {std::tuple{1, 1, 1},
                                                {1, 1, 2},
                                                {2, 1, 1},
                                                {3, 1, 3},
                                                {5, 1, 2},
                                                {6, 1, 1},
                                                {7, 1, 1},
                                                {8, 1, 2},
                                                {13, 1, 1},
                                                {1, 3, 1},
                                                {2, 2, 3},
                                                {3, 2, 1},
                                                {2, 5, 2},
                                                {4, 3, 1}})
    for (const ProgramEntry& entry : all_programs())
      if (entry.name != "allreduce_ndv2" || ranks * nodes == 8)
        require_right(entry, find_topology(fmt::format("full:{}", ranks), {.nodes = nodes}),
                      {.instances = instances});
}

TEST_CASE("every program verifies on every number of ranks up to 40") {
  for (int ranks = 1; ranks <= trials(40); ++ranks)
    for (const ProgramEntry& entry : all_programs()) {
      INFO(fmt::format("{} on {}", entry.name, ranks));
      if (entry.name != "allreduce_ndv2")
        CHECK(compile(entry.record(full(ranks)), full(ranks)).verdict().ok());
    }
}

TEST_CASE("every program is right on nodes that are uneven and out of order") {
  TopologyDesc plan = find_topology("switch:9").desc();
  plan.nodes = {{4, 5, 0, 8}, {7, 6}, {1, 2, 3}};
  for (const ProgramEntry& entry : all_programs())
    if (entry.name != "allreduce_ndv2") require_right(entry, Topology(plan), {});
}

TEST_CASE("on 8 ranks, every program fits each runtime that has its collective") {
  for (const ProgramEntry& entry : all_programs())
    for (const Target target : runtimes)
      if (!rules_of(target).spelling(entry.record(full(8)).collective().kind()).empty()) {
        require_right(entry, full(8), {.target = target});
        require_right(entry, find_topology("full:4", {.nodes = 2}), {.target = target});
      }
}

TEST_CASE("on a sparse machine, rings, chains and trees work, and the rest name a missing link") {
  constexpr std::array<std::string_view, 7> follow_links{"allgather_ring",
                                                         "allreduce_ring",
                                                         "broadcast_chain",
                                                         "broadcast_tree",
                                                         "reduce_tree",
                                                         "reducescatter_ring",
                                                         "broadcast_scatter_allgather"};
  const Topology topology = find_topology("ndv2", {.nodes = 2});
  for (const ProgramEntry& entry : all_programs()) {
    if (std::ranges::count(follow_links, entry.name) > 0) {
      require_right(entry, topology, {});
      require_right(entry, find_topology("ndv2"), {});
    } else if (entry.name != "allreduce_ndv2") {
      const std::string error =
          error_of<ProgramError>([&] { compile(entry.record(topology), topology); });
      CHECK(error == Containing("programs/" + entry.name + ".cpp:"));
      CHECK(error == Containing("error: ndv2_x2 has no link from rank "));
      CHECK(error == Containing("help: relay it, by way of rank "));
    }
  }
}

}  // namespace
}  // namespace tutti::test
