// Implements `assign_workspaces` of streams.h.
#include <tutti/compiler/mscclpp/emit/emit.h>
#include <tutti/compiler/mscclpp/emit/streams.h>

#include <fmt/core.h>

#include <map>
#include <ranges>

namespace tutti::mscclpp {
namespace {

/// A liveness analysis of the inputs and outputs, which runs backward. With packets only the owner
/// accesses those, in the order of its operations.
class WorkspaceFinder {
 public:
  explicit WorkspaceFinder(const Collective& collective) : collective_(collective) {}

  void visit(StreamOp& op) {
    for (const ChunkAddress& target : op.targets)
      if (!target.is_packets) is_live_[target] = false;
    // No operation copies packets within a rank, so that takes an unpack and a pack.
    const auto is_own_packets = [&](const ChunkAddress& address) {
      return address.is_packets && address.rank == op.rank;
    };
    if (op.sources.size() > 1 ||
        (op.sources[0].is_packets && std::ranges::any_of(op.targets, is_own_packets)))
      op.workspace = choose(op);
    for (const ChunkAddress& source : op.sources)
      if (!source.is_packets) is_live_[source] = true;
  }

 private:
  /// Returns whether the address holds a value that a later operation or the caller needs.
  bool is_live(const ChunkAddress& address) const {
    if (const auto found = is_live_.find(address); found != is_live_.end()) return found->second;
    if (!collective_.in_place() && address.buffer == BufferKind::input) return true;
    const int output = address.index - collective_.output_offset(address.rank);
    return output >= 0 && output < collective_.output_chunks(address.rank) &&
           collective_.sources(address.rank, output).has_value();
  }

  ChunkAddress choose(const StreamOp& op) const {
    const auto plain_sources = std::ranges::count(op.sources, false, &ChunkAddress::is_packets);
    const auto is_free = [&](const ChunkAddress& address) {
      // The first reduction reads one plain source, and the others are read after it has stored.
      return !address.is_packets && !is_live(address) &&
             (collective_.in_place() || address.buffer == BufferKind::output) &&
             (plain_sources == 1 || std::ranges::count(op.sources, address) == 0);
    };
    // The operation's own addresses come first, because any other joins it to a further stream.
    std::vector<ChunkAddress> candidates = op.targets;
    candidates.insert(candidates.end(), op.sources.begin(), op.sources.end());
    const Parts parts = collective_.parts(op.rank);
    const bool uses_input = collective_.in_place() && parts.input >= parts.output;
    for (int part = 0; part < (uses_input ? parts.input : parts.output); ++part)
      candidates.push_back({op.rank, uses_input ? BufferKind::input : BufferKind::output, false,
                            part * collective_.config().chunks + op.first_chunk});
    const auto found = std::ranges::find_if(candidates, is_free);
    if (found == candidates.end())
      refuse(fmt::format("under LL, rank {} needs a free chunk of its output for a partial sum, "
                         "since plain data in scratch could later be taken for a packet",
                         op.rank),
             "use --protocol Simple");
    return *found;
  }

  const Collective& collective_;
  std::map<ChunkAddress, bool> is_live_;
};

}  // namespace

void assign_workspaces(Stream& ops, const Collective& collective) {
  WorkspaceFinder finder(collective);
  for (StreamOp& op : std::views::reverse(ops)) finder.visit(op);
}

}  // namespace tutti::mscclpp
