// What a plan has on the GPUs, whichever way its messages travel.
#pragma once

#include <tutti/runtime/driver/gpu.h>
#include <tutti/runtime/script.h>

#include <atomic>

namespace tutti::cuda {

/// Its team owns it, and not the Plan: kernels may still be running when that is dropped.
class GpuPlan {
 public:
  GpuPlan(Script laid_out, int own_number) : script(std::move(laid_out)), number(own_number) {}
  GpuPlan(const GpuPlan&) = delete;
  GpuPlan& operator=(const GpuPlan&) = delete;
  virtual ~GpuPlan() = default;

  /// Allocates. Every process calls it.
  virtual void install() = 0;

  virtual void run(int rank, const Call& call) = 0;

  /// Lets go of other processes' memory, which must happen before they free it.
  virtual void disconnect() {}

  const Script script;
  const int number;
  /// A graph may replay it at any time, so it stays for as long as its team.
  std::atomic<bool> is_captured = false;

 protected:
  /// With the script's tables on that GPU.
  Job make_job(Gpu gpu, const Dimensions& dimensions, int stripes, Alarm* alarm);

  /// For one call. Its slices are no larger than those of `job`, and shrink to keep all stripes
  /// busy.
  static Job cut(Job job, const Call& call);

  /// That have a pass, from `offset` on.
  static int busy_stripes(const Job& job, std::int64_t offset = 0);

  std::vector<Owned> memory_;
};

/// Keeps the calls on one GPU in order, whatever their streams.
class Queue {
 public:
  explicit Queue(Gpu gpu) : done_(gpu) {}

  /// `work` queues a call there. What is captured runs when its graph does, in the caller's order.
  template <class Work>
  void add(cudaStream_t stream, bool is_captured, Work work) {
    if (is_captured) return work();
    done_.hold(stream);  // even on the same handle, which a new stream may have been given
    work();
    done_.record(stream);
  }

  const Event& done() const { return done_; }

 private:
  Event done_;
};

}  // namespace tutti::cuda
