// A thread that runs a communicator's asynchronous calls, one job after another.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace tutti {

/// Only the application's thread calls these functions.
class ProgressThread {
 public:
  ProgressThread();
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  /// Waits for the queued jobs.
  ~ProgressThread();

  /// `job` must not throw.
  void post(std::function<void()> job);

  /// Returns whether all jobs have finished. If so, all that they wrote is visible to the caller.
  bool is_idle() const { return unfinished_jobs_.load(std::memory_order_acquire) == 0; }

  /// Blocks until `is_idle`, and meanwhile calls `poll` about once a millisecond.
  void drain(const std::function<void()>& poll);

 private:
  void run();

  std::mutex mutex_;  // Guards `jobs_`, `is_stopping_`, and changes to `unfinished_jobs_`.
  std::condition_variable has_job_;
  std::condition_variable has_drained_;
  std::deque<std::function<void()>> jobs_;
  std::atomic<int> unfinished_jobs_ = 0;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
