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

using std::chrono::steady_clock;

constexpr const char* lost_peer_message = "a peer is lost";

}  // namespace

ShmBootstrap::Group ShmBootstrap::Group::of_threads(int ranks, const Settings& settings) {
  Group group{ranks, settings, allocate_zeros(ControlBlock::bytes_for(ranks))};
  group.process->shared_objects.resize(ranks);
  return group;
}

ShmBootstrap::ShmBootstrap(Group group, int rank)
    : Bootstrap(rank, group.ranks, group.settings.timeout),
      group_(std::move(group)),
      control_(*reinterpret_cast<ControlBlock*>(group_.control_block.get())),
      states_(reinterpret_cast<RankState*>(&control_ + 1), group_.ranks),
      own_state_(states_[rank]),
      max_spins_(group_.settings.has_core_per_rank ? 4000 : 1) {}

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

// Ranks that are processes keep the parent's segment, so the new communicator can access memory
// that the parent allocated.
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
  std::vector<std::shared_ptr<void>>& shared_objects = group_.process->shared_objects;
  shared_objects[rank()] = std::move(own);
  barrier();
  std::shared_ptr<void> object = shared_objects[owner];
  barrier();
  shared_objects[rank()].reset();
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

void ShmBootstrap::yield_then_sleep(const std::function<bool()>& poll,
                                    const WaitDescriber& describe_wait, Seconds timeout) {
  // Yield first, which is cheaper than a futex sleep and wakeup if the peer is about to run.
  constexpr Seconds yield_time(0.0005);
  for (const steady_clock::time_point start = steady_clock::now();
       steady_clock::now() - start < yield_time;) {
    std::this_thread::yield();
    if (poll()) return;
  }

  const auto throw_wait_error = [&](Diagnostic wait, const std::string& cause) {
    require_same_calls();  // If the calls differ, report that, as it is the root cause.
    wait.message = cause + ": " + wait.message;
    // The awaited rank may itself be waiting for another one. So the help text names the lowest
    // rank that has not reached this call.
    for (int peer = ranks() - 1; peer >= 0; --peer)
      if (states_[peer].calls.last() < own_state_.calls.last() && cause != lost_peer_message)
        wait.help = fmt::format("rank {} has not reached this call", peer);
    throw EnvironmentError(wait);
  };
  constexpr Seconds first_sleep(0.001);
  // A killed process cannot wake its peers, so a sleeping rank wakes this often to check on them.
  constexpr Seconds longest_sleep(0.1);
  std::atomic<std::uint32_t>& asleep = own_state_.is_asleep;
  for (const steady_clock::time_point start = steady_clock::now();;) {
    asleep.store(1);
    const Seconds waited = steady_clock::now() - start;
    const bool has_slept = waited >= first_sleep;
    // Look for a lost peer before polling. In the other order, a peer that sends its data and
    // leaves between the two checks would be reported as lost.
    const auto lost = describe_wait([&](int peer) { return is_lost(peer, has_slept); });
    if (poll()) return asleep.store(0, std::memory_order_relaxed);
    throw_if_failed();
    if (lost) throw_wait_error(*lost, lost_peer_message);
    if (has_slept) require_same_calls();
    if (waited >= timeout)
      if (const auto blocked = describe_wait([](int) { return true; }))
        throw_wait_error(*blocked, fmt::format("timed out after {:g} s", timeout.count()));

    const Seconds sleep_time =
        std::clamp(std::min(waited, timeout - waited), first_sleep, longest_sleep);
    const timespec sleep_spec{.tv_sec = 0, .tv_nsec = static_cast<long>(sleep_time.count() * 1e9)};
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, &sleep_spec, nullptr, 0);
  }
}

void ShmBootstrap::barrier(Seconds timeout) {
  throw_if_failed();
  const std::int64_t number = own_state_.barriers.load() + 1;
  const std::uint64_t history_hash =
      own_state_.calls.find(own_state_.calls.last()).value_or(CallRecord{}).history_hash;
  std::atomic<std::uint64_t>& sum = control_.hash_sums[number % 2];
  sum += history_hash;
  const auto have_all_arrived = [&] { return control_.arrivals.load() >= number * ranks(); };
  const auto describe_wait = [&](const PeerFilter& filter) -> std::optional<Diagnostic> {
    for (int peer = 0; peer < ranks(); ++peer)
      if (states_[peer].barriers.load() < number && filter(peer))
        return Diagnostic{.message = fmt::format("rank {} waits for rank {} to make the same call",
                                                 rank(), peer)};
    return std::nullopt;
  };
  // Increment `arrivals` before storing `barriers`. In the other order, a rank that is killed
  // between the two would block the barrier, but `describe_wait` would see it as arrived, so its
  // peers would never report it.
  const bool is_last = ++control_.arrivals == number * ranks();
  own_state_.barriers.store(number);
  if (is_last)
    notify_all();
  else
    wait(have_all_arrived, describe_wait, timeout);

  // The sums are never reset. Each rank computes what the sum must be if all hashes equal its own.
  std::uint64_t& expected = own_state_.expected_sums[number % 2];
  expected += history_hash * ranks();
  if (sum.load() == expected) return;
  require_same_calls();
  throw_if_failed();
  throw diagnose_mismatch((rank() + 1) % ranks());
}

void ShmBootstrap::allgather_bytes(std::span<const std::byte> own, std::span<std::byte> all,
                                   Seconds timeout) {
  constexpr std::size_t max_piece_bytes = sizeof(RankState::allgather_buffer);
  std::size_t offset = 0;
  do {
    const std::size_t bytes = std::min(max_piece_bytes, own.size() - offset);
    std::copy_n(own.begin() + offset, bytes, own_state_.allgather_buffer.begin());
    barrier(timeout);
    for (int peer = 0; peer < ranks(); ++peer)
      std::copy_n(states_[peer].allgather_buffer.begin(), bytes,
                  all.begin() + peer * own.size() + offset);
    barrier(timeout);
    offset += bytes;
  } while (offset < own.size());
}

/// Compares this rank's call log with the peer's. Returns an error for the oldest call that is in
/// both logs and differs.
std::optional<UsageError> ShmBootstrap::compare_calls(int peer) const {
  const std::uint64_t last = own_state_.calls.last();
  for (std::uint64_t number = last - std::min(last, CallLog::capacity - 1); number <= last;
       ++number) {
    const std::optional<CallRecord> own_call = own_state_.calls.find(number);
    const std::optional<CallRecord> peer_call = states_[peer].calls.find(number);
    // The history hash leaves out the data type of a reshard, but `matches` compares it. Use
    // `matches` only for the current call: a past reshard may have succeeded although ranks that
    // exchanged no data passed different types.
    if (own_call && peer_call &&
        (number == last ? !own_call->matches(*peer_call)
                        : own_call->history_hash != peer_call->history_hash))
      return call_mismatch_error(rank(), *own_call, peer, *peer_call);
  }
  return std::nullopt;
}

void ShmBootstrap::require_same_calls() const {
  for (int peer = 0; peer < ranks(); ++peer)
    if (const std::optional<UsageError> error = compare_calls(peer)) throw UsageError(*error);
}

UsageError ShmBootstrap::diagnose_mismatch(int peer) const {
  return compare_calls(peer).value_or(call_mismatch_error(rank(), {}, peer, {}));
}

std::exception_ptr ShmBootstrap::resolve_first_error(const std::exception_ptr& own) {
  using enum ControlBlock::Status;
  const std::scoped_lock lock(group_.process->mutex);
  std::exception_ptr& first = group_.process->error;
  if (first) return first;
  if (ControlBlock::Status status = ok; control_.status.compare_exchange_strong(status, failing)) {
    control_.error = PackedError(own);
    control_.status.store(failed);
    return first = own;
  }
  // Another process failed first, and may still be writing its error. The wait has a timeout, in
  // case that process is killed before it finishes.
  const steady_clock::time_point start = steady_clock::now();
  while (control_.status.load() != failed && steady_clock::now() - start < timeout())
    std::this_thread::yield();
  return first = control_.status.load() == failed
                     ? control_.error.unpack()
                     : std::make_exception_ptr(EnvironmentError(lost_peer_message));
}

void ShmBootstrap::publish_error(const std::exception_ptr& error) {
  resolve_first_error(error);
  notify_all();
}

void ShmBootstrap::abort_comm(const std::exception_ptr& error) {
  publish_error(error);
  own_state_.is_in_call.store(false);
  // Each peer sees the failure at its next wait or iteration, and then clears `is_in_call`. A peer
  // process may be stopped (by SIGSTOP, say) and never get there, so among processes the wait has a
  // timeout. If such a peer resumes later, it cannot crash: it accesses only the segment, which
  // stays mapped.
  const steady_clock::time_point start = steady_clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (states_[peer].is_in_call.load() && !is_lost(peer, /*probes_process=*/true) &&
           (are_threads() || steady_clock::now() - start < timeout()))
      std::this_thread::yield();
  std::rethrow_exception(resolve_first_error(error));
}

std::optional<int> ShmBootstrap::poll_peers() {
  throw_if_failed();
  require_same_calls();
  for (int peer = 0; peer < ranks(); ++peer)
    if (is_lost(peer, /*probes_process=*/true) &&
        (!states_[peer].has_left.load() || states_[peer].calls.last() < own_state_.calls.last()))
      return peer;
  return std::nullopt;
}

bool ShmBootstrap::wait_until_all_leave() const {
  if (segment() && !segment()->is_claimed_here()) return false;
  const steady_clock::time_point start = steady_clock::now();
  for (int peer = 0; peer < ranks(); ++peer)
    while (!is_lost(peer, /*probes_process=*/true)) {
      if (steady_clock::now() - start > timeout()) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  return true;
}

void ShmBootstrap::leave() {
  if (segment() && !segment()->is_claimed_here()) return;
  own_state_.has_left.store(true);
  notify_all();
}

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace tutti
