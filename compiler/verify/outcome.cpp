#include <tutti/compiler/verify/outcome.h>

namespace tutti {
namespace {

/// What comes of reading an undefined chunk. Only that first read is at fault.
constexpr Value tainted{-2};

Address operator+(Address address, int chunks) { return {address.buffer, address.offset + chunks}; }

}  // namespace

Outcome::Outcome(const StepGraph& step_graph, const ChunkNumbering& cells,
                 const Collective& collective, std::span<const int> order)
    : cells_(cells), values_(collective), held_(cells.size(), Value::undefined) {
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int index = 0; index < collective.input_chunks(rank); ++index)
      held_[cells.at(rank, {BufferKind::input, index})] = values_.input(rank, index);

  std::vector<Value> sent;
  std::vector<int> messages(step_graph.nodes.size());  // by receiving step: where in `sent`
  for (const int node : order) {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const ChunkAccess touch = cells.accesses_of(step_graph, node);
    if (sends(step.type)) messages[step_graph.nodes[node].receiver] = length(sent);
    for (int i = 0; i < touch.count; ++i) {
      Value value =
          reads_src(step.type) ? read(node, rank, step.src + i) : sent[messages[node] + i];
      if (reduces(step.type))
        value = combine(
            value, receives(step.type) ? sent[messages[node] + i] : read(node, rank, step.dst + i),
            node);
      if (touch.write != none) held_[touch.write + i] = value;
      if (sends(step.type)) sent.push_back(value);
    }
  }
}

Value Outcome::output(int rank, int index) const {
  const Value value = held_[cells_.at(rank, {BufferKind::output, index})];
  return value == tainted ? Value::undefined : value;
}

Value Outcome::read(int node, int rank, Address chunk) {
  const Value value = held_[cells_.at(rank, chunk)];
  if (value != Value::undefined) return value;
  if (blind_reads_.empty() || blind_reads_.back().node != node)
    blind_reads_.push_back({node, chunk});
  return tainted;
}

Value Outcome::combine(Value a, Value b, int node) {
  return a == tainted || b == tainted ? tainted : values_.reduce(a, b, node);
}

}  // namespace tutti
