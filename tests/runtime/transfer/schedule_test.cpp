// Tests the planning of transfers: their traffic, their errors and their limits.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transfer/tables.h>
#include <tutti/tests/support/random_transfer.h>

#include <set>

namespace tutti::test {
namespace {

TensorDesc tensor_desc(const std::string& name, const char* shape, const char* mesh,
                       const char* placements, DataType type = DataType::f32,
                       const std::optional<TensorExpr>& value = {}) {
  return {name, Layout::parse(shape, mesh, placements), type, value};
}

std::string schedule_error(const std::vector<TensorDesc>& sources,
                           const std::vector<TensorDesc>& targets,
                           const TransferOptions& options = {}) {
  return error_of<UsageError>([&] { TransferSchedule(sources, targets, options); });
}

/// Returns the bytes of the distinct source elements that some of `ranks` need and none holds.
std::int64_t lacking_bytes(const RandomTransfer& transfer, const std::vector<int>& ranks) {
  std::set<SourceElement> held;
  std::set<std::pair<SourceElement, DataType>> needed;
  for (const int rank : ranks) {
    for (int source = 0; source < length(transfer.sources); ++source)
      for (const std::int64_t index :
           reference_local_indices(transfer.sources[source].layout, rank))
        held.insert({source, index});
    for (int target = 0; target < length(transfer.targets); ++target)
      for (const std::int64_t index :
           reference_local_indices(transfer.targets[target].layout, rank))
        needed.emplace(transfer.origins[target][index], transfer.targets[target].type);
  }
  std::int64_t bytes = 0;
  for (const auto& [element, type] : needed)
    if (element.source >= 0 && !held.contains(element))
      bytes += std::min(size_of(type), size_of(transfer.sources[element.source].type));
  return bytes;
}

TEST_CASE("an element reaches a rank once, and a node once, in the narrower of its types") {
  for (int seed = 0; seed < trials(80); ++seed) {
    INFO(seed);
    Random random(seed);
    const RandomTransfer transfer = random_transfer(random, {.ranks = 8, .has_steps = false});
    const TransferSchedule schedule(transfer.sources, transfer.targets, transfer.options);
    for (const std::vector<int>& node :
         transfer.options.topology.value().nodes()) {  // NOLINT(*-optional-access)
      std::int64_t inter_node_bytes = 0;
      for (const int rank : node) {
        CHECK(schedule.traffic()[rank].received_bytes == lacking_bytes(transfer, {rank}));
        inter_node_bytes += schedule.traffic()[rank].received_inter_node_bytes;
      }
      CHECK(inter_node_bytes == lacking_bytes(transfer, node));
    }
  }
}

TEST_CASE("replicas share the sending, and the ranks of a node share the receiving") {
  const std::vector sources{tensor_desc("w", "600", "3", "R")};
  const std::vector targets{tensor_desc("w", "600", "[3,4,5,6]", "R", DataType::bf16)};
  const std::vector one_node = TransferSchedule(sources, targets).traffic();
  const std::vector three_nodes =
      TransferSchedule(sources, targets, {topology_with_nodes({0, 0, 0, 1, 1, 2, 2})}).traffic();
  for (int rank = 0; rank < 7; ++rank) {
    CHECK(one_node[rank] == (rank < 3 ? TransferTraffic{1600} : TransferTraffic{0, 1200}));
    CHECK(three_nodes[rank] == (rank < 3 ? TransferTraffic{800} : TransferTraffic{600, 1200, 600}));
  }
}

TEST_CASE("the tables of a model do not grow with its layers or its replicas") {
  std::vector<TensorDesc> sources;
  std::vector<TensorDesc> targets;
  for (int layer = 0; layer < 20; ++layer) {
    sources.push_back(tensor_desc(std::to_string(layer), "4096x4096", "16", "S(0)"));
    targets.push_back(tensor_desc(std::to_string(layer), "4096x4096", "8x4", "R,S(1)"));
  }
  const TransferSchedule schedule(sources, targets);
  REQUIRE(schedule.tables().patterns.size() == 1);
  CHECK(schedule.tables().patterns[0].cells.size() == 16 * 4);
}

TEST_CASE("one error lists every name, shape and type that does not match") {
  TensorDesc scales = tensor_desc("scales", "4", "2", "R", DataType::u8);
  const TensorDesc plain_bytes = scales;
  scales.opaque_type = "e8m0";
  const TensorExpr fused = TensorExpr::cat({TensorExpr("q"), TensorExpr("k")});
  CHECK(schedule_error(
            {tensor_desc("embed.weight", "8x4", "2", "S(0)"), tensor_desc("q", "8x4", "2", "S(0)"),
             tensor_desc("k", "2x5", "2", "P"), tensor_desc("steps", "[]", "2", "R", DataType::i64),
             scales, tensor_desc("\x1b[2J", "1", "1", "R")},
            {tensor_desc("embed.weights", "8x4", "2", "R"), tensor_desc("q", "4x8", "2", "R"),
             tensor_desc("qk", "10x4", "2", "R", DataType::f32, fused),
             tensor_desc("steps", "[]", "2", "R"), plain_bytes, tensor_desc("q", "8x4", "3", "R")},
            {topology_with_nodes({0, 0})}) ==
        R"(error: the transfer has 10 problems, and nothing was written
note: source 'k' has a Partial placement, but a transfer does not reduce
note: target 'q' has shape 4x8, but its source has shape 8x4
note: target 'qk' has an invalid expression: cat: the shapes 8x4 and 2x5 differ outside dimension 0
note: target 'steps' is f32, but source 'steps' is i64, and there is no cast between them
note: target 'scales' is u8, but source 'scales' is e8m0, and there is no cast between them
note: target 'q' is listed twice
note: target 'q' has rank 2 in its mesh, but the last rank is 1
note: target 'embed.weights' has no source; did you mean source 'embed.weight'?
note: source 'embed.weight' is in no target
note: source '\u001b[2J' is in no target
help: to leave sources out, set the option allow_unused_sources)");
}

TEST_CASE("a source may be unused only if the options allow that") {
  const std::vector sources{tensor_desc("a", "4", "1", "R"), tensor_desc("b", "4", "1", "R")};
  const std::vector targets{tensor_desc("b", "4", "[1]", "R")};
  CHECK(schedule_error(sources, targets) == Containing("source 'a' is in no target"));
  CHECK(
      TransferSchedule(sources, targets, {.allow_unused_sources = true}).traffic()[0].sent_bytes ==
      16);
}

TEST_CASE("an expression that does not suit its shapes is named with the cause") {
  const TensorExpr x("x");
  const auto error_for = [](const TensorExpr& value) {
    return schedule_error({tensor_desc("x", "6x4", "1", "R")},
                          {tensor_desc("y", "1", "1", "R", DataType::f32, value)});
  };
  CHECK(error_for(x.select(0, 6)) == Containing("index 6 is out of range for dimension 0"));
  CHECK(error_for(x.select(1, INT64_MIN)) == Containing("is out of range for dimension 1"));
  CHECK(error_for(x.transpose(0, -3)) == Containing("dimension -3 is out of range for shape 6x4"));
  CHECK(error_for(x.pad(0, 5)) == Containing("dimension 0 of shape 6x4 is already longer than 5"));
  CHECK(error_for(x.pad(0, INT64_MAX)) == Containing("past the limit"));
  CHECK(error_for(x.repeat_interleave(0, 2, 4)) == Containing("does not divide into blocks of 4"));
  CHECK(error_for(x.repeat_interleave(0, INT64_MAX)) == Containing("past the limit of 16384"));
  CHECK(error_for(TensorExpr::cat({x, x}, 0, 4)) == Containing("does not divide into 4 shards"));
  CHECK(error_for(TensorExpr::stack({x, x.transpose(0, 1)})) == Containing("6x4 and 4x6 differ"));
  CHECK(error_for(x.slice(0, INT64_MIN, INT64_MAX, INT64_MAX)) ==
        Containing("has shape 1, but its expression has shape 1x4"));
  CHECK(error_for(TensorExpr("z")) == Containing("needs source 'z', which is missing"));
  CHECK(error_of<UsageError>([&] { x.slice(0, 0, 1, -1); }) == Containing("at least 1, not -1"));
  CHECK(error_of<UsageError>([] { TensorExpr::cat({}); }) == Containing("at least 1, not 0"));
}

TEST_CASE("a transfer past a limit is refused before it is planned") {
  const auto doubled = [](int times) {
    TensorExpr value("x");
    while (times-- > 0) value = TensorExpr::cat({value, value});
  };
  CHECK(error_of<UsageError>([&] { doubled(60); }) == Containing("may have 16384 operations"));
  CHECK(schedule_error({tensor_desc("x", "65536x65536", "8192", "S(0)")},
                       {tensor_desc("x", "65536x65536", "8192", "S(1)")}) ==
        Containing("67108864 cells, which is past the limit"));
  const std::vector huge{tensor_desc("x", "1073741824x1073741824", "2", "S(0)")};
  CHECK(schedule_error(huge, huge) == Containing("the targets may have 17592186044416 elements"));
}

}  // namespace
}  // namespace tutti::test
