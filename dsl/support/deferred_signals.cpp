#include <tutti/dsl/error.h>
#include <tutti/dsl/support/deferred_signals.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <tuple>

namespace tutti {
namespace {

std::atomic<int> recorded_signal;
std::mutex deferral_mutex;
int deferrals = 0;

void record_signal(int number) { recorded_signal = number; }

void replace_handlers(void (*old_handler)(int), void (*new_handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP})
    if (struct sigaction current{};
        ::sigaction(number, nullptr, &current) == 0 && current.sa_handler == old_handler)
      std::ignore = std::signal(number, new_handler);
}

}  // namespace

DeferredSignals::DeferredSignals() {
  const std::scoped_lock lock(deferral_mutex);
  if (deferrals++ == 0) replace_handlers(SIG_DFL, record_signal);
}

DeferredSignals::~DeferredSignals() {
  const std::scoped_lock lock(deferral_mutex);
  if (--deferrals > 0) return;
  replace_handlers(record_signal, SIG_DFL);
  if (const int number = recorded_signal.exchange(0)) std::ignore = std::raise(number);
}

bool DeferredSignals::is_pending() { return recorded_signal != 0; }

void DeferredSignals::throw_if_pending() {
  if (is_pending()) throw EnvironmentError("interrupted by a signal");
}

}  // namespace tutti
