// Implements the `assign_streams` pass of streams.h.
#include <tutti/compiler/mscclpp/emit/streams.h>
#include <tutti/dsl/support/disjoint_sets.h>

#include <map>

namespace tutti::mscclpp {
namespace {

template <class Visit>
void for_each_address(StreamOp& op, const Visit& visit) {
  std::ranges::for_each(op.sources, visit);
  std::ranges::for_each(op.targets, visit);
  if (op.workspace) visit(*op.workspace);
}

/// Returns the address of an operand in an input or an output.
ChunkAddress user_address(const Collective& collective, const Operand& operand, int first_chunk) {
  const auto [space, rank, part] = operand;
  const bool is_input = space == MemorySpace::input;
  const int chunk = part * collective.config().chunks + first_chunk +
                    (is_input ? collective.input_offset(rank) : collective.output_offset(rank));
  const Parts parts = collective.parts(rank);
  const bool names_input = collective.in_place() ? parts.input >= parts.output : is_input;
  return {rank, names_input ? BufferKind::input : BufferKind::output, false, chunk};
}

/// Returns the plan's operations with their operands as addresses.
Stream place_operands(const ExecutionPlan& plan, ScratchAllocator& scratch) {
  const Collective& collective = plan.collective;
  std::vector<std::vector<ChunkAddress>> slots(plan.ranks.size());
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (const StagingSlot& slot : plan.ranks[rank].slots)
      slots[rank].push_back(scratch.allocate(rank, slot.chunks));

  const auto address_of = [&](const Operand& operand, int first_chunk) -> ChunkAddress {
    return operand.space == MemorySpace::slot ? slots[operand.rank][operand.index]
                                              : user_address(collective, operand, first_chunk);
  };
  Stream ops;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (const PlanLevel& level : plan.ranks[rank].levels)
      for (const PlanOp& op : level.ops) {
        StreamOp& placed =
            ops.emplace_back(StreamOp{rank, level.index, op.chunks.first, op.chunks.count});
        for (const Operand& source : op.sources)
          placed.sources.push_back(address_of(source, op.chunks.first));
        for (const Operand& target : op.targets)
          placed.targets.push_back(address_of(target, op.chunks.first));
      }
  if (plan.options.sync == SyncMode::flags) assign_workspaces(ops, collective);
  return ops;
}

/// Returns the connected components of the graph in which operations on one address are adjacent.
std::vector<Stream> find_components(Stream ops) {
  DisjointSets sets(length(ops));
  std::map<ChunkAddress, int> first_users;
  for (int op = 0; op < length(ops); ++op)
    for_each_address(ops[op], [&](const ChunkAddress& address) {
      sets.merge(op, first_users.try_emplace(address, op).first->second);
    });

  std::vector<Stream> components;
  for (int op = 0; const int component : sets.number_sets()) {
    if (component == length(components)) components.emplace_back();
    components[component].push_back(std::move(ops[op++]));
  }
  return components;
}

/// Appends the component's operations, restricted to `count` of their chunks from `first`.
void append_chunks(const Stream& component, int first, int count, Stream& stream) {
  for (StreamOp op : component) {
    op.chunks = count;
    op.first_chunk += first;
    for_each_address(op, [&](ChunkAddress& address) { address.index += first; });
    stream.push_back(std::move(op));
  }
}

}  // namespace

std::vector<Stream> assign_streams(const ExecutionPlan& plan, int max_streams,
                                   ScratchAllocator& scratch) {
  std::vector<Stream> streams(max_streams);
  // For each rank and level, the chunks that each stream moves there.
  std::map<std::pair<int, int>, std::vector<std::int64_t>> loads;
  const auto load_of = [&](const StreamOp& op) -> std::vector<std::int64_t>& {
    return loads.try_emplace({op.rank, op.level}, max_streams).first->second;
  };
  for (const Stream& component : find_components(place_operands(plan, scratch))) {
    const std::int64_t chunks = component[0].chunks;
    const std::int64_t pieces = std::min<std::int64_t>(chunks, max_streams);
    for (int piece = 0; piece < pieces; ++piece) {
      std::vector<std::int64_t> overlaps(max_streams);
      for (const StreamOp& op : component)
        std::ranges::transform(overlaps, load_of(op), overlaps.begin(), std::plus());
      const auto chosen = std::ranges::min_element(overlaps) - overlaps.begin();
      const auto first = static_cast<int>(chunks * piece / pieces);
      const auto count = static_cast<int>(chunks * (piece + 1) / pieces) - first;
      for (const StreamOp& op : component) load_of(op)[chosen] += count;
      append_chunks(component, first, count, streams[chosen]);
    }
  }
  std::erase_if(streams, [](const Stream& stream) { return stream.empty(); });
  return streams;
}

}  // namespace tutti::mscclpp
