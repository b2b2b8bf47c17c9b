#include <tutti/tests/fake_cuda/stream.h>

#include <utility>

namespace tutti::fake_cuda {
namespace {

void wait_on_semaphore(sem_t& semaphore) {
  while (::sem_wait(&semaphore) != 0) continue;
}

}  // namespace

KernelThreadPool::~KernelThreadPool() {
  work_ = nullptr;
  for (PoolThread& slot : threads_) {
    ::sem_post(&slot.start);
    slot.thread.join();
  }
}

void KernelThreadPool::run(int threads, const std::function<void(int)>& work) {
  for (auto number = static_cast<int>(threads_.size()); number < threads; ++number) {
    PoolThread& slot = threads_.emplace_back();
    ::sem_init(&slot.start, 0, 0);
    ::sem_init(&slot.end, 0, 0);
    slot.thread = std::thread([this, &slot, number] {
      for (wait_on_semaphore(slot.start); work_ != nullptr; wait_on_semaphore(slot.start)) {
        (*work_)(number);
        ::sem_post(&slot.end);
      }
    });
  }
  work_ = &work;
  for (int number = 0; number < threads; ++number) ::sem_post(&threads_[number].start);
  for (int number = 0; number < threads; ++number) wait_on_semaphore(threads_[number].end);
}

Stream::Stream(int gpu) : gpu_(gpu) {
  std::promise<void> ready;
  ready.set_value();
  last_ = ready.get_future();
}

Stream::~Stream() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Stream::process_queue() {
  KernelThreadPool thread_pool;
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    changed_.wait(lock, [&] { return is_closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::packaged_task<void(KernelThreadPool&)> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task(thread_pool);
  }
}

void Stream::add(Work work) {
  const std::scoped_lock lock(mutex_);
  if (capture_) return capture_->graph.push_back(std::move(work));
  last_ = queue_.emplace_back(std::move(work)).get_future();
  if (!thread_.joinable()) thread_ = std::thread([this] { process_queue(); });
  changed_.notify_one();
}

std::shared_future<void> Stream::last() {
  const std::scoped_lock lock(mutex_);
  return last_;
}

void Stream::begin_capture(bool is_global) {
  const std::scoped_lock lock(mutex_);
  capture_ = Capture{is_global};
}

bool Stream::is_capturing() {
  const std::scoped_lock lock(mutex_);
  return capture_.has_value();
}

std::optional<Stream::Graph> Stream::end_capture() {
  const std::scoped_lock lock(mutex_);
  const std::optional<Capture> capture = std::exchange(capture_, std::nullopt);
  return capture && !capture->is_invalidated ? std::optional(capture->graph) : std::nullopt;
}

bool Stream::invalidate_capture() {
  const std::scoped_lock lock(mutex_);
  if (capture_) capture_->is_invalidated = true;
  return capture_.has_value();
}

bool Stream::invalidate_capture_for_this_thread() {
  const std::scoped_lock lock(mutex_);
  if (!capture_ || (!capture_->is_global && capture_->thread != std::this_thread::get_id()))
    return false;
  capture_->is_invalidated = true;
  return true;
}

}  // namespace tutti::fake_cuda
