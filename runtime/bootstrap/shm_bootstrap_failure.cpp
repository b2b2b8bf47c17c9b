// Implements the waits of ShmBootstrap, and how it detects and reports failures.
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/common/backoff.h>

#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace tutti {
namespace {

constexpr Seconds first_sleep(0.001);
// A killed process cannot wake its peers, so a sleeping rank wakes this often to check on them.
constexpr Seconds longest_sleep(0.1);

}  // namespace

void ShmBootstrap::wake(int peer, TrafficClass traffic) {
  std::atomic<std::uint32_t>& asleep = states_[peer].is_asleep[traffic];
  if (asleep.exchange(0) != 0) ::syscall(SYS_futex, &asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void ShmBootstrap::notify_all() {
  for (int peer = 0; peer < ranks(); ++peer)
    for (const TrafficClass traffic : {collective_traffic, p2p_traffic}) notify(peer, traffic);
}

bool ShmBootstrap::is_lost(int peer, bool probes_process) const {
  return has_left(peer) ||
         (probes_process && segment() && segment()->has_died(group_.segment_ranks[peer]));
}

void ShmBootstrap::progress_application() const {
  if (const auto& transport = group_.settings.application_transport)
    transport->progress_application();
}

void ShmBootstrap::block(const WaitCondition& condition, Seconds timeout) {
  // Yield first, which is cheaper than a futex sleep and wakeup if the peer is about to run.
  constexpr Seconds yield_time(0.0005);
  const Backoff backoff;
  while (backoff.waited() < yield_time) {
    std::this_thread::yield();
    if (condition.poll()) return;
  }

  const bool must_poll = !condition.is_notified || group_.settings.application_transport;
  std::atomic<std::uint32_t>& asleep = own_state_.is_asleep[condition.traffic];
  for (;;) {
    const bool may_miss_wakeup = asleep.exchange(1) == 0;
    const Seconds waited = backoff.waited();
    // Look for a lost peer before polling. In the other order, a peer that sends its data and
    // leaves between the two checks would be reported as lost.
    const auto is_missed = [&](int peer) {
      return is_lost(peer, waited >= longest_sleep / 10) &&
             !(has_left(peer) && condition.tolerates_leaving(peer));
    };
    const auto lost = condition.describe(std::ref(is_missed));  // A copy would allocate.
    if (condition.poll()) return asleep.store(0, std::memory_order_relaxed);
    check_wait(condition, lost, waited, timeout);
    progress_application();

    Seconds sleep_time =
        std::clamp(waited < timeout ? std::min(10 * waited, timeout - waited) : longest_sleep,
                   first_sleep, longest_sleep);
    if (may_miss_wakeup) sleep_time = first_sleep;
    if (must_poll) sleep_time = std::min(waited / 100, first_sleep);
    const timespec sleep_spec{.tv_sec = 0, .tv_nsec = static_cast<long>(sleep_time.count() * 1e9)};
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT, 1, &sleep_spec, nullptr, 0);
  }
}

/// Throws if a wait that is still blocked must end. `lost` describes its wait for a lost peer.
void ShmBootstrap::check_wait(const WaitCondition& condition, const std::optional<Diagnostic>& lost,
                              Seconds waited, Seconds timeout) {
  throw_if_failed();
  // If the calls differ, report that, as it is the root cause.
  if (lost || waited >= std::min(longest_sleep / 10, timeout)) require_same_calls();
  if (lost) throw lost_peer_error(*lost);
  if (waited < timeout) return;
  std::optional<Diagnostic> blocked = condition.describe([](int) { return true; });
  if (!blocked) return;
  // The awaited rank may itself be waiting for another one. So the help text names the lowest rank
  // that has not reached this call.
  for (int peer = ranks() - 1; peer >= 0 && condition.traffic == collective_traffic; --peer)
    if (log_of(peer).last() < log().last())
      blocked->help = fmt::format("rank {} has not reached this call", global_rank_of(peer));
  throw timeout_error(*blocked, timeout);
}

std::optional<UsageError> ShmBootstrap::compare_calls_with(int peer) const {
  // A history hash covers all earlier calls, so one comparison usually shows that all is well.
  const std::uint64_t common = std::min(log().last(), log_of(peer).last());
  const std::optional<CallRecord> own_call = log().find(common);
  const std::optional<CallRecord> peer_call = log_of(peer).find(common);
  if (!own_call || !peer_call || own_call->matches(*peer_call)) return std::nullopt;
  return compare_calls(global_rank_of(rank()), log().recent(), global_rank_of(peer),
                       log_of(peer).recent());
}

void ShmBootstrap::require_same_calls() const {
  for (int peer = 0; peer < ranks(); ++peer)
    if (const std::optional<UsageError> error = compare_calls_with(peer)) throw UsageError(*error);
}

UsageError ShmBootstrap::diagnose_mismatch(int peer) {
  return compare_calls_with(peer).value_or(
      call_mismatch_error(global_rank_of(rank()), {}, global_rank_of(peer), {}));
}

std::vector<Note> ShmBootstrap::last_calls() {
  std::vector<std::optional<RecentCalls>> calls(global_rank_of(ranks() - 1) + 1);
  for (int peer = 0; peer < ranks(); ++peer) calls[global_rank_of(peer)] = log_of(peer).recent();
  return describe_last_calls(calls);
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
  for (const Backoff backoff; control_.status.load() != failed && backoff.waited() < timeout();)
    backoff.pause();
  return first = control_.status.load() == failed
                     ? control_.error.unpack()
                     : std::make_exception_ptr(EnvironmentError(lost_peer_message));
}

void ShmBootstrap::publish_error(const std::exception_ptr& error) {
  resolve_first_error(error);
  notify_all();
}

void ShmBootstrap::abort_comm(TrafficClass traffic) {
  end_access(traffic);
  // Each peer sees the failure at its next wait or iteration, and then ends its access. A peer
  // process may be stopped (by SIGSTOP, say) and never get there, so among processes the wait has a
  // timeout. If such a peer resumes later, it cannot crash: it accesses only the segment, which
  // stays mapped.
  const Backoff backoff;
  for (int peer = 0; peer < ranks(); ++peer)
    while (states_[peer].accesses_peers[traffic].load() && !is_lost(peer) &&
           (are_threads() || backoff.waited() < timeout()))
      backoff.pause();
  std::rethrow_exception(resolve_first_error(nullptr));
}

std::optional<int> ShmBootstrap::poll_peers() {
  throw_if_failed();
  require_same_calls();
  progress_application();
  for (int peer = 0; peer < ranks(); ++peer)
    if (is_lost(peer) && (!has_left(peer) || log_of(peer).last() < log().last()))
      return global_rank_of(peer);
  return std::nullopt;
}

bool ShmBootstrap::wait_until_all_leave() const {
  if (segment() && !segment()->is_claimed_here()) return false;
  const Backoff backoff;
  for (int peer = 0; peer < ranks(); ++peer)
    while (!is_lost(peer)) {
      if (backoff.waited() > timeout()) return false;
      if (backoff.pause()) progress_application();
    }
  return true;
}

void ShmBootstrap::leave() {
  if (segment() && !segment()->is_claimed_here()) return;
  own_state_.has_left.store(true);
  notify_all();
}

}  // namespace tutti
