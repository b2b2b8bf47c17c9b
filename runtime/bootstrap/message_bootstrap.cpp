#include <tutti/runtime/bootstrap/message_bootstrap.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

namespace tutti {
namespace {

template <class T>
std::span<std::byte> bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

MessageBootstrap::MessageBootstrap(std::unique_ptr<Transport> transport, Seconds timeout)
    : Bootstrap(transport->rank(), transport->ranks(), timeout),
      transport_(std::move(transport)),
      digests_(std::make_shared<std::array<Digest, 2>>()) {}

std::optional<int> MessageBootstrap::exchange(std::span<const Transport::Message> sends,
                                              std::span<const Transport::Message> receives,
                                              const std::shared_ptr<void>& memory,
                                              Seconds timeout) {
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

void MessageBootstrap::send_receive(int to, std::span<std::byte> sent, int from,
                                    std::span<std::byte> received,
                                    const std::shared_ptr<void>& memory, Seconds timeout) {
  const Transport::Message send{to, sent};
  const Transport::Message receive{from, received};
  if (const std::optional<int> peer = exchange({&send, 1}, {&receive, 1}, memory, timeout))
    throw EnvironmentError(
        fmt::format("timed out after {:g} s: rank {} waits for rank {} to make the same call",
                    timeout.count(), rank(), *peer));
}

// Bruck's algorithm: each rank gathers those that follow it, twice as many in each round.
void MessageBootstrap::allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                                       Seconds timeout) {
  if (all.size() > INT32_MAX) throw UsageError("an exchange must be smaller than 2 GiB in all");
  const auto memory = std::make_shared<std::vector<std::byte>>(all.size());
  const std::span<std::byte> known(*memory);
  std::ranges::copy(own, known.begin());
  for (int have = 1; have < ranks(); have *= 2) {
    const std::size_t bytes = std::min(have, ranks() - have) * own.size();
    send_receive((rank() - have + ranks()) % ranks(), known.first(bytes), (rank() + have) % ranks(),
                 known.subspan(have * own.size(), bytes), memory, timeout);
  }
  std::ranges::rotate_copy(known, known.end() - rank() * own.size(), all.begin());
}

void MessageBootstrap::agree(const CallRecord& call, const std::exception_ptr& error) {
  has_begun_ = true;
  auto& [own, other] = *digests_;
  own = {call.history, call.history, call.type == CallRecord::idle ? 0 : 1U << call.type,
         error ? 1U : 0};
  for (int distance = 1; distance < ranks(); distance *= 2) {
    send_receive((rank() + distance) % ranks(), bytes_of(own),
                 (rank() - distance + ranks()) % ranks(), bytes_of(other), digests_, timeout());
    own = {std::min(own.min_history, other.min_history),
           std::max(own.max_history, other.max_history), own.types | other.types,
           own.has_error | other.has_error};
  }
  if (own.has_error != 0)
    for (const PackedError& theirs : allgather(error ? PackedError(error) : PackedError()))
      theirs.raise();
  if (own.min_history == own.max_history && std::popcount(own.types) <= 1) return;

  const std::vector<CallRecord> calls = allgather(call);
  const auto busy = std::ranges::find_if(
      calls, [](const CallRecord& its) { return its.type != CallRecord::idle; });
  const int leader = busy == calls.end() ? 0 : static_cast<int>(busy - calls.begin());
  for (int peer = 0; peer < ranks(); ++peer)
    if (!calls[peer].agrees_with(calls[leader]))
      throw disagreement(leader, calls[leader], peer, calls[peer]);
}

void MessageBootstrap::begin(const CallRecord& call) {
  poll_peers();
  agree(call, nullptr);
}

std::optional<int> MessageBootstrap::poll_peers() {
  if (error_) std::rethrow_exception(error_);
  return std::nullopt;
}

void MessageBootstrap::publish_error(const std::exception_ptr& error) {
  if (!error_) error_ = error;
}

void MessageBootstrap::abort_comm(const std::exception_ptr& error) {
  publish_error(error);
  // The peers are at the start of the call. If they cannot be told, this rank's own error stands.
  if (!std::exchange(has_aborted_, true) && !has_begun_) capture_error([&] { agree({}, error_); });
  std::rethrow_exception(error_);
}

std::shared_ptr<Bootstrap> MessageBootstrap::split(const std::vector<int>& members) {
  const auto new_rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
  return std::make_shared<MessageBootstrap>(transport_->split(members[0], new_rank), timeout());
}

}  // namespace tutti
