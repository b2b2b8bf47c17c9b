// What one rank has on its GPU, whichever way its data travels.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/cuda/fault_monitor.h>
#include <tutti/runtime/cuda/plan_encoder.h>
#include <tutti/runtime/memory/device_allocator.h>

namespace tutti::cuda {

/// A plan's pages and boxes in GPU memory.
struct PlanTables {
  std::shared_ptr<const LoadedPlan> plan;
  Owned memory;
  DevicePlan device{};  ///< All that does not depend on the call.
  /// A graph may replay the plan at any time, so it stays for as long as the communicator.
  std::atomic<bool> is_captured = false;
};

/// The regions that hold a call's buffers. Each is null if the buffer is empty or ordinary memory.
struct BufferRegions {
  std::shared_ptr<DeviceRegion> input;
  std::shared_ptr<DeviceRegion> output;
  bool has_ordinary_memory = false;
};

class LocalRank {
 public:
  /// All ranks call this together, and all throw if it fails on any.
  LocalRank(Bootstrap& own_bootstrap, CommunicatorOptions own_options);

  /// Throws a UsageError for a buffer that the GPU cannot access. In a kernel, that would ruin the
  /// whole context.
  BufferRegions check_buffers(const CallArgs& call) const;

  /// Copies the bytes to the GPU, and waits for that alone.
  Owned upload(std::span<const std::byte> bytes) const;

  /// All ranks upload the same plans in the same order, which gives a plan one id on all. A rank
  /// that launches no kernel passes no pages.
  std::shared_ptr<PlanTables> upload_plan(const std::shared_ptr<const LoadedPlan>& plan,
                                          const EncodedPages& pages);

  /// Frees the tables that no executor, kernel or graph can use any more.
  void free_unused_plans();

  void wait_for_setup(std::string_view action) const;

  /// Waits for the calls so far, and throws what has gone wrong in them.
  void drain() const;

  /// The same, for all that is on the current stream.
  void synchronize() const;

  void throw_if_aborted() const {
    if (monitor->is_aborted()) diagnose();
  }

  /// Makes the queued calls end, and waits for that until the time-out.
  void abort() const;

  Bootstrap& bootstrap;
  const CommunicatorOptions options;
  Gpu gpu;
  OwnedStream setup_stream;  ///< For work that belongs to no call of the caller's.
  StreamRef stream;
  std::shared_ptr<CallQueue> queue;  ///< Ranks that one launch serves share it.
  std::shared_ptr<FaultMonitor> monitor;

 private:
  void wait(const std::function<bool()>& is_done) const;
  [[noreturn]] void diagnose() const;

  std::vector<std::shared_ptr<PlanTables>> plans_;
  int last_plan_id_ = 0;
};

}  // namespace tutti::cuda
