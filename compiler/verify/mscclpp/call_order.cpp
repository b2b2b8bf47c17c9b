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
      entries_(graph.ranks / peers_per_word + 1) {
  std::vector<int> request_ends(graph.agents, none);
  for (int event = graph.size() - 1; event >= 0; --event) {
    const Event& current = graph.events[event];
    int& exit_rank = exit_ranks_[event];
    if (!current.is_on_port) exit_rank = current.rank;
    if (current.is_on_port && current.is_join) request_ends[current.agent] = event;
    if (exit_rank == none && current.move != nullptr)
      exit_rank = exit_ranks_[request_ends[current.agent]];
    // A port's own rank is the most useful, since that rank makes the same request in its next
    // call.
    for_each_predecessor_in_call(graph, event, [&](int predecessor) {
      if (exit_ranks_[predecessor] == none || exit_rank == graph.events[predecessor].rank)
        exit_ranks_[predecessor] = exit_rank;
    });
  }
}

bool CallOrder::proves_order(int earlier, int later) {
  const int first = earlier % graph_.size();
  const int second = later % graph_.size();
  // `earlier` is that peer's entry into a call, or comes before its entry into the next.
  const int peer = exit_ranks_[first];
  const int calls =
      later / graph_.size() - earlier / graph_.size() - (first < graph_.ranks ? 0 : 1);
  if (peer == none || calls < 0) return false;
  const KnownEntries& known = entries_around(peer);
  const std::uint64_t entries =
      known.at_event[second] | (calls > 0 ? known.at_exit[graph_.events[second].rank] : 0);
  return (entries >> peer % peers_per_word & 1) != 0;
}

const CallOrder::KnownEntries& CallOrder::entries_around(int rank) {
  const int word = rank / peers_per_word;
  KnownEntries& known = entries_[word];
  if (!known.at_exit.empty()) return known;
  budget_.spend(4 * std::int64_t{graph_.size()});
  known.at_event.resize(graph_.size());
  known.at_exit.resize(graph_.ranks);
  for (int event = 0; event < graph_.size(); ++event) {
    std::uint64_t& entries = known.at_event[event];
    if (event < graph_.ranks && event / peers_per_word == word)
      entries = std::uint64_t{1} << event % peers_per_word;
    for_each_predecessor_in_call(graph_, event,
                                 [&](int predecessor) { entries |= known.at_event[predecessor]; });
    if (!graph_.events[event].is_on_port) known.at_exit[graph_.events[event].rank] |= entries;
  }
  return known;
}

}  // namespace tutti::mscclpp
