#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/common/backoff.h>
#include <tutti/runtime/common/opaque_type.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <utility>

namespace tutti {
namespace {

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

/// Removes and returns the start of `message`, as much as a Transport takes at once.
Transport::Message take_piece(Transport::Message& message) {
  const std::size_t bytes = std::min<std::size_t>(message.bytes.size(), 1 << 30);
  return {message.peer, std::exchange(message.bytes, message.bytes.subspan(bytes)).first(bytes)};
}

}  // namespace

MessageBootstrap::MessageBootstrap(std::shared_ptr<Transport> transport, Seconds timeout,
                                   bool is_nccl)
    : Bootstrap(transport->rank(), transport->ranks(), timeout),
      transport_(std::move(transport)),
      tagged_(dynamic_cast<TaggedTransport*>(transport_.get())),
      is_nccl_(is_nccl),
      group_{std::vector<int>(ranks())},
      local_ranks_(ranks(), none),
      digests_(std::make_shared<std::array<CallDigest, 2>>()) {
  std::iota(group_.hosts.begin(), group_.hosts.end(), 0);
}

MessageBootstrap::~MessageBootstrap() {
  if (tagged_ != nullptr) tagged_->cancel_group();
}

void MessageBootstrap::set_hosts(HostGroup group) {
  group_ = std::move(group);
  for (int peer = 0; local() != nullptr && peer < local()->ranks(); ++peer)
    local_ranks_[local()->global_rank_of(peer)] = peer;
  if (tagged_ == nullptr) return;
  std::random_device random;
  control_.emplace(*tagged_, log(), allgather(std::uint64_t{random()} << 32 | random())[0]);
}

void MessageBootstrap::send_receive(Transport::Message send, Transport::Message receive,
                                    const std::shared_ptr<void>& memory) {
  while (!send.bytes.empty() || !receive.bytes.empty()) {
    const Transport::Message sent = take_piece(send);
    const Transport::Message received = take_piece(receive);
    transport_->start({&sent, sent.bytes.empty() ? 0U : 1U},
                      {&received, received.bytes.empty() ? 0U : 1U}, memory);
    std::optional<int> awaited;
    const auto poll = [&] { return !(awaited = transport_->poll()); };
    const auto describe = [&](const WaitCondition::PeerFilter& filter) {
      return filter(*awaited) ? std::optional(describe_wait_for_call(rank(), *awaited))
                              : std::nullopt;
    };
    if (!poll()) block({std::ref(poll), std::ref(describe)}, timeout());
  }
}

// Bruck's allgather: each rank collects the data of the ranks after it, doubling the amount in each
// round, and finally rotates the result into rank order.
void MessageBootstrap::allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all) {
  const auto memory = std::make_shared<ByteString>(all.size());
  const std::span<std::byte> gathered(*memory);
  std::ranges::copy(own, gathered.begin());
  for (int gathered_ranks = 1; gathered_ranks < ranks(); gathered_ranks *= 2) {
    const std::size_t bytes = std::min(gathered_ranks, ranks() - gathered_ranks) * own.size();
    send_receive(
        {(rank() - gathered_ranks + ranks()) % ranks(), gathered.first(bytes)},
        {(rank() + gathered_ranks) % ranks(), gathered.subspan(gathered_ranks * own.size(), bytes)},
        memory);
  }
  std::ranges::rotate_copy(gathered, gathered.end() - rank() * own.size(), all.begin());
}

// A binomial tree, so that rank 0 needs only log2(ranks) connections. A rank receives the parts of
// its whole subtree, preceded by their sizes, and passes on the upper half of what it has left.
ByteString MessageBootstrap::scatter(std::vector<ByteString> parts) {
  const auto transfer = [&](int peer, bool is_send, std::span<ByteString> subtree) {
    const auto sizes = std::make_shared<std::vector<std::size_t>>(subtree.size());
    std::ranges::transform(subtree, sizes->begin(), &ByteString::size);
    const auto move_bytes = [&](std::span<std::byte> bytes, const std::shared_ptr<void>& memory) {
      const Transport::Message message{peer, bytes};
      is_send ? send_receive(message, {}, memory) : send_receive({}, message, memory);
    };
    move_bytes(std::as_writable_bytes(std::span(*sizes)), sizes);
    for (std::size_t index = 0; index < subtree.size(); ++index) {
      const auto part = std::make_shared<ByteString>(std::move(subtree[index]));
      part->resize((*sizes)[index]);
      move_bytes(*part, part);
      subtree[index] = is_send ? ByteString() : std::move(*part);
    }
  };
  const auto width = static_cast<int>(rank() == 0 ? std::bit_ceil<unsigned>(ranks())
                                                  : 1U << std::countr_zero<unsigned>(rank()));
  parts.resize(std::min(width, ranks() - rank()));
  if (rank() != 0) transfer(rank() - width, /*is_send=*/false, parts);
  for (int half = width / 2; half > 0; half /= 2)
    if (half < length(parts)) {
      transfer(rank() + half, /*is_send=*/true, std::span(parts).subspan(half));
      parts.resize(half);
    }
  return std::move(parts[0]);
}

std::shared_ptr<Bootstrap> MessageBootstrap::split(const std::vector<int>& members) {
  const auto new_rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
  return std::make_shared<MessageBootstrap>(transport_->split(members[0], new_rank), timeout());
}

void MessageBootstrap::allreduce_digest(const CallRecord& call, const std::exception_ptr& error) {
  is_in_call_ = true;
  auto& [own, other] = *digests_;
  own = {call.history_hash, call.history_hash,
         call.type == CallRecord::idle ? 0 : 1U << type_number(static_cast<DataType>(call.type)),
         error ? 1U : 0};
  is_in_allreduce_ = true;
  for (int distance = 1; distance < ranks(); distance *= 2) {
    send_receive({(rank() + distance) % ranks(), writable_bytes_of(own)},
                 {(rank() - distance + ranks()) % ranks(), writable_bytes_of(other)}, digests_);
    own = {std::min(own.min_hash, other.min_hash), std::max(own.max_hash, other.max_hash),
           own.types | other.types, own.has_error | other.has_error};
  }
  if (own.has_error != 0) throw_any_error(error ? PackedError(error) : PackedError());
  is_in_allreduce_ = false;
  if (own.min_hash == own.max_hash && std::popcount(own.types) <= 1) return;

  const std::vector<RecentCalls> calls = allgather(log().recent());
  const auto non_idle = std::ranges::find_if(calls, [](const RecentCalls& rank) {
    return rank.last_collective().type != CallRecord::idle;
  });
  const int reference = non_idle == calls.end() ? 0 : static_cast<int>(non_idle - calls.begin());
  for (int peer = 0; peer < ranks(); ++peer)
    if (!calls[peer].last_collective().matches(calls[reference].last_collective()))
      throw compare_calls(reference, calls[reference], peer, calls[peer])
          .value_or(call_mismatch_error(reference, {}, peer, {}));
}

void MessageBootstrap::begin_call(const CallRecord& call) {
  throw_if_failed();
  local() != nullptr ? local()->begin_call(call) : log().add(call);
  poll_occasionally();
  if (!call.signs_its_messages() || (!control_ && !is_nccl_)) allreduce_digest(call, nullptr);
}

void MessageBootstrap::poll_occasionally() {
  constexpr unsigned calls_per_poll = 64;
  if (control_ && ++unpolled_calls_ % calls_per_poll == 0) control_->poll();
}

void MessageBootstrap::end_call() {
  is_in_call_ = false;
  if (local() != nullptr) local()->end_call();
}

void MessageBootstrap::block(const WaitCondition& condition, Seconds timeout) {
  constexpr Seconds query_time(0.1);
  const auto is_lost = [&](int peer) {
    const int local_rank = local_ranks_[peer];
    return local_rank != none && local()->is_lost(local_rank) &&
           !(local()->has_left(local_rank) && condition.tolerates_leaving(peer));
  };
  const auto query_if_remote = [&](int peer) {
    if (local_ranks_[peer] == none) control_->query(peer);
    return false;
  };
  Seconds next_query = query_time;
  for (const Backoff backoff;;) {
    const bool is_slow = backoff.pause();
    if (!is_slow) transport_->wait_briefly();
    // Look for a lost peer before polling, as ShmBootstrap::block does.
    const auto lost = is_slow ? condition.describe(std::ref(is_lost)) : std::nullopt;
    if (condition.poll()) return;
    if (!is_slow) continue;
    // Without a ControlChannel, a local peer that has failed needs this rank to stay in the
    // allreduce of `begin_call`, which takes the error to the other hosts.
    if (control_ || !is_in_allreduce_ || (has_error_ && !is_reporting_error_)) poll_peers();
    if (lost) throw lost_peer_error(*lost);
    const auto blocked =
        backoff.waited() >= timeout ? condition.describe([](int) { return true; }) : std::nullopt;
    if (blocked) throw timeout_error(*blocked, timeout);
    if (control_ && condition.traffic == collective_traffic && backoff.waited() >= next_query) {
      condition.describe(std::ref(query_if_remote));
      next_query *= 2;
    }
  }
}

std::optional<int> MessageBootstrap::poll_peers() {
  throw_if_failed();
  if (control_) control_->poll();
  return local() != nullptr ? local()->poll_peers() : std::nullopt;
}

void MessageBootstrap::query_and_wait(std::span<const int> peers) {
  if (!control_) return;
  constexpr Seconds answer_time(0.25);
  for (const int peer : peers) control_->query(peer);
  const Backoff backoff;
  for (const int peer : peers)
    while (!control_->answer_of(peer) && backoff.waited() < answer_time) {
      backoff.pause();
      control_->poll();
    }
}

UsageError MessageBootstrap::diagnose_mismatch(int peer) {
  if (local_ranks_[peer] != none) return local()->diagnose_mismatch(local_ranks_[peer]);
  query_and_wait({&peer, 1});  // Throws a more precise error if the peer answers.
  return call_mismatch_error(rank(), {}, peer, {});
}

std::vector<Note> MessageBootstrap::last_calls() {
  std::vector<std::optional<RecentCalls>> calls(ranks());
  calls[rank()] = log().recent();
  std::vector<int> remote_peers;
  for (int peer = 0; peer < ranks(); ++peer)
    if (peer != rank() && local_ranks_[peer] == none)
      remote_peers.push_back(peer);
    else if (peer != rank())
      calls[peer] = local()->log_of(local_ranks_[peer]).recent();
  query_and_wait(remote_peers);
  for (const int peer : remote_peers)
    if (control_) calls[peer] = control_->answer_of(peer);
  return describe_last_calls(calls);
}

void MessageBootstrap::throw_if_failed() {
  if (local() != nullptr) return local()->throw_if_failed();
  if (!has_error_) return;
  const std::scoped_lock lock(error_mutex_);
  std::rethrow_exception(error_);
}

std::exception_ptr MessageBootstrap::first_error() {
  try {
    throw_if_failed();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

void MessageBootstrap::publish_error(const std::exception_ptr& error) {
  if (local() != nullptr) local()->publish_error(error);
  {
    const std::scoped_lock lock(error_mutex_);
    if (!has_error_.exchange(true)) error_ = error;
  }
  // This may be any thread. If the transport is not thread-safe, the thread that makes the calls
  // sends the error instead, in `abort_comm` or `leave`.
  if (control_ && transport_->is_thread_safe()) control_->broadcast_error(first_error());
}

void MessageBootstrap::abort_comm(TrafficClass traffic) {
  const std::exception_ptr error = first_error();
  if (control_) {
    control_->broadcast_error(error);
  } else if (traffic == collective_traffic && !is_nccl_ && !is_in_call_) {
    // This rank has failed before `begin_call`, so its peers are waiting in that function's
    // allreduce. Join the allreduce to send them the error. If that fails too, keep the first
    // error.
    is_reporting_error_ = true;
    capture_error([&] { allreduce_digest({}, error); });
  }
  if (local() != nullptr) local()->abort_comm(traffic);
  std::rethrow_exception(error);
}

void MessageBootstrap::require_thread_safety() const {
  if (!transport_->is_thread_safe())
    throw UsageError("an asynchronous call needs a thread-safe transport",
                     "start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE");
}

void MessageBootstrap::leave() {
  if (control_ && has_error_) control_->broadcast_error(first_error());
  if (local() != nullptr) local()->leave();
}

}  // namespace tutti
