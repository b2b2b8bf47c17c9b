// Implements the `select_ops` pass of op_graph.h, which is instruction selection for plans.
#include <tutti/compiler/plan/op_graph.h>
#include <tutti/dsl/tensor/box_table.h>

#include <algorithm>
#include <span>

namespace tutti {
namespace {

/// Adds the operations of one dataflow graph to an OpGraph.
class OpSelector {
 public:
  OpSelector(const DataflowGraph& graph, const Collective& collective,
             const LoweringOptions& options, OpGraph& result)
      : graph_(graph),
        collective_(collective),
        options_(options),
        result_(result),
        states_(graph.nodes.size()) {}

  void run() {
    find_uses();
    for (int node = 0; node < length(graph_.nodes); ++node) fold_reductions(node);
    for (int node = 0; node < length(graph_.nodes); ++node)
      if (!states_[node].is_folded) select(node);
  }

 private:
  struct NodeState {
    std::vector<int> output_parts;  // The outputs that still need a store.
    std::vector<int> hops;          // The hop nodes that carry this value to other ranks.
    int local_uses = 0;             // Reductions and divisions on its rank that use it.
    std::vector<int> operands;      // After folding, the nodes that its operation reduces.
    bool is_folded = false;         // The operation that uses it computes it in a register.
    int depth = 0;           // The longest path from an input, with folded chains counted once.
    int local_copy = none;   // The stored value that operations on its rank read.
    int remote_copy = none;  // For a hop that the receiver moves: the stored value to load.
    std::int64_t box_elements = 0;
  };

  void find_uses() {
    for (const auto& [node, part] : graph_.outputs) {
      states_[node].output_parts.push_back(part);
      if (const BoxTable* boxes = collective_.boxes())
        states_[node].box_elements =
            boxes->ranks[graph_.nodes[node].rank].outputs[part].box.elements();
    }
    for (int index = length(graph_.nodes) - 1; index >= 0; --index) {
      const DataflowNode& node = graph_.nodes[index];
      for (const int operand : {node.a, node.b}) {
        if (operand == none) continue;
        states_[operand].box_elements = states_[index].box_elements;
        if (node.kind == DataflowNode::Kind::hop)
          states_[operand].hops.push_back(index);
        else
          ++states_[operand].local_uses;
      }
    }
  }

  bool has_one_local_use_only(int node) const {
    const NodeState& state = states_[node];
    return state.local_uses == 1 && state.output_parts.empty() && state.hops.empty();
  }

  bool can_fold(int node) const {
    return graph_.nodes[node].kind == DataflowNode::Kind::reduce && has_one_local_use_only(node) &&
           length(states_[node].operands) < options_.max_sources;
  }

  /// Sets the node's `operands` and `depth`. If possible, folds one operand that is itself a
  /// reduction into the node, so that a single operation computes both. Swapping the two operands
  /// of a reduction does not change any bit of the result, so either operand may be the folded one.
  void fold_reductions(int index) {
    const DataflowNode& node = graph_.nodes[index];
    NodeState& state = states_[index];
    if (node.a != none) state.depth = states_[node.a].depth + 1;
    if (node.kind == DataflowNode::Kind::divide) state.operands = {node.a};
    if (node.kind != DataflowNode::Kind::reduce) return;

    const auto preference = [&](int operand) {
      return std::pair(can_fold(operand), states_[operand].depth);
    };
    const bool chains_through_b = can_fold(node.b) && preference(node.b) > preference(node.a);
    const int chain = chains_through_b ? node.b : node.a;
    const int other = chains_through_b ? node.a : node.b;
    states_[chain].is_folded = can_fold(chain);
    state.operands =
        states_[chain].is_folded ? std::move(states_[chain].operands) : std::vector{chain};
    state.operands.push_back(other);
    state.depth = std::max(states_[chain].depth + (states_[chain].is_folded ? 0 : 1),
                           states_[other].depth + 1);
  }

  int add_stored(MemorySpace space, int rank, int index = none, int step = none) {
    result_.stored.push_back({.operand = {space, rank, index}, .step = step});
    return length(result_.stored) - 1;
  }

  void add_op(int node, std::vector<int> sources, std::span<const int> targets, int divisor) {
    int level = 0;
    for (const int source : sources)
      if (const int writer = result_.stored[source].writer; writer != none)
        level = std::max(level, result_.ops[writer].level + 1);
    for (const int target : targets) result_.stored[target].writer = length(result_.ops);
    result_.ops.push_back({.rank = graph_.nodes[node].rank,
                           .level = level,
                           .chunks = graph_.chunks,
                           .divisor = divisor,
                           .box_elements = states_[node].box_elements,
                           .sources = std::move(sources),
                           .targets = {targets.begin(), targets.end()}});
  }

  /// Adds operations that copy the node's `local_copy` to `targets`.
  void add_copies(int node, std::span<const int> targets) {
    while (!targets.empty()) {
      const int count = std::min(length(targets), options_.max_targets);
      add_op(node, {states_[node].local_copy}, targets.first(count), 1);
      targets = targets.subspan(count);
    }
  }

  bool is_direct() const { return options_.access == AccessMode::direct; }

  /// Returns true if the receiver loads `hop` from the rank of `node`, and false if the sender
  /// stores it.
  bool receiver_loads(int node, int hop) const {
    const bool prefers_loads = options_.initiator == Initiator::receiver;
    if (!is_direct()) return prefers_loads;
    return graph_.nodes[node].kind == DataflowNode::Kind::input &&
           (prefers_loads || states_[hop].output_parts.empty());
  }

  /// Adds and returns the stored value that the sender writes for `hop`. The caller makes that the
  /// hop's `local_copy`.
  int add_hop_target(int hop) {
    const DataflowNode& node = graph_.nodes[hop];
    std::vector<int>& parts = states_[hop].output_parts;
    if (!is_direct() || parts.empty())
      return add_stored(MemorySpace::slot, node.rank, none, node.step);
    const int part = parts.back();
    parts.pop_back();
    return add_stored(MemorySpace::output, node.rank, part, node.step);
  }

  /// Adds and returns the stored values that the node's rank must write, with the rank's own
  /// outputs first. Also sets the `local_copy` of each hop that this rank stores, and the
  /// `remote_copy` of each hop that the receiver loads.
  std::vector<int> add_targets(int index) {
    const int rank = graph_.nodes[index].rank;
    NodeState& state = states_[index];
    std::vector<int> targets;
    for (const int part : state.output_parts)
      targets.push_back(add_stored(MemorySpace::output, rank, part));

    // Each rank starts with the peer after it, so that the ranks do not all store to one peer.
    std::ranges::stable_sort(state.hops, {}, [&](int hop) {
      return (graph_.nodes[hop].rank - rank + collective_.ranks()) % collective_.ranks();
    });
    int exported = is_direct() ? state.local_copy : none;
    for (const int hop : state.hops) {
      if (!receiver_loads(index, hop)) {
        targets.push_back(states_[hop].local_copy = add_hop_target(hop));
        continue;
      }
      if (exported == none) targets.push_back(exported = add_stored(MemorySpace::slot, rank));
      states_[hop].remote_copy = exported;
    }
    return targets;
  }

  /// Adds the operations that compute the node and store it everywhere that it is needed.
  void select(int index) {
    const DataflowNode& node = graph_.nodes[index];
    NodeState& state = states_[index];
    if (node.kind == DataflowNode::Kind::input) {
      state.local_copy = add_stored(MemorySpace::input, node.rank, node.part);
      std::erase(state.output_parts, aliased_output_part(collective_, node.rank, node.part));
    }
    // If the receiver loads a hop and only one reduction or division uses it, that operation reads
    // the remote copy directly. Otherwise an operation of its own copies the hop, so that the data
    // crosses the link only once.
    if (state.remote_copy != none && has_one_local_use_only(index))
      state.local_copy = state.remote_copy;

    std::vector<int> targets = add_targets(index);
    if (state.local_copy != none) return add_copies(index, targets);

    if (state.local_uses > 0 || length(targets) > options_.max_targets) {
      if (targets.empty() || result_.stored[targets.front()].operand.rank != node.rank)
        targets.insert(targets.begin(), add_stored(MemorySpace::slot, node.rank));
      state.local_copy = targets.front();
    }
    std::vector<int> sources;
    if (state.remote_copy != none) sources.push_back(state.remote_copy);
    for (const int operand : state.operands) sources.push_back(states_[operand].local_copy);
    const int count = std::min(length(targets), options_.max_targets);
    add_op(index, std::move(sources), std::span(targets).first(count), node.divisor);
    add_copies(index, std::span(targets).subspan(count));
  }

  const DataflowGraph& graph_;
  const Collective& collective_;
  const LoweringOptions& options_;
  OpGraph& result_;
  std::vector<NodeState> states_;  // Indexed by node.
};

}  // namespace

OpGraph select_ops(const Dataflow& dataflow, const LoweringOptions& options) {
  OpGraph result;
  for (const DataflowGraph& graph : dataflow.graphs)
    OpSelector(graph, dataflow.collective, options, result).run();
  return result;
}

}  // namespace tutti
