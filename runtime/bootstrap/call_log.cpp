#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/bootstrap/call_log.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

std::string describe_last_call(const std::optional<RecentCalls>& calls) {
  if (!calls) return "is unknown, because no answer came from there";
  if (calls->p2p.number > calls->last) return "is " + describe_call(calls->p2p);
  if (calls->last == 0) return "is the one that created the communicator";
  return fmt::format("is number {}, {}", calls->last, describe_call(calls->last_collective()));
}

}  // namespace

CallRecord CallLog::Entry::load() const {
  const std::uint64_t number = number_.load();
  const CallRecord call{kind_.load(), type_.load(), op_.load(),          count_.load(),
                        plan_.load(), number,       history_hash_.load()};
  return number_.load() == number ? call : CallRecord{};
}

std::optional<CallRecord> CallLog::find(std::uint64_t number) const {
  const CallRecord call = collectives_[number % RecentCalls::capacity].load();
  return number != 0 && call.number == number ? std::optional(call) : std::nullopt;
}

RecentCalls CallLog::recent() const {
  RecentCalls calls{.last = last(), .p2p = p2p_.load()};
  std::ranges::transform(collectives_, calls.collectives.begin(), &Entry::load);
  return calls;
}

std::optional<UsageError> compare_calls(int rank, const RecentCalls& own, int peer,
                                        const RecentCalls& others) {
  for (std::uint64_t number = own.last + 1 - std::min(own.last, RecentCalls::capacity);
       number <= own.last; ++number) {
    const CallRecord& own_call = own.collectives[number % RecentCalls::capacity];
    const CallRecord& peer_call = others.collectives[number % RecentCalls::capacity];
    if (own_call.number != number || peer_call.number != number) continue;
    // The history hash leaves out the data type of a reshard, but `matches` compares it. Use
    // `matches` only for the current call: a past reshard may have succeeded although ranks that
    // exchanged no data passed different types.
    if (number == own.last ? !own_call.matches(peer_call)
                           : own_call.history_hash != peer_call.history_hash)
      return call_mismatch_error(rank, own_call, peer, peer_call);
  }
  return std::nullopt;
}

std::vector<Note> describe_last_calls(std::span<const std::optional<RecentCalls>> calls) {
  std::map<std::string, std::vector<int>> ranks_by_call;
  for (int rank = 0; rank < length(calls); ++rank)
    ranks_by_call[describe_last_call(calls[rank])].push_back(rank);

  // The smallest groups come first, because the ranks that differ from the rest are the suspects,
  // and an error that is sent to another process may be truncated.
  std::vector<std::pair<std::string, std::vector<int>>> groups(ranks_by_call.begin(),
                                                               ranks_by_call.end());
  std::ranges::sort(groups, {}, [](const auto& group) {
    return std::pair(group.second.size(), group.second.front());
  });
  std::vector<Note> notes;
  notes.reserve(groups.size());
  for (const auto& [call, ranks] : groups)
    notes.push_back({.message = fmt::format("the last call of {} {}", format_ranks(ranks), call)});
  return notes;
}

}  // namespace tutti
