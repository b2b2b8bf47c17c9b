#include <tutti/compiler/verify/symbolic_state.h>

namespace tutti {
namespace {

/// The result of reading an uninitialized chunk. Later steps pass this value on without an error,
/// so only the steps that read the uninitialized chunk itself are reported.
constexpr Value poison_value{-2};

Address offset_address(Address address, int chunks) {
  return {address.buffer, address.offset + chunks};
}

}  // namespace

SymbolicState::SymbolicState(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                             const Collective& collective, std::span<const int> order)
    : chunk_ids_(chunk_ids), values_(collective), contents_(chunk_ids.size(), Value::undefined) {
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const auto [first, end] = chunk_ids.numbered(rank, BufferKind::input);
    for (int index = first; index < end; ++index)
      contents_[chunk_ids.at(rank, {BufferKind::input, index})] = values_.input(rank, index);
  }

  std::vector<Value> sent;
  // Indexed by receiving node: where its incoming message starts in `sent`.
  std::vector<int> message_starts(step_graph.nodes.size());
  for (const int node : order) {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const ChunkAccess access = chunk_ids.accesses_of(step_graph, node);
    if (sends(step.type)) message_starts[step_graph.nodes[node].receiver] = length(sent);
    for (int i = 0; i < access.count; ++i) {
      Value value = reads_src(step.type) ? read(node, rank, offset_address(step.src, i))
                                         : sent[message_starts[node] + i];
      if (reduces(step.type))
        value = combine(value,
                        receives(step.type) ? sent[message_starts[node] + i]
                                            : read(node, rank, offset_address(step.dst, i)),
                        node);
      if (access.write != none) contents_[access.write + i] = value;
      if (sends(step.type)) sent.push_back(value);
    }
  }
}

Value SymbolicState::output(int rank, int index) const {
  if (!chunk_ids_.has_id(rank, {BufferKind::output, index})) return Value::undefined;
  const Value value = contents_[chunk_ids_.at(rank, {BufferKind::output, index})];
  return value == poison_value ? Value::undefined : value;
}

Value SymbolicState::read(int node, int rank, Address chunk) {
  const Value value = contents_[chunk_ids_.at(rank, chunk)];
  if (value != Value::undefined) return value;
  if (uninitialized_reads_.empty() || uninitialized_reads_.back().node != node)
    uninitialized_reads_.push_back({node, chunk});
  return poison_value;
}

Value SymbolicState::combine(Value a, Value b, int node) {
  return a == poison_value || b == poison_value ? poison_value : values_.reduce(a, b, node);
}

}  // namespace tutti
