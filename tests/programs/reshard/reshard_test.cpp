// Tests the reshard planner: its traffic and scratch, its limits, and the target layouts that it
// infers.
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/traffic.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/topologies/catalog.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

Reshard reshard_between(std::string_view from, std::string_view to) {
  return {layout_of(from), Slice(layout_of(from).shape()), layout_of(to)};
}

Traffic traffic_of(std::string_view from, std::string_view to, const std::string& topology = "") {
  return count_traffic(compile_reshard(reshard_between(from, to), topology));
}

std::int64_t count_boxes(const VerifiedSchedule& schedule) {
  std::int64_t boxes = 0;
  for (const BoxTable::Rank& rank : schedule.schedule().boxes()->ranks)
    boxes += std::ssize(rank.outputs);
  return boxes;
}

/// Returns the number of elements that at least one of `ranks` needs and none of them holds.
std::int64_t count_missing(const std::vector<int>& ranks, const RandomReshard& sample) {
  std::set<std::int64_t> missing;
  for (const int rank : ranks)
    for (const std::int64_t flat_index : reference_local_indices(sample.reshard.to(), rank))
      missing.insert(sample.source_indices[flat_index]);
  for (const int rank : ranks)
    for (const std::int64_t number : reference_local_indices(sample.reshard.from(), rank))
      missing.erase(number);
  return std::ssize(missing);
}

/// Returns the elements that each rank receives, counting only the messages for which
/// `is_counted(sender, receiver)` is true.
template <class Predicate>
std::vector<std::int64_t> received_by_rank(const VerifiedSchedule& schedule, Predicate is_counted) {
  const StepGraph& step_graph = schedule.step_graph();
  std::vector<std::int64_t> elements(step_graph.gpus.size());
  for (int node = 0; node < length(step_graph.nodes); ++node)
    if (const int sender = step_graph.nodes[node].sender; sender != none)
      if (const int rank = step_graph.block_of(node).rank;
          is_counted(step_graph.block_of(sender).rank, rank))
        elements[rank] += schedule.step_elements()[node];
  return elements;
}

void check_minimal_traffic(const RandomReshard& sample, const Topology& topology, bool relays) {
  const VerifiedSchedule schedule = compile(reshard_program(sample.reshard, topology), topology);
  const std::int64_t scratch = count_traffic(schedule).max_scratch;
  CHECK(scratch <= std::max(sample.reshard.from().max_local_elements(),
                            sample.reshard.to().max_local_elements()));
  if (sample.reshard.op()) return;

  const auto crossed = received_by_rank(
      schedule, [&](int from, int to) { return topology.node_of(from) != topology.node_of(to); });
  for (const std::vector<int>& node : topology.nodes()) {
    std::int64_t entered = 0;
    for (const int rank : node) entered += crossed[rank];
    CHECK(entered == count_missing(node, sample));
  }
  if (relays) return;
  CHECK(scratch == 0);
  const auto all = received_by_rank(schedule, [](int, int) { return true; });
  for (int rank = 0; rank < topology.ranks(); ++rank)
    CHECK(all[rank] == count_missing({rank}, sample));
}

TEST_CASE("a rank receives what it lacks, an element enters a node once, and scratch is bounded") {
  const std::array direct{full(12), find_topology("full:4", {.nodes = 3})};
  const std::array sparse{find_topology("line:12"), find_topology("ndv2", {.nodes = 2}),
                          find_topology("ring:6", {.nodes = 2}), find_topology("star:12")};
  int without_partial = 0;  // only these samples have their traffic checked
  for (int trial = 0; trial < trials(400); ++trial) {
    Random random(trial);
    const RandomReshard sample = random_reshard(random, 12);
    INFO(trial, ": ", to_string(sample.reshard));
    check_minimal_traffic(sample, direct[trial % 2], /*relays=*/false);
    check_minimal_traffic(sample, sparse[trial % 4], /*relays=*/true);
    if (!sample.reshard.op()) ++without_partial;
  }
  CHECK(without_partial > 0);
}

TEST_CASE("replicas share the sending evenly") {
  CHECK(traffic_of("1200|4|R", "1200|[4]|R").max_sent == 300);
  CHECK(traffic_of("40x30|2|R", "40x30|[2,3,4]|R").max_sent == 1800);
  CHECK(traffic_of("7x11|3|R", "7x11|[3,4]|S(1)").max_sent == 26);
  CHECK(traffic_of("64x64|2x4|R,S(0)", "64x64|[8,9,10]|S(1)").max_sent == 64 * 64 / 8);
}

TEST_CASE("the ranks of a node share the traffic to other nodes evenly") {
  const Topology topology = find_topology("full:4", {.nodes = 2});
  const auto max_sent = [&](std::string_view from, std::string_view to) {
    return count_traffic(compile(reshard_program(reshard_between(from, to), topology), topology))
        .max_sent;
  };
  CHECK(max_sent("1024|4|R", "1024|[4,5,6,7]|R") == 3 * 256);
  CHECK(max_sent("1024|8|P", "1024|8|R") == 14 * 128);
}

TEST_CASE("relaying prefers ranks that need the data, and takes the shortest path") {
  const Traffic ring = traffic_of("64|8|S(0)", "64|8|R", "ring:8");
  CHECK(ring.received == 7 * 64);
  CHECK(ring.max_scratch == 0);
  CHECK(traffic_of("64|[0]|R", "64|[3]|R", "line:4").received == 3 * 64);
  CHECK(traffic_of("64|[0]|R", "64|[5]|R", "ring:7").received == 2 * 64);  // via rank 6
  CHECK(traffic_of("64|[0,4]|R", "64|[3]|R", "line:5").received == 64);
}

TEST_CASE("each element of a Partial tensor is reduced once") {
  CHECK(traffic_of("5x3|4|P", "5x3|4|S(0)").received == 3 * 15);
  CHECK(traffic_of("5x3|4|P", "5x3|4|R").received == 6 * 15);
  CHECK(traffic_of("8x8|2x2|P,P", "8x8|2x2|R,R").max_sent == 6 * 64 / 4);
  CHECK(traffic_of("64|4|P", "64|[4,5]|R").received == 5 * 64);
  CHECK(traffic_of("64|4|P", "64|[4,5]|R").max_scratch == 0);
}

TEST_CASE("a reshard to a Partial target keeps values in place where it can") {
  CHECK(traffic_of("8x8|4|P", "8x8|4|P").received == 0);
  CHECK(traffic_of("8x8|4|S(1)", "8x8|4|P(min)").received == 0);
  CHECK(traffic_of("8x8|4|R", "8x8|4|P(avg)").received == 0);
  CHECK(traffic_of("8x8|2x2|P,S(0)", "8x8|2x2|P,S(1)").received == 64);
}

TEST_CASE("a reshard that equals a standard collective is labeled so, and fits MSCCL targets") {
  const auto kind_of = [](std::string_view from, std::string_view to) {
    return compile_reshard(reshard_between(from, to)).schedule().kind;
  };
  CHECK(kind_of("8x3|4|S(0)", "8x3|4|R") == CollectiveKind::allgather);
  CHECK(kind_of("6x2|4|P", "6x2|4|R") == CollectiveKind::allreduce);
  CHECK(kind_of("8x3|2x2|P,P", "8x3|2x2|S(0),S(0)") == CollectiveKind::reducescatter);
  CHECK(kind_of("32|4|SS(0,4)", "32|4|S(0)") == CollectiveKind::alltoall);
  CHECK(kind_of("7x3|4|S(0)", "7x3|4|R") == CollectiveKind::custom);
  CHECK(kind_of("8x4|4|S(1)", "8x4|4|R") == CollectiveKind::custom);
  CHECK(kind_of("8|[3,2,1,0]|S(0)", "8|4|R") == CollectiveKind::custom);

  for (const Target target : {Target::msccl, Target::azure, Target::rccl}) {
    for (const auto& [from, to] : {std::pair{"S(0)", "R"}, {"P", "R"}, {"P", "S(0)"}}) {
      const Reshard reshard(Layout::parse("64x4", "8", from), Layout::parse("64x4", "8", to));
      const Schedule schedule = parse_xml(
          to_xml(compile_reshard(reshard, "ndv2", {.instances = 2, .target = target}).schedule()),
          "x.xml");
      CHECK(verify(schedule, {.target = target}).ok());
      CHECK(schedule.boxes()->reshard == reshard);
    }
    CHECK(error_of<ProgramError>([&] {
            compile_reshard(reshard_between("4x4|2|S(0)", "4x4|2|S(1)"), "", {.target = target});
          }) == Containing("only if it is a standard collective"));
  }
  CHECK(compile_reshard(reshard_between("4x4|2|S(0)", "4x4|2|S(1)")).verdict().loads_in().empty());
}

TEST_CASE("planning cost depends on the number of overlaps, and not of elements") {
  const auto boxes = [](std::string_view from, const ReshardChanges& changes) {
    return count_boxes(compile_reshard(make_reshard(layout_of(from), changes)));
  };
  CHECK(boxes("1048576x1048576|32x32|S(0),S(1)", {parse_placements("S(1),S(0)")}) == 1024);
  CHECK(boxes("1048576x1048576|4096|R", {parse_placements("S(1)")}) == 4096);
  CHECK(boxes("1048576x1048576|2x2|S(0),S(1)", {.slice = "::2,::-4"}) == 4);
  CHECK(boxes("1048576x1048576|8|S(1)", {.reshape = Sizes{-1}}) == 64);
  CHECK(boxes("1048576x1536|4|S(1)",
              {.placements = parse_placements("S(1)"), .reshape = Sizes{-1, 1024}}) <= 20);
  CHECK(count_boxes(compile_reshard(reshard_between("65536|256|R", "65536|512|R"))) <= 16 * 512);
  CHECK(error_of<UsageError>([] {
          compile_reshard(reshard_between("1000003x999983|4|S(1)", "999983x1000003|4|S(1)"));
        }) == Containing("more than the limit of 1048576 overlaps"));
  CHECK(error_of<UsageError>([] {
          compile_reshard(reshard_between("16384|16384|P", "16384|16384|R"));
        }) == Containing("more than the limit of 4194304 boxes"));
  CHECK(error_of<UsageError>([] {
          compile_reshard(reshard_between("8192|8192|S(0)", "8192|[0]|R"));
        }) == Containing("more than the limit of 2048 boxes in one buffer"));
}

TEST_CASE("without target placements, sharded mesh dimensions stay sharded") {
  const auto result = [](std::string_view from, const ReshardChanges& changes) {
    return to_string(make_reshard(layout_of(from), changes).to());
  };
  CHECK(result("8|4|S(0)", {.slice = ":4"}) == "4 on mesh 4 as S(0)");
  CHECK(result("3x8x8|2x2|S(2),P", {.slice = "1,None,None"}) ==
        "1x1x8x8 on mesh 2x2 as S(3),P(sum)");
  CHECK(result("4x8|4|S(0)", {.slice = "2"}) == "8 on mesh 4 as S(0)");
  CHECK(result("4|4|S(0)", {.slice = "2"}) == "[] on mesh 4 as R");
  CHECK(result("10x4|2|S(0:3,7)", {.slice = ":,:2"}) == "10x2 on mesh 2 as S(0:3,7)");
  CHECK(result("10x4|2|S(0:3,7)", {.slice = ":8"}) == "8x4 on mesh 2 as S(0)");
  CHECK(result("6x2|4|S(0)", {.reshape = Sizes{12}}) == "12 on mesh 4 as S(0)");
  CHECK(result("2x16x64|2x4|S(0),S(2)", {.reshape = Sizes{0, 0, 8, -1}}) ==
        "2x16x8x8 on mesh 2x4 as S(0),S(2)");
  CHECK(result("16x16|2x2|SS(0,2),S(0)", {.reshape = Sizes{16, 4, 4}}) ==
        "16x4x4 on mesh 2x2 as SS(0,2),S(0)");
  CHECK(result("10x4|4|S(0:1,2,3,4)", {.reshape = Sizes{20, 2}}) ==
        "20x2 on mesh 4 as S(0:2,4,6,8)");
  CHECK(result("10x4|4|S(0:1,2,3,4)", {.reshape = Sizes{5, 8}}) == "5x8 on mesh 4 as S(1)");
  CHECK(result("10|4|S(0:1,2,3,4)", {.mesh = Mesh({2})}) == "10 on mesh 2 as S(0)");
  CHECK(result("4x8x6|2|S(1)", {.reshape = Sizes{32, 6}}) == "32x6 on mesh 2 as SS(0,4)");
  CHECK(result("8|4|S(0)", {.reshape = Sizes{1, 8}}) == "1x8 on mesh 4 as S(1)");
  CHECK(result("8|4|S(0)", {.mesh = Mesh({2}, {4, 5})}) == "8 on mesh [4,5] as S(0)");
  CHECK(error_of<UsageError>([&] { result("8|4|S(0)", {.mesh = Mesh({2, 2})}); }) ==
        Containing("the new mesh has 2 dimensions"));
}

TEST_CASE("an inferred target leaves no rank empty, if any candidate can") {
  for (int rows = 2; rows <= 24; ++rows)
    for (const int columns : {6, 12}) {
      const Layout from({rows, 12}, Mesh({3}), {Shard{1}});
      const Layout to = make_reshard(from, {.reshape = Sizes{-1, columns / 2}}).to();
      for (int rank = 0; rank < 3; ++rank)
        CHECK_MESSAGE(to.local_elements(rank) > 0, to_string(to));
    }
}

}  // namespace
}  // namespace tutti::test
