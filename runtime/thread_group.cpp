#include <tutti/runtime/thread_group.h>

#include <fmt/core.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace tutti {
namespace {

using Clock = std::chrono::steady_clock;

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

// With more ranks than cores, spinning only keeps the awaited rank from running.
ThreadGroup::ThreadGroup(int ranks, Seconds timeout)
    : seats_(ranks), timeout_(timeout), spins_(ranks <= usable_cores() ? 2000 : 1) {}

void ThreadGroup::wake(int rank) {
  if (seats_[rank].asleep.exchange(0) != 0)
    ::syscall(SYS_futex, &seats_[rank].asleep, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void ThreadGroup::wake_all() {
  for (int rank = 0; rank < ranks(); ++rank) ring(rank);
}

void ThreadGroup::wait_asleep(int rank, const std::function<bool()>& poll, const Explain& explain,
                              Seconds timeout) {
  constexpr int yields = 16;  // cheaper than a sleep and a wake, where the peer is about to run
  for (int i = 0; i < yields; ++i) {
    std::this_thread::yield();
    if (poll()) return;
  }

  const auto give_up = [&](Diagnostic wait, const std::string& cause) {
    wait.message = cause + ": " + wait.message;
    fail(std::make_exception_ptr(EnvironmentError(wait)));
  };
  std::atomic<std::uint32_t>& asleep = seats_[rank].asleep;
  for (const Clock::time_point start = Clock::now();;) {
    asleep.store(1);
    // Asked before the last look, since a peer may send and then leave.
    std::optional<Diagnostic> lost;
    if (anyone_left_.load()) lost = explain([&](int peer) { return seats_[peer].left.load(); });
    if (poll()) return asleep.store(0, std::memory_order_relaxed);
    throw_if_failed();
    if (lost) give_up(*lost, "a peer is lost");

    const Seconds left = timeout - (Clock::now() - start);
    if (left.count() <= 0) {
      if (const auto late = explain([](int) { return true; }))
        give_up(*late, fmt::format("timed out after {:g} s", timeout.count()));
      continue;
    }
    const timespec nap{.tv_sec = 0,
                       .tv_nsec = static_cast<long>(std::min(left.count(), 0.9) * 1e9)};
    ::syscall(SYS_futex, &asleep, FUTEX_WAIT_PRIVATE, 1, &nap, nullptr, 0);
  }
}

void ThreadGroup::barrier(int rank, Seconds timeout) {
  throw_if_failed();
  const std::int64_t number = ++seats_[rank].barriers;
  if (++arrivals_.count == number * ranks()) return wake_all();

  const auto passed = [&] { return arrivals_.count.load() >= number * ranks(); };
  const auto explain = [&](const std::function<bool(int)>& blames) -> std::optional<Diagnostic> {
    for (int peer = 0; peer < ranks(); ++peer)
      if (blames(peer) && seats_[peer].barriers.load() < number)
        return Diagnostic{
            .message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
    return std::nullopt;
  };
  wait(rank, timeout, passed, explain);
}

void ThreadGroup::record(const std::exception_ptr& error) {
  {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error;
  }
  failed_.store(true);
  wake_all();
}

void ThreadGroup::fail(const std::exception_ptr& error) {
  record(error);
  std::rethrow_exception(error_);
}

void ThreadGroup::withdraw(int rank, const std::exception_ptr& error) {
  record(error);
  seats_[rank].sharing.store(false);
  // Each of them sees the failure at its next wait or pass, so this ends with no deadline.
  for (const Seat& seat : seats_)
    while (seat.sharing.load()) std::this_thread::yield();
  std::rethrow_exception(error_);
}

void ThreadGroup::leave(int rank) {
  seats_[rank].left.store(true);
  anyone_left_.store(true);
  wake_all();
}

}  // namespace tutti
