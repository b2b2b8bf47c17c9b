// The interface between a communicator and its backend. Each rank has one BackendContext, which
// provides memory, executors and streams.
#pragma once

#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/common/strided_copy.h>
#include <tutti/runtime/common/traffic_class.h>
#include <tutti/runtime/options.h>

#include <functional>
#include <memory>
#include <span>

namespace tutti {

class Allocator;
class P2pEngine;

/// Returns whether the work that was on a stream at some earlier time has finished. Throws if it
/// has failed. An empty function stands for no work.
using StreamMarker = std::function<bool()>;

/// Callbacks that lower one schedule to execution plans. With them, a backend chooses the lowering
/// options without depending on the compiler.
struct PlanSource {
  using Lower = std::function<std::shared_ptr<const LoadedPlan>(const LoweringOptions&)>;

  Lower lower;
  /// Optional. Lowers a different schedule for the same collective, which is faster when the
  /// buffers are unregistered and so must be staged.
  Lower lower_for_unregistered;
  /// No call has fewer bytes than this in a part. A backend can skip the plans for smaller calls.
  std::int64_t min_part_bytes = 0;
  bool prefers_low_latency = false;  ///< The schedule's protocol is LL.
  bool has_boxes = false;            ///< The schedule is a reshard.
};

using RankPair = std::array<int, 2>;

/// The execution plans of one schedule. The executor picks one of them for each call. A plan that
/// the backend does not need is null.
struct PlanSet {
  std::shared_ptr<const LoadedPlan> flagged{};  ///< Staged access, synchronized by flags.
  std::shared_ptr<const LoadedPlan> direct{};   ///< Direct access, synchronized by signals.
  std::shared_ptr<const LoadedPlan> staged{};   ///< Staged access, synchronized by signals.
  /// Like `staged`, but from `PlanSource::lower_for_unregistered`.
  std::shared_ptr<const LoadedPlan> staged_for_unregistered{};
  /// On the cuda backend: two ranks that `staged` connects, but whose GPUs have no peer access.
  std::optional<RankPair> missing_link{};

  auto all() { return std::array{&flagged, &direct, &staged, &staged_for_unregistered}; }
};

class BackendContext {
 public:
  BackendContext() = default;
  BackendContext(const BackendContext&) = delete;
  BackendContext& operator=(const BackendContext&) = delete;
  virtual ~BackendContext() = default;

  /// Returns the backend in use, which may differ from the one that the options requested.
  virtual Backend backend() const = 0;

  virtual std::shared_ptr<Allocator> allocator() const = 0;
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) = 0;

  /// Returns whether a call on this buffer would run the plan from
  /// `PlanSource::lower_for_unregistered`, if there is one.
  virtual bool is_unregistered(const void* /*data*/, std::size_t /*bytes*/) const { return false; }

  /// Returns the plans that this backend needs for a schedule. Does not communicate. Rank 0
  /// calls this on behalf of all, on a thread of its own.
  virtual PlanSet lower(const PlanSource& source) const = 0;

  /// Collective. Creates this rank's executor for the plans. Must be called between
  /// Bootstrap::begin_call and Bootstrap::end_call.
  virtual std::unique_ptr<Executor> make_executor(const PlanSet& plans) = 0;

  /// Implements Communicator::barrier. A backend may also do pending work here that needs all
  /// ranks, such as mapping the memory that peers have registered.
  virtual void barrier() = 0;

  /// Returns the engine for two-sided messages of one class, which is created at its first use.
  P2pEngine& engine(TrafficClass traffic) {
    if (!engines_[traffic]) engines_[traffic] = make_engine(traffic);
    return *engines_[traffic];
  }

  /// Returns null if `engine` has not been called yet.
  P2pEngine* existing_engine(TrafficClass traffic) const { return engines_[traffic].get(); }

  /// Returns the name of what carries the data to `peer`, such as "shared memory".
  virtual std::string_view transport_to(int peer) const = 0;

  /// Copies between two buffers, in order with the collective calls on the current stream, and
  /// with the earlier copies on any stream. A copy of 0 bytes takes its place in that order too.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;

  /// Runs a batch of at most `max_strided_copies` independent copies, in any order. The batch is
  /// ordered like one call of `copy`. The span may be reused on return, even if the batch is only
  /// queued. Throws a UsageError if the stream is being captured.
  virtual void copy_strided(std::span<const StridedCopy> copies) = 0;

  // The remaining functions are for the GPU backends, whose calls are asynchronous. The current
  // stream is the application's, except within `run_in_background`.

  /// Throws a UsageError for a buffer that the backend cannot access.
  virtual void check_buffer(const std::byte* /*data*/, std::int64_t /*bytes*/) const {}

  virtual void use_stream(Stream stream);

  /// Marks the end of the work that is now on the application's stream. Throws a UsageError if the
  /// stream is being captured.
  virtual StreamMarker mark_stream() { return {}; }

  /// Prepares a new progress thread, by making the rank's GPU its current device.
  virtual void bind_thread() const {}

  /// Runs collective calls on a progress thread, with a stream of tutti's own as the current one.
  virtual void run_in_background(const std::function<void()>& calls) { calls(); }

  /// Waits for the current stream.
  virtual void synchronize() {}

  /// Throws the error of an earlier call that has failed since it was queued. Does not wait for
  /// calls that are running normally.
  virtual void check_queued_calls() {}

  /// Waits for all queued calls, and throws if one has failed.
  virtual void drain() {}

  /// Called after a failure, on any thread. Makes the queued calls end, but does not wait for them.
  virtual void interrupt() {}

  /// Called after a failure. Aborts the queued calls, and waits until they no longer access any
  /// buffer or the timeout expires.
  virtual void abort() {}

  /// Called after the last call. If this rank has mapped the GPU memory of other processes, unmaps
  /// it, calls Bootstrap::leave, and waits until the peers have unmapped this rank's memory.
  virtual void disconnect() {}

 private:
  virtual std::shared_ptr<P2pEngine> make_engine(TrafficClass traffic) = 0;

  std::array<std::shared_ptr<P2pEngine>, traffic_classes> engines_;
};

inline void BackendContext::use_stream(Stream) {
  throw UsageError("the " + std::string(name(backend())) + " backend has no streams");
}

}  // namespace tutti
