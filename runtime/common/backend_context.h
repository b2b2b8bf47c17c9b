// The interface between a communicator and its backend. Each rank has one BackendContext, which
// provides memory, executors and streams.
#pragma once

#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/options.h>

#include <functional>
#include <memory>

namespace tutti {

class Allocator;

/// Callbacks that lower one schedule to execution plans. With them, a backend chooses the lowering
/// options without depending on the compiler.
struct PlanSource {
  using Lower = std::function<std::shared_ptr<const LoadedPlan>(const LoweringOptions&)>;

  Lower lower;
  /// Optional. Lowers a different schedule for the same collective, which is faster when the
  /// buffers are unregistered and so must be staged.
  Lower lower_for_unregistered;
  bool prefers_low_latency = false;  ///< The schedule's protocol is LL.
  bool has_boxes = false;            ///< The schedule is a reshard.
};

/// The execution plans of one schedule. The executor picks one of them for each call. A plan that
/// the backend does not need is null.
struct PlanSet {
  std::shared_ptr<const LoadedPlan> flagged{};  ///< Staged access, synchronized by flags.
  std::shared_ptr<const LoadedPlan> direct{};   ///< Direct access, synchronized by signals.
  std::shared_ptr<const LoadedPlan> staged{};   ///< Staged access, synchronized by signals.
  /// Like `staged`, but from `PlanSource::lower_for_unregistered`.
  std::shared_ptr<const LoadedPlan> staged_for_unregistered{};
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

  /// Returns the plans that this backend needs for a schedule. Does not communicate, and returns
  /// the same plans on every rank. When the ranks are threads, one rank calls this on behalf of
  /// all.
  virtual PlanSet lower(const PlanSource& source) const = 0;

  /// Collective. Creates this rank's executor for the plans. Must be called between
  /// Bootstrap::begin_call and Bootstrap::end_call.
  virtual std::unique_ptr<Executor> make_executor(const PlanSet& plans) = 0;

  /// Implements Communicator::barrier. A backend may also do pending work here that needs all
  /// ranks, such as mapping the memory that peers have registered.
  virtual void barrier() = 0;

  // The remaining functions are for the GPU backends, whose calls are asynchronous.

  virtual void use_stream(Stream stream);
  virtual void synchronize() {}

  /// Throws the error of an earlier call that has failed since it was queued. Does not wait for
  /// calls that are running normally.
  virtual void check_queued_calls() {}

  /// Waits for all queued calls, and throws if one has failed.
  virtual void drain() {}

  /// Called after a failure. Aborts the queued calls, and waits until they no longer access any
  /// buffer or the timeout expires.
  virtual void abort() {}

  /// Called after the last call. If this rank has mapped the GPU memory of other processes, unmaps
  /// it, calls Bootstrap::leave, and waits until the peers have unmapped this rank's memory.
  virtual void disconnect() {}
};

inline void BackendContext::use_stream(Stream) {
  throw UsageError("the " + std::string(name(backend())) + " backend has no streams");
}

}  // namespace tutti
