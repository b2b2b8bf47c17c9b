#include <tutti/tests/fake_cuda/stream.h>

#include <utility>

namespace tutti::fake_cuda {
namespace {

void take(sem_t& semaphore) {
  while (::sem_wait(&semaphore) != 0) continue;
}

}  // namespace

Crew::~Crew() {
  work_ = nullptr;
  for (Hand& hand : hands_) {
    ::sem_post(&hand.start);
    hand.thread.join();
  }
}

void Crew::run(int threads, const std::function<void(int)>& work) {
  for (auto number = static_cast<int>(hands_.size()); number < threads; ++number) {
    Hand& hand = hands_.emplace_back();
    ::sem_init(&hand.start, 0, 0);
    ::sem_init(&hand.end, 0, 0);
    hand.thread = std::thread([this, &hand, number] {
      for (take(hand.start); work_ != nullptr; take(hand.start)) {
        (*work_)(number);
        ::sem_post(&hand.end);
      }
    });
  }
  work_ = &work;
  for (int number = 0; number < threads; ++number) ::sem_post(&hands_[number].start);
  for (int number = 0; number < threads; ++number) take(hands_[number].end);
}

Stream::Stream(int gpu) : gpu_(gpu) {
  std::promise<void> nothing;
  nothing.set_value();
  last_ = nothing.get_future();
}

Stream::~Stream() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  has_news_.notify_one();
  if (server_.joinable()) server_.join();
}

void Stream::serve() {
  Crew crew;
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    has_news_.wait(lock, [&] { return is_closed_ || !queue_.empty(); });
    if (queue_.empty()) return;
    std::packaged_task<void(Crew&)> task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task(crew);
  }
}

void Stream::add(Work work) {
  const std::scoped_lock lock(mutex_);
  if (capture_) return capture_->graph.push_back(std::move(work));
  last_ = queue_.emplace_back(std::move(work)).get_future();
  if (!server_.joinable()) server_ = std::thread([this] { serve(); });
  has_news_.notify_one();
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
  return capture && !capture->is_spoilt ? std::optional(capture->graph) : std::nullopt;
}

bool Stream::spoil_capture() {
  const std::scoped_lock lock(mutex_);
  if (capture_) capture_->is_spoilt = true;
  return capture_.has_value();
}

bool Stream::spoil_capture_for_this_thread() {
  const std::scoped_lock lock(mutex_);
  if (!capture_ || (!capture_->is_global && capture_->thread != std::this_thread::get_id()))
    return false;
  capture_->is_spoilt = true;
  return true;
}

}  // namespace tutti::fake_cuda
