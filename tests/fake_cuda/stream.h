// A stream of the stand-in: a thread that does what is queued, in order.
#pragma once

#include <semaphore.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace tutti::fake_cuda {

/// The threads of a stream's kernels. They are kept, since ThreadSanitizer is slow to start one,
/// and nothing orders them against each other.
class Crew {
 public:
  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  void run(int threads, const std::function<void(int)>& work);

 private:
  struct Hand {
    sem_t start{};
    sem_t end{};
    std::thread thread;
  };

  std::deque<Hand> hands_;
  const std::function<void(int)>* work_ = nullptr;
};

class Stream {
 public:
  using Work = std::function<void(Crew&)>;
  using Graph = std::vector<Work>;

  explicit Stream(int gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  int gpu() const { return gpu_; }

  /// To the queue, or to the graph that is being captured.
  void add(Work work);

  /// Ready once all that is queued now is done.
  std::shared_future<void> last();

  void begin_capture(bool is_global);
  /// False if there is none.
  bool spoil_capture();
  bool is_capturing();

  /// Nothing, if the capture was spoilt.
  std::optional<Graph> end_capture();

  /// For a call that is unsafe during a capture. False if there is none that binds this thread.
  bool spoil_capture_for_this_thread();

 private:
  struct Capture {
    bool is_global = false;
    std::thread::id thread = std::this_thread::get_id();
    Graph graph{};
    bool is_spoilt = false;
  };

  void serve();

  int gpu_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<std::packaged_task<void(Crew&)>> queue_;
  std::shared_future<void> last_;
  std::optional<Capture> capture_;
  bool is_closed_ = false;
  std::thread server_;
};

inline bool is_ready(const std::shared_future<void>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace tutti::fake_cuda
