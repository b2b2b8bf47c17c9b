#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/dry_run.h>
#include <tutti/compiler/plan/dataflow.h>
#include <tutti/dsl/tensor/box_table.h>

#include <algorithm>
#include <tuple>

namespace tutti {
namespace {

/// Executes the schedule's steps symbolically, and records every value that they compute.
class SymbolicExecution {
 public:
  SymbolicExecution(const VerifiedSchedule& schedule, const Collective& collective)
      : step_graph_(schedule.step_graph()),
        chunk_ids_(number_chunks(step_graph_, collective)),
        contents_(chunk_ids_.size(), none),
        first_received_(step_graph_.nodes.size()) {
    for (int rank = 0; rank < collective.ranks(); ++rank) {
      const IndexSpan inputs = chunk_ids_.numbered(rank, BufferKind::input);
      for (int chunk = inputs.first; chunk < inputs.end; ++chunk)
        contents_[chunk_ids_.at(rank, {BufferKind::input, chunk})] =
            add({.rank = rank, .part = chunk / collective.config().chunks});
    }
    const FifoConfig fifos{.depth = fifo_depth(schedule.schedule().protocol)};
    for (const int step : dry_run(step_graph_, fifos).order) run_step(step);
  }

  const std::vector<DataflowNode>& values() const { return values_; }

  int output(int rank, int chunk) const {
    return contents_[chunk_ids_.at(rank, {BufferKind::output, chunk})];
  }

 private:
  static ChunkNumbering number_chunks(const StepGraph& step_graph, const Collective& collective) {
    std::optional<ChunkNumbering> chunk_ids = ChunkNumbering::build(step_graph, collective);
    if (!chunk_ids) throw InternalError("a verified schedule does not fit its buffers");
    return *std::move(chunk_ids);
  }

  int add(const DataflowNode& value) {
    values_.push_back(value);
    return length(values_) - 1;
  }

  void run_step(int step) {
    const StepType type = step_graph_.step(step).type;
    const int rank = step_graph_.block_of(step).rank;
    const auto [read, write, count] = chunk_ids_.accesses_of(step_graph_, step);
    if (sends(type)) first_received_[step_graph_.nodes[step].receiver] = length(sent_);
    for (int i = 0; i < count; ++i) {
      int value = receives(type) ? sent_[first_received_[step] + i] : contents_[read + i];
      if (receives(type))
        value = add({.kind = DataflowNode::Kind::hop, .rank = rank, .a = value, .step = step});
      if (reduces(type)) {
        const int other = contents_[(receives(type) ? read : write) + i];
        value = add({.kind = DataflowNode::Kind::reduce, .rank = rank, .a = other, .b = value});
      }
      if (write != none) contents_[write + i] = value;
      if (sends(type)) sent_.push_back(value);
    }
  }

  const StepGraph& step_graph_;
  ChunkNumbering chunk_ids_;
  std::vector<DataflowNode> values_;
  std::vector<int> contents_;        // Indexed by chunk id: the value in that chunk.
  std::vector<int> sent_;            // The values of all messages.
  std::vector<int> first_received_;  // For each receiving step, an index into `sent_`.
};

/// Copies the values that an output needs into a graph, in depth-first postorder. That order
/// depends only on the graph's structure, so chunks that are computed alike get equal graphs.
class GraphExtractor {
 public:
  explicit GraphExtractor(const std::vector<DataflowNode>& values)
      : values_(values), nodes_(values.size(), none) {}

  int extract(int root, DataflowGraph& graph) {
    for (stack_ = {root}; !stack_.empty();) {
      const int top = stack_.back();
      DataflowNode value = values_[top];
      if (is_pending(value.a) || is_pending(value.b)) {
        stack_.push_back(is_pending(value.a) ? value.a : value.b);
        continue;
      }
      stack_.pop_back();
      if (!is_pending(top)) continue;
      if (value.a != none) value.a = nodes_[value.a];
      if (value.b != none) value.b = nodes_[value.b];
      nodes_[top] = length(graph.nodes);
      graph.nodes.push_back(value);
    }
    return nodes_[root];
  }

 private:
  bool is_pending(int value) const { return value != none && nodes_[value] == none; }

  const std::vector<DataflowNode>& values_;
  std::vector<int> nodes_;  // For each value, its node. A value belongs to one graph at most.
  std::vector<int> stack_;
};

bool have_same_structure(const DataflowGraph& first, const DataflowGraph& second) {
  const auto structure = [](const DataflowNode& node) {
    return std::tuple(node.kind, node.rank, node.a, node.b, node.part);
  };
  return first.outputs == second.outputs &&
         std::ranges::equal(first.nodes, second.nodes, {}, structure, structure);
}

/// Sets the divisors for the avg reduction, which divides each output by the number of inputs that
/// were reduced into it. The output's last reduction does the division, unless its result also goes
/// into a further reduction. In that case the output gets a `divide` node.
void place_divisions(DataflowGraph& graph, const Collective& collective) {
  std::vector<DataflowNode>& nodes = graph.nodes;
  std::vector<bool> is_reduced_further(nodes.size());
  for (int node = length(nodes) - 1; node >= 0; --node) {
    if (nodes[node].kind == DataflowNode::Kind::reduce) is_reduced_further[nodes[node].b] = true;
    if (nodes[node].kind == DataflowNode::Kind::reduce ||
        (nodes[node].kind == DataflowNode::Kind::hop && is_reduced_further[node]))
      is_reduced_further[nodes[node].a] = true;
  }

  // For each node, the number of contributions that its value has not been divided by yet.
  std::vector<int> pending_divisors(nodes.size(), 1);
  for (int index = 0; index < length(nodes); ++index) {
    DataflowNode& node = nodes[index];
    if (node.kind == DataflowNode::Kind::hop) pending_divisors[index] = pending_divisors[node.a];
    if (node.kind != DataflowNode::Kind::reduce) continue;
    const int contributions = pending_divisors[node.a] + pending_divisors[node.b];
    if (is_reduced_further[index])
      pending_divisors[index] = contributions;
    else
      node.divisor = avg_divisor(collective, contributions);
  }

  for (DataflowOutput& output : graph.outputs) {
    if (pending_divisors[output.node] == 1) continue;
    nodes.push_back({.kind = DataflowNode::Kind::divide,
                     .rank = nodes[output.node].rank,
                     .a = output.node,
                     .divisor = avg_divisor(collective, pending_divisors[output.node])});
    output.node = length(nodes) - 1;
  }
}

struct SpecifiedPart {
  int rank = 0;
  int part = 0;
  bool is_identity = false;
};

std::vector<SpecifiedPart> specified_parts(const Collective& collective) {
  std::vector<SpecifiedPart> parts;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.has_output(rank)) continue;
    for (int part = 0; part < collective.parts(rank).output; ++part)
      if (const std::optional<Sources> sources = collective.part_sources(rank, part))
        parts.push_back({rank, part, sources->empty()});
  }
  return parts;
}

}  // namespace

Dataflow build_dataflow(const VerifiedSchedule& schedule, bool in_place) {
  Dataflow dataflow{schedule.collective(in_place)};
  const int chunks = dataflow.collective.config().chunks;
  const std::vector<SpecifiedPart> parts = specified_parts(dataflow.collective);
  const SymbolicExecution run(schedule, dataflow.collective);
  GraphExtractor extractor(run.values());

  for (int chunk = 0; chunk < chunks; ++chunk) {
    DataflowGraph graph{.chunks = {chunk, 1}};
    for (const auto& [rank, part, is_identity] : parts) {
      if (is_identity) graph.nodes.push_back({.kind = DataflowNode::Kind::identity, .rank = rank});
      const int node = is_identity
                           ? length(graph.nodes) - 1
                           : extractor.extract(run.output(rank, part * chunks + chunk), graph);
      graph.outputs.push_back({node, part});
    }
    if (chunk > 0 && have_same_structure(dataflow.graphs.back(), graph))
      ++dataflow.graphs.back().chunks.count;
    else
      dataflow.graphs.push_back(std::move(graph));
  }
  for (DataflowGraph& graph : dataflow.graphs) place_divisions(graph, dataflow.collective);
  return dataflow;
}

}  // namespace tutti
