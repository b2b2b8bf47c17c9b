#include <tutti/compiler/verify/mscclpp/call_order.h>

namespace tutti::mscclpp {
namespace {

constexpr int peers_per_word = 64;

template <class Visit>
void for_each_predecessor_in_call(const EventGraph& graph, int event, const Visit& visit) {
  for (const int predecessor : graph.predecessors[event]) visit(predecessor);
  for (const int predecessor : graph.late_predecessors[event])
    if (predecessor >= 0) visit(predecessor);
}

}  // namespace

CallOrder::CallOrder(const EventGraph& graph, WorkBudget& budget)
    : graph_(graph),
      budget_(budget),
      exit_ranks_(graph.size(), none),
      heard_(graph.ranks / peers_per_word + 1) {
  for (int event = graph.size() - 1; event >= 0; --event) {
    if (!graph.events[event].is_on_port) exit_ranks_[event] = graph.events[event].rank;
    for_each_predecessor_in_call(graph, event, [&](int predecessor) {
      if (exit_ranks_[predecessor] == none) exit_ranks_[predecessor] = exit_ranks_[event];
    });
  }
}

bool CallOrder::proves_order(int earlier, int later) {
  const int calls = later / graph_.size() - earlier / graph_.size();
  const int peer = exit_ranks_[earlier % graph_.size()];
  const int rank = graph_.events[later % graph_.size()].rank;
  return peer != none && ((calls >= 1 && peer == rank) || (calls >= 2 && hears_from(rank, peer)));
}

bool CallOrder::hears_from(int rank, int peer) {
  const int word = peer / peers_per_word;
  if (heard_[word].empty()) {
    budget_.spend(graph_.size());
    heard_[word].resize(graph_.ranks);
    std::vector<std::uint64_t> entered(graph_.size());
    for (int event = 0; event < graph_.size(); ++event) {
      if (event < graph_.ranks && event / peers_per_word == word)
        entered[event] = std::uint64_t{1} << event % peers_per_word;
      for_each_predecessor_in_call(
          graph_, event, [&](int predecessor) { entered[event] |= entered[predecessor]; });
      if (!graph_.events[event].is_on_port)
        heard_[word][graph_.events[event].rank] |= entered[event];
    }
  }
  return (heard_[word][rank] >> peer % peers_per_word & 1) != 0;
}

}  // namespace tutti::mscclpp
