#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/rounds/executor.h>
#include <tutti/runtime/team/shared_team.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

namespace tutti {
namespace {

CommunicatorOptions on_messages(CommunicatorOptions options) {
  options.backend = Backend::mpi;
  options.gpus.clear();
  return options;
}

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

MessageTeam::MessageTeam(std::unique_ptr<Transport> transport, const CommunicatorOptions& wishes)
    : Team(transport->ranks(), on_messages(wishes)),
      transport_(std::move(transport)),
      wishes_(wishes),
      digests_(std::make_shared<std::array<Digest, 2>>()) {}

std::optional<int> MessageTeam::exchange(std::span<const Transport::Message> sends,
                                         std::span<const Transport::Message> receives,
                                         const std::shared_ptr<void>& memory, Seconds timeout) {
  using Clock = std::chrono::steady_clock;
  constexpr int eager_polls = 64;
  transport_->start(sends, receives, memory);
  const Clock::time_point start = Clock::now();
  for (std::int64_t polls = 0;; ++polls) {
    const std::optional<int> peer = transport_->poll();
    if (!peer || Clock::now() - start > timeout) return peer;
    if (polls > eager_polls) std::this_thread::yield();
  }
}

void MessageTeam::swap_with(int to, std::span<std::byte> sent, int from,
                            std::span<std::byte> received, const std::shared_ptr<void>& memory,
                            Seconds timeout) {
  const Transport::Message send{to, sent};
  const Transport::Message receive{from, received};
  if (const std::optional<int> peer = exchange({&send, 1}, {&receive, 1}, memory, timeout))
    throw EnvironmentError(
        fmt::format("timed out after {:g} s: rank {} waits for rank {} to make the same call",
                    timeout.count(), rank(), *peer));
}

// Bruck's algorithm: each rank gathers those that follow it, twice as many in each round.
void MessageTeam::allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                            Seconds timeout) {
  if (all.size() > INT32_MAX) throw UsageError("an exchange must be smaller than 2 GiB in all");
  const auto memory = std::make_shared<std::vector<std::byte>>(all.size());
  const std::span<std::byte> known(*memory);
  std::ranges::copy(own, known.begin());
  for (int have = 1; have < ranks(); have *= 2) {
    const std::size_t bytes = std::min(have, ranks() - have) * own.size();
    swap_with((rank - have + ranks()) % ranks(), known.first(bytes), (rank + have) % ranks(),
              known.subspan(have * own.size(), bytes), memory, timeout);
  }
  std::ranges::rotate_copy(known, known.end() - rank * own.size(), all.begin());
}

void MessageTeam::agree(const CallRecord& call, const std::exception_ptr& error) {
  has_begun_ = true;
  auto& [own, other] = *digests_;
  own = {call.history, call.history, call.type == CallRecord::idle ? 0 : 1U << call.type,
         error ? 1U : 0};
  for (int distance = 1; distance < ranks(); distance *= 2) {
    swap_with((rank() + distance) % ranks(), bytes_of(own), (rank() - distance + ranks()) % ranks(),
              bytes_of(other), digests_, options().timeout);
    own = {std::min(own.least_history, other.least_history),
           std::max(own.most_history, other.most_history), own.types | other.types,
           own.has_error | other.has_error};
  }
  if (own.has_error != 0)
    for (const PackedError& theirs :
         collect(rank(), error ? PackedError(error) : PackedError(), options().timeout))
      theirs.raise();
  if (own.least_history == own.most_history && std::popcount(own.types) <= 1) return;

  const std::vector<CallRecord> calls = collect(rank(), call, options().timeout);
  const auto busy = std::ranges::find_if(
      calls, [](const CallRecord& its) { return its.type != CallRecord::idle; });
  const int leader = busy == calls.end() ? 0 : static_cast<int>(busy - calls.begin());
  for (int peer = 0; peer < ranks(); ++peer)
    if (!calls[peer].agrees_with(calls[leader]))
      throw disagreement(leader, calls[leader], peer, calls[peer]);
}

void MessageTeam::begin(int, const CallRecord& call) {
  if (error_) std::rethrow_exception(error_);
  agree(call, nullptr);
}

void MessageTeam::abandon(int, const std::exception_ptr& error) {
  if (!error_) {
    error_ = error;
    // Its peers are at the start of the call. If they cannot be told, the rank's own error stands.
    if (!has_begun_) capture_error([&] { agree({}, error); });
  }
  std::rethrow_exception(error_);
}

std::shared_ptr<Team> MessageTeam::split(int rank, const std::vector<int>& members) {
  const auto place = static_cast<int>(std::ranges::find(members, rank) - members.begin());
  return join_transport(transport_->split(members[0], place), wishes_);
}

std::unique_ptr<Executor> MessageTeam::prepare(const Script& script) {
  return make_rounds_executor(script, *this);
}

std::shared_ptr<Team> join_transport(std::unique_ptr<Transport> transport,
                                     const CommunicatorOptions& options) {
  const auto team = std::make_shared<MessageTeam>(std::move(transport), options);
  const std::vector<Backend> backends =
      team->collect(team->rank(), options.backend, options.timeout);
  if (std::ranges::count(backends, options.backend) < team->ranks())
    throw UsageError("the ranks ask for different back ends");
  if (options.backend == Backend::mpi) return team;
  const auto allgather = [&](std::span<const std::byte> own, std::span<std::byte> all) {
    team->allgather(team->rank(), own, all, options.timeout);
  };
  const std::shared_ptr<Team> local = join_host(team->rank(), team->ranks(), allgather, options);
  return local ? local : team;
}

}  // namespace tutti
