// The cpu backend. It decides which plans to lower for a schedule and how to slice them, and picks
// the flag or the signal protocol for each call.
#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cpu/flagged_executor.h>
#include <tutti/runtime/cpu/host_context.h>
#include <tutti/runtime/cpu/signaled_executor.h>

#include <algorithm>
#include <optional>

namespace tutti::cpu {
namespace {

constexpr std::int64_t default_total_staging_bytes = 512 << 20;  // For all ranks together.

class ShmExecutor final : public Executor {
 public:
  ShmExecutor(std::optional<FlaggedExecutor> flagged, SignaledExecutor signaled)
      : flagged_(std::move(flagged)), signaled_(std::move(signaled)) {}

  void run(const CallArgs& call) override {
    if (flagged_ && flagged_->accepts(call)) return flagged_->run(call);
    signaled_.run(call);
  }

 private:
  std::optional<FlaggedExecutor> flagged_;
  SignaledExecutor signaled_;
};

class ShmContext final : public HostContext {
 public:
  ShmContext(ShmBootstrap& bootstrap, const CommunicatorOptions& options)
      : HostContext(bootstrap, options),
        transport_(bootstrap),
        slice_bytes_(options.slice_bytes.value_or(256 << 10)),
        staging_bytes_(options.staging_bytes),
        zero_copy_(options.zero_copy) {}

  Backend backend() const override { return Backend::cpu; }

  PlanSet lower(const PlanSource& source) const override {
    using enum AccessMode;
    PlanSet plans;
    if (zero_copy_)
      plans.direct = source.lower(host_lowering(direct, SyncMode::signals, Initiator::receiver));
    if (!zero_copy_ || !transport_.bootstrap().are_threads())
      plans.staged = source.lower(host_lowering(staged, SyncMode::signals, Initiator::receiver));
    for (const auto& plan : {plans.direct, plans.staged})
      if (plan && staging_bytes_) require_staging(min_pool_bytes(*plan), *staging_bytes_);

    // A flagged plan would have at least as many slots as the direct or staged plan. So if even
    // that plan is too large for the flag protocol, do not spend time on lowering a flagged one.
    const LoadedPlan& signaled = plans.direct ? *plans.direct : *plans.staged;
    if (max_flagged_chunk_bytes(signaled) <
        std::max<std::int64_t>(source.min_part_bytes / signaled.summary().part_chunks, 1))
      return plans;
    plans.flagged = source.lower(host_lowering(staged, SyncMode::flags, Initiator::sender));
    if (max_flagged_chunk_bytes(*plans.flagged) == 0) plans.flagged = nullptr;
    return plans;
  }

  std::unique_ptr<Executor> make_executor(const PlanSet& plans) override {
    SignaledExecutor signaled(with_slice_size(plans.direct), with_slice_size(plans.staged),
                              transport_);
    std::optional<FlaggedExecutor> flagged;
    if (plans.flagged)
      flagged.emplace(plans.flagged, transport_, max_flagged_chunk_bytes(*plans.flagged));
    ShmTransport::Capacity needed = flagged ? flagged->capacity() : ShmTransport::Capacity{};
    needed.staging_bytes = signaled.capacity().staging_bytes;
    transport_.reserve(needed);
    return std::make_unique<ShmExecutor>(std::move(flagged), std::move(signaled));
  }

 private:
  static std::int64_t min_pool_bytes(const LoadedPlan& plan) {
    return ShmTransport::staging_sets * plan.summary().max_slot_chunks * vector_bytes;
  }

  std::int64_t pool_bytes() const {
    return staging_bytes_.value_or(default_total_staging_bytes / transport_.bootstrap().ranks());
  }

  SignaledExecutor::SlicedPlan with_slice_size(
      const std::shared_ptr<const LoadedPlan>& plan) const {
    if (!plan) return {};
    const std::int64_t pool = std::max(pool_bytes(), min_pool_bytes(*plan));
    return {plan, fit_slice(ceil_div(slice_bytes_, plan->summary().max_op_chunks),
                            pool / ShmTransport::staging_sets, plan->summary().max_slot_chunks)};
  }

  /// Returns the largest chunk size, in bytes, for which a call uses the flag protocol, or 0 if no
  /// call does. Flags cost an extra copy of the data, but save the entry barrier and the exit
  /// waits. A one-hop plan then waits once instead of twice, which matters most when ranks share
  /// cores and each wait is a context switch. The size is also limited so that the flagged slots
  /// add at most an eighth to the staging pool.
  std::int64_t max_flagged_chunk_bytes(const LoadedPlan& plan) const {
    constexpr std::int64_t cache_line = ShmTransport::cache_line;
    const bool saves_context_switches =
        !transport_.bootstrap().has_core_per_rank() && plan.summary().levels <= 2;
    const std::int64_t max_op_bytes = saves_context_switches ? 4 << 10 : 1 << 10;
    const std::int64_t max_slot_bytes = pool_bytes() / 8 / ShmTransport::flagged_sets /
                                            std::max(plan.summary().max_slot_chunks, 1) -
                                        cache_line;
    const std::int64_t bytes =
        std::min({max_op_bytes / plan.summary().max_op_chunks, slice_bytes_, max_slot_bytes});
    return std::max<std::int64_t>(bytes, 0) / cache_line * cache_line;
  }

  ShmTransport transport_;
  std::int64_t slice_bytes_;
  std::optional<std::int64_t> staging_bytes_;
  bool zero_copy_;
};

}  // namespace

std::unique_ptr<BackendContext> make_shm_context(ShmBootstrap& bootstrap,
                                                 const CommunicatorOptions& options) {
  return std::make_unique<ShmContext>(bootstrap, options);
}

}  // namespace tutti::cpu
