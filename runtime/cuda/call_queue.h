// Keeps a communicator's calls on one GPU in order, whatever their streams.
#pragma once

#include <tutti/runtime/driver/gpu.h>

#include <atomic>

namespace tutti::cuda {

/// A stream, as one call of `use_stream` chose it. CUDA may give a new stream the handle of one
/// that has been destroyed, so the handle alone does not identify it.
struct StreamRef {
  cudaStream_t handle = nullptr;
  std::uint64_t choice = 0;
};

class CallQueue {
 public:
  explicit CallQueue(Gpu gpu) : done_(gpu) {}

  /// `work` queues a call on the stream. A captured call runs when its graph does, and the caller
  /// keeps that in order.
  template <class Work>
  void add(const StreamRef& stream, bool is_capturing, Work work) {
    if (is_capturing) {
      has_captured_ = true;
      return work();
    }
    if (stream.choice != last_choice_ || stream.handle == cudaStreamPerThread)
      done_.stream_wait(stream.handle);
    last_choice_ = stream.choice;
    work();
    done_.record(stream.handle);
  }

  /// It follows the last call that was not captured.
  const Event& done() const { return done_; }

  bool has_captured() const { return has_captured_; }

 private:
  Event done_;
  std::uint64_t last_choice_ = 0;
  std::atomic<bool> has_captured_ = false;
};

}  // namespace tutti::cuda
