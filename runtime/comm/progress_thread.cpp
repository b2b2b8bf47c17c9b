#include <tutti/runtime/comm/progress_thread.h>

#include <utility>

namespace tutti {

ProgressThread::ProgressThread() : thread_(&ProgressThread::run, this) {}

ProgressThread::~ProgressThread() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  has_job_.notify_one();
  thread_.join();
}

void ProgressThread::post(std::function<void()> job) {
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    ++unfinished_jobs_;
  }
  has_job_.notify_one();
}

void ProgressThread::drain(const std::function<void()>& poll) {
  const auto wait = [&] {
    std::unique_lock lock(mutex_);
    return has_drained_.wait_for(lock, std::chrono::milliseconds(1), [&] { return is_idle(); });
  };
  while (!wait()) poll();
}

void ProgressThread::run() {
  for (std::unique_lock lock(mutex_);;) {
    has_job_.wait(lock, [&] { return is_stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    if (--unfinished_jobs_ == 0) has_drained_.notify_one();
  }
}

}  // namespace tutti
