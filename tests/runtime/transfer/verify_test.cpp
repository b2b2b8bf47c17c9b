// Checks that the verifier of transfers rejects tables with one thing changed.
#include <tutti/runtime/transfer/tables.h>
#include <tutti/tests/support/random_transfer.h>

namespace tutti::test {
namespace {

/// Has two layers with a fused, padded weight, whose key heads are repeated. Two replicas on one
/// node send it to four ranks on another.
TransferTables fused_tables() {
  std::vector<TensorDesc> sources;
  std::vector<TensorDesc> targets;
  for (const std::string layer : {"0", "1"}) {
    sources.push_back({"q" + layer, Layout::parse("8x6", "2x2", "R,S(0)")});
    sources.push_back({"k" + layer, Layout::parse("2x6", "2x2", "R,S(1)"), DataType::f8e4m3});
    const TensorExpr keys = TensorExpr("k" + layer).repeat_interleave(0, 2, 2);
    targets.push_back({"qk" + layer, Layout::parse("12x8", "[[4,5],[6,7]]", "R,S(0)"),
                       DataType::bf16,
                       TensorExpr::cat({TensorExpr("q" + layer), keys}, 0, 2).pad(1, 8)});
  }
  return TransferSchedule(sources, targets, {topology_with_nodes({0, 0, 0, 0, 1, 1, 1, 1})})
      .tables();
}

class TableMutator {
 public:
  /// Adds 1 to `value`, and then subtracts 1. The verifier must reject both.
  template <class Integer>
  void nudge(Integer& value, const char* what) {
    for (const int change : {1, -1}) {
      value += change;
      require_rejected(what);
      value -= change;
    }
  }

  /// Removes each element in turn, and then repeats it. The verifier must reject both.
  template <class Element>
  void resize(std::vector<Element>& list, const char* what) {
    const std::vector<Element> original = list;
    for (std::size_t index = 0; index < original.size(); ++index) {
      list.erase(list.begin() + index);
      require_rejected(what);
      list = original;
      list.push_back(original[index]);
      require_rejected(what);
      list = original;
    }
  }

  void require_rejected(const std::string& what) const {
    CHECK_MESSAGE(error_of<InternalError>([&] { const TransferSchedule schedule(tables); }) ==
                      Containing("schedule is wrong"),
                  what);
  }

  TransferTables tables = fused_tables();
};

TEST_CASE("the verifier of transfers rejects any change to a cell") {
  TableMutator mutator;
  for (TransferPattern& pattern : mutator.tables.patterns) {
    mutator.resize(pattern.cells, "cells");
    mutator.resize(pattern.instances, "instances");
    for (PatternInstance& instance : pattern.instances) {
      mutator.nudge(instance.source, "source");
      for (SourceUse& use : instance.uses) mutator.nudge(use.piece, "piece");
    }
    for (TransferCell& cell : pattern.cells) {
      for (std::int64_t& index : cell.start) mutator.nudge(index, "start");
      for (std::int64_t& size : cell.shape) mutator.nudge(size, "shape");
      mutator.nudge(cell.route, "route");
      mutator.resize(cell.targets, "targets");
      for (CellTarget& target : cell.targets) {
        mutator.nudge(target.use, "use");
        mutator.nudge(target.ranks, "ranks");
        for (std::int64_t& index : target.start) mutator.nudge(index, "target start");
      }
    }
  }
  CHECK_NOTHROW(TransferSchedule(mutator.tables));
}

TEST_CASE("the verifier of transfers rejects any change to a route") {
  TableMutator mutator;
  std::size_t forwards = 0;
  for (TransferRoute& route : mutator.tables.routes) {
    forwards += route.forwards.size();
    for (std::vector<TransferHop>* hops : {&route.sends, &route.forwards}) {
      mutator.resize(*hops, "hops");
      for (TransferHop& hop : *hops)
        for (int* field : {&hop.from, &hop.to, &hop.share.first, &hop.share.end, &hop.share.parts})
          mutator.nudge(*field, "hop");
    }
  }
  CHECK(forwards > 0);
}

TEST_CASE("the verifier of transfers rejects a wrong wire type, and a misaligned message") {
  TableMutator mutator;
  std::ranges::reverse(mutator.tables.patterns);
  mutator.require_rejected("order");
  std::ranges::reverse(mutator.tables.patterns);
  mutator.tables.patterns[0].wire_type = DataType::f16;
  mutator.require_rejected("wire type");
}

}  // namespace
}  // namespace tutti::test
