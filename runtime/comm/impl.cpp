#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/comm/impl.h>

namespace tutti {
namespace {

std::shared_ptr<PlanCache> share_plan_cache(Bootstrap& bootstrap) {
  ShmBootstrap* threads = as_threads(bootstrap);
  if (threads == nullptr) return std::make_shared<PlanCache>(1);
  return threads->share(std::make_shared<PlanCache>(bootstrap.ranks()));
}

}  // namespace

Communicator::Impl::Impl(std::shared_ptr<Bootstrap> own_bootstrap,
                         std::unique_ptr<BackendContext> own_context,
                         CommunicatorOptions own_options, bool bootstraps_over_nccl)
    : bootstrap(std::move(own_bootstrap)),
      context(std::move(own_context)),
      options(std::move(own_options)),
      rank(bootstrap->rank()),
      ranks(bootstrap->ranks()),
      selector(ranks, context->backend()),
      bootstraps_over_nccl_(bootstraps_over_nccl) {}

Communicator::Impl::~Impl() {
  capture_error([&] {
    abort_on_error([&] {
      // Switch to the default stream, because the application may have destroyed its own.
      if (uses_gpus(options.backend)) context->use_stream(nullptr);
      context->drain();
    });
  });
  context->disconnect();
  bootstrap->leave();
}

void Communicator::Impl::begin_call_over_nccl(const CallRecord& call) {
  bootstrap->poll_peers();
  if (call.plan != 0) return;
  context->drain();
  bootstrap->begin_call(call);
}

void Communicator::Impl::abort_and_throw(const std::exception_ptr& error) {
  bootstrap->publish_error(error);
  context->abort();
  bootstrap->abort_comm(error);
  // Not reached. This line avoids a warning, because compilers ignore [[noreturn]] on a virtual
  // call.
  std::rethrow_exception(error);
}

void Communicator::Impl::run(Plan::State& plan, const Input& input, const Output& output,
                             const RunOptions& run_options) {
  if (plan.owner.owner_before(plan_cache_) || plan_cache_.owner_before(plan.owner))
    throw UsageError("the plan belongs to another communicator");
  CallArgs call = check_arguments(plan, rank, input, output, run_options);
  call.accumulates_in_f32 = options.accumulate_in_f32;
  run_api_call({.kind = plan.call_kind,
                .type = call.is_idle ? CallRecord::idle : static_cast<std::uint64_t>(call.type),
                .op = static_cast<std::uint64_t>(call.op),
                .count = call.part_count,
                .plan = plan.number},
               [&] {
                 call.history_hash = history_hash_;
                 plan.executors[rank]->run(call);
               });
}

Communicator Communicator::Impl::split(int color, int key) {
  CallRecord call{.kind = CallRecord::pack({ApiCall::split})};
  begin_call(call);
  const auto requested = bootstrap->allgather(std::array{color, key});
  std::vector<int> members;
  for (int other = 0; other < ranks; ++other)
    if (requested[other][0] == color) members.push_back(other);
  std::ranges::sort(members, {}, [&](int other) { return std::pair(requested[other][1], other); });
  Communicator new_communicator = bootstraps_over_nccl_
                                      ? split_over_nccl(*bootstrap, members, options)
                                      : make_communicator(bootstrap->split(members), options);
  bootstrap->end_call();
  return new_communicator;
}

void Communicator::Impl::load_on_all_ranks(const std::function<std::uint64_t()>& work) {
  struct LoadResult {
    std::uint64_t fingerprint = 0;
    std::uint64_t has_failed = 0;
  };
  std::exception_ptr error;
  std::vector<LoadResult> results;
  std::vector<PackedError> errors;
  abort_on_error([&] {
    run_api_call({.kind = CallRecord::pack({ApiCall::load})}, [&] {
      bootstrap->barrier();
      if (!plan_cache_) plan_cache_ = share_plan_cache(*bootstrap);
      const auto start = std::chrono::steady_clock::now();
      LoadResult own;
      try {
        own.fingerprint = work();
      } catch (...) {
        error = std::current_exception();
        own.has_failed = 1;
      }
      // Compiling may take longer than the timeout, and longer on a peer than on this rank. So
      // extend the timeout by a multiple of the time that this rank took.
      constexpr int max_peer_slowdown = 10;
      const Seconds elapsed = std::chrono::steady_clock::now() - start;
      results = bootstrap->allgather(own, options.timeout + max_peer_slowdown * elapsed);
      if (std::ranges::count(results, 1U, &LoadResult::has_failed) > 0)
        errors = bootstrap->allgather(error ? PackedError(error) : PackedError());
    });
  });
  if (error) std::rethrow_exception(error);
  for (const PackedError& peer_error : errors) peer_error.throw_if_error();
  for (int peer = 0; peer < ranks; ++peer)
    if (results[peer].fingerprint != results[0].fingerprint) throw load_mismatch_error(peer);
}

std::shared_ptr<Plan::State> Communicator::Impl::load(const PlanRequest& request) {
  ++loads_;
  std::shared_ptr<Plan::State> plan;
  load_on_all_ranks([&]() -> std::uint64_t {
    plan = plan_cache_->get_or_load(rank, loads_, request, [&] {
      std::shared_ptr<Plan::State> loaded = load_schedule(request, ranks, *context);
      if (loaded) {
        loaded->owner = plan_cache_;
        loaded->number = loads_;
      }
      return loaded;
    });
    return plan && as_threads(*bootstrap) == nullptr ? fingerprint(*plan, options) : 0;
  });
  if (plan)
    abort_on_error([&] {
      run_api_call({.kind = CallRecord::pack({ApiCall::load})},
                   [&] { plan->executors[rank] = context->make_executor(plan->plans); });
    });
  return plan;
}

}  // namespace tutti
