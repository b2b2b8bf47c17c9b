#include <tutti/compiler/verify/wiring.h>
#include <tutti/runtime/cuda/floor_plan.h>
#include <tutti/runtime/memory/offset_allocator.h>

#include <algorithm>

namespace tutti::cuda {

// LL128 rests on an atomicity that PTX does not promise, so it runs as Simple.
FloorPlan::FloorPlan(const Script& script, std::vector<int> sites, bool are_threads)
    : script_(script),
      sites_(std::move(sites)),
      are_threads_(are_threads),
      kernel_(script.source.schedule().protocol == Protocol::ll ? Kernel::low_latency
                                                                : Kernel::simple),
      dimensions_(script.dimensions),
      ordering_(script, kernel_ == Kernel::low_latency),
      ranks_(script.ranks),
      connections_(script.connections.size()),
      blocks_(std::ranges::max(sites_) + 1) {
  int slot_bytes_per_byte = 1;
  if (kernel_ == Kernel::low_latency) {
    constexpr std::int64_t most_slice_bytes = 8 << 10;
    dimensions_.slice_bytes = std::min(dimensions_.slice_bytes, most_slice_bytes);
    dimensions_.fifo_depth = ll_depth;
    slot_bytes_per_byte = 2;
  }

  std::vector<OffsetAllocator> rulers(blocks_.size());
  for (int rank = 0; rank < length(ranks_); ++rank) {
    RankEntry& entry = ranks_[rank];
    const int blocks = entry.end_block - entry.first_block;
    blocks_[sites_[rank]] += blocks;
    tallies_at_.push_back(rulers[sites_[rank]].take(blocks * std::int64_t{sizeof(Tally)}));
    rulers[sites_[rank]].place(entry, dimensions_.slice_bytes);
  }
  for (const BlockEntry& block : script.blocks) {
    if (block.outgoing == none) continue;
    const ConnectionEntry& entry = script.connections[block.outgoing];
    Connection& connection = connections_[block.outgoing];
    OffsetAllocator& receivers = rulers[sites_[entry.to]];
    connection.credit_at = rulers[sites_[entry.from]].take(sizeof(Credit));
    connection.inbox_at = receivers.take(sizeof(Inbox));
    connection.slot_bytes = entry.slot_chunks * dimensions_.slice_bytes * slot_bytes_per_byte;
    connection.slots_at = receivers.take(dimensions_.fifo_depth * connection.slot_bytes);
    for (int command = block.first; command < block.end; ++command)
      connection.is_direct |= is_direct(command);
  }
  for (const OffsetAllocator& ruler : rulers) bytes_.push_back(ruler.bytes());
}

void FloorPlan::add_steps(const BlockEntry& block, Tables& tables) const {
  const Wiring& wiring = script_.source.wiring();
  for (int number = block.first; number < block.end; ++number) {
    const Wiring::Node& node = wiring.nodes[number];
    Step step{.command = script_.commands[number],
              .number = number,
              .first_prerequisite = length(tables.prerequisites),
              .prerequisites = length(ordering_.waits[number]),
              .sends_directly = is_direct(number),
              .receives_directly = node.sender != none && is_direct(node.sender)};
    step.command.signals = ordering_.signals[number];
    if (step.sends_directly) step.far_dst = script_.commands[node.receiver].dst;
    for (const int earlier : ordering_.waits[number])
      tables.prerequisites.push_back({wiring.nodes[earlier].block - wiring.first_blocks[block.rank],
                                      wiring.position(earlier) + 1});
    tables.steps.push_back(step);
  }
}

Station FloorPlan::station(int block, int stripe, std::span<std::byte* const> slabs) const {
  const BlockEntry& entry = script_.blocks[block];
  const auto slab_of = [&](int rank) {
    return slabs[sites_[rank]] + stripe * bytes_[sites_[rank]];
  };
  const auto link = [&](int number) {
    if (number == none) return Link{};
    const int from = script_.connections[number].from;
    const int to = script_.connections[number].to;
    const Connection& connection = connections_[number];
    return Link{.inbox = reinterpret_cast<Inbox*>(slab_of(to) + connection.inbox_at),
                .credit = reinterpret_cast<Credit*>(slab_of(from) + connection.credit_at),
                .slots = slab_of(to) + connection.slots_at,
                .slot_bytes = connection.slot_bytes,
                .peer = from == entry.rank ? to : from,
                .scope = sites_[from] == sites_[to] ? Scope::gpu : Scope::system,
                .is_direct = connection.is_direct};
  };
  const RankEntry& rank = ranks_[entry.rank];
  Station station{
      .rank = rank,
      .seat = are_threads_ ? entry.rank : 0,
      .stripe = stripe,
      .sibling = block - rank.first_block,
      .siblings = rank.end_block - rank.first_block,
      .in = link(entry.incoming),
      .out = link(entry.outgoing),
      .tallies = reinterpret_cast<Tally*>(slab_of(entry.rank) + tallies_at_[entry.rank]),
      .workspace = slab_of(entry.rank)};
  if (station.out.is_direct) station.receiver = ranks_[station.out.peer];
  return station;
}

FloorPlan::Tables FloorPlan::tables(int site, int stripes,
                                    std::span<std::byte* const> slabs) const {
  Tables tables;
  tables.stations.resize(std::size_t{1} * stripes * blocks_[site]);
  for (int block = 0, place = 0; block < length(script_.blocks); ++block) {
    if (sites_[script_.blocks[block].rank] != site) continue;
    const int first_step = length(tables.steps);
    add_steps(script_.blocks[block], tables);
    for (int stripe = 0; stripe < stripes; ++stripe) {
      Station& own = tables.stations[stripe * blocks_[site] + place];
      own = station(block, stripe, slabs);
      own.first_step = first_step;
      own.end_step = length(tables.steps);
    }
    ++place;
  }
  return tables;
}

}  // namespace tutti::cuda
