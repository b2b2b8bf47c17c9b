// Implements `select_data_actions` of streams.h, which is instruction selection for MSCCL++.
//
// No MSCCL++ operation takes arbitrary operands, so one operation of tutti may need several. They
// keep its order of reduction: `re` and `rre` add their sources from the first, and `repkt` adds
// its packets from the first and then its plain source.
#include <tutti/compiler/mscclpp/emit/streams.h>

namespace tutti::mscclpp {
namespace {

using Addresses = std::vector<ChunkAddress>;

class DataActionSelector {
 public:
  DataActionSelector(const StreamOp& op, const SelectionOptions& options, ScratchAllocator& scratch)
      : op_(op), uses_packets_(options.uses_packets), scratch_(scratch), workspace_(op.workspace) {
    for (const ChunkAddress& target : op.targets) {
      if (target.rank == op.rank)
        (target.is_packets ? local_packets_ : local_).push_back(target);
      else if (options.shares_node(target.rank, op.rank))
        mapped_.push_back(target);
      else
        networked_.push_back(target);
    }
  }

  std::vector<Action> run() && {
    // A port sends packets from the rank's own scratch.
    const bool forwards_packets = op_.sources.size() == 1 && op_.sources[0].is_packets;
    if (uses_packets_ && !networked_.empty() && !forwards_packets && local_packets_.empty())
      local_packets_.push_back(scratch_.allocate(op_.rank, op_.chunks));

    ChunkAddress value = op_.sources.size() > 1 ? reduce() : op_.sources[0];
    if (value.is_packets && !local_packets_.empty()) {
      add(OpType::upkt, {value}, {workspace()});
      value = workspace();
    }
    if (uses_packets_)
      distribute_packets(value);
    else
      distribute(value);
    return std::move(actions_);
  }

 private:
  /// Returns plain memory for partial sums, which all actions of this operation share.
  ChunkAddress workspace() {
    if (!workspace_) workspace_ = scratch_.allocate(op_.rank, op_.chunks);
    return *workspace_;
  }

  void add(OpType type, Addresses sources, Addresses targets) {
    actions_.push_back(
        {type, ChannelType::none, std::move(sources), std::move(targets), op_.chunks});
  }

  void add_over_memory(OpType type, const ChunkAddress& source, Addresses targets) {
    add(type, {source}, std::move(targets));
    actions_.back().channel_type = ChannelType::memory;
  }

  void add_port_requests(OpType type, const ChunkAddress& source) {
    for (const ChunkAddress& target : networked_)
      actions_.push_back({type, ChannelType::port, {source}, {target}, op_.chunks, target.rank});
  }

  /// Adds the reductions, and returns where the sum is. The last one also stores to some targets.
  ChunkAddress reduce() {
    add_partial_sums();
    Action& last = actions_.back();
    last.targets = {local_.empty() ? workspace() : take_first(local_)};
    if (last.type == OpType::repkt && !local_packets_.empty()) {
      last.type = OpType::recpkt;
      last.targets.push_back(packets_.emplace(take_first(local_packets_)));
    }
    if (!mapped_.empty() && (!uses_packets_ || last.type != OpType::re)) {
      last.type = with_send(last.type);
      last.channel_type = ChannelType::memory;
      last.targets.insert(last.targets.end(), mapped_.begin(), mapped_.end());
      mapped_.clear();
    }
    return last.targets[0];
  }

  static ChunkAddress take_first(Addresses& addresses) {
    const ChunkAddress first = addresses.front();
    addresses.erase(addresses.begin());
    return first;
  }

  static OpType with_send(OpType type) {
    if (type == OpType::re) return OpType::res;
    if (type == OpType::rre) return OpType::rres;
    return type == OpType::repkt ? OpType::respkt : OpType::recspkt;
  }

  /// Adds actions that reduce all sources. The last one has no target yet.
  void add_partial_sums() {
    Addresses sources = op_.sources;
    if (std::ranges::all_of(sources, &ChunkAddress::is_packets)) {
      add(OpType::upkt, {sources.back()}, {workspace()});
      sources.back() = workspace();
    }
    if (sources[0].rank != op_.rank) std::swap(sources[0], sources[1]);

    auto next = std::ranges::find(sources, false, &ChunkAddress::is_packets);
    bool has_partial_sum = next != sources.begin();
    if (has_partial_sum) {
      std::rotate(sources.begin(), next, next + 1);
      add(OpType::repkt, {sources.begin(), next + 1}, {});
    }
    for (++next; next != sources.end(); has_partial_sum = true) {
      if (has_partial_sum) actions_.back().targets = {workspace()};
      const OpType type = reduction_for(*next);
      Addresses operands{has_partial_sum ? workspace() : sources[0], *next++};
      while (type != OpType::repkt && next != sources.end() && reduction_for(*next) == type)
        operands.push_back(*next++);
      add(type, std::move(operands), {});
      if (type == OpType::rre) actions_.back().channel_type = ChannelType::memory;
    }
  }

  OpType reduction_for(const ChunkAddress& source) const {
    if (source.is_packets) return OpType::repkt;
    return source.rank == op_.rank ? OpType::re : OpType::rre;
  }

  void distribute(const ChunkAddress& value) {
    for (const ChunkAddress& target : mapped_) add_over_memory(OpType::put, value, {target});
    // A port ignores the offset of the input or output in its allocation, so it reads only scratch.
    ChunkAddress staged = value;
    if (!networked_.empty() && value.buffer != BufferKind::scratch)
      local_.push_back(staged = workspace());
    for (const ChunkAddress& target : local_) add(OpType::copy, {value}, {target});
    add_port_requests(OpType::pwsf, staged);
  }

  void distribute_packets(const ChunkAddress& value) {
    if (value.is_packets) {
      packets_ = value;
      if (!mapped_.empty()) add_over_memory(OpType::rppkt, value, mapped_);
    } else {
      for (const ChunkAddress& target : mapped_) add_over_memory(OpType::ppkt, value, {target});
    }
    for (const ChunkAddress& target : local_packets_)
      add(OpType::cpkt, {value}, {packets_.emplace(target)});
    if (packets_) add_port_requests(OpType::rppkt, *packets_);
    for (const ChunkAddress& target : local_)
      add(value.is_packets ? OpType::upkt : OpType::copy, {value}, {target});
  }

  const StreamOp& op_;
  bool uses_packets_;
  ScratchAllocator& scratch_;
  std::optional<ChunkAddress> workspace_;
  // The targets that are still to be written: on this rank, on its node, and on other nodes.
  Addresses local_;
  Addresses local_packets_;
  Addresses mapped_;
  Addresses networked_;
  std::optional<ChunkAddress> packets_;  // A local copy of the result as packets.
  std::vector<Action> actions_;
};

}  // namespace

std::vector<Action> select_data_actions(const StreamOp& op, const SelectionOptions& options,
                                        ScratchAllocator& scratch) {
  return DataActionSelector(op, options, scratch).run();
}

}  // namespace tutti::mscclpp
