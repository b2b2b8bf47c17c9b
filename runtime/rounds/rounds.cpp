#include <tutti/compiler/verify/wiring.h>
#include <tutti/runtime/pass.h>
#include <tutti/runtime/rounds/rounds.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

std::vector<int> level(const Script& script) {
  const Wiring& wiring = script.source.wiring();
  std::vector<int> levels(wiring.nodes.size());
  for (const int node : script.order) {
    const Wiring::Node& links = wiring.nodes[node];
    for (const int earlier : {wiring.previous(node), links.after})
      if (earlier != none) levels[node] = std::max(levels[node], levels[earlier]);
    if (links.sender != none) levels[node] = std::max(levels[node], levels[links.sender] + 1);
  }
  return levels;
}

}  // namespace

Rounds::Rounds(const Script& script, int rank) : most_slice_bytes_(script.dimensions.slice_bytes) {
  const Wiring& wiring = script.source.wiring();
  const std::vector<int> levels = level(script);
  std::vector<std::int64_t> chunks(script.ranks.size());
  std::map<int, Round> rounds;
  std::map<int, Berth> inbox;  // by receiving step
  for (const int node : script.order) {
    const Command& command = script.commands[node];
    const int receiver = wiring.nodes[node].receiver;
    const int from = wiring.block_of(node).rank;
    const int to = receiver == none ? none : wiring.block_of(receiver).rank;
    if (to != none)
      most_chunks_ =
          std::max({most_chunks_, chunks[from] += command.count, chunks[to] += command.count});
    if (command.type == StepType::nop || (from != rank && to != rank)) continue;

    Round& round = rounds[levels[node]];
    const Berth berth = end;
    if (to != none) end = {end.messages + 1, end.chunks + command.count};
    if (to == rank) {
      round.receives.push_back({receiver, from, inbox[receiver] = berth});
      continue;
    }
    round.steps.push_back(
        {command, node, receives(command.type) ? inbox.at(node) : Berth{}, berth});
    if (to != none) round.sends.push_back({node, to, berth});
  }
  for (auto& [number, round] : rounds) list.push_back(std::move(round));
}

std::int64_t Rounds::slice_bytes(int passes) const {
  constexpr std::int64_t budget = 256 << 20;
  const std::int64_t most = budget / passes / most_chunks_ / chunk_alignment * chunk_alignment;
  return std::clamp(most, chunk_alignment, most_slice_bytes_);
}

}  // namespace tutti
