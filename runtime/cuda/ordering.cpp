#include <tutti/compiler/verify/cells.h>
#include <tutti/runtime/cuda/ordering.h>

#include <algorithm>
#include <map>

namespace tutti::cuda {
namespace {

/// Keeps the last of each block, since a block runs its commands in order.
void keep_last(const Wiring& wiring, std::vector<int>& commands) {
  std::ranges::sort(commands, std::greater());
  const auto rest =
      std::ranges::unique(commands, {}, [&](int command) { return wiring.nodes[command].block; });
  commands.erase(rest.begin(), rest.end());
}

/// For each command, the earlier ones that write what it touches, or read what it writes.
std::vector<std::vector<int>> find_conflicts(const Script& script) {
  const Wiring& wiring = script.source.wiring();
  const Cells cells = script.cells();
  std::vector<int> writers(cells.size(), none);
  std::vector<std::vector<int>> readers(cells.size());
  std::vector<std::vector<int>> conflicts(script.commands.size());
  for (const int command : script.order) {
    const auto [read, write, count] = cells.touched_by(wiring, command);
    std::vector<int>& earlier = conflicts[command];
    for (int cell = read; read != none && cell < read + count; ++cell) {
      earlier.push_back(writers[cell]);
      readers[cell].push_back(command);
    }
    for (int cell = write; write != none && cell < write + count; ++cell) {
      earlier.push_back(std::exchange(writers[cell], command));
      earlier.insert(earlier.end(), readers[cell].begin(), readers[cell].end());
      readers[cell].clear();
    }
    std::erase_if(earlier, [&](int other) { return other == none || other == command; });
    keep_last(wiring, earlier);
  }
  return conflicts;
}

/// Searches back along messages, dependencies and blocks. It gives up on a long way, which only
/// costs a copy.
class Ancestry {
 public:
  explicit Ancestry(const Script& script)
      : wiring_(script.source.wiring()), times_(script.order.size()), searches_(times_) {
    for (int time = 0; time < length(times_); ++time) times_[script.order[time]] = time;
  }

  bool ends_before(int earlier, int later) {
    constexpr int most_visits = 512;
    ++search_;
    stack_.assign(1, later);
    for (int visits = 0; !stack_.empty() && visits < most_visits; ++visits) {
      const int command = stack_.back();
      stack_.pop_back();
      const Wiring::Node& node = wiring_.nodes[command];
      for (const int before : {wiring_.previous(command), node.after, node.sender}) {
        if (before == none || times_[before] < times_[earlier]) continue;
        if (wiring_.nodes[before].block == wiring_.nodes[earlier].block) return true;
        if (std::exchange(searches_[before], search_) != search_) stack_.push_back(before);
      }
    }
    return false;
  }

 private:
  const Wiring& wiring_;
  std::vector<int> times_;
  std::vector<int> searches_;  // the last that came by
  int search_ = 0;
  std::vector<int> stack_;
};

/// Scratch and the stage are left out, since every pass has the same.
std::vector<bool> find_direct(const Script& script,
                              const std::vector<std::vector<int>>& conflicts) {
  const Wiring& wiring = script.source.wiring();
  Ancestry ancestry(script);
  std::vector<bool> is_direct(script.commands.size());
  for (int receive = 0; receive < length(script.commands); ++receive) {
    const Command& command = script.commands[receive];
    if (!receives(command.type) || reduces(command.type) ||
        command.dst.buffer == BufferKind::scratch ||
        script.ranks[wiring.block_of(receive).rank].always_staged)
      continue;
    const int send = wiring.nodes[receive].sender;
    is_direct[send] = std::ranges::all_of(
        conflicts[receive], [&](int earlier) { return ancestry.ends_before(earlier, send); });
  }
  return is_direct;
}

}  // namespace

Ordering::Ordering(const Script& script, bool is_low_latency)
    : signals(script.commands.size()), is_direct(signals) {
  const Wiring& wiring = script.source.wiring();
  const std::vector<std::vector<int>> conflicts = find_conflicts(script);
  if (!is_low_latency) is_direct = find_direct(script, conflicts);

  for (const Wiring::Block& block : wiring.blocks) {
    std::map<int, int> awaited;  // so far, by block
    for (int command = block.first; command < block.end; ++command) {
      std::vector<int> earlier = is_low_latency ? conflicts[command] : std::vector<int>();
      if (const int after = script.commands[command].after; after != none) earlier.push_back(after);
      keep_last(wiring, earlier);
      std::erase_if(earlier, [&](int other) {
        const auto known = awaited.find(wiring.nodes[other].block);
        return &wiring.block_of(other) == &block ||
               (known != awaited.end() && known->second >= other);
      });
      for (const int other : earlier) {
        awaited[wiring.nodes[other].block] = other;
        signals[other] = true;
      }
      waits.append(earlier);
    }
  }
}

}  // namespace tutti::cuda
