#include <tutti/runtime/bootstrap/message_bootstrap.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

namespace tutti {
namespace {

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

}  // namespace

MessageBootstrap::MessageBootstrap(std::unique_ptr<Transport> transport, Seconds timeout)
    : Bootstrap(transport->rank(), transport->ranks(), timeout),
      transport_(std::move(transport)),
      digests_(std::make_shared<std::array<CallDigest, 2>>()) {}

std::optional<int> MessageBootstrap::exchange(std::span<const Transport::Message> sends,
                                              std::span<const Transport::Message> receives,
                                              const std::shared_ptr<void>& memory,
                                              Seconds timeout) {
  using Clock = std::chrono::steady_clock;
  constexpr int polls_before_yield = 64;
  transport_->start(sends, receives, memory);
  const Clock::time_point start = Clock::now();
  for (std::int64_t polls = 0;; ++polls) {
    const std::optional<int> peer = transport_->poll();
    if (!peer || Clock::now() - start > timeout) return peer;
    if (polls > polls_before_yield) std::this_thread::yield();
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

// Bruck's allgather: each rank collects the data of the ranks after it, doubling the amount in each
// round, and finally rotates the result into rank order.
void MessageBootstrap::allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                                       Seconds timeout) {
  if (all.size() > INT32_MAX) throw UsageError("an exchange must be smaller than 2 GiB in total");
  const auto memory = std::make_shared<std::vector<std::byte>>(all.size());
  const std::span<std::byte> gathered(*memory);
  std::ranges::copy(own, gathered.begin());
  for (int gathered_ranks = 1; gathered_ranks < ranks(); gathered_ranks *= 2) {
    const std::size_t bytes = std::min(gathered_ranks, ranks() - gathered_ranks) * own.size();
    send_receive((rank() - gathered_ranks + ranks()) % ranks(), gathered.first(bytes),
                 (rank() + gathered_ranks) % ranks(),
                 gathered.subspan(gathered_ranks * own.size(), bytes), memory, timeout);
  }
  std::ranges::rotate_copy(gathered, gathered.end() - rank() * own.size(), all.begin());
}

void MessageBootstrap::allreduce_digest(const CallRecord& call, const std::exception_ptr& error) {
  is_in_call_ = true;
  auto& [own, other] = *digests_;
  own = {call.history_hash, call.history_hash, call.type == CallRecord::idle ? 0 : 1U << call.type,
         error ? 1U : 0};
  for (int distance = 1; distance < ranks(); distance *= 2) {
    send_receive((rank() + distance) % ranks(), writable_bytes_of(own),
                 (rank() - distance + ranks()) % ranks(), writable_bytes_of(other), digests_,
                 timeout());
    own = {std::min(own.min_hash, other.min_hash), std::max(own.max_hash, other.max_hash),
           own.types | other.types, own.has_error | other.has_error};
  }
  if (own.has_error != 0)
    for (const PackedError& peer_error : allgather(error ? PackedError(error) : PackedError()))
      peer_error.throw_if_error();
  if (own.min_hash == own.max_hash && std::popcount(own.types) <= 1) return;

  const std::vector<CallRecord> calls = allgather(call);
  const auto non_idle = std::ranges::find_if(
      calls, [](const CallRecord& record) { return record.type != CallRecord::idle; });
  const int reference = non_idle == calls.end() ? 0 : static_cast<int>(non_idle - calls.begin());
  for (int peer = 0; peer < ranks(); ++peer)
    if (!calls[peer].matches(calls[reference]))
      throw call_mismatch_error(reference, calls[reference], peer, calls[peer]);
}

void MessageBootstrap::begin_call(const CallRecord& call) {
  poll_peers();
  allreduce_digest(call, nullptr);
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
  // If this rank failed before `begin_call`, its peers are waiting in that function's allreduce.
  // Join the allreduce to send them the error. If that fails too, keep the original error.
  if (!std::exchange(has_aborted_, true) && !is_in_call_)
    capture_error([&] { allreduce_digest({}, error_); });
  std::rethrow_exception(error_);
}

std::shared_ptr<Bootstrap> MessageBootstrap::split(const std::vector<int>& members) {
  const auto new_rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
  return std::make_shared<MessageBootstrap>(transport_->split(members[0], new_rank), timeout());
}

}  // namespace tutti
