// Implements the collective calls that plan and run a transfer. Every rank learns the tensors of
// all ranks, and plans and verifies the whole transfer itself. So all ranks find the same errors,
// and throw them without failing the communicator.
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/impl.h>
#include <tutti/runtime/transfer/executor.h>
#include <tutti/runtime/transfer/match.h>
#include <tutti/runtime/transfer/planner.h>
#include <tutti/runtime/transfer/request.h>
#include <tutti/runtime/transfer/tensor_binder.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

struct TransferPlan::State {
  State(TransferSchedule verified, int rank, std::span<const TensorDesc> sources,
        std::span<const TensorDesc> targets, BackendContext& context,
        std::int64_t max_staging_bytes)
      : schedule(std::move(verified)),
        binder(schedule.tables().spec, rank, sources, targets),
        executor(schedule, rank, context, max_staging_bytes, binder.buffers()) {}

  TransferSchedule schedule;
  TensorBinder binder;
  TransferExecutor executor;
  std::weak_ptr<Bootstrap> owner;
  std::int64_t number = 0;  // As in Plan::State.
};

namespace {

/// Within a host the staging buffers should stay in the cache. A network or a GPU needs large
/// messages.
std::int64_t default_transfer_staging(Backend backend, int ranks) {
  if (uses_gpus(backend)) return 256 << 20;
  return std::max<std::int64_t>(backend == Backend::cpu ? 2 << 20 : 64 << 20,
                                std::int64_t{ranks} << 16);
}

std::vector<std::string> check_transfer_options(const TransferOptions& options, int ranks) {
  std::vector<std::string> errors;
  if (options.topology && options.topology->ranks() != ranks)
    errors.push_back(fmt::format("the topology has {}, but the communicator has {}",
                                 pluralize(options.topology->ranks(), "rank"), ranks));
  if (const std::optional<std::int64_t> bytes = options.staging_bytes;
      bytes && (*bytes < 64 << 10 || *bytes > std::int64_t{4} << 30))
    errors.push_back(fmt::format("staging_bytes must be from 64 KiB to 4 GiB, not {}", *bytes));
  return errors;
}

std::uint64_t hash_of(const TransferOptions& options) {
  std::uint64_t hash =
      mix64(options.staging_bytes.value_or(0)) + (options.allow_unused_sources ? 1 : 0);
  for (const int node : nodes_of(options)) hash = mix64(hash) + node;
  return hash;
}

}  // namespace

const TransferSchedule& TransferPlan::schedule() const { return state_->schedule; }

std::int64_t TransferPlan::staging_bytes() const { return state_->executor.staging_bytes(); }

TransferPlan Communicator::Impl::plan_transfer(std::span<const TensorDesc> sources,
                                               std::span<const TensorDesc> targets,
                                               const TransferOptions& transfer_options,
                                               std::span<const std::string> local_errors) {
  std::vector<std::string> errors = check_transfer_options(transfer_options, ranks);
  errors.insert(errors.end(), local_errors.begin(), local_errors.end());
  std::vector<SharedBytes> requests;
  std::vector<std::uint64_t> hashes;
  abort_on_error([&] {
    run_api_call({.kind = CallRecord::pack({ApiCall::plan_transfer})}, [&] {
      hashes = bootstrap->allgather(hash_of(transfer_options));
      requests = allgather_distinct(*bootstrap, serialize_request(sources, targets, errors));
    });
  });
  if (const auto other = std::ranges::adjacent_find(hashes, std::not_equal_to());
      other != hashes.end())
    throw UsageError(fmt::format("ranks 0 and {} plan the transfer with different options",
                                 other - hashes.begin() + 1));

  std::shared_ptr<TransferPlan::State> plan;
  compare_loads([&] {
    TransferRequest all = merge_requests(requests, ranks);
    std::vector<int> nodes = nodes_of(transfer_options);
    if (length(nodes) != ranks) nodes = bootstrap->hosts();
    TransferSpec spec = match_tensors(all.sources, all.targets, std::move(nodes),
                                      transfer_options.allow_unused_sources, std::move(all.errors));
    plan = std::make_shared<TransferPlan::State>(
        TransferSchedule(plan_tables(std::move(spec))), rank, sources, targets, *context,
        transfer_options.staging_bytes.value_or(
            default_transfer_staging(context->backend(), ranks)));
    return 0;
  });
  plan->owner = bootstrap;
  plan->number = ++loads_;
  abort_on_error([&] { barrier(); });  // Lets the peers map the staging buffer.
  return TransferPlan(plan);
}

void Communicator::Impl::run_transfer(TransferPlan::State& plan,
                                      std::span<const LocalTensor> sources,
                                      std::span<const LocalTensor> targets,
                                      std::span<const std::string> local_errors) {
  std::vector<SharedBytes> reports;
  abort_on_error([&] {
    if (plan.owner.lock() != bootstrap)
      throw UsageError("the plan belongs to another communicator");
    std::vector<std::string> errors = plan.binder.bind(*context, sources, targets);
    errors.insert(errors.end(), local_errors.begin(), local_errors.end());
    run_api_call({.kind = CallRecord::pack({ApiCall::transfer}), .count = plan.number}, [&] {
      const std::vector<int> counts = bootstrap->allgather(length(errors));
      if (std::ranges::max(counts) == 0) return plan.executor.run(*context, history_hash_);
      reports = allgather_distinct(*bootstrap, serialize_request({}, {}, errors));
    });
  });
  if (!reports.empty()) throw transfer_mismatch_error(merge_requests(reports, ranks).errors);
}

TransferPlan Communicator::plan_transfer(std::span<const TensorDesc> sources,
                                         std::span<const TensorDesc> targets,
                                         const TransferOptions& options,
                                         std::span<const std::string> local_errors) {
  const NvtxRange range(name(ApiCall::plan_transfer));
  impl_->drain_async_calls();
  return impl_->plan_transfer(sources, targets, options, local_errors);
}

void Communicator::run(const TransferPlan& plan, std::span<const LocalTensor> sources,
                       std::span<const LocalTensor> targets,
                       std::span<const std::string> local_errors) {
  const NvtxRange range(name(ApiCall::transfer));
  impl_->drain_async_calls();
  impl_->run_transfer(*plan.state_, sources, targets, local_errors);
}

}  // namespace tutti
