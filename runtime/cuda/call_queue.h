// Keeps a communicator's calls on one GPU in order, even if they are queued on different streams.
#pragma once

#include <tutti/runtime/driver/gpu.h>

#include <atomic>

namespace tutti::cuda {

/// A stream, as selected by one call of `use_stream`. CUDA may reuse the handle of a destroyed
/// stream, so the handle alone does not identify a stream.
struct StreamRef {
  cudaStream_t handle = nullptr;
  std::uint64_t id = 0;  ///< Unique to each call of `use_stream`.
};

class CallQueue {
 public:
  explicit CallQueue(Gpu gpu) : done_(gpu) {}

  /// Runs `work`, which must queue one call on `stream`, and orders that call after the previous
  /// one. A call that is captured in a CUDA graph is not ordered here: it runs when the graph is
  /// launched, so the application must order it.
  template <class Work>
  void add(const StreamRef& stream, bool is_capturing, Work work) {
    if (is_capturing) {
      has_captured_ = true;
      return work();
    }
    if (stream.id != last_stream_id_ || stream.handle == cudaStreamPerThread)
      done_.stream_wait(stream.handle);
    last_stream_id_ = stream.id;
    work();
    done_.record(stream.handle);
  }

  /// Returns an event that is recorded after the last call that was not captured.
  const Event& done() const { return done_; }

  bool has_captured() const { return has_captured_; }

 private:
  Event done_;
  std::uint64_t last_stream_id_ = 0;
  std::atomic<bool> has_captured_ = false;
};

}  // namespace tutti::cuda
