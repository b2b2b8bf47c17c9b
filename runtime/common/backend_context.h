// What a back end provides to one rank of a communicator: memory, executors and streams.
#pragma once

#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/options.h>

#include <functional>
#include <memory>

namespace tutti {

class Allocator;

/// Lowers a schedule on request, so that a back end need not call the compiler.
struct PlanSource {
  using Lower = std::function<std::shared_ptr<const LoadedPlan>(const LoweringOptions&)>;

  Lower lower;
  /// If set, it lowers another schedule for the same collective, which is faster where peers cannot
  /// access the buffers.
  Lower lower_for_ordinary_memory;
  bool prefers_low_latency = false;  ///< The schedule's protocol is LL.
  bool has_boxes = false;
};

/// The plans among which an executor chooses for each call. Those that it does not need are null.
struct PlanSet {
  std::shared_ptr<const LoadedPlan> flagged{};
  std::shared_ptr<const LoadedPlan> direct{};
  std::shared_ptr<const LoadedPlan> staged{};
  std::shared_ptr<const LoadedPlan> staged_for_ordinary_memory{};
};

class BackendContext {
 public:
  BackendContext() = default;
  BackendContext(const BackendContext&) = delete;
  BackendContext& operator=(const BackendContext&) = delete;
  virtual ~BackendContext() = default;

  /// It may differ from the one that the options asked for.
  virtual Backend backend() const = 0;

  virtual std::shared_ptr<Allocator> allocator() const = 0;
  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) = 0;

  /// Whether `PlanSource::lower_for_ordinary_memory` would be chosen for this rank's buffer.
  virtual bool is_ordinary_memory(const void* /*data*/, std::size_t /*bytes*/) const {
    return false;
  }

  /// Communicates with nobody, and gives the same plans on every rank. Among threads, one rank
  /// calls it for all.
  virtual PlanSet lower(const PlanSource& source) const = 0;

  /// All ranks call this together, within a call.
  virtual std::unique_ptr<Executor> make_executor(const PlanSet& plans) = 0;

  /// Communicator::barrier. A back end may also do here what needs all ranks.
  virtual void barrier() = 0;

  // The rest is for back ends whose calls are only queued.

  virtual void use_stream(Stream stream);
  virtual void synchronize() {}

  /// Throws what has gone wrong in earlier calls.
  virtual void check_queued_calls() {}

  /// Waits for the calls so far, and throws what has gone wrong in them.
  virtual void drain() {}

  /// After a failure: makes the queued calls end, and waits until they no longer touch a buffer.
  virtual void abort() {}

  /// After the last call: releases the peers' memory, leaves the bootstrap, and waits until the
  /// peers have released this rank's.
  virtual void disconnect() {}
};

inline void BackendContext::use_stream(Stream) {
  throw UsageError("the " + std::string(name(backend())) + " back end has no streams");
}

}  // namespace tutti
