// Paces a thread that must poll, because nothing will wake it.
#pragma once

#include <tutti/runtime/common/seconds.h>

#include <algorithm>
#include <thread>

namespace tutti {

class Backoff {
 public:
  Seconds waited() const { return std::chrono::steady_clock::now() - start_; }

  /// Gives up the core after a failed poll. At first this only yields, and returns false. Later it
  /// sleeps and returns true, which means that the caller has time for slower checks. It sleeps for
  /// at most 1% of the time waited so far, so that sleeping adds little latency.
  bool pause() const {
    constexpr Seconds yield_time(0.005);
    constexpr Seconds longest_sleep(0.002);
    const Seconds elapsed = waited();
    if (elapsed < yield_time)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min(elapsed / 100, longest_sleep));
    return elapsed >= yield_time;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tutti
