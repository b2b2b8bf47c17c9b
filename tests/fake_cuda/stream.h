// Fake CUDA's streams. Each stream has a host thread that runs the queued work in order.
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

/// The host threads that run one stream's kernels. They are reused, because starting a thread is
/// slow under ThreadSanitizer. While a kernel runs, the pool does not synchronize its threads with
/// each other, because that could hide the kernel's data races.
class KernelThreadPool {
 public:
  KernelThreadPool() = default;
  KernelThreadPool(const KernelThreadPool&) = delete;
  KernelThreadPool& operator=(const KernelThreadPool&) = delete;
  ~KernelThreadPool();

  /// Runs `work(i)` on a separate thread for each i below `threads`, and waits for all of them.
  void run(int threads, const std::function<void(int)>& work);

 private:
  struct PoolThread {
    sem_t start{};
    sem_t end{};
    std::thread thread;
  };

  std::deque<PoolThread> threads_;
  const std::function<void(int)>* work_ = nullptr;
};

class Stream {
 public:
  using Work = std::function<void(KernelThreadPool&)>;
  using Graph = std::vector<Work>;

  explicit Stream(int gpu);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  int gpu() const { return gpu_; }

  /// Appends `work` to the queue, or to the graph if the stream is capturing.
  void add(Work work);

  /// Returns a future that becomes ready when all work queued so far has finished.
  std::shared_future<void> last();

  void begin_capture(bool is_global);
  /// Invalidates the capture in progress. Returns false if there is none.
  bool invalidate_capture();
  bool is_capturing();

  /// Returns the captured graph, or nothing if there was no capture or it was invalidated.
  std::optional<Graph> end_capture();

  /// Invalidates the capture in progress if it is global or this thread began it. Returns whether
  /// it did.
  bool invalidate_capture_for_this_thread();

 private:
  struct Capture {
    bool is_global = false;
    std::thread::id thread = std::this_thread::get_id();
    Graph graph{};
    bool is_invalidated = false;
  };

  void process_queue();

  int gpu_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void(KernelThreadPool&)>> queue_;
  std::shared_future<void> last_;
  std::optional<Capture> capture_;
  bool is_closed_ = false;
  std::thread thread_;
};

inline bool is_ready(const std::shared_future<void>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace tutti::fake_cuda
