#include <tutti/runtime/transfer/streams.h>

#include <algorithm>

namespace tutti {
namespace {

class StreamExtractor {
 public:
  StreamExtractor(const TransferTables& tables, int rank) : tables_(tables), rank_(rank) {
    for (const std::vector<int>& ranks : tables.rank_sets)
      is_member_.push_back(std::ranges::binary_search(ranks, rank));
    for (const TransferRoute& route : tables.routes)
      own_hops_.push_back({own_hops(route.sends), own_hops(route.forwards)});
    for (TransferPhase& phase : phases_) {
      for (int peer = 0; peer < length(tables.spec.nodes); ++peer) phase.sends.push_back({peer});
      phase.receives = phase.sends;
      phase.local.peer = rank;
    }
  }

  TransferPhases run() && {
    for (; pattern_ < length(tables_.patterns); ++pattern_)
      for (int cell = 0; cell < length(tables_.patterns[pattern_].cells); ++cell) add_cell(cell);
    for (TransferPhase& phase : phases_)
      for (std::vector<TransferStream>* streams : {&phase.sends, &phase.receives}) {
        // Each rank starts with its neighbor, so that they do not all address one peer at once.
        std::ranges::rotate(*streams, streams->begin() + rank_);
        std::erase_if(*streams, [](const TransferStream& stream) { return stream.bytes == 0; });
      }
    return std::move(phases_);
  }

 private:
  std::vector<TransferHop> own_hops(const std::vector<TransferHop>& hops) const {
    std::vector<TransferHop> own;
    std::ranges::copy_if(hops, std::back_inserter(own), [&](const TransferHop& hop) {
      return hop.from == rank_ || is_member_[hop.to];
    });
    return own;
  }

  void append(TransferStream& stream, const StreamSegment& segment) const {
    if (segment.elements.size() == 0) return;
    if (stream.sections.empty() || stream.sections.back().pattern != pattern_)
      stream.sections.push_back({pattern_});
    stream.sections.back().segments.push_back(segment);
    const TransferPattern& pattern = tables_.patterns[pattern_];
    stream.bytes +=
        segment.elements.size() * size_of(pattern.wire_type) * std::ssize(pattern.instances);
  }

  void add_cell(int index) {
    const TransferCell& cell = tables_.patterns[pattern_].cells[index];
    const std::int64_t elements = count_elements(cell.shape);
    int first_target = none;
    for (int target = 0; target < length(cell.targets); ++target) {
      if (!is_member_[cell.targets[target].ranks]) continue;
      if (is_member_[tables_.routes[cell.route].holders])
        append(phases_[0].local, {index, StreamSegment::source, target, {0, elements}});
      else if (first_target != none)
        append(phases_[2].local, {index, first_target, target, {0, elements}});
      else
        first_target = target;
    }
    for (const int phase : {0, 1})
      for (const TransferHop& hop : own_hops_[cell.route][phase]) {
        const Interval share = hop.share.of(elements);
        if (hop.from != rank_) {
          append(phases_[phase].receives[hop.from],
                 {index, StreamSegment::message, first_target, share});
          continue;
        }
        const int from = phase == 0 ? StreamSegment::source : first_target;
        for (const int peer : tables_.rank_sets[hop.to])
          if (peer != rank_)
            append(phases_[phase].sends[peer], {index, from, StreamSegment::message, share});
      }
  }

  const TransferTables& tables_;
  int rank_;
  std::vector<bool> is_member_;  // Whether this rank is in each rank set.
  // For each route, the sends and the forwards in which this rank takes part.
  std::vector<std::array<std::vector<TransferHop>, 2>> own_hops_;
  TransferPhases phases_;
  int pattern_ = 0;
};

}  // namespace

TransferPhases extract_streams(const TransferTables& tables, int rank) {
  return StreamExtractor(tables, rank).run();
}

}  // namespace tutti
