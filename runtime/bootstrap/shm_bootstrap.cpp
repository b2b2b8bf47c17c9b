#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/memory/heap.h>

#include <fmt/core.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <thread>
#include <utility>

namespace tutti {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* lost_peer = "a peer is lost";

}  // namespace

ShmBootstrap::Group ShmBootstrap::Group::of_threads(int ranks, const Settings& settings) {
  Group group{ranks, settings, allocate_zeros(ControlBlock::bytes_for(ranks))};
  group.process->offers.resize(ranks);
  return group;
}

ShmBootstrap::ShmBootstrap(Group group, int rank)
    : Bootstrap(rank, group.ranks, group.settings.timeout),
      group_(std::move(group)),
      control_(*reinterpret_cast<ControlBlock*>(group_.control_block.get())),
      states_(reinterpret_cast<RankState*>(&control_ + 1), group_.ranks),
      own_(states_[rank]),
      spins_(group_.settings.has_core_each ? 4000 : 1) {}

std::shared_ptr<ShmBootstrap> ShmBootstrap::join(const std::shared_ptr<ShmSegment>& segment,
                                                 int rank, const Settings& settings) {
  segment->claim(rank);
  Group group{.ranks = segment->handle().ranks,
              .settings = settings,
              .control_block = segment->control_block(),
              .segment = segment,
              .segment_ranks = std::vector<int>(segment->handle().ranks)};
  std::iota(group.segment_ranks.begin(), group.segment_ranks.end(), 0);
  return std::make_shared<ShmBootstrap>(std::move(group), rank);
}

// The new group stays in the segment, so its ranks can access what the old one allocated.
std::shared_ptr<Bootstrap> ShmBootstrap::split(const std::vector<int>& members) {
  const int size = length(members);
  const auto new_rank = static_cast<int>(std::ranges::find(members, rank()) - members.begin());
  if (are_threads()) {
    std::shared_ptr<Group> group;
    if (new_rank == 0) group = std::make_shared<Group>(Group::of_threads(size, group_.settings));
    return std::make_shared<ShmBootstrap>(*share(group, members[0]), new_rank);
  }
  const std::int64_t offset =
      new_rank == 0 ? segment()->allocate_shared(ControlBlock::bytes_for(size), size) : 0;
  Group group{.ranks = size,
              .settings = group_.settings,
              .control_block = segment()->attach(allgather(offset)[members[0]]),
              .segment = segment()};
  for (const int member : members) group.segment_ranks.push_back(group_.segment_ranks[member]);
  return std::make_shared<ShmBootstrap>(std::move(group), new_rank);
}

std::shared_ptr<std::byte> ShmBootstrap::allocate_shared(std::size_t bytes) {
  if (are_threads()) return share(rank() == 0 ? allocate_zeros(bytes) : nullptr);
  const std::int64_t offset = rank() == 0 ? segment()->allocate_shared(bytes, ranks()) : 0;
  return segment()->attach(allgather(offset)[0]);
}

std::shared_ptr<void> ShmBootstrap::share_untyped(std::shared_ptr<void> own, int owner) {
  std::vector<std::shared_ptr<void>>& offers = group_.process->offers;
  offers[rank()] = std::move(own);
  barrier();
  std::shared_ptr<void> object = offers[owner];
  barrier();
  offers[rank()].reset();
  return object;
}

void ShmBootstrap::wake(int peer) {
  if (states_[peer].is_asleep.exchange(0) != 0)
    ::syscall(SYS_futex, &states_[peer].is_asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void ShmBootstrap::notify_all() {
  for (int peer = 0; peer < ranks(); ++peer) notify(peer);
}

bool ShmBootstrap::is_lost(int peer, bool probes_process) const {
  return states_[peer].has_left.load() ||
         (probes_process && segment() && segment()->has_died(group_.segment_ranks[peer]));
}

void ShmBootstrap::wait_asleep(const std::function<bool()>& poll, const Explain& explain,
                               Seconds timeout) {
  // Cheaper than a sleep and a wake, where the peer is about to run.
  constexpr Seconds yielding(0.0005);
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < yielding;) {
    std::this_thread::yield();
    if (poll()) return;
  }

  const auto give_up = [&](Diagnostic wait, const std::string& cause) {
    require_same_calls();  // that would be the deeper cause
    wait.message = cause + ": " + wait.message;
    // The awaited rank may itself be waiting.
    for (int peer = ranks() - 1; peer >= 0; --peer)
      if (states_[peer].calls.last() < own_.calls.last() && cause != lost_peer)
        wait.help = fmt::format("rank {} has not come to this call", peer);
    throw EnvironmentError(wait);
  };
  constexpr Seconds first_sleep(0.001);
  constexpr Seconds longest_sleep(0.1);  // A killed process wakes nobody.
  std::atomic<std::uint32_t>& asleep = own_.is_asleep;
  for (const Clock::time_point start = Clock::now();;) {
    asleep.store(1);
    const Seconds waited = Clock::now() - start;
    const bool is_late = waited >= first_sleep;
    // Asked before the last look, since a peer may send and then leave.
    const auto lost = explain([&](int peer) { return is_lost(peer, is_late); });
    if (poll()) return asleep.store(0, std::memory_order_relaxed);
    throw_if_failed();
    if (lost) give_up(*lost, lost_peer);
    if (is_late) require_same_calls();
    if (waited >= timeout)
      if (const auto late = explain([](int) { return true; }))
        give_up(*late, fmt::format("timed out after {:g} s", timeout.count()));

    const Seconds sleep_time =
        std::clamp(std::min(waited, timeout - waited), first_sleep, longest_sleep);
    const timespec span{.tv_sec = 0, .tv_nsec = static_cast<long>(sleep_time.count() * 1e9)};
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, &span, nullptr, 0);
  }
}

void ShmBootstrap::barrier(Seconds timeout) {
  throw_if_failed();
  const std::int64_t number = own_.barriers.load() + 1;
  const std::uint64_t history = own_.calls.find(own_.calls.last()).value_or(CallRecord{}).history;
  std::atomic<std::uint64_t>& sum = control_.histories[number % 2];
  sum += history;
  const auto passed = [&] { return control_.arrivals.load() >= number * ranks(); };
  const auto explain = [&](const PeerFilter& filter) -> std::optional<Diagnostic> {
    for (int peer = 0; peer < ranks(); ++peer)
      if (states_[peer].barriers.load() < number && filter(peer))
        return Diagnostic{.message = fmt::format("rank {} waits for rank {} to make the same call",
                                                 rank(), peer)};
    return std::nullopt;
  };
  // In this order, a rank that is killed between the two is either counted or blamed.
  const bool is_last = ++control_.arrivals == number * ranks();
  own_.barriers.store(number);
  if (is_last)
    notify_all();
  else
    wait(passed, explain, timeout);

  // The sums are never cleared: each rank knows what all have added if they agree.
  std::uint64_t& expected = own_.expected_sums[number % 2];
  expected += history * ranks();
  if (sum.load() == expected) return;
  require_same_calls();
  throw_if_failed();
  throw diagnose_mismatch((rank() + 1) % ranks());
}

void ShmBootstrap::allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                                   Seconds timeout) {
  constexpr std::size_t room = sizeof(RankState::mailbox);
  std::size_t at = 0;
  do {
    const std::size_t bytes = std::min(room, own.size() - at);
    std::copy_n(own.begin() + at, bytes, own_.mailbox.begin());
    barrier(timeout);
    for (int peer = 0; peer < ranks(); ++peer)
      std::copy_n(states_[peer].mailbox.begin(), bytes, all.begin() + peer * own.size() + at);
    barrier(timeout);
    at += bytes;
  } while (at < own.size());
}

/// The first call that both still know of, and that differs.
std::optional<UsageError> ShmBootstrap::compare_calls(int peer) const {
  const std::uint64_t last = own_.calls.last();
  for (std::uint64_t number = last - std::min(last, CallLog::kept - 1); number <= last; ++number) {
    const std::optional<CallRecord> ours = own_.calls.find(number);
    const std::optional<CallRecord> theirs = states_[peer].calls.find(number);
    // Ranks that never meet in a reshard may differ in its type, once it is over.
    if (ours && theirs &&
        (number == last ? !ours->agrees_with(*theirs) : ours->history != theirs->history))
      return disagreement(rank(), *ours, peer, *theirs);
  }
  return std::nullopt;
}

void ShmBootstrap::require_same_calls() const {
  for (int peer = 0; peer < ranks(); ++peer)
    if (const std::optional<UsageError> error = compare_calls(peer)) throw UsageError(*error);
}

UsageError ShmBootstrap::diagnose_mismatch(int peer) const {
  return compare_calls(peer).value_or(disagreement(rank(), {}, peer, {}));
}

std::exception_ptr ShmBootstrap::first_error(const std::exception_ptr& own) {
  using enum ControlBlock::Health;
  const std::scoped_lock lock(group_.process->mutex);
  std::exception_ptr& first = group_.process->error;
  if (first) return first;
  if (ControlBlock::Health health = fine;
      control_.health.compare_exchange_strong(health, failing)) {
    control_.error = PackedError(own);
    control_.health.store(failed);
    return first = own;
  }
  // Another process is writing it, unless that is killed just now.
  const Clock::time_point start = Clock::now();
  while (control_.health.load() != failed && Clock::now() - start < timeout())
    std::this_thread::yield();
  return first = control_.health.load() == failed
                     ? control_.error.unpack()
                     : std::make_exception_ptr(EnvironmentError(lost_peer));
}

void ShmBootstrap::publish_error(const std::exception_ptr& error) {
  first_error(error);
  notify_all();
}

void ShmBootstrap::abort_comm(const std::exception_ptr& error) {
  publish_error(error);
  own_.is_in_call.store(false);
  // Each peer sees the failure at its next wait or iteration. Only a process can be stopped before
  // that, and what it may still touch is in the segment, which stays mapped.
  const Clock::time_point start = Clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (states_[peer].is_in_call.load() && !is_lost(peer, /*probes_process=*/true) &&
           (are_threads() || Clock::now() - start < timeout()))
      std::this_thread::yield();
  std::rethrow_exception(first_error(error));
}

std::optional<int> ShmBootstrap::poll_peers() {
  throw_if_failed();
  require_same_calls();
  for (int peer = 0; peer < ranks(); ++peer)
    if (is_lost(peer, /*probes_process=*/true) &&
        (!states_[peer].has_left.load() || states_[peer].calls.last() < own_.calls.last()))
      return peer;
  return std::nullopt;
}

bool ShmBootstrap::wait_until_all_leave() const {
  if (segment() && !segment()->is_claimed_here()) return false;
  const Clock::time_point start = Clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (!is_lost(peer, /*probes_process=*/true)) {
      if (Clock::now() - start > timeout()) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  return true;
}

void ShmBootstrap::leave() {
  if (segment() && !segment()->is_claimed_here()) return;
  own_.has_left.store(true);
  notify_all();
}

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace tutti
