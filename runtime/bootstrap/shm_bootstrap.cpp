#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/memory/heap.h>

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace tutti {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* lost_peer = "a peer is lost";

}  // namespace

Group::Group(std::shared_ptr<std::byte> board, int ranks, const Settings& settings)
    : memory_(std::move(board)),
      board_(*reinterpret_cast<ControlBlock*>(memory_.get())),
      seats_(reinterpret_cast<Seat*>(memory_.get() + sizeof(ControlBlock)), ranks),
      settings_(settings),
      spins_(settings.has_core_each ? 4000 : 1) {}

Group::Group(int ranks, const Settings& settings)
    : Group(cpu::allocate_zeros(ControlBlock::bytes_for(ranks)), ranks, settings) {}

Group::Group(Processes processes, std::shared_ptr<std::byte> board, const Settings& settings)
    : Group(std::move(board), static_cast<int>(processes.segment_ranks.size()), settings) {
  origin_ = reinterpret_cast<std::uintptr_t>(processes.segment->base());
  shared_bytes_ = processes.segment->size();
  processes_ = std::move(processes);
}

std::shared_ptr<std::byte> Group::allocate_common(std::size_t bytes) {
  if (!processes_) return cpu::allocate_zeros(bytes);
  ShmSegment& segment = *processes_->segment;
  const std::int64_t offset = processes_->rank == 0 ? segment.offer(bytes, ranks()) : 0;
  std::vector<std::int64_t> offsets(ranks());
  allgather(processes_->rank, std::as_bytes(std::span(&offset, 1)),
            std::as_writable_bytes(std::span(offsets)), timeout());
  return segment.accept(offsets[0]);
}

void Group::wake(int rank) {
  if (seats_[rank].asleep.exchange(0) != 0)
    ::syscall(SYS_futex, &seats_[rank].asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Group::wake_all() {
  for (int rank = 0; rank < ranks(); ++rank) ring(rank);
}

bool Group::is_lost(int peer, bool probes) const {
  return seats_[peer].left.load() ||
         (probes && processes_ && processes_->segment->has_died(processes_->segment_ranks[peer]));
}

void Group::wait_asleep(int rank, const std::function<bool()>& poll, const Explain& explain,
                        Seconds timeout) {
  // Cheaper than a sleep and a wake, where the peer is about to run.
  constexpr Seconds yielding(0.0005);
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < yielding;) {
    std::this_thread::yield();
    if (poll()) return;
  }

  const auto give_up = [&](Diagnostic wait, const std::string& cause) {
    require_same_calls(rank);  // that would be the deeper cause
    wait.message = cause + ": " + wait.message;
    // The awaited rank may itself be waiting.
    for (int peer = ranks() - 1; peer >= 0; --peer)
      if (seats_[peer].calls.last() < seats_[rank].calls.last() && cause != lost_peer)
        wait.help = fmt::format("rank {} has not come to this call", peer);
    throw EnvironmentError(wait);
  };
  constexpr Seconds first_nap(0.001);
  constexpr Seconds longest_nap(0.1);  // nobody rings for a process that is killed
  std::atomic<std::uint32_t>& asleep = seats_[rank].asleep;
  for (const Clock::time_point start = Clock::now();;) {
    asleep.store(1);
    const Seconds waited = Clock::now() - start;
    const bool is_late = waited >= first_nap;
    // Asked before the last look, since a peer may send and then leave.
    const auto lost = explain([&](int peer) { return is_lost(peer, is_late); });
    if (poll()) return asleep.store(0, std::memory_order_relaxed);
    throw_if_failed();
    if (lost) give_up(*lost, lost_peer);
    if (is_late) require_same_calls(rank);
    if (waited >= timeout)
      if (const auto late = explain([](int) { return true; }))
        give_up(*late, fmt::format("timed out after {:g} s", timeout.count()));

    const Seconds nap = std::clamp(std::min(waited, timeout - waited), first_nap, longest_nap);
    const timespec span{.tv_sec = 0, .tv_nsec = static_cast<long>(nap.count() * 1e9)};
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, &span, nullptr, 0);
  }
}

void Group::barrier(int rank, Seconds timeout) {
  throw_if_failed();
  Seat& seat = seats_[rank];
  const std::int64_t number = seat.barriers.load() + 1;
  const std::uint64_t history = seat.calls.find(seat.calls.last()).value_or(CallRecord{}).history;
  std::atomic<std::uint64_t>& sum = board_.histories[number % 2];
  sum += history;
  const auto passed = [&] { return board_.arrivals.load() >= number * ranks(); };
  const auto explain = [&](const std::function<bool(int)>& blames) -> std::optional<Diagnostic> {
    for (int peer = 0; peer < ranks(); ++peer)
      if (seats_[peer].barriers.load() < number && blames(peer))
        return Diagnostic{
            .message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
    return std::nullopt;
  };
  // In this order, a rank that is killed between the two is either counted or blamed.
  const bool is_last = ++board_.arrivals == number * ranks();
  seat.barriers.store(number);
  if (is_last)
    wake_all();
  else
    wait(rank, timeout, passed, explain);

  // The sums are never cleared: each rank knows what all have added if they agree.
  std::uint64_t& expected = seat.expected_sums[number % 2];
  expected += history * ranks();
  if (sum.load() == expected) return;
  require_same_calls(rank);
  throw_if_failed();
  throw blame_calls(rank, (rank + 1) % ranks());
}

void Group::allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                      Seconds timeout) {
  constexpr std::size_t room = sizeof(Seat::mailbox);
  std::size_t at = 0;
  do {
    const std::size_t bytes = std::min(room, own.size() - at);
    std::copy_n(own.begin() + at, bytes, seats_[rank].mailbox.begin());
    barrier(rank, timeout);
    for (int peer = 0; peer < ranks(); ++peer)
      std::copy_n(seats_[peer].mailbox.begin(), bytes, all.begin() + peer * own.size() + at);
    barrier(rank, timeout);
    at += bytes;
  } while (at < own.size());
}

/// The first call that both still know of, and that differs.
std::optional<UsageError> Group::compare_calls(int rank, int peer) const {
  const std::uint64_t last = seats_[rank].calls.last();
  for (std::uint64_t number = last - std::min(last, CallLog::kept - 1); number <= last; ++number) {
    const std::optional<CallRecord> ours = seats_[rank].calls.find(number);
    const std::optional<CallRecord> theirs = seats_[peer].calls.find(number);
    // Ranks that never meet in a reshard may differ in its type, once it is over.
    if (ours && theirs &&
        (number == last ? !ours->agrees_with(*theirs) : ours->history != theirs->history))
      return disagreement(rank, *ours, peer, *theirs);
  }
  return std::nullopt;
}

void Group::require_same_calls(int rank) const {
  for (int peer = 0; peer < ranks(); ++peer)
    if (const std::optional<UsageError> error = compare_calls(rank, peer)) throw UsageError(*error);
}

UsageError Group::blame_calls(int rank, int peer) const {
  return compare_calls(rank, peer).value_or(disagreement(rank, {}, peer, {}));
}

std::exception_ptr Group::first_error(const std::exception_ptr& own) {
  using enum ControlBlock::Health;
  const std::scoped_lock lock(mutex_);
  if (error_) return error_;
  if (ControlBlock::Health health = fine; board_.health.compare_exchange_strong(health, failing)) {
    board_.error = PackedError(own);
    board_.health.store(failed);
    return error_ = own;
  }
  // Another process is writing it, unless that is killed just now.
  const Clock::time_point start = Clock::now();
  while (board_.health.load() != failed && Clock::now() - start < timeout())
    std::this_thread::yield();
  return error_ = board_.health.load() == failed
                      ? board_.error.unpack()
                      : std::make_exception_ptr(EnvironmentError(lost_peer));
}

std::exception_ptr Group::announce(const std::exception_ptr& error) {
  std::exception_ptr first = first_error(error);
  wake_all();
  return first;
}

void Group::abandon(int rank, const std::exception_ptr& error) {
  const std::exception_ptr first = announce(error);
  seats_[rank].sharing.store(false);
  // Each peer sees the failure at its next wait or pass. Only a process can be stopped before that,
  // and what it may still touch is in the segment, which stays mapped.
  const Clock::time_point start = Clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (seats_[peer].sharing.load() && !is_lost(peer, /*probes=*/true) &&
           (!processes_ || Clock::now() - start < timeout()))
      std::this_thread::yield();
  std::rethrow_exception(first);
}

std::optional<int> Group::look_around(int rank) {
  throw_if_failed();
  require_same_calls(rank);
  for (int peer = 0; peer < ranks(); ++peer)
    if (is_lost(peer, /*probes=*/true) &&
        (!seats_[peer].left.load() || seats_[peer].calls.last() < seats_[rank].calls.last()))
      return peer;
  return std::nullopt;
}

bool Group::await_leaving() const {
  if (processes_ && !processes_->segment->is_claimed_here()) return false;
  const Clock::time_point start = Clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (!is_lost(peer, /*probes=*/true)) {
      if (Clock::now() - start > timeout()) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  return true;
}

void Group::leave(int rank) {
  if (processes_ && !processes_->segment->is_claimed_here()) return;
  seats_[rank].left.store(true);
  wake_all();
}

}  // namespace tutti
